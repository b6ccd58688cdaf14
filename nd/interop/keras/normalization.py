"""The normalisation layers, as they behave in inference."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from nd._core import own_ops as ops
from nd.errors import UnsupportedError

from .kinds import Flow, Options, Scope, kind

Axes: TypeAlias = int | Sequence[int]

_KERAS_EPSILON = 1e-7


def _gain_and_offset(options: Options) -> dict[str, Any]:
    scaling_only = options.get("rms_scaling")
    return dict(gamma=options.get("scale", True) or scaling_only, beta=options.get("center", True) and not scaling_only)


def _batch_weights(options: Options) -> dict[str, Any]:
    for_training = dict.fromkeys(("moving_stddev", "renorm_mean", "renorm_stddev"), options.get("renorm"))
    return _gain_and_offset(options) | dict(moving_mean=True, moving_variance=True) | for_training


def _adapted_weights(options: Options) -> dict[str, Any]:
    return dict.fromkeys(("mean", "variance", "count"), options.get("mean") is None)


def _axes(axis: Axes, x: Any) -> list[int]:
    return sorted(normalize_axis_tuple(axis, x.ndim))


def _spread_shape(x: Any, axes: list[int]) -> list[Any]:
    return [size if axis in axes else 1 for axis, size in enumerate(x.shape)]


def _along(scope: Scope, name: str, x: Any, axes: list[int]) -> Any:
    """A weight with a value for each place on these axes of x, shaped to broadcast. None if there is none."""
    weight = scope.weight(name, [x.shape[axis] for axis in axes])
    return None if weight is None else weight.reshape(_spread_shape(x, axes))


def _scaled(scope: Scope, x: Any, axes: list[int]) -> Any:
    gamma, beta = (_along(scope, name, x, axes) for name in ("gamma", "beta"))
    x = x if gamma is None else x * gamma
    return x if beta is None else x + beta


def _centred(x: Any, axes: list[int]) -> Any:
    return x - ops.ReduceMean(x, axes)[0]


def _root_mean_square(x: Any, axes: list[int], epsilon: float) -> Any:
    return ops.Sqrt(ops.ReduceMean(x * x, axes)[0] + float(epsilon))[0]


@kind("BatchNormalization", weights=_batch_weights)
def batch_normalization(
    scope: Scope, x: Flow, *, axis: Axes, epsilon: float, center: bool = True, scale: bool = True
) -> Flow:
    axes = _axes(axis, x.value)
    mean, variance = (_along(scope, name, x.value, axes) for name in ("moving_mean", "moving_variance"))
    with np.errstate(invalid="ignore"):
        gain = (_along(scope, "gamma", x.value, axes) if scale else 1) / np.sqrt(variance + float(epsilon))
    offset = _along(scope, "beta", x.value, axes) if center else 0
    return Flow(x.value * gain + (offset - mean * gain), x.mask)


@kind("LayerNormalization", weights=_gain_and_offset)
def layer_normalization(
    scope: Scope,
    x: Flow,
    *,
    axis: Axes,
    epsilon: float,
    center: bool = True,
    scale: bool = True,
    rms_scaling: bool = False,
) -> Flow:
    axes = _axes(axis, x.value)
    if axes == list(range(axes[0], x.value.ndim)) and not rms_scaling:
        shape = x.value.shape[axes[0] :]
        gamma, beta = scope.weight("gamma", shape) if scale else scope.number([1]), scope.weight("beta", shape)
        return Flow(ops.LayerNormalization(x.value, gamma, beta, axis=axes[0], epsilon=epsilon)[0], x.mask)
    centred = _centred(x.value, axes)
    # Despite its name, rms_scaling divides by the standard deviation.
    standard = (x.value if rms_scaling else centred) / _root_mean_square(centred, axes, epsilon)
    return Flow(_scaled(scope, standard, axes), x.mask)


@kind("GroupNormalization", weights=_gain_and_offset)
def group_normalization(
    scope: Scope, x: Flow, *, groups: int, axis: int, epsilon: float, center: bool = True, scale: bool = True
) -> Flow:
    if scope.is_keras_2 and x.mask is not None:
        raise UnsupportedError("it is given a mask, which Keras 2 would apply along the wrong axes")
    (axis,), shape = _axes(axis, x.value), x.value.shape
    groups = shape[axis] if groups == -1 else groups
    grouped = ops.Reshape(x.value, [*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :]], allowzero=True)[
        0
    ]
    within = [each for each in range(1, grouped.ndim) if each != axis]
    centred = _centred(grouped, within)
    standard = ops.Reshape(centred / _root_mean_square(centred, within, epsilon), list(shape), allowzero=True)[0]
    return Flow(_scaled(scope, standard, [axis]), x.mask)


@kind("RMSNormalization", weights=lambda _: dict(scale=True))
def rms_normalization(scope: Scope, x: Flow, *, axis: Axes, epsilon: float) -> Flow:
    """Keras ends the mask here."""
    axes = _axes(axis, x.value)
    return Flow(x.value / _root_mean_square(x.value, axes, epsilon) * _along(scope, "scale", x.value, axes))


@kind("UnitNormalization")
def unit_normalization(scope: Scope, x: Flow, *, axis: Axes) -> Flow:
    norm = ops.Sqrt(ops.ReduceSum(x.value * x.value, _axes(axis, x.value))[0])[0]
    return Flow(x.value / ops.Clip(norm, scope.number(1e-6 if scope.is_keras_2 else 1e-12))[0], x.mask)


@kind("Normalization", weights=_adapted_weights)
def normalization(
    scope: Scope, x: Flow, *, axis: Axes | None, mean: Any = None, variance: Any = None, invert: bool = False
) -> Flow:
    axes = _axes(() if axis is None else axis, x.value)
    if mean is None:
        mean, variance = (_along(scope, name, x.value, axes) for name in ("mean", "variance"))
    else:
        kept, spread = [x.value.shape[each] for each in axes], _spread_shape(x.value, axes)
        mean, variance = (np.broadcast_to(scope.number(each), kept).reshape(spread) for each in (mean, variance))
    with np.errstate(invalid="ignore"):
        deviation = np.maximum(np.sqrt(variance), _KERAS_EPSILON)
    y = x.value * deviation + mean if invert else (x.value - mean) / deviation
    return Flow(y, None if scope.is_keras_2 else x.mask)
