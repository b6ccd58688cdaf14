"""Slices and transposes of a call's arrays, stated as data before the arrays exist."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import attrs

from nd._core.executor.buffers import indexed
from nd.constants import Array
from nd.shapes.symint import is_symbolic

__all__ = ["ABSENT", "Arrays", "Gates", "View"]

Arrays: TypeAlias = Sequence[Array | None]
"""A call's inputs and then its outputs, None where absent. Their gradients are listed in the same way."""

_Index: TypeAlias = int | slice | None


@attrs.frozen(cache_hash=True)
class View:
    """Part of one array of a call, written as NumPy would: `W[:I]`, `x[None]`, `x.transpose(1, 0, 2)`.

    Applied to the call's arrays it gives a NumPy view, never a copy, so the same View finds where to read an input,
    where to write an output and where to add a gradient. The View of an absent array is false, and stays so.
    """

    source: int | None = None
    shape: tuple[int, ...] = ()
    steps: tuple[tuple[str, tuple[Any, ...]], ...] = attrs.field(default=(), eq=repr)

    def __bool__(self) -> bool:
        return self.source is not None

    def __getitem__(self, index: _Index | tuple[_Index | Any, ...]) -> View:
        parts = index if isinstance(index, tuple) else (index,)
        return self._then("index", parts if ... in parts else (*parts, ...))

    def transpose(self, *axes: int) -> View:
        return self if axes == tuple(range(len(axes))) else self._then("transpose", axes)

    def scalar(self) -> View:
        """The View of this one's only element, with no axes."""
        return self[(0,) * len(self.shape)]

    def split(self, count: int) -> tuple[View, ...]:
        """Cut the last axis into `count` equal blocks."""
        if not self:
            return (self,) * count
        # Hashing a SymInt would pin it.
        return (_split.__wrapped__ if is_symbolic(*self.shape) else _split)(self, count)

    def gates(self, stored: str, wanted: str) -> tuple[View, ...]:
        """Cut the last axis into a block for each letter of `stored`, and return them in the order of `wanted`."""
        blocks = self.split(len(stored))
        return tuple(blocks[stored.index(letter)] for letter in wanted)

    def of(self, arrays: Arrays) -> Any:
        """The NumPy view that this describes within a call's arrays, or None if its array is absent."""
        array = None if self.source is None else arrays[self.source]
        if array is not None:
            for kind, argument in self.steps:
                array = array[argument] if kind == "index" else array.transpose(argument)
        return array

    def _then(self, kind: str, argument: tuple[Any, ...]) -> View:
        if not self:
            return self
        is_index = kind == "index"
        shape = (
            indexed(self.shape, (0,) * len(self.shape), argument)[0] if is_index else [self.shape[a] for a in argument]
        )
        return View(self.source, tuple(shape), (*self.steps, (kind, argument)))


@functools.lru_cache(maxsize=1024)
def _split(view: View, count: int) -> tuple[View, ...]:
    """`View.split`, cached because every new length of x splits the same weights again."""
    width = view.shape[-1] // count
    return tuple(view[..., block * width : (block + 1) * width] for block in range(count))


ABSENT = View()

Gates: TypeAlias = tuple[View, ...]
"""One View for each gate, in the order of the cell's `gates`. Any may be absent, and `()` means that all are."""


def joined(gates: Gates) -> Gates:
    """The gates' Views merged into one if they are adjacent, as `split` leaves them, and otherwise unchanged."""
    if len(gates) < 2:
        return gates
    first, width = gates[0], gates[0].shape[-1] * len(gates)
    whole = View(first.source, (*first.shape[:-1], width), first.steps[:-1])
    return (whole[..., :width],) if whole.split(len(gates)) == gates else gates


def one_step(views: Mapping[str, View]) -> dict[str, View]:
    """The Views with a leading time axis of 1, so that a single step is a sequence."""
    return {name: view[None] for name, view in views.items()}
