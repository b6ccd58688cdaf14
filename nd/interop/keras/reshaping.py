"""The layers that rearrange, pad, crop or repeat their input. Each ends the mask, as in Keras."""

import math
from typing import Any

import numpy as np

from nd._core import own_ops as ops
from nd.errors import UnsupportedError

from .kinds import Flow, Scope, kind, of_each_rank
from .tensors import cast, channel_axis, expanded, indexed, moved, padded, repeated, transposed


@kind("Flatten", keeps_integers=True)
def flatten(scope: Scope, x: Flow, *, data_format: str | None = None) -> Flow:
    value = moved(x.value, channel_axis(data_format), -1) if x.value.ndim > 2 else x.value
    return Flow(ops.Flatten(value, axis=1)[0])


@kind("Reshape", keeps_integers=True)
def reshape(scope: Scope, x: Flow, *, target_shape: list[int]) -> Flow:
    rest = math.prod(x.value.shape[1:]) // math.prod(size for size in target_shape if size != -1)
    known = rest if isinstance(rest, int) or rest in x.value.shape else -1  # an empty batch would leave -1 open
    return Flow(ops.Reshape(x.value, [0, *(known if size == -1 else size for size in target_shape)])[0])


@kind("Permute", keeps_integers=True)
def permute(scope: Scope, x: Flow, *, dims: list[int]) -> Flow:
    return Flow(transposed(x.value, [0, *dims]))


@kind("RepeatVector", keeps_integers=True)
def repeat_vector(scope: Scope, x: Flow, *, n: int) -> Flow:
    return Flow(ops.Expand(expanded(x.value, 1), [1, n, 1])[0])


def _for_each_axis(spatial: list[Any], other: Any, data_format: str | None) -> list[Any]:
    return [other, other, *spatial] if channel_axis(data_format) == 1 else [other, *spatial, other]


def _margins(given: list[Any], data_format: str | None) -> list[Any]:
    """The amounts before and after on every axis. A 1-D layer has one bare pair."""
    return _for_each_axis([given] if isinstance(given[0], int) else given, (0, 0), data_format)


@kind(*of_each_rank("ZeroPadding{}D"), keeps_integers=True)
def zero_padding(scope: Scope, x: Flow, *, padding: list[Any], data_format: str | None = None) -> Flow:
    return Flow(padded(x.value, _margins(padding, data_format)))


@kind(*of_each_rank("Cropping{}D"), keeps_integers=True)
def cropping(scope: Scope, x: Flow, *, cropping: list[Any], data_format: str | None = None) -> Flow:
    margins = _margins(cropping, data_format)
    return Flow(indexed(x.value, [slice(before or None, -after or None) for before, after in margins]))


@kind(*of_each_rank("UpSampling{}D"), keeps_integers=True)
def up_sampling(
    scope: Scope, x: Flow, *, size: int | list[int], data_format: str | None = None, interpolation: str = "nearest"
) -> Flow:
    factors = _for_each_axis([size] if isinstance(size, int) else size, 1, data_format)
    if interpolation == "nearest":
        return Flow(repeated(x.value, factors))
    if interpolation != "bilinear":
        raise UnsupportedError(f"interpolation is {interpolation!r}, expected nearest or bilinear")
    value = scope.cast(x.value)
    for axis, factor in enumerate(factors):
        value = value if factor == 1 else _interpolated(value, axis, factor)
    return Flow(value)


def _interpolated(x: Any, axis: int, factor: int) -> Any:
    """Linear upsampling between pixel centres: each new pixel mixes its source with the nearer neighbour."""
    offsets = ((np.arange(factor) + 0.5) / factor - 0.5).reshape(-1, *[1] * (x.ndim - axis - 1))
    edged = expanded(padded(x, [(1, 1) if each == axis else (0, 0) for each in range(x.ndim)], "edge"), axis + 1)
    before, after = (indexed(edged, [*[slice(None)] * axis, cut]) for cut in (slice(-2), slice(2, None)))
    shares = [cast(each, x.dtype) for each in (np.maximum(-offsets, 0), 1 - abs(offsets), np.maximum(offsets, 0))]
    mixed = before * shares[0] + expanded(x, axis + 1) * shares[1] + after * shares[2]
    scales = np.where(np.arange(x.ndim) == axis, factor, 1)
    return ops.Reshape(mixed, ops.Shape(x)[0] * scales, allowzero=True)[0]
