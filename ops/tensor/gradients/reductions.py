"""The gradients of reductions, each from g and y with their reduced axes kept."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from ..terms import F, Term, total

Axes = Sequence[int]


def _spread(g: Term, x: Term) -> Term:
    return F.Expand(g, [*x.shape]) if x.ndim else g


def _of_mean(g: Term, y: Term, x: Term, axes: Axes) -> Term:
    count: Any = math.prod(x.shape[axis] for axis in axes)
    return _spread(F.Div(g, count), x)


def _of_extreme(g: Term, y: Term, x: Term, axes: Axes) -> Term:
    """Ties share equally."""
    is_chosen = F.Cast(F.Equal(x, y), to=x.dtype)
    return is_chosen * (g / total(is_chosen, axes))


def _of_product(g: Term, y: Term, x: Term, axes: Axes) -> Term:
    if not axes:
        return g
    is_zero, nonzero = without_zeros(x)
    return g * product_of_others(x, F.ReduceProd(nonzero, [*axes]), total(is_zero, axes))


def without_zeros(x: Term) -> tuple[Term, Term]:
    """1 where x is 0 and 0 elsewhere; and x with 1 in those places."""
    is_zero = F.Cast(F.Equal(x, 0), to=x.dtype)
    return is_zero, x + is_zero


def product_of_others(x: Term, product: Term, zeros: Term) -> Term:
    """For each factor x, from the product of those that are not 0 and the number of those that are."""
    is_zero, nonzero = without_zeros(x)
    return F.Where(F.Equal(zeros, is_zero), product / nonzero, 0)


RULES: dict[str, Callable[[Term, Term, Term, Axes], Term]] = {
    "Sum": lambda g, y, x, axes: _spread(g, x),
    "Prod": _of_product,
    "Mean": _of_mean,
    "Max": _of_extreme,
    "Min": _of_extreme,
    "L1": lambda g, y, x, axes: F.Where(x > 0, g, F.Where(x < 0, -g, 0)),
    "L2": lambda g, y, x, axes: x * F.Where(y > 0, g / y, 0),
    "SumSquare": lambda g, y, x, axes: x * (g * 2),
    "LogSum": lambda g, y, x, axes: _spread(g / total(x, axes), x),
    "LogSumExp": lambda g, y, x, axes: g * F.Exp(x - y),
}
