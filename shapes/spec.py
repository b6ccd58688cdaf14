"""What is known of an array without its data."""

from __future__ import annotations

import math
import operator
import reprlib
from collections.abc import Iterable
from typing import Any, SupportsIndex

import attrs
import numpy as np
from numpy.typing import DTypeLike

from .errors import DTypeError, ShapeError
from .size import Expr, Size, symbol
from .symint import SymInt

_KINDS = (int, Expr, SymInt)
_SIZES = "each is a whole number, or a name such as 'B' if it is unknown"


def as_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """The native-endian NumPy dtype of that name."""
    if isinstance(dtype, str) and dtype == "bfloat16":
        try:
            import ml_dtypes
        except ImportError as error:
            raise DTypeError("bfloat16 needs the bfloat16 extra: pip install ml_dtypes") from error
        dtype = ml_dtypes.bfloat16
    try:
        found = np.dtype("" if dtype is None else dtype)  # NumPy would read None as float64
    except (TypeError, ValueError, SyntaxError):
        raise DTypeError(
            f"dtype is {reprlib.repr(dtype)}, expected a NumPy dtype or its name, such as 'float32'"
        ) from None
    return found if found.isnative else found.newbyteorder("=")


def is_float(dtype: np.dtype[Any]) -> bool:
    """Whether this is float16, bfloat16, float32 or float64."""
    return dtype.char in "efd" or dtype.type.__name__ == "bfloat16"


def show_shape(shape: Iterable[object]) -> str:
    sizes = [str(size) for size in shape]
    return f"({sizes[0]},)" if len(sizes) == 1 else f"({', '.join(sizes)})"


def _as_shape(sizes: Iterable[SupportsIndex | Expr | str]) -> tuple[Size, ...]:
    if isinstance(sizes, str):
        raise ShapeError(f"shape is the text {sizes!r}, expected a tuple of sizes")
    try:
        shape: tuple[Any, ...] = tuple(
            [s if type(s) in _KINDS else symbol(s) if isinstance(s, str) else operator.index(s) for s in sizes]  # type: ignore[arg-type]
        )
    except TypeError:
        raise ShapeError(f"shape is {reprlib.repr(sizes)}, expected a tuple of sizes: {_SIZES}") from None
    for size in shape:
        if type(size) is not Expr and size < 0:
            raise ShapeError(f"shape is {show_shape(shape)}, expected no negative size: {_SIZES}")
    return shape


def _as_values(values: Iterable[Size | float | str] | None) -> tuple[Any, ...] | None:
    if values is None:
        return None
    if not isinstance(values, (list, Iterable)):
        raise ShapeError(f"values is {reprlib.repr(values)}, expected a flat sequence")
    return tuple([symbol(v) if isinstance(v, str) else v for v in values])


@attrs.frozen(repr=False)
class Spec:
    """A dtype and a shape, whose sizes may be names: `Spec("float32", ("T", "B", 40))`.

    `values` are the elements in C order, where they are known. They let shapes travel through small arrays.
    """

    dtype: np.dtype[Any] = attrs.field(converter=as_dtype)
    shape: tuple[Size, ...] = attrs.field(converter=_as_shape)
    values: tuple[Any, ...] | None = attrs.field(default=None, converter=_as_values)

    def __attrs_post_init__(self) -> None:
        if self.values is not None and len(self.values) != self.size:
            raise ShapeError(f"{len(self.values)} values do not fill the shape {show_shape(self.shape)}")

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Size:
        count: Size = math.prod(self.shape)
        return count

    @property
    def is_concrete(self) -> bool:
        """Whether every size is a number."""
        return Expr not in map(type, self.shape)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The shape of a concrete Spec."""
        return tuple(map(operator.index, self.shape))  # type: ignore[arg-type]

    def __repr__(self) -> str:
        values = "" if self.values is None else f" = {list(self.values)}"
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]{values}"
