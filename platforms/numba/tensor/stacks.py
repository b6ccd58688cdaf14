"""Products of stacks of matrices: out = alpha * a @ b + beta * c, by the matrix kernel.

c is added after the sum, so the result has the bits of a product and then an addition.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nd._core.executor.inputs import DATA_OFFSET
from nd.constants import Array

from ..language import (
    Arrays,
    Bool,
    Int,
    Matrix,
    Operand,
    Pointer,
    Record,
    Variable,
    Vector,
    call_with_words,
    context,
    each,
    either,
    flushing_denormals,
    least,
    on_stack,
    when,
)
from ..language.buffers import as_matrix, capacity
from ..matmul.kernel import Form, multiply, product_routine
from ..matmul.packing import Panels, pack_beside
from .chains import apply_epilogue

_ROWS_AT_ONCE = 96  # so that they are still in cache when they are finished


class Weights(Record):
    """Matrices as the matrix kernel takes them, and the form of that kernel."""

    routine: Pointer
    start: Pointer
    stride: Int
    vector_pitch: Int
    matrix_stride: Int

    def matrix(self, number: Int, left: Int) -> Matrix:
        """One of them, from the column `left` on."""
        skipped = number * self.matrix_stride + left // context().lanes * self.vector_pitch
        return Matrix(self.start + skipped, self.stride)


def packed_weights(matrices: Sequence[Array], dtype: np.dtype[Any]) -> tuple[bytes, Panels]:
    """`Weights`, and the memory behind it."""
    panels = pack_beside(matrices, dtype).panels
    placed = dict(start=panels.address, stride=panels.stride, vector_pitch=panels.stride)
    routine, matrix_stride = product_routine(Form.PACKED, dtype), panels.memory.size // len(matrices)
    return Weights.pack(routine=routine, matrix_stride=matrix_stride, **placed), panels


class Stacks(Record):
    """The tail has five words for each axis of the stacks, innermost first: its size, and a step in a, b, c and out.

    A step in b counts matrices if b is packed already. All other steps and strides are in bytes.
    """

    axes: Int
    rows: Int
    depth: Int
    a_stride: Int
    b_stride: Int
    b_column_stride: Int
    c_stride: Int
    out_stride: Int
    alpha: Vector
    beta: Vector
    is_scaled: Bool
    routine: Pointer
    packer: Int
    """For a b that is not packed already: the matrix kernel, and the routine that packs b, or 0 to read it in place."""


class StackOperands(Arrays):
    a: Operand
    b: Operand
    c: Operand
    out: Operand
    panels: Operand


def multiply_stacks(
    s: Stacks,
    packed: Pointer,
    epilogue: Pointer,
    arrays: StackOperands,
    first: Int,
    last: Int,
    start: Int,
    stop: Int,
    left: Int,
    right: Int,
) -> None:
    """Compute the rows `start..stop` and columns `left..right` of the matrices `first..last`.

    `packed` is the `Weights` of b, where b itself is absent.
    """
    lanes, has_c = context().lanes, arrays.c.present
    c_data, at_once = Variable(arrays.out.data), Variable(right - left)
    with when(has_c):
        c_data.value = arrays.c.data
    with when(s.packer > 0):
        at_once.value = capacity(arrays.panels) * lanes
    with flushing_denormals():
        for number in each(first, last):
            a_offset, b_offset, c_offset, out_offset = _offsets(s, number)
            a, c = Matrix(arrays.a.data + a_offset, s.a_stride), Matrix(c_data.value + c_offset, s.c_stride)
            out = Matrix(arrays.out.data + out_offset, s.out_stride)
            for column in each(left, right, at_once.value):
                columns = least(right - column, at_once.value)
                routine, b = _right_factor(s, packed, arrays, b_offset, column, columns)
                for row in each(start, stop, _ROWS_AT_ONCE):
                    rows, block = least(stop - row, _ROWS_AT_ONCE), out.from_(row, column)
                    multiply(routine, (rows, columns, s.depth), a.from_(row), b, block, None)
                    with when(has_c | s.is_scaled):
                        _scale_and_add(s, block, c.from_(row, column), has_c, rows, columns)
                    apply_epilogue(epilogue, block, number * s.rows + row, column, rows, columns)


def _offsets(s: Stacks, number: Int) -> list[Int]:
    """Of one matrix in a, b, c and out."""
    offsets, rest = [Variable(Int.of(0)) for _ in range(4)], Variable(number)
    for axis in each(0, s.axes):
        size, *steps = (s.tail.word(5 * axis + field) for field in range(5))
        index, rest.value = Variable(rest.value), Int.of(0)
        with when(index.value >= size):  # division is slow
            rest.value, index.value = index.value // size, index.value % size
        for offset, step in zip(offsets, steps, strict=True):
            offset.value += index.value * step
    return [offset.value for offset in offsets]


def _right_factor(
    s: Stacks, packed: Pointer, arrays: StackOperands, offset: Int, column: Int, columns: Int
) -> tuple[Pointer, Matrix]:
    """The matrix kernel, and these columns of b as it takes them."""
    routine, start, stride = Variable(s.routine), Variable(packed), Variable(s.b_stride)
    for is_given in either(arrays.b.present):
        if not is_given:
            weights = Weights(packed)
            routine.value, (start.value, stride.value) = weights.routine, weights.matrix(offset, column).parts
            continue
        start.value = arrays.b.data + offset + column * s.b_column_stride
        with when(s.packer > 0):
            source = _as_operand(start.value, (s.depth, columns), (s.b_stride, s.b_column_stride))
            start.value, stride.value = as_matrix(arrays.panels).parts
            call_with_words(Pointer.to(s.packer), [source, start.value.address, stride.value])
    return routine.value, Matrix(start.value, stride.value)


def _as_operand(start: Pointer, sizes: tuple[Int, Int], strides: tuple[Int, Int]) -> Int:
    """The address of a matrix's header, in NumPy's layout."""
    header = on_stack(64)
    for index, value in enumerate(
        [start.address, Int.of(2), header.address + 32, header.address + 48, *sizes, *strides]
    ):
        (header + 8 * index).write(value.code)
    return header.address - DATA_OFFSET


def _scale_and_add(s: Stacks, out: Matrix, c: Matrix, has_c: Bool, rows: Int, columns: Int) -> None:
    lanes = context().lanes
    whole = columns - columns % lanes
    for adds in either(has_c):
        for row in each(0, rows):
            for at in each(0, whole, lanes):
                scaled = out[row, at] * s.alpha
                out[row, at] = scaled + c[row, at] * s.beta if adds else scaled
            with when(whole < columns):
                rest = columns - whole
                scaled = out.at(row, whole).load_first(rest) * s.alpha
                total = scaled + c.at(row, whole).load_first(rest) * s.beta if adds else scaled
                out.at(row, whole).store_first(rest, total)
