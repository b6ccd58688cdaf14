"""The functions that the cells are made of, each with its gradient."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nd.constants import Array
from nd.ops.recurrent.activations import Activation, Function


class _Rule(NamedTuple):
    value: Callable[[Any, float, float], Any]  # of v, α and β
    slope: Callable[[Any, Any, float, float], Any]  # of v, the value y, α and β


def _sigmoid(v: Array) -> Any:
    return 1 / (1 + np.exp(-v))


# Each comparison is written so that a NaN takes the branch that keeps it.
_RULES = {
    Function.TANH: _Rule(lambda v, a, b: np.tanh(v), lambda v, y, a, b: 1 - y * y),
    Function.RELU: _Rule(lambda v, a, b: np.maximum(v, 0), lambda v, y, a, b: y > 0),
    Function.SIGMOID: _Rule(lambda v, a, b: _sigmoid(v), lambda v, y, a, b: y * (1 - y)),
    Function.AFFINE: _Rule(lambda v, a, b: a * v + b, lambda v, y, a, b: a),
    Function.LEAKY_RELU: _Rule(lambda v, a, b: np.where(v < 0, a * v, v), lambda v, y, a, b: np.where(v < 0, a, 1)),
    Function.THRESHOLDED_RELU: _Rule(lambda v, a, b: np.where(v <= a, 0, v), lambda v, y, a, b: v > a),
    Function.SCALED_TANH: _Rule(
        lambda v, a, b: a * np.tanh(b * v), lambda v, y, a, b: a * b * (1 - np.tanh(b * v) ** 2)
    ),
    Function.HARD_SIGMOID: _Rule(lambda v, a, b: np.clip(a * v + b, 0, 1), lambda v, y, a, b: a * (y == a * v + b)),
    Function.ELU: _Rule(
        lambda v, a, b: np.where(v < 0, a * np.expm1(v), v), lambda v, y, a, b: np.where(v < 0, a * np.exp(v), 1)
    ),
    Function.SOFTSIGN: _Rule(
        lambda v, a, b: np.where(np.isinf(v), np.sign(v), v / (1 + abs(v))), lambda v, y, a, b: 1 / (1 + abs(v)) ** 2
    ),
    Function.SOFTPLUS: _Rule(lambda v, a, b: np.logaddexp(v, 0), lambda v, y, a, b: _sigmoid(v)),
    Function.IDENTITY: _Rule(lambda v, a, b: v, lambda v, y, a, b: 1),
    Function.CLAMPED_SIGMOID: _Rule(lambda v, a, b: _sigmoid(np.clip(v, -40, 13)), lambda v, y, a, b: y * (1 - y)),
}


def activate(activation: Activation, v: Array) -> Array:
    y: Array = _RULES[activation.function].value(v, activation.alpha, activation.beta)
    return y


def activate_back(activation: Activation, v: Array, y: Array, dy: Array) -> Any:
    slope = _RULES[activation.function].slope(v, y, activation.alpha, activation.beta)
    return dy * np.asarray(slope, dy.dtype)


def clip(v: Array, bound: float) -> Array:
    return np.clip(v, -bound, bound) if bound > 0 else v


def clip_back(y: Array, bound: float, dy: Array) -> Array:
    return np.where(abs(y) >= bound, 0, dy) if bound > 0 else dy


class Standardised(NamedTuple):
    value: Array
    deviation: Array

    def back(self, dy: Array) -> Array:
        dv: Array = (dy - _mean(dy) - self.value * _mean(dy * self.value)) / self.deviation
        return dv


def standardise(v: Array, epsilon: float) -> Standardised:
    centred = v - _mean(v)
    deviation = np.sqrt(_mean(centred * centred) + epsilon)
    return Standardised(centred / deviation, deviation)


def _mean(v: Array) -> Array:
    """The mean over the units of each row. `np.mean` would warn when there are none."""
    mean: Array = v.sum(axis=1, keepdims=True) / v.shape[1]
    return mean
