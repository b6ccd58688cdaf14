"""The named tuple that a call returns. With one output it stands for that array."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from nd.errors import ArgumentError
from nd.shapes import Expr, Spec

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
_BITWISE = ("and", "or", "xor", "lshift", "rshift")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


class Result(tuple[Any, ...]):
    """The base of every result. It holds NumPy arrays, NDArrays, traced values or Specs.

    Indexing, unpacking, `len` and hashing are a tuple's. Operators and NumPy see the only output, and
    NumPy stacks several arrays of one shape.
    """

    __slots__ = ()
    _fields: tuple[str, ...]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(_for_numpy(self), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        operands = [_for_numpy(each) for each in inputs]
        return getattr(ufunc, method)(*operands, **{name: _operands_in(each) for name, each in options.items()})

    def __array_function__(self, function: Any, _types: Any, arguments: Any, options: Any) -> Any:
        # `__array__` would not do: np.max(result) prefers `result.max`, which may be a field.
        given = {name: _operands_in(each) for name, each in options.items()}
        return function(*_operands_in(arguments), **given)

    def __dlpack__(self, **options: Any) -> Any:
        return sole_output(self).__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return sole_output(self).__dlpack_device__()

    def __bool__(self) -> bool:
        """A condition or a single number has its array's truth. Any other result is true, as a tuple is."""
        if len(self) != 1 or isinstance(output := self[0], Spec):
            return True
        is_condition = output.dtype == np.bool_ or all(size == 1 for size in output.shape)
        return bool(sole_output(self)) if is_condition else True

    def __format__(self, form: str) -> str:
        return format(sole_output(self), form) if form else str(self)

    __hash__ = tuple.__hash__


class SingleResult(Result):
    """A result with one output, whose attributes it shares unless a field has the name."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self[0], name):
            raise AttributeError(f"the result of {type(self).__name__} has the output {self._fields[0]}, and no {name}")
        return getattr(self[0], name)


def sole_output(value: Any, name: str | None = None) -> Any:
    """The only output of a result, or any other value as it is. `name` is what an error calls the value."""
    if not isinstance(value, Result):
        return value
    if len(value) == 1:
        return value[0]
    subject = f"{name} is the whole result of" if name else "an array is wanted, but this is the whole result of"
    outputs = ", ".join(value._fields)
    raise ArgumentError(f"{subject} {type(value).__name__}, which has {len(value)} outputs; pick one of {outputs}")


def _for_numpy(value: Any) -> Any:
    if isinstance(value, Result) and len(value) > 1 and all(hasattr(each, "strides") for each in value):
        return tuple(value) if len({each.shape for each in value}) == 1 else sole_output(value)
    return sole_output(value)


def _operands_in(value: Any) -> Any:
    return type(value)(map(_operands_in, value)) if type(value) in (list, tuple) else _for_numpy(value)


def _holds_numbers(value: object) -> bool:
    if isinstance(value, tuple | list):
        return len(value) > 0 and all(map(_holds_numbers, value))
    return isinstance(value, numbers.Number | np.bool_ | Expr)


def _meets_a_tuple(result: Result, other: object) -> bool:
    """Whether `other` is a plain tuple to join or compare with, and not the elements of an array."""
    if not isinstance(other, tuple) or isinstance(other, Result):
        return False
    return len(result) != 1 or not _holds_numbers(other)


def _arithmetic(name: str, function: Callable[[Any, Any], Any], reflected: bool) -> Callable[[Result, Any], Any]:
    def apply(self: Result, other: Any) -> Any:
        if name == "add" and _meets_a_tuple(self, other):
            return (*other, *self) if reflected else (*self, *other)
        if name == "add" and reflected and isinstance(other, list):
            return NotImplemented  # so that `outputs += result` extends the list
        ours, theirs = sole_output(self), sole_output(other)
        return function(theirs, ours) if reflected else function(ours, theirs)

    return apply


def _comparison(name: str) -> Callable[[Result, Any], Any]:
    function, is_equality = getattr(operator, name), name in ("eq", "ne")

    def apply(self: Result, other: Any) -> Any:
        if _meets_a_tuple(self, other):
            return function(tuple(self), other)
        if is_equality and isinstance(other, Result) and (len(self), len(other)) != (1, 1):
            return function(tuple(self), tuple(other)) if len(self) == len(other) else name == "ne"
        is_array = hasattr(other, "__array__") or _holds_numbers(other)
        if is_equality and not is_array and not (isinstance(other, Spec) and len(self) == 1):
            return NotImplemented
        return function(sole_output(self), sole_output(other))

    return apply


def _unary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *arguments: function(sole_output(self), *arguments)


for _name in (*_ARITHMETIC, *_BITWISE, "divmod"):
    _function: Any = getattr(operator, f"__{_name}__", divmod)
    setattr(Result, f"__{_name}__", _arithmetic(_name, _function, reflected=False))
    setattr(Result, f"__r{_name}__", _arithmetic(_name, _function, reflected=True))
for _name in _COMPARISONS:
    setattr(Result, f"__{_name}__", _comparison(_name))
for _each in (operator.neg, operator.pos, operator.invert, operator.index, abs, int, float, complex):
    setattr(Result, f"__{_each.__name__}__", _unary(_each))
