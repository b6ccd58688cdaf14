"""Products of stacks of matrices: out = alpha * a @ b + beta * c.

A constant b is in panels for the indirect product, and a computed one goes to the matrix kernel. Both sum in one order.
The matrix kernel also takes a b that is packed at low precision.
c is added after the sum, so the result has the bits of a product and then an addition.
"""

from nd._core.executor.inputs import DATA_OFFSET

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
    call,
    call_with_words,
    context,
    each,
    either,
    flushing_denormals,
    least,
    on_stack,
    select,
    when,
)
from ..language.buffers import as_matrix, capacity
from ..matmul.indirect import TALLEST, Windows, list_places, no_bias
from ..matmul.kernel import multiply
from .chains import apply_epilogue

ROWS_AT_ONCE = 96  # so that they are still in cache when they are finished
_PANELS_AT_ONCE = 8


class Stacks(Record):
    """The tail has five words for each axis of the stacks, innermost first: its size, and a step in a, b, c and out.

    A step in b counts matrices if b is packed beforehand. All other steps and strides are in bytes.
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
    has_bias: Bool
    """Whether c is a row that the indirect product adds as it is."""
    routine: Pointer
    """The indirect product or the matrix kernel."""
    packer: Int
    """For a computed b: the routine that packs it, or 0 to read it in place."""
    panels: Int
    panel_filters: Int
    packed_bytes: Int
    """For a constant: the panels of one matrix, the columns in each, and the size of them all."""
    rounded_panels: Int
    """For a b at low precision: the panels of one matrix, which are one vector wide and `b_stride` apart."""
    rounding: Pointer


class StackOperands(Arrays):
    a: Operand
    b: Operand
    c: Operand
    out: Operand
    panels: Operand
    """Scratch memory: for the panels of a computed b, or for the rows of a in int8."""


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

    `packed` has the panels of a constant b or of one at low precision, and b itself is then absent.
    """
    lanes, itemsize, has_c = context().lanes, context().dtype.itemsize, arrays.c.present
    c_data, at_once = Variable(arrays.out.data), Variable(right - left)
    with when(has_c):
        c_data.value = arrays.c.data
    with when(s.packer > 0):
        at_once.value = capacity(arrays.panels) * lanes
    with when(s.panels > 0):
        at_once.value = _PANELS_AT_ONCE * s.panel_filters
    with flushing_denormals():
        for number in each(first, last):
            a_offset, b_offset, c_offset, out_offset = _offsets(s, number)
            a, c = Matrix(arrays.a.data + a_offset, s.a_stride), Matrix(c_data.value + c_offset, s.c_stride)
            out = Matrix(arrays.out.data + out_offset, s.out_stride)
            for column in each(left, right, at_once.value):
                columns = least(right - column, at_once.value)
                b = _right_factor(s, packed, arrays, b_offset, column, columns)
                for row in each(start, stop, ROWS_AT_ONCE):
                    rows, block = least(stop - row, ROWS_AT_ONCE), out.from_(row, column)
                    for is_constant in either(s.panels > 0):
                        if is_constant:
                            w = packed + (b_offset * s.panels * s.panel_filters + column) * s.depth * itemsize
                            _by_panels(
                                s, a.from_(row), w, packed + s.packed_bytes, c.at(0, column), block, rows, columns
                            )
                        else:
                            more = dict(rounding=s.rounding, scratch=arrays.panels.data)
                            multiply(s.routine, (rows, columns, s.depth), a.from_(row), b, block, None, **more)
                    with when((has_c | s.is_scaled) & ~s.has_bias):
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


def _by_panels(
    s: Stacks, a: Matrix, w: Pointer, end: Pointer, bias: Pointer, out: Matrix, rows: Int, columns: Int
) -> None:
    places, zeros, column_bytes = (
        on_stack(16 * (ROWS_AT_ONCE + TALLEST)),
        no_bias(),
        s.depth * context().dtype.itemsize,
    )
    list_places(places, rows, Int.of(1), a, Int.of(0), out, Int.of(0))
    for column in each(0, columns, s.panel_filters):
        following = w.address + (column + s.panel_filters) * column_bytes
        windows = Windows.build(
            count=rows,
            places=places,
            out_offset=column * context().dtype.itemsize,
            lines=1,
            runs=1,
            run=s.depth,
            filters=least(columns - column, s.panel_filters),
            w=w + column * column_bytes,
            bias=select(s.has_bias, bias.elements(column), zeros),
            next_start=following,
            next_stop=least(following + s.panel_filters * column_bytes, end.address),
        )
        call(s.routine, windows)


def _right_factor(s: Stacks, packed: Pointer, arrays: StackOperands, offset: Int, column: Int, columns: Int) -> Matrix:
    """These columns of b, as the matrix kernel takes them."""
    start, stride = Variable(arrays.a.data), Variable(s.b_stride)
    with when(arrays.b.present):
        start.value = arrays.b.data + offset + column * s.b_column_stride
    with when(s.rounded_panels > 0):
        start.value = packed + (offset * s.rounded_panels + column // context().lanes) * s.b_stride
    with when(s.packer > 0):
        source = _as_operand(start.value, (s.depth, columns), (s.b_stride, s.b_column_stride))
        start.value, stride.value = as_matrix(arrays.panels).parts
        call_with_words(Pointer.to(s.packer), [source, start.value.address, stride.value])
    return Matrix(start.value, stride.value)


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
