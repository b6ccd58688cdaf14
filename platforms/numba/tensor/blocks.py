"""Walking arrays of one shape as blocks of rows by columns, for routines that treat each element alone.

Such a routine is `routine(settings, inputs, block, pitch, row, column, rows, columns)`. The block of the output has
its rows `pitch` bytes apart, and starts at `row` and `column` of the whole. `inputs` has a `Source` for each input.
An input may be the output itself.
"""

import math
from collections.abc import Sequence
from typing import Any

from nd._core.executor.buffers import Buffer, merged_axes
from nd._core.executor.table import Table
from nd.shapes import Spec
from nd.shapes.symint import hint

from ..language import Int, Pointer, Record, Variable, call_with_words, each, on_stack, select, when
from ..runtime.loader import Routine, compiled
from ..runtime.thread_pool import ANY_DTYPE
from .launching import Extent, launch

MOST_INPUTS = 32
SOURCE_BYTES = 24
_SMALL_MATRIX = 48  # elements, which take less time than a call of the routine


class Source(Record):
    """A matrix that an input is read from. Its strides are in bytes, and may be 0."""

    start: Pointer
    row_stride: Int
    column_stride: Int


class _Walk(Record):
    """The tail has for each outer axis, innermost first, its size and the strides of the output and of each input."""

    routine: Int
    settings: Int
    inputs: Int
    sources: Pointer
    target: Int
    target_row: Int
    target_column: Int
    outer_axes: Int


def walk_blocks(walk: _Walk, _: Pointer, first: Int, last: Int, top: Int, bottom: Int, left: Int, right: Int) -> None:
    """Call the routine on these rows and columns of the matrices `first..last`."""
    moved, counters = on_stack(SOURCE_BYTES * MOST_INPUTS), on_stack(8 * 64)
    has_axes = walk.outer_axes > 0
    target = Variable(walk.target + top * walk.target_row + left * walk.target_column)

    def size_of(axis: Int) -> Int:
        return walk.tail.word(axis * (walk.inputs + 2))

    def move(axis: Int, distance: Int) -> None:
        strides = walk.tail + 8 * (axis * (walk.inputs + 2) + 1)
        target.value += distance * strides.word()
        for index in each(0, walk.inputs):
            start = moved + SOURCE_BYTES * index
            start.write((start.word() + distance * strides.word(index + 1)).code)

    with when(has_axes & (first < last)):
        for at in each(0, walk.inputs * (SOURCE_BYTES // 8)):
            (moved + 8 * at).write(walk.sources.word(at).code)
        rest = Variable(first)
        for axis in each(0, walk.outer_axes):
            (counters + 8 * axis).write(Int.of(0).code)
            with when(rest.value > 0):
                (counters + 8 * axis).write((rest.value % size_of(axis)).code)
                move(axis, counters.word(axis))
                rest.value //= size_of(axis)
    sources = select(has_axes, moved, walk.sources).address
    for _matrix in each(first, last):
        block = [target.value, walk.target_row, top, left, bottom - top, right - left]
        call_with_words(Pointer.to(walk.routine), [walk.settings, sources, *block])
        carries = Variable(has_axes)
        for axis in each(0, walk.outer_axes):
            with when(carries.value):
                before = counters.word(axis)
                carries.value = (before + 1).equals(size_of(axis))
                after = select(carries.value, 0, before + 1)
                (counters + 8 * axis).write(after.code)
                move(axis, after - before)


def launch_blocks(
    table: Table, routine: Routine, settings: Any, spec: Spec, inputs: Sequence[Buffer], cost: int
) -> Buffer:
    """The output of a routine on inputs that broadcast. `cost` is an element's, in multiply-adds of the same time.

    The output's axes lie in memory as those of the largest input do, so that both are walked straight through.
    """
    stretched = [each.broadcast_to(spec.shape) for each in inputs]
    order = min(stretched, key=lambda each: [*map(hint, each.strides)].count(0)).order
    out = table.allocate(spec.dtype, spec.shape, order)
    walked = [each.transpose(order) for each in (out, *stretched)]
    axes = _axes(walked)
    walked[1:] = [table.dense(each) if _is_awkward(each, axes, at) else each for at, each in enumerate(walked) if at]
    table.may_overwrite(walked[0], walked[1:])
    *outer, (rows, row_strides), (columns, column_strides) = _axes(walked)
    sources = zip(map(table.address, walked[1:]), row_strides[1:], column_strides[1:], strict=True)
    words = _Walk.words(
        routine=routine.address,
        settings=settings,
        inputs=len(inputs),
        sources=table.record([word for source in sources for word in source]),
        target=table.address(out),
        target_row=row_strides[0],
        target_column=column_strides[0],
        outer_axes=len(outer),
    )
    record = table.record([*words, *(word for size, strides in reversed(outer) for word in (size, *strides))])
    extents = [Extent(math.prod(size for size, _ in outer)), Extent(rows), Extent(columns, 64)]
    launch(table, compiled(walk_blocks, ANY_DTYPE), [record], [], extents, out.size * cost)
    return out


def _axes(buffers: Sequence[Buffer]) -> list[tuple[Any, Any]]:
    """The fewest axes that walk them all, but at least two."""
    axes = merged_axes(buffers[0].shape, *(each.strides for each in buffers))
    return [(1, (0,) * len(buffers))] * (2 - len(axes)) + axes


def _is_awkward(buffer: Buffer, axes: Sequence[tuple[Any, Any]], position: int) -> bool:
    """Whether the strided copy reads it sooner than the routine would: it transposes, and picks long axes."""
    sizes, strides = [hint(size) for size, _ in axes], [hint(each[position]) for _, each in axes]
    if len(axes) > 2 and sizes[-2] * sizes[-1] < _SMALL_MATRIX < math.prod(sizes) // 8:
        return any(strides)
    return strides[-1] not in (0, buffer.dtype.itemsize) and buffer.dtype.itemsize in strides and sizes[-1] >= 4
