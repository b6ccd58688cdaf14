"""What a declaration says of one input or output: `Float[T, B, 4 * H] | None`."""

from __future__ import annotations

import operator
import reprlib
from typing import Any

import attrs
import numpy as np
from numpy.typing import DTypeLike

from .errors import ShapeError
from .size import Expr, Size
from .spec import as_dtype, is_float, show_shape


@attrs.frozen
class Kind:
    """A set of dtypes. Index it with sizes to get a pattern; `Kind[()]` is a scalar."""

    name: str
    dtype: np.dtype[Any] | None = None

    def admits(self, dtype: np.dtype[Any]) -> bool:
        if self.dtype is not None:
            return dtype == self.dtype
        return self == _ANY or is_float(dtype) or (self in (Whole, Number) and dtype.kind in "iu")

    def __getitem__(self, sizes: Size | tuple[Size, ...]) -> Pattern:
        items = sizes if isinstance(sizes, tuple) else (sizes,)
        return Pattern(self, (tuple(_as_size(f"axis {at} of a pattern", item) for at, item in enumerate(items)),))


@attrs.frozen(repr=False)
class Pattern:
    """A kind of dtype and a shape. `a | b` allows either of two ranks, and `a | None` allows absence."""

    kind: Kind
    shapes: tuple[tuple[Size, ...], ...]
    """One shape for each rank allowed. None at all allows any."""
    optional: bool = False
    """An input that may be absent, or an output that is made only when `outputs=` names it."""
    bounds: tuple[Size | None, Size | None] = (None, None)
    quantized_op: str | None = None
    """The op that takes this input as 8-bit integers. An error names it, since a cast would misread such codes."""

    def within(self, low: Size | None, high: Size | None) -> Pattern:
        """Also require every value to lie in `low..high`. None leaves that end open."""
        low, high = (None if bound is None else _as_size("a bound of a pattern", bound) for bound in (low, high))
        return attrs.evolve(self, bounds=(low, high))

    def shape_of_rank(self, rank: int) -> tuple[Size, ...] | None:
        return next((shape for shape in self.shapes if len(shape) == rank), None)

    def __or__(self, other: Pattern | None) -> Pattern:
        if other is None:
            return attrs.evolve(self, optional=True)
        if not isinstance(other, Pattern):
            raise ShapeError(f"{self} is joined by | to {reprlib.repr(other)}, expected another pattern or None")
        return attrs.evolve(self, shapes=self.shapes + other.shapes, optional=self.optional or other.optional)

    def __repr__(self) -> str:
        shapes = " or ".join(map(show_shape, self.shapes)) or "of any shape"
        low, high = ("" if bound is None else bound for bound in self.bounds)
        return f"{self.kind.name} {shapes}" + (f" within {low}..{high}" if self.bounds != (None, None) else "")


def _as_size(subject: str, item: Any) -> Size:
    try:
        return item if isinstance(item, Expr) else operator.index(item)
    except TypeError:
        expected = "an integer, a parameter of `signature`, or arithmetic on those"
        hint = "; for any rank, define `infer` in place of `signature`" if item is ... else ""
        raise ShapeError(f"{subject} is {reprlib.repr(item)}, expected {expected}{hint}") from None


def scalar(kind: Kind) -> Pattern:
    """One value, in any of the shapes that libnd4j takes for a scalar."""
    return kind[()] | kind[1] | kind[1, 1]


def Typed(dtype: DTypeLike) -> Kind:
    """Exactly this dtype: `Typed("uint8")[T, B, I]`."""
    exact = as_dtype(dtype)
    return Kind(exact.name, exact)


Float = Kind("float")
"""float16, bfloat16, float32 or float64: the same one throughout a call."""

Whole = Kind("whole")
"""Whole numbers, in any integer or float dtype."""

Number = Kind("number")
"""Any integer or float dtype, whatever the others have: for a value that may come as a Python number."""

_ANY = Kind("array")

Anything = Pattern(_ANY, ())
"""An input that is passed but never looked at."""
