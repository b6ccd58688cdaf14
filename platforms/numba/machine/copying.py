"""The strided copy, for elements of any dtype. All that only moves elements is made of it."""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir

from nd._core.executor.buffers import Buffer, merged_axes
from nd._core.executor.table import Table
from nd.shapes.symint import hint

from ..language import (
    TARGET,
    Int,
    Pointer,
    Record,
    Variable,
    context,
    each,
    either,
    least,
    on_stack,
    select,
    subroutine,
    transposed,
    when,
)
from ..language.vectors import spread
from ..runtime.loader import compiled
from ..runtime.thread_pool import ANY_DTYPE

_ELEMENT_COST = 8  # in multiply-adds of the same time
_SHORT_ROW = 4  # elements; the loop runs along a longer axis instead
_TRANSPOSED_COLUMNS = 64  # at a time, so that the rows being written stay in the nearest cache


class Copy(Record):
    """A matrix for each place on some outer axes, whose size, source stride and target stride follow the record.

    With `indices` all of that is done once for each index, from that place along a further axis of the source.
    """

    source: Pointer
    target: Pointer
    itemsize: Int
    rows: Int
    source_row: Int
    target_row: Int
    columns: Int
    source_column: Int
    target_column: Int
    matrices: Int
    outer_axes: Int

    indices: Pointer
    count: Int
    index_stride: Int
    index_size: Int  # in bytes, and 0 without indices
    indexed_size: Int
    source_step: Int
    target_step: Int


def lower_copy(table: Table, source: Buffer, target: Buffer, **indexing: Any) -> None:
    """Copy between two buffers of one dtype and shape that do not overlap. `indexing` has the last fields of `Copy`."""
    if target.size == 0:
        return
    order, itemsize = target.order, target.dtype.itemsize
    walked = source.transpose(order), target.transpose(order)
    axes = [(1, (0, 0))] * 2 + merged_axes(walked[1].shape, *(each.strides for each in walked))
    *outer, rows, columns = axes
    contiguous = [axis for axis in axes[:-1] if hint(axis[1][0]) == itemsize]
    if hint(columns[1][0]) not in (0, itemsize) and contiguous:  # a transposition
        rows = contiguous[-1]
        outer = [axis for axis in axes[:-1] if axis is not rows]
    if hint(columns[0]) < min(_SHORT_ROW, hint(rows[0])) and hint(columns[1][0]) != itemsize:
        rows, columns = columns, rows
    outer = [axis for axis in outer if axis[0] != 1]
    matrices = 1
    for size, _ in outer:
        matrices *= size
    words = Copy.words(
        source=table.address(source),
        target=table.address(target),
        itemsize=itemsize,
        **dict(zip(["rows", "source_row", "target_row"], (rows[0], *rows[1]), strict=True)),
        **dict(zip(["columns", "source_column", "target_column"], (columns[0], *columns[1]), strict=True)),
        matrices=matrices,
        outer_axes=len(outer),
        **{"count": 1, **indexing},
    )
    record = table.record([*words, *(word for size, strides in reversed(outer) for word in (size, *strides))])
    work = _ELEMENT_COST * target.size * indexing.get("count", 1)
    table.launch(compiled(copy_elements, ANY_DTYPE).address, [record], work)


def copy_elements(c: Copy) -> None:
    counters = on_stack(8 * 64)
    for number in each(0, c.count):
        source, target = Variable(c.source), Variable(c.target + number * c.target_step)
        with when(c.index_size > 0):
            index = (c.indices + number * c.index_stride).integer(c.index_size)
            source.value += select(index < 0, index + c.indexed_size, index) * c.source_step
        for axis in each(0, c.outer_axes):
            (counters + 8 * axis).write(Int.of(0).code)
        for _ in each(0, c.matrices):
            _copy_matrix(c, source.value, target.value)
            carry = Variable(Int.of(1))
            for axis in each(0, c.outer_axes):
                size, source_stride, target_stride = (c.tail.word(3 * axis + field) for field in range(3))
                before = counters.word(axis)
                wraps = (before + carry.value).equals(size)
                after = select(wraps, 0, before + carry.value)
                (counters + 8 * axis).write(after.code)
                source.value += (after - before) * source_stride
                target.value += (after - before) * target_stride
                carry.value = select(wraps, 1, 0)


def _copy_matrix(c: Copy, source: Pointer, target: Pointer) -> None:
    fills_rows, length = c.target_column.equals(c.itemsize), c.columns * c.itemsize
    for is_contiguous in either(fills_rows & c.source_column.equals(c.itemsize)):
        if is_contiguous:
            for width in _widest([TARGET.vector_bytes, 16, 4, 1], length):
                for row in each(0, c.rows):
                    _move_run(source + row * c.source_row, 1, target + row * c.target_row, length, width)
            continue
        repeats = fills_rows & c.source_column.equals(0) & (length >= TARGET.vector_bytes)
        transposes = fills_rows & c.itemsize.equals(4) & c.source_row.equals(4) & (least(c.rows, c.columns) >= 4)
        for is_special in either(repeats | transposes):
            if not is_special:
                _copy_singly(c, source, target)
                continue
            for fills in either(repeats):
                (_fill if fills else _transpose)(c, source, target)


def _widest(widths: list[int], length: Int) -> Iterator[int]:
    """Emit the body for each of these descending widths. The first that the length reaches runs, or else the last."""
    if len(widths) == 1:
        yield widths[0]
        return
    for fits in either(length >= widths[0]):
        yield from [widths[0]] if fits else _widest(widths[1:], length)


def _move_run(source: Pointer, advances: int, target: Pointer, length: Int, width: int) -> None:
    """The last move overlaps the one before, so that nothing past the run is touched."""
    kind = ir.VectorType(ir.IntType(8), width)
    for at in each(0, length - width, width):
        (target + at).write((source + at * advances).read(kind))
    (target + (length - width)).write((source + (length - width) * advances).read(kind))


def _copy_singly(c: Copy, source: Pointer, target: Pointer) -> None:
    for width in _widest([8, 4, 2, 1], c.itemsize):
        for row in each(0, c.rows):
            theirs, ours = source + row * c.source_row, target + row * c.target_row
            for column in each(0, c.columns):
                (ours + column * c.target_column).write((theirs + column * c.source_column).read(ir.IntType(8 * width)))


def _fill(c: Copy, source: Pointer, target: Pointer) -> None:
    pattern = on_stack(TARGET.vector_bytes)
    for row in each(0, c.rows):
        for width in _widest([8, 4, 2, 1], c.itemsize):
            element = (source + row * c.source_row).read(ir.IntType(8 * width))
            pattern.write(spread(element, TARGET.vector_bytes // width))
        _move_run(pattern, 0, target + row * c.target_row, c.columns * c.itemsize, TARGET.vector_bytes)


@subroutine
def _transpose(c: Copy, source: Pointer, target: Pointer) -> None:
    """In squares of four-byte elements. The last square of each way overlaps the one before."""
    for lanes in _widest(sorted({context().lanes, 8, 4}, reverse=True), least(c.rows, c.columns)):
        for start in each(0, c.columns, _TRANSPOSED_COLUMNS):
            for top in each(0, c.rows, lanes):
                for left in each(start, least(start + _TRANSPOSED_COLUMNS, c.columns), lanes):
                    row, column = least(top, c.rows - lanes), least(left, c.columns - lanes)
                    corner = source + 4 * row + column * c.source_column
                    square = [(corner + lane * c.source_column).load(lanes=lanes) for lane in range(lanes)]
                    for lane, vector in enumerate(transposed(square)):
                        (target + (row + lane) * c.target_row + 4 * column).store(vector)
