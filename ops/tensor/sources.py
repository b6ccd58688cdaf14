"""Ops that turn shapes into values, and values into new arrays."""

import math
from typing import Any, Literal

import numpy as np
from attrs import field

from nd._core import traits
from nd._core.declaration import Example, Op, op
from nd.attributes import MAY_BE_NAN
from nd.errors import ArgumentError, DTypeError
from nd.shapes import Expr, Size, Spec, fresh, is_float

from .rules import ANY, NUMBER, Outputs, need_scalars, sizes_in
from .streamed_steps import Counting, Filling
from .values import Undecided, carried, larger


@op("Shape")
class Shape(traits.Measuring, Op):
    """The sizes of the axes start..end of data, which count and clamp as in a Python slice."""

    start: int = 0
    end: int | None = None
    examples = (Example((2, 3, 4)), Example((2, 3, 4), start=1, end=-1))

    def infer(self, data: Spec) -> Outputs:
        sizes = data.shape[self.start : self.end]
        return {"shape": Spec("int64", (len(sizes),), sizes)}


@op("Size")
class ElementCount(traits.Measuring, Op):
    """The number of elements."""

    examples = (Example((2, 3)),)

    def infer(self, data: Spec) -> Outputs:
        return {"size": Spec("int64", (), (data.size,))}


@op("ConstantOfShape")
class ConstantOfShape(Filling, Op):
    """An array of the shape that the input gives, filled with one value."""

    value: int | float = field(default=0, metadata=MAY_BE_NAN)
    dtype: np.dtype[Any] = np.dtype(np.float32)
    shape_giving = ("input",)
    examples = (Example([2, 3], value=1.5), Example([4], value=1, dtype="int64"))

    def infer(self, input: Spec) -> Outputs:
        if not ANY.admits(self.dtype):
            raise DTypeError(f"dtype is {self.dtype}, expected {ANY.words}")
        if not is_float(self.dtype):
            low, high = (0, 1) if self.dtype.kind == "b" else (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
            if not isinstance(self.value, int) or not low <= self.value <= high:
                raise ArgumentError(
                    f"value is {self.value}, expected a whole number from {low} to {high}: {self.dtype}"
                )
        shape = sizes_in("input", input)
        return {"output": carried(self.dtype, shape, lambda: [self.value] * math.prod(Spec(bool, shape).sizes))}


@op("Range")
class Range(Counting, Op):
    """start, start + delta and so on, up to but without limit. 16-bit floats count in float32: ONNX's stash_type 1."""

    stash_type: Literal[1] = 1
    shape_giving = ("start", "limit", "delta")
    examples = (Example(np.array(7), np.array(-2), np.array(-2)), Example(np.array(0.5), np.array(3.0), np.array(1.0)))

    def infer(self, start: Spec, limit: Spec, delta: Spec) -> Outputs:
        dtype = NUMBER.shared(start=start, limit=limit, delta=delta)
        need_scalars(start=start, limit=limit, delta=delta)
        if delta.values == (0,):
            raise ArgumentError("delta is 0, expected any other step")
        if start.values is None or limit.values is None or delta.values is None:
            return {"output": Spec(dtype, (fresh(),))}
        first, last, step = start.values[0], limit.values[0], delta.values[0]
        count: Any = _count(first, last, step)
        return {"output": carried(dtype, (count,), lambda: [first + index * step for index in range(count)])}


def _count(start: Any, limit: Any, delta: Any) -> Size:
    if Expr in map(type, (start, limit, delta)):
        if any(isinstance(value, float) and not value.is_integer() for value in (start, limit, delta)):
            return fresh()
        start, limit, delta = (int(value) if isinstance(value, float) else value for value in (start, limit, delta))
    if any(isinstance(value, float) for value in (start, limit, delta)):
        if not math.isfinite(steps := (limit - start) / delta) or not math.isfinite(delta):
            raise ArgumentError(f"start, limit and delta are {start}, {limit} and {delta}, expected a finite range")
        return max(math.ceil(float(steps)), 0)
    if not isinstance(delta, int):
        return fresh()
    try:
        return (larger(limit - start if delta > 0 else start - limit, 0) + abs(delta) - 1) // abs(delta)
    except Undecided:
        return fresh()
