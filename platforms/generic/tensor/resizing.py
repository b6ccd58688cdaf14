"""Kernels that change resolution. Resize works along one axis at a time."""

import math
from typing import Any

import numpy as np

from nd.call import Call
from nd.constants import Array
from nd.kernels import Runner
from nd.ops.tensor.resizing import Scaling
from nd.shapes import is_float

from .preparing import computes, given, made, moves

_single = np.float32


@computes("Resize")
def _resize(op: Any, call: Call) -> Runner:
    scalings, shape, dtype = op.scalings(*call.inputs), made(call).sizes, made(call).dtype
    if 0 in shape:
        return lambda *_: np.empty(shape, dtype)
    if shape == given(call).sizes and not op.crops:
        return lambda x, *_: x.copy()

    def run(x: Array, roi: Any, *_: Array | None) -> Any:
        is_cropped = op.crops and roi is not None and roi.size
        regions: Any = (roi.reshape(2, -1).T if is_cropped else np.tile([0, 1], (len(scalings), 1))).astype(_single)
        y, outside = x.copy(), np.zeros((), bool)
        for scaling, region in sorted(zip(scalings, regions, strict=True), key=lambda pair: _scale(pair[0])):
            if _scale(scaling) != 1 or tuple(region) != (0, 1):
                places = _coordinates(op, scaling, *region)
                y = (_nearest if op.mode == "nearest" else _interpolated)(op, y, scaling, np.nan_to_num(places))
                if op.crops:
                    outside = outside | _along(~((places >= 0) & (places <= scaling.input - 1)), scaling.axis, y)
        if outside.any():
            y = np.where(outside, op.extrapolation_value, y)
        if dtype.kind in "iu" and is_float(y.dtype):
            return np.clip(np.rint(y), np.iinfo(dtype).min, np.nextafter(np.iinfo(dtype).max + 1.0, 0))
        return y

    return run


def _scale(scaling: Scaling) -> Any:
    return _single(scaling.output) / _single(scaling.input) if scaling.scale is None else _single(scaling.scale)


def _along(vector: Any, axis: int, like: Array) -> Any:
    return vector.reshape(-1, *[1] * (like.ndim - 1 - axis))


def _coordinates(op: Any, scaling: Scaling, start: Any, end: Any) -> Any:
    """Where each element of the output lies in the input, in float32."""
    size, count, scale = scaling.input, scaling.output, _scale(scaling)
    at = np.arange(count, dtype=_single)
    match op.coordinate_transformation_mode:
        case "asymmetric":
            return at / scale
        case "align_corners":
            return at * (size - 1) / max(count - 1, 1)
        case "tf_half_pixel_for_nn":
            return (at + 0.5) / scale
        case "tf_crop_and_resize" if count == 1:
            return at + 0.5 * (start + end) * (size - 1)
        case "tf_crop_and_resize":
            return start * (size - 1) + at * (end - start) * (size - 1) / (count - 1)
        case "pytorch_half_pixel" if count == 1:
            return at
        case "half_pixel_symmetric":
            offset = size / 2 * (1 - count / (scale * size))
            return _single(offset + (at + np.float64(0.5)) / scale - 0.5)  # rounded once, as in onnxruntime
    return (at + 0.5) / scale - 0.5


def _nearest(op: Any, x: Array, scaling: Scaling, places: Array) -> Any:
    below = np.floor(places)
    fraction, mode = places - below, op.nearest_mode
    if mode == "simple":
        mode = "ceil" if _scale(scaling) < 1 else "floor"
    rounds_up = dict(
        floor=False, ceil=fraction > 0, round_prefer_floor=fraction > 0.5, round_prefer_ceil=fraction >= 0.5
    )
    return x.take(np.clip(below + rounds_up[mode], 0, scaling.input).astype(np.intp), scaling.axis, mode="clip")


def _interpolated(op: Any, x: Array, scaling: Scaling, places: Array) -> Any:
    """The sum of the taps around each place, weighted by a filter that antialias widens as the axis shrinks."""
    narrowing = min(float(_scale(scaling)), 1) if op.antialias else 1
    reach = math.ceil((1 if op.mode == "linear" else 2) / narrowing)
    centres = np.clip(places.astype(np.float64), -reach, scaling.input + reach)
    taps = np.floor(centres) + np.arange(1 - reach, 1 + reach)[:, None]
    distance, a = np.abs(taps - centres) * narrowing, op.cubic_coeff_a
    if op.mode == "linear":
        weights = np.maximum(1 - distance, 0)
    else:  # Keys' cubic
        near, far = ((a + 2) * distance - (a + 3)) * distance**2 + 1, a * (distance - 1) * (distance - 2) ** 2
        weights = np.select([distance <= 1, distance < 2], [near, far])
    if op.exclude_outside:
        kept = weights * ((taps >= 0) & (taps < scaling.input))
        weights = np.where(kept.any(axis=0), kept, weights)
    weights = (weights / weights.sum(axis=0)).astype(x.dtype if is_float(x.dtype) else np.float64)
    pairs = zip(taps.astype(np.intp), weights, strict=True)
    return sum(x.take(tap, scaling.axis, mode="clip") * _along(own, scaling.axis, x) for tap, own in pairs)


@moves("DepthToSpace")
@moves("SpaceToDepth")
def _blocks(op: Any, call: Call) -> Runner:
    shape = made(call).sizes
    deep, wide, order = op.split(given(call).sizes if op.to_space else shape)
    split, order = (deep, order) if op.to_space else (wide, np.argsort(order))
    return lambda x: (x.reshape(split).transpose(order).copy().reshape(shape),)
