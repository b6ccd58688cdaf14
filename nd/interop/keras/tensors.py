"""The NumPy-like functions on traced values that several layers need."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from nd._core import own_ops as ops
from nd._core.traced import Traced
from nd.errors import ArgumentError, ShapeError, UnsupportedError
from nd.shapes import is_float, show_shape

_FAR = int(np.iinfo(np.int64).max)


def cast(x: Any, dtype: Any) -> Any:
    """A traced value, or a list that holds some, or a constant, as an array of this dtype."""
    if isinstance(x, list) and any(isinstance(each, Traced) for each in x):
        return [cast(each, dtype) if isinstance(each, Traced) else each for each in x]
    if not isinstance(x, Traced):
        return np.asarray(x, dtype)
    return x if dtype_of_value(x) == dtype else ops.Cast(x, to=dtype)[0]


def dtype_of_value(x: Any) -> np.dtype[Any]:
    return np.dtype(x.dtype if isinstance(x, Traced) else np.asarray(x).dtype)  # type: ignore[attr-defined]


def promoted(*operands: Any, floats: bool = False) -> list[Any]:
    """The operands in one dtype, as Keras picks it: a constant widens no tensor, and an integer widens no float."""
    tensors = [dtype_of_value(each) for each in operands if isinstance(each, Traced)]
    kinds = {dtype_of_value(each).kind for each in operands}
    if floats or "f" in kinds:
        dtype = np.result_type(*[each for each in tensors if is_float(each)] or [np.dtype("float32")])
    elif kinds == {"b"}:
        dtype = np.dtype(bool)
    else:
        dtype = np.result_type(*[each for each in tensors if each.kind != "b"] or [np.dtype("int32")])
    return [cast(each, dtype) for each in operands]


def floating(x: Any) -> Any:
    return promoted(x, floats=True)[0]


def where(flags: Any, x: Any, otherwise: Any) -> Any:
    return ops.Where(cast(flags, np.bool_), *promoted(x, otherwise))[0]


def expanded(x: Any, *axes: int) -> Any:
    return ops.Unsqueeze(x, list(axes))[0] if axes else x


def transposed(x: Any, order: Sequence[int]) -> Any:
    order = [normalize_axis_index(axis, x.ndim) for axis in order]
    return x if order == list(range(x.ndim)) else ops.Transpose(x, perm=order)[0]


def moved(x: Any, source: int, destination: int) -> Any:
    order = list(range(x.ndim))
    order.insert(normalize_axis_index(destination, x.ndim), order.pop(source))
    return transposed(x, order)


def filled(shape: Any, value: Any, dtype: Any) -> Any:
    return ops.Expand(np.asarray(value, dtype), shape)[0]


def repeated(x: Any, counts: Sequence[int]) -> Any:
    """Each element so many times along each axis."""
    axes = [axis for axis, count in enumerate(counts) if count != 1]
    copies = [size for count in counts for size in ((1, count) if count != 1 else (1,))]
    spread = ops.Expand(expanded(x, *(axis + at + 1 for at, axis in enumerate(axes))), copies)[0]
    return ops.Reshape(spread, ops.Shape(x)[0] * np.array(counts), allowzero=True)[0]


def padded(x: Any, widths: Sequence[Sequence[int]], mode: str = "constant", value: Any = 0) -> Any:
    before, after = zip(*widths, strict=True)
    return ops.Pad(x, [*before, *after], cast(value, x.dtype), mode=mode)[0]


def unit_length(x: Any, axes: Sequence[int], least_square: float) -> Any:
    return x / ops.Sqrt(ops.Max(ops.ReduceSum(x * x, list(axes))[0], cast(least_square, x.dtype))[0])[0]


def indexed(x: Any, key: Sequence[Any]) -> Any:
    """x[key], for a key of slices, integers, None, an ellipsis, or one array of integers."""
    used = sum(each is not None and each is not ... for each in key)
    if used > x.ndim:
        raise ShapeError(f"the index has {used} axes, expected at most those of the shape {show_shape(x.shape)}")
    key = [item for each in key for item in ([slice(None)] * (x.ndim - used) if each is ... else [each])]
    picks = [each for each in key if each is not None and not isinstance(each, slice)]
    if any(dtype_of_value(each).kind not in "iu" for each in picks):
        raise UnsupportedError("the index has an array of booleans or floats, expected integers")
    if len(picks) > 1 and any(isinstance(each, list) or getattr(each, "ndim", 0) for each in picks):
        raise UnsupportedError("the index has an array beside another array or an integer, expected slices beside it")
    x = expanded(x, *(axis for axis, each in enumerate(key) if each is None))
    cuts = [(*_bounds(each), axis) for axis, each in enumerate(key) if isinstance(each, slice) and _is_cut(each)]
    if cuts:
        starts, ends, steps, axes = (cast(list(column), np.int64) for column in zip(*cuts, strict=True))
        x = ops.Slice(x, starts, ends, axes, steps)[0]
    for axis, each in reversed(list(enumerate(key))):
        if each is not None and not isinstance(each, slice):
            x = ops.Gather(x, cast(each, np.int64), axis=axis)[0]
    return x


def _is_cut(cut: slice) -> bool:
    return any(each is not None for each in (cut.start, cut.stop, cut.step))


def _bounds(cut: slice) -> tuple[Any, Any, int]:
    step = 1 if cut.step is None else cut.step
    if not isinstance(step, int):
        raise UnsupportedError("the step of a slice is computed, expected a constant")
    start, stop = (0, _FAR) if step > 0 else (-1, -_FAR)
    return start if cut.start is None else cut.start, stop if cut.stop is None else cut.stop, step


def flipped(x: Any, *axes: int) -> Any:
    axes = tuple(normalize_axis_index(axis, x.ndim) for axis in axes)
    return indexed(x, [slice(None, None, -1 if axis in axes else None) for axis in range(x.ndim)])


def channel_axis(data_format: str | None) -> int:
    if data_format not in (None, "channels_last", "channels_first"):
        raise ArgumentError(f"data_format is {data_format!r}, expected channels_last or channels_first")
    return 1 if data_format == "channels_first" else -1


def on_channels_first(function: Callable[[Any], Any], x: Any, data_format: str | None) -> Any:
    """Apply a function of [batch, channels, ...] to an array in Keras's format. The transposes are views."""
    axis = channel_axis(data_format)
    return moved(function(moved(x, axis, 1)), 1, axis)
