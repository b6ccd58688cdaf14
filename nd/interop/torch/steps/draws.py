"""Randomness in a step. Each draw becomes an input with a slice for every step, or is refused."""

from __future__ import annotations

import ctypes
import pickle
import random
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

from nd import ArgumentError

from .program import Function
from .refusals import refuse

if TYPE_CHECKING:
    from .recording import Recording

ADVICE = "draw for all steps beforehand, and pass that in xs"
_MT19937_BYTES = 4 * (624 + 1)  # its words, and the position among them


def refuse_draw(name: str) -> NoReturn:
    refuse(f"the random draw of {name}", ADVICE)


class NoDraws(TorchDispatchMode):
    """Refuses any operator that draws random numbers. It is too slow to leave on."""

    def __init__(self, name: str = "") -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._name = name

    def __torch_dispatch__(self, operator: Any, _: Any, positional: Any = (), keywords: Any = None) -> Any:
        if torch.Tag.nondeterministic_seeded in operator.tags:
            refuse_draw(self._name or operator.overloadpacket.__name__)
        return operator(*positional, **keywords or {})


def generator_states(is_quick: bool) -> dict[str, object]:
    """By library, a value that changes with each draw from its global generator.

    NumPy's own copy takes as long as a step. A quick look at its memory misses only a normal deviate held in reserve.
    """
    bits: Any = np.random.get_bit_generator()  # type: ignore[attr-defined]
    is_readable = is_quick and type(bits) is np.random.MT19937
    return {
        "torch": torch.default_generator.get_state().numpy().tobytes(),
        "Python's random": random.getstate(),
        "numpy.random": ctypes.string_at(bits.ctypes.state_address, _MT19937_BYTES)
        if is_readable
        else pickle.dumps(np.random.get_state(legacy=False)),
    }


def _by_size(recording: Recording, function: Function, *sizes: Any, size: Any = None, **keywords: Any) -> Tensor:
    size = size if size is not None else sizes[0] if sizes and isinstance(sizes[0], tuple | list) else sizes
    dtype = keywords.pop("dtype", None) or torch.get_default_dtype()
    if "out" in keywords:
        refuse_draw(f"{function.__name__} with out=")
    return recording.draw(size, dtype, lambda shape: function(shape, dtype=dtype, **keywords))


def _like(recording: Recording, function: Function, input: Tensor, *bounds: Any, **keywords: Any) -> Tensor:
    dtype = keywords.get("dtype") or input.dtype
    return recording.draw(input.shape, dtype, lambda s: function(torch.empty(s, dtype=dtype), *bounds, **keywords))


def _filling(recording: Recording, function: Function, self: Tensor, *parameters: Any, **keywords: Any) -> Tensor:
    return self.copy_(_like(recording, function, self, *parameters, **keywords))


def _bernoulli(recording: Recording, function: Function, input: Tensor, p: Any = None, *, generator: Any = None) -> Any:
    p = (0.5 if function is Tensor.bernoulli_ else input) if p is None else p
    if isinstance(p, Tensor):
        drawn = (torch.rand(input.shape, dtype=p.dtype, generator=generator) < p).to(input.dtype)
    else:
        drawn = _like(recording, Tensor.bernoulli_, input, p, generator=generator)
    return input.copy_(drawn) if function is Tensor.bernoulli_ else drawn


def _normal(_: Recording, __: Function, mean: Any = 0.0, std: Any = 1.0, size: Any = None, **keywords: Any) -> Any:
    given = [each for each in (mean, std) if isinstance(each, Tensor)]
    if given:
        size, keywords["dtype"] = torch.broadcast_shapes(*[each.shape for each in given]), given[0].dtype  # type: ignore[no-untyped-call]
    return (mean + std * torch.randn(size, **keywords)).detach()


def _dropout(
    recording: Recording, _: Function, input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    if not 0 <= p <= 1:
        raise ArgumentError(f"dropout: p is {p}, expected a number from 0 to 1")
    if not training or not p:
        return input
    dtype = input.dtype
    mask = recording.draw(input.shape, dtype, lambda shape: functional.dropout(torch.ones(shape, dtype=dtype), p))
    return input.mul_(mask) if inplace else input * mask


_FILLS = ("uniform_", "normal_", "log_normal_", "exponential_", "cauchy_", "geometric_", "random_")

DRAWS: dict[Function, Callable[..., Tensor]] = {
    **dict.fromkeys([torch.rand, torch.randn], _by_size),
    **dict.fromkeys([torch.rand_like, torch.randn_like, torch.randint_like], _like),
    **dict.fromkeys([getattr(Tensor, name) for name in _FILLS], _filling),
    **dict.fromkeys([torch.bernoulli, Tensor.bernoulli, Tensor.bernoulli_], _bernoulli),
    torch.normal: _normal,
    functional.dropout: _dropout,
    torch.dropout: lambda recording, function, input, p, train: _dropout(recording, function, input, p, train),
}
"""Each takes the recording, the function and the function's arguments."""
