"""The gradients of the normalisations. They work out the statistics again, which saves keeping another array."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..terms import F, Term, Terms, mean, reshaped, total


def _alike(x: Term, *others: Term) -> list[Term]:
    """All in the dtype in which x is normalised. Squares would overflow float16."""
    dtype = x.dtype if x.dtype.itemsize >= 4 else np.dtype(np.float32)
    return [each if each is None or each.dtype == dtype else F.Cast(each, to=dtype) for each in (x, *others)]


class _Standardised:
    """x with the mean 0, if it is centred, and the mean square 1 over some axes."""

    def __init__(self, x: Term, axes: Sequence[int], epsilon: float, is_centred: bool = True) -> None:
        self._x, self._axes, self._is_centred = x, axes, is_centred
        self._deviation = x - mean(x, axes) if is_centred else x
        self.factor = 1 / F.Sqrt(self._mean_square() + epsilon)
        self.value = self._deviation * self.factor

    def _mean_square(self) -> Term:
        return mean(self._deviation * self._deviation, self._axes)

    def gradient(self, g: Term) -> Term:
        """That of x, from that of the value."""
        rest = g - self.value * mean(g * self.value, self._axes)
        return (rest - mean(g, self._axes) if self._is_centred else rest) * self.factor

    def through_statistics(self, of_mean: Term, of_variance: Term) -> list[Term]:
        """The parts of x's gradient that come from these, of which either may be None."""
        count: Any = np.prod([self._x.shape[axis] for axis in self._axes], dtype=object)
        parts = [] if of_mean is None else [F.Expand(F.Div(of_mean, count), [*self._x.shape])]
        return parts if of_variance is None else [*parts, self._deviation * F.Div(of_variance * 2, count)]


def _sum(parts: Sequence[Term]) -> Term:
    return parts[0] if len(parts) == 1 else F.Sum(*parts)


def _by_channel(vector: Term, x: Term) -> Term:
    return vector if vector is None or x.ndim == 2 else F.Unsqueeze(vector, [*range(1, x.ndim - 1)])


def _of_channels(g: Term) -> Term:
    return F.ReduceSum(g, [0, *range(2, g.ndim)], keepdims=False)


def layer(op: Any, gradients: Terms, y: Terms, x: Term, scale: Term, bias: Term = None) -> Terms:
    x, scale, g, of_mean, of_factor = _alike(x, scale, *gradients)
    standard = _Standardised(x, range(op.axis % x.ndim, x.ndim), op.epsilon)
    of_variance = (
        None if of_factor is None else of_factor * (standard.factor * standard.factor * standard.factor) * -0.5
    )
    parts = standard.through_statistics(of_mean, of_variance)
    if g is None:
        return _sum(parts), None, None
    return _sum([standard.gradient(g * scale), *parts]), g * standard.value, g


def rms(op: Any, g: Term, y: Term, x: Term, scale: Term) -> Terms:
    x, scale, g = _alike(x, scale, g)
    standard = _Standardised(x, range(op.axis % x.ndim, x.ndim), op.epsilon, is_centred=False)
    return standard.gradient(g * scale), g * standard.value


def lp(op: Any, g: Term, y: Term, x: Term) -> Terms:
    x, y, g = _alike(x, y, g)
    norm, slope = (F.ReduceL1(x, [op.axis]), F.Sign(x)) if op.p == 1 else (F.ReduceL2(x, [op.axis]), y)
    return ((g - slope * total(g * y, [op.axis])) * F.Where(norm > 0, 1 / norm, 0),)


def group(op: Any, g: Term, y: Term, x: Term, scale: Term, bias: Term) -> Terms:
    x, scale, g = _alike(x, scale, g)
    grouped = (x.shape[0], op.num_groups, x.shape[1] // op.num_groups, *x.shape[2:])
    standard = _Standardised(reshaped(x, grouped), range(2, len(grouped)), op.epsilon)
    dx = standard.gradient(reshaped(g * _by_channel(scale, x), grouped))
    return reshaped(dx, x.shape), _of_channels(g * reshaped(standard.value, x.shape)), _of_channels(g)


def instance(op: Any, g: Term, y: Term, x: Term, scale: Term, bias: Term) -> Terms:
    x, scale, g = _alike(x, scale, g)
    standard = _Standardised(x, range(2, x.ndim), op.epsilon)
    return standard.gradient(g) * _by_channel(scale, x), _of_channels(g * standard.value), _of_channels(g)


def batch(op: Any, gradients: Any, y: Any, x: Term, scale: Term, bias: Term, centre: Term, variance: Term) -> Terms:
    if not op.training_mode:
        x, scale, centre, variance, g = _alike(x, scale, centre, variance, gradients)
        factor = 1 / F.Sqrt(variance + op.epsilon)
        dscale, dbias, slope = _of_channels(g * (x - _by_channel(centre, x))) * factor, _of_channels(g), scale * factor
        return g * _by_channel(slope, x), dscale, dbias, -dbias * slope, dscale * slope * factor * -0.5
    x, scale, g, *running = _alike(x, scale, *gradients)
    standard = _Standardised(x, [0, *range(2, x.ndim)], op.epsilon)
    kept, new = (
        [each if each is None else each * share for each in running] for share in (op.momentum, 1 - op.momentum)
    )
    parts = standard.through_statistics(*(_by_channel(each, x) for each in new))
    if g is None:
        return _sum(parts), None, None, *kept
    dx = _sum([standard.gradient(g) * _by_channel(scale, x), *parts])
    return dx, _of_channels(g * standard.value), _of_channels(g), *kept
