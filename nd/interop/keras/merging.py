"""The layers that merge several inputs into one."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from nd._core import own_ops as ops
from nd.errors import ArgumentError

from .kinds import Flow, Scope, kind, listed
from .masks import all_of, any_of
from .tensors import cast, expanded, filled, floating, moved, promoted, unit_length, where

_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = dict(
    Add=operator.add,
    Average=operator.add,
    Subtract=operator.sub,
    Multiply=operator.mul,
    Maximum=lambda a, b: ops.Max(a, b)[0],
    Minimum=lambda a, b: ops.Min(a, b)[0],
)


def _skips_masked(scope: Scope) -> bool:
    """From Keras 3.4 a merged step is live if any input's is. Before, all must be."""
    return scope.tracing.version >= (3, 4)


def _merged_mask(scope: Scope, masks: list[Any]) -> Any:
    return any_of(masks) if _skips_masked(scope) else all_of(masks)


@kind(*_ARITHMETIC, keeps_integers=True)
def arithmetic(scope: Scope, inputs: list[Flow]) -> Flow:
    name = scope.layer.kind
    inputs = listed(inputs, *((2, 2) if name == "Subtract" else (1, None)))
    rank = max(x.value.ndim for x in inputs)
    values = promoted(*(expanded(x.value, *range(1, 1 + rank - x.value.ndim)) for x in inputs))
    heeded = [x.mask is not None and x.value.ndim == rank and _skips_masked(scope) for x in inputs]
    live = [expanded(x.mask, -1) if is_heeded else None for x, is_heeded in zip(inputs, heeded, strict=True)]
    if name in ("Maximum", "Minimum"):
        y, y_live = values[0], live[0]
        for x, x_live in zip(values[1:], live[1:], strict=True):
            x = x if x_live is None else where(x_live, x, y)
            y = _ARITHMETIC[name](y if y_live is None else where(y_live, y, x), x)
            y_live = any_of([y_live, x_live])
    elif name == "Multiply":
        factors = [x if flags is None else where(flags, x, 1) for x, flags in zip(values, live, strict=True)]
        y = functools.reduce(operator.mul, factors)
        y = where(any_of(live), y, 0) if all(heeded) else y
    else:
        y = functools.reduce(_ARITHMETIC[name], values)
    return Flow(floating(y) / len(inputs) if name == "Average" else y, _merged_mask(scope, [x.mask for x in inputs]))


@kind("Concatenate", keeps_integers=True)
def concatenate(scope: Scope, inputs: list[Flow], *, axis: int) -> Flow:
    y = ops.Concat(*promoted(*(x.value for x in listed(inputs, 1, None))), axis=axis)[0]
    axis, masks = normalize_axis_index(axis, y.ndim), [x.mask for x in inputs]
    if axis == y.ndim - 1 or all(mask is None for mask in masks):
        return Flow(y, _merged_mask(scope, masks))
    masks = [filled(ops.Shape(x, end=-1)[0], True, bool) if mask is None else mask for x, mask in inputs]
    return Flow(y, ops.Concat(*(cast(mask, np.bool_) for mask in masks), axis=axis)[0])


@kind("Dot")
def dot(scope: Scope, inputs: list[Flow], *, axes: int | list[int], normalize: bool = False) -> Flow:
    """For each row, the other axes of the first input and then those of the second."""
    pair = []
    for x, axis in zip(listed(inputs, 2, 2), [axes] * 2 if isinstance(axes, int) else axes, strict=True):
        if normalize_axis_index(axis, x.value.ndim) == 0:
            raise ArgumentError(f"axes is {axes}, expected none that is the batch's")
        value = unit_length(x.value, [axis], 1e-12 if scope.is_keras_2 else 1e-14) if normalize else x.value
        pair.append(moved(value, axis, -1))
    a, b = pair
    if a.ndim == b.ndim == 2:
        return Flow(ops.ReduceSum(a * b, [1])[0])
    y = _matrices(a) @ moved(_matrices(b), -1, 1)
    return Flow(ops.Reshape(y, [*a.shape[:-1], *b.shape[1:-1]], allowzero=True)[0])


def _matrices(x: Any) -> Any:
    rows = math.prod(x.shape[1:-1])
    return x if x.ndim == 3 else ops.Reshape(x, [0, rows if isinstance(rows, int) else -1, x.shape[-1]])[0]
