"""Arrays that do not exist yet: where in a plan's memory each will lie."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np

from nd.constants import Array
from nd.shapes import Spec
from nd.shapes.symint import equal, hint, maximum, minimum, surely

Ints = tuple[Any, ...]
"""Plain ints or SymInts."""


@attrs.define(eq=False)
class Storage:
    """A block of memory that Buffers are views of: an input, a constant, or a part of the arena."""

    address: Any
    nbytes: Any = None
    """None unless the plan itself provides the memory."""
    first_use: int = 0
    last_use: int = 0
    is_output: bool = False
    """Whether each run makes a new array of it, in place of a part of the arena."""
    replaces: Sequence[Storage] = ()
    """Those whose memory it may take, if the launch that first writes it is the last to read them."""


@attrs.frozen(eq=False)
class Buffer:
    """A strided view of a Storage. It is indexed and transposed as a NumPy array is, and strides are in bytes."""

    storage: Storage
    dtype: np.dtype[Any]
    shape: Ints
    strides: Ints
    offset: Any = 0
    slot: int | None = None
    """Where Python finds this very array during a run, if it is an input or a constant."""
    is_constant: bool = False
    data: Array | None = None
    """The array of a constant that is known already."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    @property
    def spec(self) -> Spec:
        return Spec(self.dtype, self.shape)

    @property
    def order(self) -> list[int]:
        """The axes from the outermost in memory to the innermost. One of size 1, or broadcast, follows its left one."""
        keys, key = [], math.inf
        for size, stride in zip(map(hint, self.shape), map(hint, self.strides), strict=True):
            keys.append(key := abs(stride) if size > 1 and stride else key)
        return sorted(range(self.ndim), key=lambda axis: -keys[axis])

    def is_dense(self, order: Sequence[int] | None = None) -> bool:
        """Whether the elements surely lie without gaps, in C order or with the axes in this order."""
        expected = dense_strides(self.shape, self.dtype.itemsize, order)
        return surely(*[equal(a, b) for n, a, b in zip(self.shape, self.strides, expected, strict=True) if n != 1])

    def strided(self, shape: Iterable[Any], strides: Iterable[Any], skipped: Any = 0) -> Buffer:
        """Another view of the same memory, which starts so many bytes further on."""
        return Buffer(self.storage, self.dtype, tuple(shape), tuple(strides), self.offset + skipped)

    def transpose(self, axes: Sequence[int]) -> Buffer:
        return self.strided([self.shape[axis] for axis in axes], [self.strides[axis] for axis in axes])

    def broadcast_to(self, shape: Ints) -> Buffer:
        own = [0 if size == 1 else stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return self.strided(shape, [0] * (len(shape) - self.ndim) + own)

    def reshape(self, shape: Ints) -> Buffer | None:
        """The same elements in C order under another shape. None where that would take a copy."""
        if self.size == 0:
            return self.strided(shape, dense_strides(shape, self.dtype.itemsize))
        runs = [(size, stride) for size, (stride,) in merged_axes(self.shape, self.strides)]
        strides, covered = [], 1
        for size in reversed(shape):
            strides.append(runs[-1][1] * covered if runs else self.dtype.itemsize)
            covered *= size
            if size != 1 and covered == runs[-1][0]:
                covered = 1
                runs.pop()
            elif runs and hint(covered) > hint(runs[-1][0]):
                return None
        return self.strided(shape, strides[::-1])

    def __getitem__(self, index: Any) -> Buffer:
        shape, strides, skipped = indexed(self.shape, self.strides, index)
        return self.strided(shape, strides, skipped)


def dense_strides(shape: Ints, itemsize: int, order: Sequence[int] | None = None) -> Ints:
    """The strides of an array without gaps, whose axes lie in this order from the outermost in."""
    strides, stride = [0] * len(shape), itemsize
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = stride
        stride *= shape[axis]
    return tuple(strides)


def merged_axes(shape: Ints, *strides: Ints) -> list[tuple[Any, Ints]]:
    """The size and each array's stride of the fewest axes that walk some arrays of one shape in C order."""
    axes: list[tuple[Any, Ints]] = []
    for size, *steps in zip(shape, *strides, strict=True):
        if size == 1:
            continue
        if axes and surely(*[equal(outer, size * inner) for outer, inner in zip(axes[-1][1], steps, strict=True)]):
            size = size * axes.pop()[0]
        axes.append((size, tuple(steps)))
    return axes


def indexed(shape: Ints, strides: Ints, index: Any) -> tuple[Ints, Ints, Any]:
    """The shape, strides and offset that NumPy's basic indexing gives. An int must be within its axis."""
    parts = list(index) if isinstance(index, tuple) else [index]
    rest = next((at for at, part in enumerate(parts) if part is ...), len(parts))
    parts[rest : rest + 1] = [slice(None)] * (len(shape) - sum(part is not None and part is not ... for part in parts))
    axes, made, offset = zip(shape, strides, strict=True), [], 0
    for part in parts:
        size, stride = (1, 0) if part is None else next(axes)
        if part is None:
            made.append((size, stride))
        elif isinstance(part, slice):
            start, count, step = _resolved(part, size)
            made.append((count, stride * step))
            offset += start * stride
        else:
            offset += (part + size if part < 0 else part) * stride
    return tuple(size for size, _ in made), tuple(stride for _, stride in made), offset


def _resolved(part: slice, size: Any) -> tuple[Any, Any, Any]:
    """`slice.indices` without pinning the size: the start, the count and the step."""
    step = 1 if part.step is None else part.step
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def place(bound: Any, default: Any) -> Any:
        return default if bound is None else maximum(bound + size, low) if bound < 0 else minimum(bound, high)

    start, stop = place(part.start, low if step > 0 else high), place(part.stop, high if step > 0 else low)
    count = (maximum(stop - start if step > 0 else start - stop, 0) + abs(step) - 1) // abs(step)
    return start, count, step if abs(step) <= 2**31 or count > 1 else 1  # a stride must fit in a word
