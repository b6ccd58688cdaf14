"""The operators, reductions and NumPy protocols of an NDArray."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from nd.constants import Array
from nd.errors import UnsupportedError
from nd.shapes import Expr

from . import arithmetic
from .results import sole_output
from .traced import Traced, current_trace

_Method = Callable[..., Any]


def _binary(ufunc: np.ufunc, reflected: bool = False) -> _Method:
    def apply(self: Operators, other: Any) -> Any:
        other = sole_output(other)
        if isinstance(other, Expr) and current_trace.get():  # a traced size, which has no operators for arrays
            return ufunc(other, arithmetic.traced(self)) if reflected else ufunc(arithmetic.traced(self), other)
        if (operand := self._operand(other)) is None:
            return NotImplemented
        result = arithmetic.operate(ufunc, *((operand, self._array) if reflected else (self._array, operand)))
        # With a NumPy array on either side the result is one, as NumPy's own operator gives.
        return result if isinstance(other, np.ndarray) else self._wrap(result)

    return apply


def _in_place(ufunc: np.ufunc) -> _Method:
    def apply(self: Operators, other: Any) -> Any:
        if isinstance(other := sole_output(other), Traced | Expr):
            raise UnsupportedError("an array cannot take a traced value in place, so write a = a + x")
        if (operand := self._operand(other)) is None:
            return NotImplemented
        arithmetic.operate_in_place(ufunc, self._array, operand)
        return self

    return apply


def _operators(ufunc: np.ufunc) -> tuple[_Method, _Method, _Method]:
    return _binary(ufunc), _binary(ufunc, reflected=True), _in_place(ufunc)


def _unary(ufunc: np.ufunc) -> _Method:
    return lambda self: self._wrap(arithmetic.operate(ufunc, self._array))


def _reduction(function: Any) -> _Method:
    def apply(self: Operators, *arguments: Any, **options: Any) -> Any:
        return self._wrap(arithmetic.reduce(function, self._array, *arguments, **options))

    apply.__name__, apply.__doc__ = function.__name__, f"As `ndarray.{function.__name__}`, but gives an NDArray."
    return apply


def _as_python(function: Any) -> _Method:
    return lambda self, *arguments: arithmetic.by_numpy(function.__name__, function, self._array, *arguments)


class Operators:
    """The base of NDArray. Its own operators give NDArrays, and NumPy's functions see the array within."""

    __slots__ = ()
    _array: Array

    def _wrap(self, array: Array) -> Any:
        raise NotImplementedError

    def _read(self, value: object) -> Array:
        raise NotImplementedError

    def _operand(self, other: Any) -> Any:
        """An array or a Python number. None for what has its own say, as traced values and masked arrays do."""
        if type(other) in (np.ndarray, int, float, complex):
            return other
        if isinstance(other, Operators):
            return other._array
        if isinstance(other, np.ndarray):
            return self._read(other) if other.__array_priority__ <= 0 else None
        is_numeric = isinstance(other, np.number | np.bool_ | int | float | complex | list | tuple | range)
        is_array = hasattr(type(other), "__dlpack__") or (isinstance(other, np.generic) and other.dtype.kind == "V")
        return self._read(other) if is_numeric or is_array else None

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __lt__, __le__, __gt__, __ge__ = map(_binary, (np.less, np.less_equal, np.greater, np.greater_equal))
    __eq__, __ne__ = map(_binary, (np.equal, np.not_equal))
    __hash__ = object.__hash__
    __neg__, __pos__, __abs__, __invert__ = map(_unary, (np.negative, np.positive, np.absolute, np.invert))
    __bool__, __int__, __float__, __complex__, __index__ = map(_as_python, (bool, int, float, complex, operator.index))

    sum, prod, mean, var, std, cumsum = map(_reduction, (np.sum, np.prod, np.mean, np.var, np.std, np.cumsum))
    max, min, argmax, argmin, any, all = map(_reduction, (np.max, np.min, np.argmax, np.argmin, np.any, np.all))

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __round__(self, digits: int | None = None) -> Any:
        return round(arithmetic.by_numpy("round", self._array.item), digits)

    def __contains__(self, value: object) -> bool:
        return bool(np.any(self == value))

    def __format__(self, form: str) -> str:
        return format(self._array, form) if form else str(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(each, Traced) for each in inputs):
            return NotImplemented
        if method == "at" and inputs[0] is self:  # NumPy's own does not always look
            arithmetic.check_writable(f"{ufunc.__name__}.at", self._array)
        result = getattr(ufunc, method)(*_arrays_in(inputs), **{key: _arrays_in(x) for key, x in options.items()})
        return options["out"][0] if len(options.get("out", ())) == 1 else result

    def __array_function__(self, function: Any, types: Collection[Any], arguments: Any, options: Any) -> Any:
        # `__array__` would not do: np.sum(array) prefers `array.sum`, and would give an NDArray.
        plain = (np.ndarray.__array_function__, Operators.__array_function__)
        if any(each.__array_function__ not in plain for each in types):
            return NotImplemented
        given = {key: _arrays_in(each) for key, each in options.items()}
        return self._array.__array_function__(function, (np.ndarray,), _arrays_in(arguments), given)


def _arrays_in(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_arrays_in, value))
    return value._array if isinstance(value, Operators) else value
