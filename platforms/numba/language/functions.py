"""Elementary functions of a vector: within 5e-7 of the true value in float32 and 1e-14 in float64, and NaN for NaN."""

import math

import numpy as np

from . import Vector, context, fma, nearest_power, polynomial, where

# tanh(x) = x P(x²) / Q(x²) on [0, 9], fitted for the least relative error by reweighted least squares.
_P = (1.0, 0.13383982, 0.003498997, 2.0661277e-05, 1.3419836e-08)
_Q = (1.0, 0.46717304, 0.02589021, 0.000329104, 7.804736e-07)
_SATURATED = 9.75  # the fit has passed 1 by here

# 2^r = (r² + a + b r) / (r² + a - b r) on [-1/2, 1/2], fitted for the least relative error.
_A, _B = 25.039127349853516, 8.67784595489502
LOG2_E = 1 / math.log(2)

# The numerator of Padé's approximation of e^x, of degree 6. The denominator is the same in -x.
_PADE = [math.comb(6, k) / math.perm(12, k) for k in range(7)]

# ln 2 in two parts. The first has few enough bits for its multiples to be exact.
LN2_HIGH = 0.693359375
LN2_LOW = -2.1219444005469058e-4


def tanh(x: Vector) -> Vector:
    if _is_double():
        power, even, odd = _exp_fraction(2.0 * x.clip(20.0))
        less, more = power - 1.0, power + 1.0
        return fma(less, even, more * odd) / fma(more, even, less * odd)
    # Past the clamp the quotient only grows. Q leads with 1, which makes a multiply-add an add, for another unit.
    square = (x * x).at_most(_SATURATED**2)
    P, Q = ([coefficient / _Q[-1] for coefficient in each] for each in (_P, _Q))
    return (x * polynomial(square, P) / polynomial(square, Q)).clip(1.0)


def sigmoid(x: Vector) -> Vector:
    if _is_double():
        power, even, odd = _exp_fraction(-x.clip(_largest_exponent()))
        return (even - odd) / fma(even + odd, power, even - odd)
    x = x.at_least(-128 / LOG2_E).at_most(127 / LOG2_E)  # where the power becomes infinity, and zero
    count, power = nearest_power(x, -LOG2_E)
    r = fma(x, -LOG2_E, -count)
    even = fma(r, r, _A)
    above, below = fma(r, _B, even), fma(-r, _B, even)
    return below / fma(above, power, below)


def exp(x: Vector) -> Vector:
    """e^x, which is zero where it would be denormal, and finite however large x is."""
    power, rest = _exp_parts(x)
    return fma(power, rest, power)


def expm1(x: Vector) -> Vector:
    power, rest = _exp_parts(x)
    return fma(power, rest, power - 1.0)


def softplus(x: Vector) -> Vector:
    small = exp(-abs(x))
    ratio = small / (small + 2.0)  # ln(1 + v) = 2 artanh(v / (v + 2)), and the ratio is at most 1/3
    series = polynomial(ratio * ratio, [2 / (2 * n + 1) for n in range(17 if _is_double() else 8)])
    return fma(ratio, series, x.at_least(0.0))


def softsign(x: Vector) -> Vector:
    x = x.clip(1e30)  # infinity would divide to NaN
    return x / (1.0 + abs(x))


def elu(x: Vector, alpha: Vector) -> Vector:
    return where(x < 0.0, alpha * expm1(x), x)


def _exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """e^x as power * (1 + rest), where power is a power of two."""
    power, reduced = _reduce(x.clip(_largest_exponent()))
    series = polynomial(reduced, [1 / math.factorial(n) for n in range(1, 14 if _is_double() else 8)])
    return power, reduced * series


def _exp_fraction(x: Vector) -> tuple[Vector, Vector, Vector]:
    """e^x as power * (even + odd) / (even - odd). It takes half the terms of the series, for a caller that divides."""
    power, reduced = _reduce(x)
    square = reduced * reduced
    return power, polynomial(square, _PADE[::2]), reduced * polynomial(square, _PADE[1::2])


def _reduce(x: Vector) -> tuple[Vector, Vector]:
    """e^x as power * e^reduced."""
    count, power = nearest_power(x, LOG2_E)
    return power, fma(count, -LN2_LOW, fma(count, -LN2_HIGH, x))


def _largest_exponent() -> float:
    return (np.finfo(context().dtype).maxexp - 1) * math.log(2)


def _is_double() -> bool:
    return context().dtype == np.float64
