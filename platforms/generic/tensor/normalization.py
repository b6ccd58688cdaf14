"""Kernels of softmax and the normalisation layers."""

import math
from typing import Any

import numpy as np

from nd.call import Call
from nd.constants import Array
from nd.kernels import Runner

from .preparing import computes, given
from .reductions import maximum, mean, total


def _moments(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """Three arrays: x minus its mean, that mean, and the variance."""
    centre = mean(x, axes)
    centred = x - centre
    return centred, centre, mean(centred * centred, axes)


def _channel_shape(call: Call) -> tuple[int, ...]:
    return (given(call).sizes[1], *[1] * (given(call).ndim - 2))


@computes("Softmax")
@computes("LogSoftmax")
def _softmax(op: Any, call: Call) -> Runner:
    axes, logarithm = (op.axis,), op.name == "LogSoftmax"

    def run(x: Array) -> Any:
        shifted = x - maximum(x, axes)
        weights = np.exp(shifted)
        if not logarithm:
            return weights / total(weights, axes)
        top = shifted == 0  # its weight of 1 stays out of the sum, where it would swamp the small ones
        return shifted - np.log1p(total(weights - top, axes) + (total(top, axes) - 1).astype(x.dtype))

    return run


@computes("LayerNormalization")
def _layer_normalization(op: Any, call: Call) -> Runner:
    axes = tuple(range(given(call).ndim)[op.axis :])

    def run(x: Array, scale: Array, bias: Array | None) -> tuple[Array, Array, Array]:
        y, centre, variance = _moments(x, axes)
        inverse = 1 / np.sqrt(variance + op.epsilon)
        y *= inverse
        y *= scale
        if bias is not None:
            y += bias
        return y, centre, inverse

    return run


@computes("RMSNormalization")
def _rms_normalization(op: Any, call: Call) -> Runner:
    axes = tuple(range(given(call).ndim)[op.axis :])
    return lambda x, scale: x / np.sqrt(mean(x * x, axes) + op.epsilon) * scale


@computes("LpNormalization")
def _lp_normalization(op: Any, call: Call) -> Runner:
    def run(x: Array) -> Any:
        norm = total(np.abs(x) ** op.p, (op.axis,)) ** (1 / op.p)
        return np.where(norm == 0, 0, x / norm)

    return run


@computes("GroupNormalization")
@computes("InstanceNormalization")
def _group_normalization(op: Any, call: Call) -> Runner:
    (rows, *sizes), channels = given(call).sizes, _channel_shape(call)
    groups = getattr(op, "num_groups", sizes[0]) if sizes[0] else 1

    def run(x: Array, scale: Array, bias: Array) -> Any:
        centred, _, variance = _moments(x.reshape(rows, groups, math.prod(sizes) // groups), (2,))
        centred /= np.sqrt(variance + op.epsilon)
        return centred.reshape(x.shape) * scale.reshape(channels) + bias.reshape(channels)

    return run


@computes("BatchNormalization")
def _batch_normalization(op: Any, call: Call) -> Runner:
    axes, channels = (0, *range(2, given(call).ndim)), _channel_shape(call)

    def infer(x: Array, scale: Array, bias: Array, centre: Array, variance: Array) -> Any:
        y = x - centre.reshape(channels)
        y *= (scale / np.sqrt(variance + op.epsilon)).reshape(channels)
        y += bias.reshape(channels)
        return y

    def train(x: Array, scale: Array, bias: Array, *running: Array) -> list[Array]:
        own = [moment.ravel() for moment in _moments(x, axes)[1:]]
        moved = [old * op.momentum + new * (1 - op.momentum) for old, new in zip(running, own, strict=True)]
        return [infer(x, scale, bias, *own), *moved]

    return train if op.training_mode else infer
