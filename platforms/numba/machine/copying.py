"""The strided copy, for elements of any dtype. All that only moves elements is made of it."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from llvmlite import ir

from nd._core.executor.buffers import Buffer, merged_axes
from nd._core.executor.table import Table
from nd.shapes.symint import hint

from ..language import (
    TARGET,
    YES,
    Bool,
    Int,
    Pointer,
    Record,
    Variable,
    cases,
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
from ..language.context import ADDRESS, external
from ..language.vectors import spread
from ..runtime.loader import compiled
from ..runtime.thread_pool import ANY_DTYPE

_ELEMENT_COST = 8  # in multiply-adds of the same time
_SHORT_AXIS = 4  # elements; the loops run along longer axes instead
_MANY_SLICES = 8
_LONG_RUN = 16384  # bytes, from which the C library is quicker: it does not read the target into the cache first
_TRANSPOSED_COLUMNS = 64  # at a time, so that the rows being written stay in the nearest cache
_SINGLE_COLUMNS = 256  # likewise

Axis = tuple[Any, Any]
"""A size, and the strides of the source and the target."""


class Copy(Record):
    """A matrix for each place on some outer axes, whose size, source stride and target stride follow the record.

    The last fields are those of `Slices`.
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

    offsets: Pointer
    count: Int
    step: Int
    scatters: Bool


class Slices(NamedTuple):
    """A copy that is done many times, from places that an array gives to evenly spaced ones, or the other way."""

    offsets: Buffer
    """In bytes, as a contiguous vector of int64."""
    step: Any
    """The bytes between the evenly spaced places."""
    scatters: bool = False
    stride: Any = math.inf
    """Of the axis that the offsets run along. Where they are many, axes outside that one are walked outside them."""


def lower_copy(table: Table, source: Buffer, target: Buffer, slices: Slices | None = None) -> None:
    """Copy between two buffers of one dtype and shape, which do not overlap unless they are the very same."""
    if target.size == 0:
        return
    order, itemsize, count = target.order, target.dtype.itemsize, slices.offsets.size if slices else 1
    walked = source.transpose(order), target.transpose(order)
    axes = merged_axes(walked[1].shape, *(each.strides for each in walked))
    reach = abs(hint(slices.stride)) if slices and hint(count) >= _MANY_SLICES else math.inf
    rows, columns = _matrix([axis for axis in axes if abs(hint(axis[1][0])) <= reach], itemsize)
    outer = [axis for axis in axes if axis is not rows and axis is not columns]
    words = Copy.words(
        source=table.address(source),
        target=table.address(target),
        itemsize=itemsize,
        **dict(zip(["rows", "source_row", "target_row"], (rows[0], *rows[1]), strict=True)),
        **dict(zip(["columns", "source_column", "target_column"], (columns[0], *columns[1]), strict=True)),
        matrices=math.prod(size for size, _ in outer),
        outer_axes=len(outer),
        count=count,
        **dict(offsets=table.address(slices.offsets), step=slices.step, scatters=slices.scatters) if slices else {},
    )
    record = table.record([*words, *(word for size, strides in reversed(outer) for word in (size, *strides))])
    table.launch(compiled(copy_elements, ANY_DTYPE).address, [record], _ELEMENT_COST * target.size * count)


def _matrix(axes: list[Axis], itemsize: int) -> tuple[Axis, Axis]:
    """The rows and the columns that the innermost loops walk, out of axes in the order of the target's memory."""
    axes = [(1, (0, 0)), (1, (0, 0)), *axes]
    others, columns = axes[:-1], axes[-1]
    size, (stride, _) = hint(columns[0]), columns[1]
    contiguous = [axis for axis in others if hint(axis[1][0]) == itemsize]
    if hint(stride) not in (0, itemsize) and contiguous and size >= _SHORT_AXIS:  # a transposition
        return contiguous[-1], columns
    rows = next((axis for axis in reversed(others) if hint(axis[0]) >= _SHORT_AXIS), others[-1])
    return (columns, rows) if size < min(_SHORT_AXIS, hint(rows[0])) and hint(stride) != itemsize else (rows, columns)


def copy_elements(c: Copy) -> None:
    counters, nothing = on_stack(8 * 64), on_stack(8)
    for axis in each(0, c.outer_axes):
        (counters + 8 * axis).write(Int.of(0).code)
    nothing.write(Int.of(0).code)
    has_slices = ~c.offsets.address.equals(0)
    offsets, methods = select(has_slices, c.offsets, nothing), _methods(c)
    chosen = Int.of(len(methods) - 1)
    for place, (suits, _) in reversed(list(enumerate(methods))):
        chosen = select(suits, place, chosen)
    source, target = Variable(c.source), Variable(c.target)
    is_there = c.source.address.equals(c.target.address) & ~has_slices
    for _matrix in each(0, select(is_there, 0, c.matrices)):
        for _, method in cases(chosen, methods):
            for number in each(0, c.count):
                given, even = offsets.word(number), number * c.step
                method(
                    c, source.value + select(c.scatters, even, given), target.value + select(c.scatters, given, even)
                )
        carries = Variable(YES)
        for axis in each(0, c.outer_axes):
            with when(carries.value):
                size, source_stride, target_stride = (c.tail.word(3 * axis + field) for field in range(3))
                before = counters.word(axis)
                carries.value = (before + 1).equals(size)
                after = select(carries.value, 0, before + 1)
                (counters + 8 * axis).write(after.code)
                source.value += (after - before) * source_stride
                target.value += (after - before) * target_stride


def _methods(c: Copy) -> list[tuple[Bool, Callable[[Copy, Pointer, Pointer], None]]]:
    """The ways to copy a matrix, each with whether it suits. The first that does is taken."""
    fills_rows, length = c.target_column.equals(c.itemsize), c.columns * c.itemsize
    is_contiguous, widths = fills_rows & c.source_column.equals(c.itemsize), {TARGET.vector_bytes, 16, 8, 4}
    return [
        ((c.rows * c.columns).equals(1) & c.itemsize.equals(4), lambda _, a, b: b.write(a.read(ir.IntType(32)))),
        (is_contiguous & (length >= _LONG_RUN), _copy_long_rows),
        *[(is_contiguous & (length >= n), functools.partial(_copy_rows, width=n)) for n in sorted(widths)[::-1]],
        (fills_rows & c.source_column.equals(0) & (length >= TARGET.vector_bytes), _fill),
        (fills_rows & c.itemsize.equals(4) & c.source_row.equals(4) & (least(c.rows, c.columns) >= 4), _transpose),
        *[(c.itemsize.equals(n), functools.partial(_copy_singly, width=n)) for n in (8, 4, 2, 1)],
    ]


def _widest(widths: list[int], length: Int) -> Iterator[int]:
    """Emit the body for each of these descending widths. The first that the length reaches runs, or else the last."""
    if len(widths) == 1:
        yield widths[0]
        return
    for fits in either(length >= widths[0]):
        yield from [widths[0]] if fits else _widest(widths[1:], length)


def _copy_long_rows(c: Copy, source: Pointer, target: Pointer) -> None:
    for row in each(0, c.rows):
        arguments = [target + row * c.target_row, source + row * c.source_row, c.columns * c.itemsize]
        external("memcpy", ADDRESS, [argument.code for argument in arguments])


def _copy_rows(c: Copy, source: Pointer, target: Pointer, width: int) -> None:
    for row in each(0, c.rows):
        _move_run(source + row * c.source_row, 1, target + row * c.target_row, c.columns * c.itemsize, width)


def _move_run(source: Pointer, advances: int, target: Pointer, length: Int, width: int) -> None:
    """The last move overlaps the one before, so that nothing past the run is touched."""
    kind = ir.VectorType(ir.IntType(8), width)
    for at in each(0, length - width, width):
        (target + at).write((source + at * advances).read(kind))
    (target + (length - width)).write((source + (length - width) * advances).read(kind))


def _copy_singly(c: Copy, source: Pointer, target: Pointer, width: int) -> None:
    for left in each(0, c.columns, _SINGLE_COLUMNS):
        for row in each(0, c.rows):
            theirs, ours = source + row * c.source_row, target + row * c.target_row
            for column in each(left, least(left + _SINGLE_COLUMNS, c.columns)):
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
