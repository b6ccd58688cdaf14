"""Following the values of small integer and boolean arrays through inference, so that shape arithmetic folds."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nd.call import MOST_VALUES
from nd.shapes import Expr, Size, Spec, provably_at_least, provably_differ
from nd.shapes.symint import is_symbolic


class Undecided(Exception):
    """The result depends on what the symbols stand for, or breaks a value rule."""


def carried(dtype: Any, shape: Sequence[Size], compute: Callable[..., Any], *inputs: Spec) -> Spec:
    """An output's Spec, with the values that `compute` makes of the inputs' as object arrays, if all are known."""
    bare = Spec(dtype, shape)
    if bare.dtype.kind not in "iub" or not bare.is_concrete or is_symbolic(*bare.shape):
        return bare
    if not provably_at_least(MOST_VALUES, bare.size):
        return bare
    if any(spec.values is None or spec.dtype.kind not in "iub" or not spec.is_concrete for spec in inputs):
        return bare
    try:
        made = compute(*(np.array(spec.values, object).reshape(spec.sizes) for spec in inputs))
        return Spec(dtype, shape, [_stored(value, bare.dtype) for value in np.array(made, object).flat])
    except Undecided:
        return bare


def each(function: Callable[..., Any], count: int) -> Any:
    """A function of `count` sizes, as one of arrays that broadcast."""
    return np.frompyfunc(function, count, 1)


def unchanged(values: Any) -> Any:
    return values


def equal(a: Size, b: Size) -> bool:
    if a != b and not provably_differ(a, b):
        raise Undecided
    return a == b


def at_least(a: Size, b: Size) -> bool:
    if not provably_at_least(a, b) and not provably_at_least(b, a + 1):
        raise Undecided
    return provably_at_least(a, b)


def larger(a: Size, b: Size) -> Size:
    return b if provably_at_least(b, a) or not at_least(a, b) else a


def smaller(a: Size, b: Size) -> Size:
    return -larger(-a, -b)


def floored(a: Size, b: Size) -> Size:
    if b == 0:
        raise Undecided
    return a // b


def truncated(a: Size, b: Size) -> Size:
    """Division that rounds toward zero."""
    quotient = floored(a, b)
    return quotient if quotient * b == a or at_least(a, 0) == at_least(b, 0) else -(-a // b)


def _stored(value: Size, dtype: np.dtype[Any]) -> Size:
    if dtype.kind == "b":
        return not equal(value, 0)
    if isinstance(value, Expr):
        fits = dtype.kind == "i" and dtype.itemsize >= 4
    else:
        value = value if is_symbolic(value) else int(value)
        fits = np.iinfo(dtype).min <= value <= np.iinfo(dtype).max
    if not fits:
        raise Undecided
    return value
