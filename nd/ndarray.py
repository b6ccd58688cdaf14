"""NDArray, a handle on one NumPy array, and the conversion of anything array-like."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._core import arithmetic
from ._core.array_operators import Operators
from ._core.limits import check_fit
from ._core.results import sole_output
from ._core.traced import Traced, current_trace
from .constants import Array, adopt, freeze, is_constant
from .errors import ArgumentError, DTypeError, ShapeError, blaming
from .shapes import Expr, Spec, is_float, show_shape

__all__ = ["NDArray", "constant"]


def as_array(value: object, name: str) -> Array:
    """The NumPy array of numbers behind `value`, with no copy where it has one."""
    value = sole_output(value, name)
    if isinstance(value, NDArray):
        return value._array
    if isinstance(value, Spec):
        raise ArgumentError(f"{name} is the Spec {value}, expected an array; only infer and explain take Specs")
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        raise ArgumentError(f"{name} is a masked array, whose mask would be lost; pass {name}.filled(...)")
    try:
        by_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
        array = np.from_dlpack(value) if by_dlpack else np.asarray(value)
    except (ValueError, TypeError, RuntimeError, BufferError, MemoryError) as error:
        raise ArgumentError(f"{name} is a {type(value).__name__} that cannot be read as an array: {error}") from error
    if array.dtype.kind not in "biufc" and not is_float(array.dtype):
        raise DTypeError(f"{name} is a {type(value).__name__} of dtype {array.dtype}, expected an array of numbers")
    return array


class NDArray(Operators):
    """A handle on one NumPy array, which it shares with whatever it was made from.

    Indexing, `permute` and `reshape` give views. Operators and reductions call ops, and give NumPy's results.
    """

    __slots__ = ("__weakref__", "_array")
    _array: Array

    def __init__(self, array: object) -> None:
        if type(array) is np.ndarray and array.dtype.kind in "biufc":  # as for every result that is wrapped
            self._array = array
            return
        with blaming("NDArray"):
            self._array = as_array(array, "the argument")

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._array.shape)

    @property
    def ndim(self) -> int:
        return self._array.ndim

    @property
    def size(self) -> int:
        return self._array.size

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._array.dtype

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes, as in NumPy."""
        return tuple(self._array.strides)

    @property
    def order(self) -> str | None:
        """`"c"` for row-major, `"f"` for column-major, None for any other strides."""
        flags = self._array.flags
        return "c" if flags.c_contiguous else "f" if flags.f_contiguous else None

    @property
    def spec(self) -> Spec:
        return Spec(self.dtype, self.shape)

    @property
    def is_constant(self) -> bool:
        return is_constant(self._array)

    @property
    def T(self) -> NDArray:
        """A view with the axes in reverse order."""
        return self._like(self._array.T)

    def permute(self, *axes: int | tuple[int, ...]) -> NDArray:
        """A view with the axes in the given order."""
        try:
            return self._like(self._array.transpose(*axes or [()]))
        except (ValueError, TypeError):
            raise ShapeError(f"permute: axes are {axes}, expected each of the {self.ndim} axes once") from None

    def reshape(self, *shape: int | tuple[int, ...]) -> NDArray:
        """The same elements in C order under a new shape: a view where the strides allow, otherwise a copy."""
        try:
            return self._like(self._array.reshape(*shape))  # type: ignore[arg-type]
        except (ValueError, TypeError) as error:
            raise ShapeError(f"reshape: {error}") from None

    def dup(self, order: str = "c") -> NDArray:
        """A writable copy, row-major (`"c"`) or column-major (`"f"`)."""
        if order not in ("c", "f"):
            raise ArgumentError(f"dup: order is {order!r}, expected 'c' or 'f'")
        return NDArray(self._array.copy("C" if order == "c" else "F"))

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> NDArray:
        """A writable copy in another dtype. Without `copy`, this very array if it has that dtype."""
        result = arithmetic.by_numpy("astype", self._array.astype, dtype, copy=copy)
        with blaming("astype"):
            return self if result is self._array else NDArray(as_array(result, "the result"))

    def item(self) -> Any:
        """The only element, as a Python number."""
        return arithmetic.by_numpy("item", self._array.item)

    def tolist(self) -> Any:
        """The elements, as nested lists of Python numbers."""
        return self._array.tolist()

    def assign(self, values: object) -> NDArray:
        """Overwrite the elements with `values`, which broadcast, and return this array."""
        arithmetic.check_writable("assign", self._array)
        with blaming("assign"):
            source = as_array(values, "values")
        is_whole = source.dtype.kind in "iu" and self.dtype.kind in "iu"
        if is_whole and (lost := source[source.astype(self.dtype) != source]).size:
            raise DTypeError(f"assign: values holds {lost[0]}, which does not fit {self.dtype}")
        try:
            np.copyto(self._array, source, "unsafe" if is_whole else "same_kind")
        except ValueError:
            shapes = f"{show_shape(source.shape)}, expected one that broadcasts to {show_shape(self.shape)}"
            raise ShapeError(f"assign: values has shape {shapes}") from None
        except TypeError as error:
            raise DTypeError(f"assign: values do not fit {self.dtype}: {error}") from None
        return self

    def __getitem__(self, index: Any) -> NDArray:
        parts = index if isinstance(index, tuple) else (index,)
        if current_trace.get() and any(map(_is_traced, parts)):
            return arithmetic.traced(self)[index]  # type: ignore[no-any-return]
        # With an Ellipsis NumPy gives a view even of a single element.
        return self._like(self._array[parts if any(part is ... for part in parts) else (*parts, ...)])

    def __setitem__(self, index: Any, values: object) -> None:
        arithmetic.check_writable("item assignment", self._array)
        arithmetic.by_numpy("item assignment", self._array.__setitem__, index, sole_output(values))

    def __iter__(self) -> Iterator[NDArray]:
        return map(self.__getitem__, range(len(self)))

    def __len__(self) -> int:
        return len(self._array)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        if not self.is_constant:
            return self._array.__dlpack__(**options)
        # Consumers such as torch ignore the read-only flag.
        if options.get("copy") is False:
            raise BufferError("a constant is exported only as a copy")
        return self._array.copy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    def __reduce__(self) -> tuple[Any, ...]:
        return (constant if self.is_constant else NDArray, (self._array,))

    def __repr__(self) -> str:
        name = "constant" if self.is_constant else "NDArray"
        return f"{name}({np.array2string(self._array, separator=', ', prefix=name + '(')}, dtype={self.dtype})"

    def _wrap(self, array: Array) -> NDArray:
        return NDArray(array)

    def _read(self, value: object) -> Array:
        return as_array(value, "the other operand")

    def _like(self, result: Array) -> NDArray:
        if not self.is_constant:
            return NDArray(result)
        return NDArray(adopt(result) if np.may_share_memory(result, self._array) else freeze(result))


def _is_traced(index: object) -> bool:
    parts = (index.start, index.stop, index.step) if isinstance(index, slice) else (sole_output(index),)
    return any(isinstance(part, Traced | Expr) for part in parts)


def constant(array: object) -> NDArray:
    """An immutable copy of `array`. Platforms keep their packed forms on it, so weights are packed only once."""
    with blaming("constant"):
        source = as_array(array, "the argument")
        check_fit({"the argument": Spec(source.dtype, source.shape)})
        return NDArray(freeze(source))
