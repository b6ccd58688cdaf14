"""What gradient rules are written with."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from nd._core import own_ops
from nd._core.registry import built_in_first
from nd._core.traced import Traced
from nd._core.traits import NeedsSizes
from nd.shapes import Size

from .rules import axes_in

Term: TypeAlias = Any
"""A traced value, or None for an absent one."""

Terms: TypeAlias = tuple[Term, ...]


class _Functions:
    """nd's own ops as functions that give their first output: `F.Where(y > 0, g, 0)`."""

    def __getattr__(self, name: str) -> Callable[..., Term]:
        function = getattr(own_ops, name)
        return lambda *inputs, **attributes: function(*inputs, **attributes)[0]


F = _Functions()


def fixed(*sizes: Size) -> tuple[int, ...]:
    """These sizes, which the rule needs as numbers."""
    if unknown := [size for size in sizes if not isinstance(size, int)]:
        raise NeedsSizes(*unknown)
    return sizes  # type: ignore[return-value]


def listed(vector: Term) -> tuple[int, ...]:
    """The elements of a small integer input, which the rule needs as numbers."""
    if vector.spec.values is None and vector.spec.size != 0:
        raise NeedsSizes
    return fixed(*vector.spec.values or ())


def listed_axes(rank: int, axes: Term, default: int) -> tuple[int, ...]:
    """The axes that an input lists, or the first `default` ones if it is absent."""
    return tuple(range(default)) if axes is None else axes_in(rank, listed(axes), "data")


def filled(like: Term, value: int = 0, shape: Sequence[Size] | None = None, dtype: Any = None) -> Term:
    """An array of one value, which is no constant of the graph and so takes no room there."""
    op = built_in_first["ConstantOfShape"]._build({"value": value, "dtype": dtype or like.dtype})
    return like.record(op, [[*(like.shape if shape is None else shape)] or np.zeros(0, np.int64)], None, None)[0]


def identity(size: Size, dtype: Any) -> Term:
    places = F.Range(0, size, 1)
    return F.Cast(F.Equal(F.Unsqueeze(places, [1]), places), to=dtype)


def pull_back(function: Callable[..., Any], inputs: Sequence[Term], gradients: Sequence[Term]) -> list[Term]:
    """Within a trace, the gradients of `function(*inputs)`, from a gradient or None for each of its outputs.

    The function returns a traced value or a sequence of them. An input that is None, or of no floats, gets None.
    """
    traced = next(each for each in (*inputs, *gradients) if isinstance(each, Traced))
    return traced.record_gradient(function, inputs, gradients)


def reshaped(x: Term, shape: Sequence[Size]) -> Term:
    if tuple(shape) == x.shape:
        return x
    return F.Reshape(x, [*shape], allowzero=True) if shape else F.Squeeze(x, [*range(x.ndim)])


def moved(x: Term, sources: Sequence[int], start: int) -> Term:
    """x with these axes side by side from the place `start` on."""
    others = [axis for axis in range(x.ndim) if axis not in sources]
    order = [*others[:start], *sources, *others[start:]]
    return x if order == sorted(order) else F.Transpose(x, perm=order)


def total(x: Term, axes: Sequence[int]) -> Term:
    return F.ReduceSum(x, [*axes]) if axes else x


def mean(x: Term, axes: Sequence[int]) -> Term:
    return F.ReduceMean(x, [*axes]) if axes else x
