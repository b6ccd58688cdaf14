"""Kernels that reduce axes, or run along one."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nd.call import Call
from nd.constants import Array
from nd.kernels import Runner
from nd.ops.tensor.gradients.broadcasting import SumToShape
from nd.ops.tensor.reductions import ArgExtreme, GlobalPool, Reduction

from .preparing import computes, given, made

Axes = tuple[int, ...]


def limits(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """The lowest and the highest value of a dtype."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-np.inf, np.inf)


def total(x: Array, axes: Axes) -> Any:
    return np.add.reduce(x, axes, keepdims=True)


def mean(x: Array, axes: Axes) -> Any:
    return total(x, axes) / math.prod([x.shape[axis] for axis in axes])


def maximum(x: Array, axes: Axes) -> Any:
    return np.maximum.reduce(x, axes, keepdims=True, initial=limits(x.dtype)[0])


def _log_sum_exp(x: Array, axes: Axes) -> Any:
    top = maximum(x, axes)
    shift = np.where(np.isfinite(top), top, 0)
    return np.log(total(np.exp(x - shift), axes)) + shift


_REDUCERS: dict[str, Callable[[Array, Axes], Any]] = {
    "ReduceSum": total,
    "SumToShape": total,
    "ReduceMean": mean,
    "ReduceMax": maximum,
    "ReduceMin": lambda x, axes: np.minimum.reduce(x, axes, initial=limits(x.dtype)[1]),
    "ReduceProd": np.multiply.reduce,
    "ReduceL1": lambda x, axes: total(np.abs(x), axes),
    "ReduceL2": lambda x, axes: np.sqrt(total(np.square(x, dtype=float if x.dtype.kind in "iu" else None), axes)),
    "ReduceSumSquare": lambda x, axes: total(np.square(x), axes),
    "ReduceLogSum": lambda x, axes: np.log(total(x, axes)),
    "ReduceLogSumExp": _log_sum_exp,
    "GlobalAveragePool": mean,
    "GlobalMaxPool": maximum,
}


@computes(Reduction)
@computes(SumToShape)
@computes(GlobalPool)
def _reduce(op: Any, call: Call) -> Runner:
    axes = tuple(range(2, given(call).ndim)) if isinstance(op, GlobalPool) else op.reduced_axes(*call.inputs)
    reduce: Runner = _REDUCERS[op.name]
    shape = made(call).sizes
    return lambda x, _=None: reduce(x, axes).reshape(shape)


@computes(ArgExtreme)
def _arg_extreme(op: Any, call: Call) -> Runner:
    find: Runner = np.argmax if op.name == "ArgMax" else np.argmin
    if op.select_last_index:
        return lambda x: x.shape[op.axis] - 1 - find(np.flip(x, op.axis), op.axis, keepdims=op.keepdims)
    return lambda x: find(x, op.axis, keepdims=op.keepdims)


@computes("CumSum")
def _cumulative_sum(op: Any, call: Call) -> Runner:
    step = -1 if op.reverse else 1

    def run(x: Array, axis: Array) -> Array:
        y = np.zeros(x.shape, x.dtype)
        terms, sums = (array.swapaxes(0, axis.item())[::step] for array in (x, y))
        if op.exclusive:
            terms, sums = terms[:-1], sums[1:]
        terms.cumsum(0, x.dtype, sums)
        return y

    return run
