"""NumPy's ufuncs, and its other elementwise functions, in ops."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nd.errors import DTypeError
from nd.ops.tensor.terms import F, Term
from nd.shapes import as_dtype, is_float

from .operands import FUNCTIONS, cast, common_dtype, converted, implements, lifted, number_kind, promoted, whole


def _loop_operands(ufunc: np.ufunc, operands: tuple[Any, ...]) -> list[Term]:
    """The operands in the dtypes of the loop that NumPy would choose."""
    values = lifted(*operands)
    dtypes = {each.dtype for each in values if not number_kind(each)}
    if len(dtypes) == 1 and is_float(*dtypes):
        return converted(values, [*dtypes] * len(values))
    kinds = [np.dtype(bool) if (kind := number_kind(each)) is bool else kind or each.dtype for each in values]
    try:
        return converted(values, ufunc.resolve_dtypes((*kinds, None))[:-1])
    except TypeError as error:
        raise DTypeError(f"np.{ufunc.__name__}: {error}") from None


def _ufunc(
    ufunc: np.ufunc, on_numbers: Callable[..., Term] | None, on_bools: Callable[..., Term] | None = None
) -> None:
    def apply(*operands: Any) -> Term:
        values = _loop_operands(ufunc, operands)
        if function := on_bools if values[0].dtype == bool else on_numbers:
            return function(*values)
        if on_numbers is None:
            raise DTypeError(f"np.{ufunc.__name__} is traced only for bool, and is given {values[0].dtype}")
        result = on_numbers(*[cast(each, np.uint8) for each in values])
        return cast(result, bool)

    FUNCTIONS[ufunc] = apply


def _same(x: Term) -> Term:
    return x


def _rounding(function: Callable[[Term], Term]) -> Callable[[Term], Term]:
    return lambda x: function(x) if is_float(x.dtype) else x


def _float_test(function: Callable[[Term], Term]) -> Callable[[Term], Term]:
    return lambda x: function(x if is_float(x.dtype) else cast(x, np.float32))


def _on_truth(function: Callable[..., Term]) -> Callable[..., Term]:
    return lambda *values: function(*[cast(each, bool) for each in values])


def _floor_divide(a: Term, b: Term) -> Term:
    quotient = F.Div(a - F.Mod(a, b), b)
    return F.Where(F.Equal(b, 0), a / b, F.Round(quotient)) if is_float(a.dtype) else quotient


def _log1p(x: Term) -> Term:
    """The logarithm of 1 + x, less the part of it that is due to the rounding of that sum."""
    small = F.Where(abs(x) < 0.5, x, 0)
    rounded = 1 + small
    return F.Log(1 + x) - (rounded - 1 - small) / rounded


def _expm1(x: Term) -> Term:
    is_small = abs(x) < 0.5
    half = F.Tanh(F.Where(is_small, x, 0) * 0.5)  # no difference of nearly equal numbers is taken
    return F.Where(is_small, 2 * half / (1 - half), F.Exp(x) - 1)


def _logaddexp(a: Term, b: Term) -> Term:
    return F.Max(a, b) + F.Softplus(-abs(F.Where(F.Equal(a, b), 0, a - b)))  # equal infinities have no difference


def _ignoring_nan(function: Callable[..., Term]) -> Callable[..., Term]:
    def apply(a: Term, b: Term) -> Term:
        return F.Where(F.IsNaN(a), b, F.Where(F.IsNaN(b), a, function(a, b))) if is_float(a.dtype) else function(a, b)

    return apply


for _name in ("exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh", "sign", "matmul"):
    _ufunc(getattr(np, _name), F.MatMul if _name == "matmul" else getattr(F, _name.title()))
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    _ufunc(getattr(np, f"arc{_name}"), getattr(F, f"A{_name}"))

_UFUNCS: tuple[tuple[Any, ...], ...] = (
    (np.add, F.Add, F.Or),
    (np.subtract, F.Sub),
    (np.multiply, F.Mul, F.And),
    (np.divide, F.Div),
    (np.floor_divide, _floor_divide),
    (np.remainder, F.Mod),
    (np.fmod, lambda a, b: F.Mod(a, b, fmod=True)),
    (np.power, F.Pow),
    (np.negative, F.Neg),
    (np.positive, _same),
    (np.conjugate, _same),
    (np.absolute, F.Abs, _same),
    (np.fabs, F.Abs),
    (np.square, lambda x: F.Mul(x, x)),
    (np.reciprocal, F.Reciprocal),
    (np.exp2, lambda x: F.Pow(2.0, x)),
    (np.expm1, _expm1),
    (np.log2, lambda x: F.Log(x) / math.log(2)),
    (np.log10, lambda x: F.Log(x) / math.log(10)),
    (np.log1p, _log1p),
    (np.logaddexp, _logaddexp),
    (np.deg2rad, lambda x: x * (math.pi / 180)),
    (np.rad2deg, lambda x: x * (180 / math.pi)),
    (np.floor, _rounding(F.Floor)),
    (np.ceil, _rounding(F.Ceil)),
    (np.rint, F.Round),
    (np.trunc, _rounding(lambda x: F.Where(x < 0, F.Ceil(x), F.Floor(x)))),
    (np.heaviside, lambda x, at_zero: F.Where(F.Equal(x, 0), at_zero, F.Relu(F.Sign(x)))),
    (np.maximum, F.Max, F.Or),
    (np.minimum, F.Min, F.And),
    (np.fmax, _ignoring_nan(F.Max), F.Or),
    (np.fmin, _ignoring_nan(F.Min), F.And),
    (np.equal, F.Equal, F.Equal),
    (np.not_equal, lambda a, b: F.Not(F.Equal(a, b)), F.Xor),
    (np.less, F.Less),
    (np.less_equal, F.LessOrEqual),
    (np.greater, F.Greater),
    (np.greater_equal, F.GreaterOrEqual),
    (np.isnan, _float_test(F.IsNaN)),
    (np.isinf, _float_test(F.IsInf)),
    (np.isfinite, _float_test(lambda x: abs(x) < math.inf)),
    (np.logical_and, _on_truth(F.And), F.And),
    (np.logical_or, _on_truth(F.Or), F.Or),
    (np.logical_xor, _on_truth(F.Xor), F.Xor),
    (np.logical_not, _on_truth(F.Not), F.Not),
    (np.bitwise_and, None, F.And),
    (np.bitwise_or, None, F.Or),
    (np.bitwise_xor, None, F.Xor),
    (np.invert, None, F.Not),
)
for _row in _UFUNCS:
    _ufunc(*_row)

_any_power = FUNCTIONS[np.power]
PLAIN_POWERS: dict[float, Callable[[Term], Term]] = {
    1: _same,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: F.Sqrt,
    -0.5: lambda x: 1 / F.Sqrt(x),
    -1: lambda x: 1 / x,
}


@implements(np.power)
def power(base: Any, exponent: Any) -> Term:
    if type(exponent) in (int, float) and exponent in PLAIN_POWERS and is_float(base.dtype):
        return PLAIN_POWERS[exponent](base)
    return _any_power(base, exponent)


@implements(np.where)
def where(condition: Any, x: Any, y: Any, /) -> Term:
    condition, *choices = lifted(condition, x, y)
    dtype = common_dtype(choices)
    return F.Where(*converted([condition, *choices], [np.dtype(bool), dtype, dtype]))


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Term:
    bounds = [min if a_min is None else a_min, max if a_max is None else a_max]
    a, *present = promoted(a, *[bound for bound in bounds if bound is not None])
    low, high = (None if bound is None else present.pop(0) for bound in bounds)
    if a.dtype != bool and all(bound is None or bound.ndim == 0 for bound in (low, high)):
        return F.Clip(a, low, high)
    a = a if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


@implements(np.round, np.around)
def round_to(a: Term, decimals: int = 0) -> Term:
    scale = 10.0 ** abs(decimals := whole(decimals, "decimals"))
    if decimals < 0:
        return cast(F.Round(a / scale) * scale, a.dtype)
    return a if not is_float(a.dtype) else F.Round(a * scale) / scale if decimals else F.Round(a)


@implements(np.nan_to_num)
def nan_to_num(x: Term, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Term:
    if not is_float(x.dtype):
        return x
    most = float(np.finfo(x.dtype).max)
    high, low = most if posinf is None else posinf, -most if neginf is None else neginf
    return cast(where(x == math.inf, high, where(x == -math.inf, low, where(F.IsNaN(x), nan, x))), x.dtype)


@implements(np.astype)
def astype(x: Term, dtype: Any, /, *, copy: bool = True) -> Term:
    return cast(x, as_dtype(dtype))


@implements(np.copy)
def copy(a: Term) -> Term:
    return a


def assigned(target: Term, result: Term) -> Term:
    """What `target += ...` and its kin leave under that name, which keeps its dtype."""
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise DTypeError(f"an operator in place gives {result.dtype}, which {target!r} cannot hold")
    return cast(result, target.dtype)
