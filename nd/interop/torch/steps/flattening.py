"""A user's step over tuples and dicts, as a checked function of flat lists."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from nd import ArgumentError, DTypeError, ShapeError
from nd.graph.first_states import check_has_rows, check_not_shared
from nd.graph.trees import Tree, flatten, flatten_like, paths, rebuild
from nd.shapes import show_shape

from ..checks import check_tensor, checked_lengths

_NO_MODE = contextlib.nullcontext()


class FlatStep:
    """Called on the states and the slices of xs, it gives the new states and then the outputs."""

    def __init__(self, step: Callable[[Any, Any], Any], state: Any, xs: Any, lengths: Any) -> None:
        if not callable(step):
            raise ArgumentError(f"step is a {type(step).__name__}, expected a function or a module")
        self._step = step
        self.states: list[Tensor] = []
        self.scanned: list[Tensor] = []
        self._state, self._xs = flatten(state, self.states), flatten(xs, self.scanned)
        self._y: Tree = None
        self._state_names = _checked_names(self._state, "state", self.states)
        names = _checked_names(self._xs, "xs", self.scanned)
        if not names:
            raise ArgumentError("xs holds no tensor, expected at least one, which gives the number of steps")
        leading = ("T",) if lengths is None else ("T", "B")
        for name, each in zip(names, self.scanned, strict=True):
            if each.ndim < len(leading):
                raise ShapeError(f"{name} has shape {show_shape(each.shape)}, expected ({', '.join(leading)}, ...)")
            _check_start(name, each, self.scanned[0].shape[: len(leading)], f"like {names[0]}")
        self.lengths = None if lengths is None else checked_lengths(lengths, *self.scanned[0].shape[:2])

    def check_states(self) -> None:
        if self.lengths is not None:
            check_has_rows(self._state_names, [each.shape for each in self.states], len(self.lengths))
            self._check_rows(self._state_names, self.states)

    def __call__(self, inputs: Sequence[Tensor], mode: Any = _NO_MODE) -> list[Tensor]:
        """Only the user's code runs under `mode`."""
        rest = iter(inputs)
        with mode:
            returned = self._step(rebuild(self._state, rest), rebuild(self._xs, rest))
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise ArgumentError(f"the step returns a {type(returned).__name__}, expected the pair (state, y)")
        states = flatten_like(self._state, returned[0], "state")
        for name, new, old in zip(self._state_names, states, self.states, strict=True):
            check_tensor(f"the new {name}", new)
            if new.shape != old.shape:
                shapes = [getattr(each, "shape", ()) for each in states]
                check_not_shared(self._state_names, [each.shape for each in self.states], shapes)
                raise ShapeError(f"the new {name} has shape {show_shape(new.shape)}, expected {show_shape(old.shape)}")
            if new.dtype is not old.dtype and not torch.is_autocast_enabled("cpu"):
                raise DTypeError(f"the new {name} is {new.dtype}, expected {old.dtype} as it was given")
        ys: list[Tensor] = []
        self._y = flatten(returned[1], ys)
        self._check_rows(_checked_names(self._y, "y", ys), ys)
        return states + ys

    def rebuild(self, results: Sequence[Tensor]) -> tuple[Any, Any]:
        rest = iter(results)
        return rebuild(self._state, rest), rebuild(self._y, rest)

    def _check_rows(self, names: Sequence[str], tensors: Sequence[Tensor]) -> None:
        if self.lengths is not None:
            for name, each in zip(names, tensors, strict=True):
                _check_start(name, each, self.lengths.shape, "with a row for each of the lengths")


def _checked_names(tree: Tree, name: str, leaves: Sequence[Any]) -> list[str]:
    names = paths(tree, name)
    for pair in zip(names, leaves, strict=True):
        check_tensor(*pair)
    return names


def _check_start(name: str, tensor: Tensor, start: Sequence[int], why: str) -> None:
    if tensor.shape[: len(start)] != start:
        expected = ", ".join(map(str, start))
        raise ShapeError(f"{name} has shape {show_shape(tensor.shape)}, expected ({expected}, ...) {why}")
