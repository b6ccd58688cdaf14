"""Laying out matrices for the matrix kernel."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nd.constants import Array

from ..language import (
    CACHE_LINE,
    TARGET,
    Int,
    Matrix,
    Operand,
    Pointer,
    address_of,
    context,
    each,
    either,
    least,
    transposed,
    when,
)
from ..language.cpu.amx import TILE_BYTES, TILE_ROWS
from ..runtime import workspace
from ..runtime.loader import compiled

Blocks: TypeAlias = Sequence[Array] | Array
"""Matrices of one shape. As one array they are packed by one call."""

_HUGE_PAGE = 2**21
_OVERREAD = TILE_ROWS * TILE_BYTES  # by `amx.byte_sums`, past the last panel


class Panels(NamedTuple):
    """A matrix in panels one vector wide. Each starts on a cache line."""

    memory: Array
    address: int
    stride: int

    @staticmethod
    def stride_for(panel_bytes: int) -> int:
        """An odd number of cache lines, so that the panels of one tile fall in different cache sets."""
        return (-(-panel_bytes // CACHE_LINE) | 1) * CACHE_LINE

    @staticmethod
    def allocate(count: int, panel_bytes: int, is_kept: bool = True) -> "Panels":
        """Allocate `count` empty panels. Unless `is_kept`, they serve one call and come from the workspace pool."""
        stride = Panels.stride_for(panel_bytes)
        # NumPy asks the system for huge pages for a large array, but only their aligned part can get them.
        alignment = _HUGE_PAGE if is_kept and count * stride >= _HUGE_PAGE else CACHE_LINE
        spacious = (np.empty if is_kept else workspace.empty)((count * stride + 2 * alignment + _OVERREAD,), np.uint8)
        memory = spacious[-address_of(spacious) % alignment :][: count * stride]
        return Panels(memory, address_of(memory), stride)

    @staticmethod
    def holding(rows: Array) -> "Panels":
        """New panels, each with the bytes of one row of the array."""
        content = rows.view(np.uint8)
        panels = Panels.allocate(*content.shape)
        panels.rows()[:, : content.shape[1]] = content
        return panels

    def rows(self) -> Array:
        """The bytes of each panel."""
        return self.memory.reshape(-1, self.stride)


class Packing(NamedTuple):
    """Panels for some matrices of one shape, and where in them each goes."""

    panels: Panels
    dtype: np.dtype[Any]
    shape: tuple[int, int, int]
    """How many matrices there are, and the rows and columns of each."""
    pitch: int
    """The bytes from one matrix's first panel to the next matrix's."""
    stride: int
    """The bytes from one of a matrix's panels to its next."""

    def fill(self, blocks: Blocks) -> "Packing":
        """Pack these matrices into the panels, in place of what was there."""
        (panels, dtype, shape, pitch, stride), run = self, compiled(pack_stack, self.dtype).run
        stacks = [blocks] if isinstance(blocks, np.ndarray) else [block[None] for block in blocks]
        for index, stack in enumerate(stacks):
            assert (len(blocks), *stack.shape[1:]) == shape  # the kernel would write past the panels
            if stack.dtype != dtype or dtype.itemsize not in stack.strides[1:]:
                stack = np.ascontiguousarray(stack, dtype)
            run(stack, panels.address + index * pitch, pitch, stride)
        return self


def pack_beside(blocks: Blocks, dtype: np.dtype[Any], is_kept: bool = True, in_turn: bool = False) -> Packing:
    """Pack matrices side by side, each padded with zeros to whole vectors, and to at least one.

    With `in_turn` their panels are interleaved: the first of each matrix, then the second of each, and so on.
    """
    depth, columns = blocks[0].shape
    vectors = -(-max(columns, 1) // TARGET.lanes(dtype))
    panels = Panels.allocate(len(blocks) * vectors, depth * TARGET.vector_bytes, is_kept)
    pitch, stride = (1, len(blocks)) if in_turn else (vectors, 1)
    return Packing(panels, dtype, (len(blocks), depth, columns), pitch * panels.stride, stride * panels.stride).fill(
        blocks
    )


def pack_below(blocks: Blocks, dtype: np.dtype[Any], is_kept: bool = True) -> Packing:
    """Pack matrices one under the other, as one matrix of their joint depth."""
    depth, columns = blocks[0].shape
    panels = Panels.allocate(-(-columns // TARGET.lanes(dtype)), len(blocks) * depth * TARGET.vector_bytes, is_kept)
    return Packing(panels, dtype, (len(blocks), depth, columns), depth * TARGET.vector_bytes, panels.stride).fill(
        blocks
    )


def pack(matrix: Operand, target: Pointer, panel_stride: Int) -> None:
    """Copy a matrix into panels. It must be contiguous along one axis, or have only one element along it."""
    _pack(matrix, 0, matrix.data, target, panel_stride)


def pack_stack(stack: Operand, target: Pointer, pitch: Int, panel_stride: Int) -> None:
    """`pack` for each matrix of a stack. Their first panels are `pitch` bytes apart."""
    for index in each(0, stack.size(0)):
        _pack(stack, 1, stack.at(index), target + index * pitch, panel_stride)


def _pack(array: Operand, axis: int, start: Pointer, target: Pointer, panel_stride: Int) -> None:
    """The matrix has the array's axes from `axis` on."""
    lanes = context().lanes
    depth, columns = array.size(axis), array.size(axis + 1)

    def panel(column: Int) -> Matrix:
        return Matrix(target + column // lanes * panel_stride, TARGET.vector_bytes)

    for by_rows in either(array.stride(axis + 1).equals(context().dtype.itemsize) | (columns < 2)):
        source = Matrix(start, array.stride(axis if by_rows else axis + 1))
        if by_rows:
            for top in each(0, depth, lanes):  # a few rows at a time, so that reads and writes fill cache lines
                for column in each(0, columns, lanes):
                    for k in each(top, least(top + lanes, depth)):
                        panel(column)[k, 0] = source.at(k, column).load_first(columns - column)
            continue
        for column in each(0, columns, lanes):
            for top in each(0, depth, lanes):
                square = [source.at(least(column + lane, columns - 1), top) for lane in range(lanes)]
                for offset, vector in enumerate(transposed([line.load_first(depth - top) for line in square])):
                    with when(top + offset < depth):
                        panel(column)[top + offset, 0] = vector.first(columns - column)
