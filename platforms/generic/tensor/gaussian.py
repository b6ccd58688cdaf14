"""The error function and the normal distribution function, which NumPy lacks.

In float32, erf(x) = tanh(x * P(x²)) to 5e-7. In float64 each element goes through the C library.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nd.constants import Array

_FLAT = 4.0  # from here on, erf is 1 in float32
_DEGREE = 6


def erf(x: Array) -> Any:
    return np.tanh(_atanh_of_erf(x)) if x.dtype == np.float32 else _each(math.erf, x)


def normal_cdf(x: Array) -> Any:
    """(1 + erf(x / √2)) / 2, without the cancellation on the left."""
    mirrored = x * -math.sqrt(0.5)
    return 1 / (1 + np.exp(2 * _atanh_of_erf(mirrored))) if x.dtype == np.float32 else _each(math.erfc, mirrored) / 2


def _each(function: Callable[[float], float], x: Array) -> Array:
    return np.fromiter(map(function, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)


def _atanh_of_erf(x: Array) -> Any:
    square = np.minimum(x * x, _FLAT**2)
    highest, *others, lowest = _coefficients()
    y = square * highest
    for coefficient in others:
        y += coefficient
        y *= square
    y += lowest
    y *= x
    return y


@functools.cache
def _coefficients() -> list[float]:
    """The coefficients of P, by least squares. Each point is weighted by the slope of tanh there."""
    x = np.linspace(0, _FLAT, 257)[1:]
    y = _each(math.erf, x)
    fitted: list[float] = np.polyfit(x * x, np.arctanh(y) / x, _DEGREE, w=1 - y * y).tolist()
    return fitted
