"""The functions of keras.ops and TensorFlow that take more than a line. Their arguments have Keras 3's names."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from nd._core import own_ops as ops
from nd._core.own_ops import execute
from nd.errors import UnsupportedError

from . import tensors
from .tensors import cast, expanded, floating, promoted


def as_flags(x: Any) -> Any:
    return cast(x, np.bool_)


def as_numbers(x: Any) -> Any:
    return promoted(x, 0)[0]


def axes_of(x: Any, axis: Any) -> list[int]:
    return list(range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim))


def _along(x: Any, axis: int | None) -> tuple[Any, int]:
    """NumPy's rule that no axis means the flattened array."""
    return (ops.Reshape(x, [-1])[0], 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))


def reduction(name: str, prepare: Callable[..., Any] = as_numbers) -> Callable[..., Any]:
    return lambda x, axis=None, keepdims=False: execute(name, [prepare(x), axes_of(x, axis)], keepdims=keepdims)[0]


mean = reduction("ReduceMean", floating)


def variance(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    centred = floating(x) - mean(x, axis, True)
    return mean(centred * centred, axis, keepdims)


def position(name: str) -> Callable[..., Any]:
    def find(x: Any, axis: int | None = None, keepdims: bool = False, dtype: str = "int32") -> Any:
        rank, (x, at) = x.ndim, _along(x, axis)
        found = cast(execute(name, [x], axis=at, keepdims=keepdims)[0], np.dtype(dtype))
        return expanded(found, *range(rank - 1)) if keepdims and axis is None else found

    return find


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord not in (None, "euclidean", "fro") and (ord not in (1, 2) or len(axes_of(x, axis)) > 1):
        raise UnsupportedError(f"ord is {ord!r}, expected the Euclidean norm, or 1 along one axis")
    return reduction("ReduceL1" if ord == 1 else "ReduceL2", floating)(x, axis, keepdims)


def normalize(x: Any, axis: Any = -1, order: int = 2, epsilon: float = 1e-7) -> Any:
    if order != 2:
        raise UnsupportedError(f"order is {order!r}, expected 2")
    return tensors.unit_length(floating(x), axes_of(x, axis), epsilon**2)


def rounded(x: Any, decimals: int = 0) -> Any:
    return ops.Round(floating(x) * 10.0**decimals)[0] / 10.0**decimals if decimals else ops.Round(floating(x))[0]


def log_softmax(x: Any, axis: Any = None) -> Any:
    x, axes = floating(x), axes_of(x, axis)
    return ops.LogSoftmax(x, axis=axes[0])[0] if len(axes) == 1 else x - ops.ReduceLogSumExp(x, axes)[0]


def matmul(x1: Any, x2: Any, transpose_a: bool = False, transpose_b: bool = False) -> Any:
    pairs = zip(promoted(x1, x2), (transpose_a, transpose_b), strict=True)
    return ops.MatMul(*(tensors.moved(x, -1, -2) if turn else x for x, turn in pairs))[0]


def dot(x1: Any, x2: Any) -> Any:
    x1, x2 = promoted(x1, x2)
    if x2.ndim > 2:
        raise UnsupportedError(f"the second operand has {x2.ndim} axes, expected at most 2; use matmul or einsum")
    return x1 @ x2 if x1.ndim and x2.ndim else x1 * x2


def get_item(x: Any, key: Any) -> Any:
    items = key if isinstance(key, list) else [key]
    return tensors.indexed(x, [slice(i["start"], i["stop"], i["step"]) if isinstance(i, dict) else i for i in items])


def split(x: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    if isinstance(indices_or_sections, int):
        return list(ops.Split(x, axis=axis, num_outputs=indices_or_sections))
    before = [slice(None)] * normalize_axis_index(axis, x.ndim)
    return [tensors.indexed(x, [*before, slice(*ends)]) for ends in itertools.pairwise([0, *indices_or_sections, None])]


def split_by_sizes(x: Any, num_or_size_splits: Any, axis: int = 0) -> list[Any]:
    sizes = num_or_size_splits
    if isinstance(sizes, int):
        return split(x, sizes, axis)
    rest = sizes.index(-1) if -1 in sizes else len(sizes)  # the cuts after it count from the end
    return split(x, [sum(sizes[:at]) if at <= rest else -sum(sizes[at:]) for at in range(1, len(sizes))], axis)


def unstack(x: Any, num: int | None = None, axis: int = 0) -> list[Any]:
    count = num or x.shape[axis]
    if not isinstance(count, int):
        raise UnsupportedError(f"axis {axis} has the open size {count}, expected a fixed one")
    return [ops.Gather(x, at, axis=axis)[0] for at in range(count)]


def swapaxes(x: Any, axis1: int, axis2: int) -> Any:
    order = list(range(x.ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return tensors.transposed(x, order)


def repeat(x: Any, repeats: Any, axis: int | None = None) -> Any:
    x, axis = _along(x, axis)
    if not isinstance(repeats, int):
        raise UnsupportedError("repeats is an array, expected one constant")
    return tensors.repeated(x, [repeats if each == axis else 1 for each in range(x.ndim)])


def tile(x: Any, repeats: Any) -> Any:
    repeats = [repeats] if isinstance(repeats, int) else repeats
    if isinstance(repeats, list):
        x, repeats = expanded(x, *range(len(repeats) - x.ndim)), [*[1] * (x.ndim - len(repeats)), *repeats]
    return ops.Tile(x, as_sizes(repeats))[0]


def pad(x: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Any:
    if mode.lower() not in ("constant", "reflect"):
        raise UnsupportedError(f"mode is {mode!r}, expected constant or reflect")
    return tensors.padded(x, np.broadcast_to(pad_width, (x.ndim, 2)).tolist(), mode.lower(), constant_values)


def take(x: Any, indices: Any, axis: int | None = None, batch_dims: int = 0) -> Any:
    if batch_dims:
        raise UnsupportedError(f"batch_dims is {batch_dims}, expected 0")
    x, axis = _along(promoted(x)[0], axis)
    return ops.Gather(x, cast(indices, np.int64), axis=axis)[0]


def cumsum(x: Any, axis: int | None = None, exclusive: bool = False, reverse: bool = False) -> Any:
    return ops.CumSum(*_along(as_numbers(x), axis), exclusive=exclusive, reverse=reverse)[0]


def one_hot(x: Any, num_classes: int, axis: int = -1, dtype: str = "float32") -> Any:
    hits = expanded(cast(x, np.int64), -1) == np.arange(num_classes)
    return tensors.moved(cast(hits, np.dtype(dtype)), -1, axis)


def like(value: int) -> Callable[..., Any]:
    return lambda x, dtype=None, optimize=True: tensors.filled(ops.Shape(x)[0], value, dtype or x.dtype)


def arange(start: Any, limit: Any = None, delta: Any = 1, dtype: str | None = None) -> Any:
    steps = ops.Range(*promoted(*((0, start) if limit is None else (start, limit)), delta))[0]
    return cast(steps, np.dtype(dtype or steps.dtype))


def as_sizes(shape: Any) -> Any:
    return cast([shape] if isinstance(shape, int) else shape, np.int64)


def broadcast_to(x: Any, shape: Any) -> Any:
    open_as_one = [1 if size is None else size for size in shape] if isinstance(shape, list) else shape
    return ops.Expand(promoted(x)[0], as_sizes(open_as_one))[0]
