"""What a traced function gets in place of an array."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from nd._core.declaration import Op
from nd._core.gradients import by_graphs
from nd._core.results import Result, sole_output
from nd._core.traced import Traced
from nd.errors import UnsupportedError, blaming
from nd.ops.control.sequences import SEQUENCE
from nd.shapes import Size, Spec

from ..structure import Value
from . import elementwise, indexing, reductions  # noqa: F401  (importing a module fills FUNCTIONS)
from .operands import FUNCTIONS

if TYPE_CHECKING:
    from .recording import Recording

_REDUCTIONS: dict[Any, Any] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.logical_or: np.any,
    np.logical_and: np.all,
}

_OF_DATA = frozenset([np.where, np.clip])

_OF_THE_FORM: dict[Any, Callable[..., Any]] = {
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: a.size if axis is None else a.shape[axis],
    np.result_type: lambda *given: np.result_type(*[x.dtype if isinstance(x, Traced) else x for x in given]),  # type: ignore[attr-defined]
    np.unstack: lambda x, *, axis=0: tuple(np.moveaxis(x, axis, 0)),
}
"""Functions whose results are no arrays, or are as many as a shape says."""


class _NoSuchMember(UnsupportedError, AttributeError):
    """Also an AttributeError, as `hasattr` expects."""


def _binary(ufunc: np.ufunc) -> tuple[Any, Any, Any]:
    """An operator, its reflection and its form in place, which changes no other name for the same value."""
    function = FUNCTIONS[ufunc]

    def direct(self: ArrayLike, other: Any) -> Any:
        return NotImplemented if other is None else self.apply_to_data(function, self, other)

    def reflected(self: ArrayLike, other: Any) -> Any:
        return NotImplemented if other is None else self.apply_to_data(function, other, self)

    def in_place(self: ArrayLike, other: Any) -> Any:
        result = direct(self, other)
        return result if other is None else self.apply_to_data(elementwise.assigned, self, result)

    return direct, reflected, in_place


def _unary(ufunc: np.ufunc) -> Any:
    function = FUNCTIONS[ufunc]
    return lambda self: self.apply_to_self(function)


def _method(function: Any) -> Any:
    return lambda self, *arguments, **keywords: self.__array_function__(function, (), (self, *arguments), keywords)


def call_numpy(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """One of NumPy's functions, on arguments of which some are traced."""
    name, own = f"np.{function.__name__}", FUNCTIONS[function]
    keywords = {key: value for key, value in keywords.items() if value is not None or key != "out"}
    try:
        _signature(own).bind(*arguments, **keywords)
    except TypeError as error:
        raise UnsupportedError(f"{name} cannot be traced with these arguments: {error}") from None
    with blaming(name):
        return own(*[sole_output(x) if isinstance(x, Result) and len(x) == 1 else x for x in arguments], **keywords)


_signature = functools.cache(inspect.signature)


class ArrayLike(Traced):
    """The operators, methods and protocols of an array, each of which comes down to `apply`."""

    __slots__ = ()

    @property
    def spec(self) -> Spec:
        raise NotImplementedError

    dtype, shape, ndim = (property(operator.attrgetter(f"spec.{name}")) for name in ("dtype", "shape", "ndim"))

    @property
    def size(self) -> Size:
        count: Size = math.prod(self.shape)
        return count

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if method == "__call__" and not keywords and (function := FUNCTIONS.get(ufunc)):
            return self.apply_to_self(function) if len(inputs) == 1 else self.apply_to_data(function, *inputs)
        name = f"np.{ufunc.__name__}" if hasattr(np, ufunc.__name__) else f"the ufunc {ufunc.__name__}"
        if method == "reduce" and ufunc in _REDUCTIONS:
            return self.__array_function__(_REDUCTIONS[ufunc], (), inputs, {"axis": 0} | keywords)
        if method != "__call__" or ufunc not in FUNCTIONS:
            raise UnsupportedError(f"{name if method == '__call__' else f'{name}.{method}'} cannot be traced")
        if ufunc is np.vecdot:
            return self.apply(call_numpy, ufunc, *inputs, **keywords)
        hint = "; an array cannot take a traced value in place, so write a = a + x" if "out" in keywords else ""
        raise UnsupportedError(f"{name} cannot be traced with {min(keywords)}={hint}")

    def __array_function__(self, function: Any, _types: Any, arguments: Any, keywords: Any) -> Any:
        if function in _OF_DATA and not keywords:
            return self.apply_to_data(call_numpy, function, *arguments)
        if function in FUNCTIONS:
            return self.apply(call_numpy, function, *arguments, **keywords)
        if function in _OF_THE_FORM:
            return _OF_THE_FORM[function](*arguments, **keywords)
        raise UnsupportedError(f"{function.__module__.replace('numpy', 'np')}.{function.__name__} cannot be traced")

    __add__, __radd__, __iadd__ = _binary(np.add)
    __sub__, __rsub__, __isub__ = _binary(np.subtract)
    __mul__, __rmul__, __imul__ = _binary(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _binary(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _binary(np.floor_divide)
    __mod__, __rmod__, __imod__ = _binary(np.remainder)
    __matmul__, __rmatmul__, __imatmul__ = _binary(np.matmul)
    __pow__, __rpow__, __ipow__ = _binary(np.power)
    __and__, __rand__, _ = _binary(np.bitwise_and)
    __or__, __ror__, _ = _binary(np.bitwise_or)
    __xor__, __rxor__, _ = _binary(np.bitwise_xor)
    __lt__, __le__, __gt__, __ge__ = (_binary(f)[0] for f in (np.less, np.less_equal, np.greater, np.greater_equal))
    __eq__, __ne__ = (_binary(ufunc)[0] for ufunc in (np.equal, np.not_equal))
    __hash__ = Traced.__hash__
    __neg__, __pos__, __abs__, __invert__ = map(_unary, (np.negative, np.positive, np.absolute, np.invert))
    del _

    sum, prod, mean, var, std, cumsum = map(_method, (np.sum, np.prod, np.mean, np.var, np.std, np.cumsum))
    max, min, argmax, argmin, any, all = map(_method, (np.max, np.min, np.argmax, np.argmin, np.any, np.all))
    ravel, flatten, squeeze, swapaxes, repeat = map(_method, (np.ravel, np.ravel, np.squeeze, np.swapaxes, np.repeat))
    astype, copy, clip, round, dot, take = map(_method, (np.astype, np.copy, np.clip, np.round, np.dot, np.take))
    T, mT = property(_method(np.transpose)), property(_method(np.matrix_transpose))

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def _shift(self, _: object) -> NoReturn:
        raise UnsupportedError("<< and >> cannot be traced")

    __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = _shift

    def reshape(self, *shape: Any, **keywords: Any) -> Any:
        return self.apply(call_numpy, np.reshape, self, shape[0] if len(shape) == 1 else shape, **keywords)

    def transpose(self, *axes: Any) -> Any:
        return self.apply(call_numpy, np.transpose, self, axes[0] if len(axes) == 1 else axes or None)

    def __getitem__(self, index: Any) -> Any:
        return self.apply(indexing.getitem, self, index)

    def __setitem__(self, *_: object) -> NoReturn:
        raise UnsupportedError(f"assigning to elements of {self!r} cannot be traced; use np.where or np.concatenate")

    def __len__(self) -> int:
        if not self.shape or not isinstance(size := self.shape[0], int):
            raise UnsupportedError(f"{self!r} has no fixed length for len or a loop; use its shape, or nd.scan")
        return size

    def __iter__(self) -> Iterator[Any]:
        return iter([self[at] for at in range(len(self))])

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise UnsupportedError(
            f"{self!r} has no data for np.asarray or np.array to read; use it as it is, join several with np.stack,"
            " or index a plain array by it with nd.ops.Gather"
        )

    def __bool__(self) -> NoReturn:
        raise UnsupportedError(f"{self!r} has no data for if, while, and, or, not, min or max to test; use np.where")

    def _as_number(self, *_: object) -> NoReturn:
        raise UnsupportedError(f"{self!r} has no data for float, int or the math module to read; use NumPy's functions")

    __float__ = __int__ = __complex__ = __index__ = __round__ = _as_number


def _refusal(name: str) -> property:
    def refuse(_: object) -> NoReturn:
        raise _NoSuchMember(f"ndarray.{name} cannot be traced")

    return property(refuse)


for _name in dir(np.ndarray):
    if not _name.startswith("_") and not hasattr(ArrayLike, _name):
        setattr(ArrayLike, _name, _refusal(_name))


class Tracer(ArrayLike):
    """A value of a graph that is being recorded. It acts like an array, but has no data."""

    def __init__(self, recording: Recording, value: Value) -> None:
        self._recording, self._value = recording, value

    @property
    def spec(self) -> Spec:
        return known_spec(self._value)

    def record(self, op: Op, inputs: Sequence[Any], outputs: tuple[str, ...] | None, platform: str | None) -> Any:
        return self._recording.record(op, inputs, outputs, platform)

    def record_gradient(self, function: Callable[..., Any], inputs: Sequence[Any], given: Sequence[Any]) -> list[Any]:
        return by_graphs().in_trace(self._recording, function, inputs, given)  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"the traced value {self._value.name} ({self._value.spec or 'of unknown rank'})"


def known_spec(value: Value) -> Spec:
    if value.spec is None or value.spec == SEQUENCE:
        raise UnsupportedError(f"{value.name} is a sequence or of unknown rank; return it, or pass it to a model")
    return value.spec
