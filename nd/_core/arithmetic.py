"""What the operators and reductions of an NDArray compute, on NumPy arrays and Python numbers.

They call the ops that the same expression would on traced values. NumPy computes what no op does as NumPy would.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from nd.constants import Array
from nd.errors import ArgumentError, DTypeError, Error, ShapeError
from nd.shapes import show_shape

_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_KINDS: dict[np.ufunc, str] = {
    **dict.fromkeys((np.add, np.subtract, np.multiply, np.divide, *_COMPARISONS), "biuf"),
    **dict.fromkeys((np.matmul, np.negative, np.absolute), "iuf"),
    **dict.fromkeys((np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert), "b"),
    **dict.fromkeys((np.remainder, np.power), "f"),  # on integers, Mod and Pow refuse some values that NumPy takes
}
"""The kinds of dtype in which ops compute each ufunc."""
_NUMBERS = (int, float, complex)
_OPTIONS = frozenset(["axis", "keepdims", "ddof"])
"""Those of a reduction that ops can meet."""


class _OverflowError(ArgumentError, OverflowError):
    """Also what NumPy raises for a Python integer that does not fit."""


def operate(ufunc: np.ufunc, *operands: Any) -> Array:
    """A new array."""
    bounds = _bounds_of_ops(ufunc, *map(_form, operands))
    if bounds and all(type(each) is not int or bounds[0] <= each <= bounds[1] for each in operands):
        return _eagerly().compute(ufunc, *operands)  # type: ignore[no-any-return]
    return np.asarray(by_numpy(ufunc.__name__, pow if ufunc is np.power else ufunc, *operands))


def operate_in_place(ufunc: np.ufunc, target: Array, other: Any) -> None:
    """The whole result is made first, so `other` may overlap the target, and a refusal writes nothing."""
    name = f"{ufunc.__name__} in place"
    check_writable(name, target)
    by_numpy(name, ufunc.resolve_dtypes, (target.dtype, _form(other), target.dtype), casting="same_kind")
    result = operate(ufunc, target, other)
    if result.shape != target.shape:
        raise ShapeError(
            f"{name}: the result has shape {show_shape(result.shape)}, expected {show_shape(target.shape)}"
        )
    np.copyto(target, result)


def reduce(function: Callable[..., Any], array: Array, *arguments: Any, **options: Any) -> Array:
    """One of NumPy's reductions, with the arguments that its method takes."""
    if array.ndim and _has_ops(array.dtype) and len(arguments) + ("axis" in options) < 2 and options.keys() <= _OPTIONS:
        return _eagerly().compute(function, array, *arguments, **options)  # type: ignore[no-any-return]
    return np.asarray(by_numpy(function.__name__, function, array, *arguments, **options))


def traced(array: object) -> Any:
    """An NDArray as a value of the current trace."""
    return _eagerly().traced(array)


def by_numpy(name: str, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call NumPy, and raise its complaints as nd's errors of the same built-in types."""
    try:
        return function(*arguments, **options)
    except Error:
        raise
    except (OverflowError, TypeError, ValueError) as error:
        kind = DTypeError if isinstance(error, TypeError) else ShapeError if "shape" in str(error) else ArgumentError
        raise (_OverflowError if isinstance(error, OverflowError) else kind)(f"{name}: {error}") from None


def check_writable(name: str, array: Array) -> None:
    if not array.flags.writeable:
        raise ArgumentError(f"{name}: the array is read-only; dup() gives a writable copy")


def _form(operand: Any) -> Any:
    """The dtype of an array, or the type of a Python number, which has none."""
    return type(operand) if type(operand) in _NUMBERS else operand.dtype


@functools.lru_cache(maxsize=1024)
def _bounds_of_ops(ufunc: np.ufunc, *forms: Any) -> tuple[float, float] | None:
    """The range of the Python integers with which ops compute the ufunc on these dtypes. None if they cannot."""
    if ufunc not in _KINDS or not all(form in _NUMBERS or _has_ops(form) for form in forms):
        return None
    try:
        *loop, _ = ufunc.resolve_dtypes((*forms, None))
    except TypeError:
        return None
    dtype = loop[0]
    if dtype != loop[-1] or dtype.kind not in _KINDS[ufunc]:  # NumPy compares int64 with uint64 as they are
        return None
    limits = np.iinfo(dtype if dtype.kind in "iu" else np.int64)
    return limits.min, limits.max


def _has_ops(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuf" and dtype.itemsize <= 8


@functools.cache
def _eagerly() -> Any:
    """The mapping to ops lies above the core, so it is imported by name on first need, as the ops are."""
    return importlib.import_module("nd.graph.traced.eager")
