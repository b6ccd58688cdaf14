"""What a plan reads of its inputs: as SymInts while it is made, and as numbers from the arrays of a later call."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from nd.constants import Array
from nd.shapes import Spec, is_float
from nd.shapes.symint import ARITHMETIC, Guards, Operation, SymInt, hint

from .buffers import Buffer, Storage, dense_strides

ABSENT, NO_ARRAY = -1, -2
"""The rank of None, and of anything else that is not exactly a NumPy array."""

ITEM_SCALE = 16
"""The operand that picks an element is its place in C order times this, plus its size in bytes."""

DATA_OFFSET = object.__basicsize__
"""NumPy's C ABI puts an array's address, rank, sizes and strides in the four words after the object's header."""

DTYPE_OFFSET = object.__basicsize__ + 8
"""Of the word of a dtype that holds its kind, byte order and number."""


def address_of(array: Array) -> int:
    """`array.ctypes.data`, at a fifth of the cost."""
    return ctypes.c_size_t.from_address(id(array) + DATA_OFFSET).value


def read(operation: Operation, array: Any, which: int) -> int:
    """A number about one input. `which` is the axis, or the element."""
    match operation:
        case Operation.RANK:
            return array.ndim if type(array) is np.ndarray else ABSENT if array is None else NO_ARRAY
        case Operation.DTYPE:
            return ctypes.c_int64.from_address(id(array.dtype) + DTYPE_OFFSET).value
        case Operation.SIZE:
            return int(array.shape[which])
        case Operation.STRIDE:
            return int(array.strides[which])
        case Operation.ITEM:
            return int(array.view(f"i{array.itemsize}").item(which // ITEM_SCALE))
        case Operation.IS_WRITABLE:
            return int(array.flags.writeable)
    return address_of(array)


class Inputs:
    """The arrays of the call that a plan is made for. Whatever is asked of them becomes a SymInt, or a guard."""

    def __init__(self, arrays: Sequence[Array | None]) -> None:
        self.arrays, self.guards = arrays, Guards()
        self.shapes: dict[int, tuple[Any, ...]] = {}
        self.valued: list[int] = []
        """The inputs whose elements the plan depends on."""
        self.guards.symbol(Operation.COUNT, 0, 0, len(arrays)).pin()
        for position, array in enumerate(arrays):
            self.symbol(Operation.RANK, position).pin()
            if array is not None:
                self.symbol(Operation.DTYPE, position).pin()

    def symbol(self, operation: Operation, position: int, which: int = 0) -> Any:
        return self.guards.symbol(operation, position, which, read(operation, self.arrays[position], which))

    def spec(
        self, position: int, free_axes: Collection[int] = (), with_values: bool = False, frees_values: bool = False
    ) -> Spec:
        """The Spec of an input. A free axis may have any size from 2 up: 0 and 1 are special to too many ops."""
        array: Any = self.arrays[position]
        shape = [self._size(position, axis, axis in free_axes and not with_values) for axis in range(array.ndim)]
        self.shapes[position] = tuple(shape)
        return Spec(array.dtype, shape, self._values(position, frees_values) if with_values else None)

    def buffer(self, position: int, is_constant: bool = False) -> Buffer:
        """Where an input lies, once its Spec has been asked for."""
        array: Any = self.arrays[position]
        shape = self.shapes[position]
        dense = dense_strides(shape, array.itemsize)
        strides = [self.symbol(Operation.STRIDE, position, at) if n != 1 else dense[at] for at, n in enumerate(shape)]
        is_dense = 0 in shape or tuple(strides) == dense
        storage = Storage(self.symbol(Operation.ADDRESS, position))
        buffer = Buffer(storage, array.dtype, shape, dense if is_dense else tuple(strides), 0, position, is_constant)
        if not is_dense:
            # Kernels choose their loops by the order of the axes in memory, so another order gets another plan.
            steps = [abs(strides[axis]) for axis in buffer.order if shape[axis] != 1 and strides[axis] != 0]
            all(outer >= inner for outer, inner in itertools.pairwise(steps))
        return buffer

    def _size(self, position: int, axis: int, is_free: bool) -> Any:
        size = self.symbol(Operation.SIZE, position, axis)
        if not is_free or size.hint < 2:
            return size.pin()
        if size > 1:
            size.low = 2
        return size

    def _values(self, position: int, are_free: bool) -> list[Any]:
        array: Any = self.arrays[position]
        self.valued.append(position)
        items = [self.symbol(Operation.ITEM, position, at * ITEM_SCALE + array.itemsize) for at in range(array.size)]
        if array.dtype.kind == "i" and are_free:
            return [item if abs(item.hint) < 2**31 - 1 else item.pin() for item in items]
        for item in items:
            item.pin()
        values: list[Any] = (array.astype(float) if is_float(array.dtype) else array).ravel().tolist()
        return values


class Sizes:
    """The values that a plan's SymInts have for the arrays of one call."""

    def __init__(self, arrays: Sequence[Array | None]) -> None:
        self._arrays = arrays
        self._known: dict[int, int] = {}

    def __call__(self, size: Any) -> Any:
        known, pending = self._known, [size] if type(size) is SymInt else []
        while pending:  # no recursion, as the size after a thousand layers is a formula that deep
            top = pending[-1]
            if id(top) in known:
                pending.pop()
            elif top.operation is Operation.COUNT:
                known[id(top)] = len(self._arrays)
            elif top.operation not in ARITHMETIC:
                known[id(top)] = read(top.operation, self._arrays[top.left], top.right)
            elif missing := [x for x in (top.left, top.right) if type(x) is SymInt and id(x) not in known]:
                pending += missing
            else:
                known[id(top)] = ARITHMETIC[top.operation](*[known.get(id(x), x) for x in (top.left, top.right)])
        return known[id(size)] if type(size) is SymInt else size

    def spec(self, spec: Spec) -> Spec:
        return Spec(spec.dtype, map(self, spec.shape), spec.values and map(self, spec.values))

    def meet(self, guards: Sequence[SymInt]) -> bool:
        return all(self(guard) == hint(guard) for guard in guards)
