"""The kernel for a chain of elementwise steps. Every step runs over one tile while that is in the nearest cache.

The steps are data, chosen outside the vector loops, so one compiled kernel serves every chain. A tile is some whole
rows or a part of one, and a step sees it as one flat run. An input that already lies so is read in place.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nd._core.executor.buffers import Buffer
from nd._core.executor.table import Reference, Table
from nd.ops.tensor.fused import FLOAT32_STEPS, MOST_VALUES, SLOW_STEPS, STEPS, Instruction

from ..language import (
    CACHE_LINE,
    TARGET,
    YES,
    Bool,
    Int,
    Matrix,
    Pointer,
    Record,
    Variable,
    call_with_words,
    cases,
    context,
    each,
    either,
    greatest,
    least,
    on_stack,
    repeat_while,
    select,
    when,
    where,
)
from ..language.operations import OPERATIONS
from ..runtime.loader import compiled
from .blocks import SOURCE_BYTES, Source

_WORKSPACE = 40 * 1024  # bytes of the stack, for a tile of each value
_LARGEST_TILE = 4096  # bytes
_SLACK = 192  # bytes after a tile: for a store that overshoots, and so that tiles fall in different cache sets
_ABREAST = 2  # vectors at a time, whose long chains of arithmetic then overlap
_LONG_ROW = 16  # vectors, from which a row with a gap after it is a tile of its own, and so is not copied

_CODES = {name: code for code, name in enumerate(OPERATIONS)}


class Chain(Record):
    """Values lie in slots: one for each input, then those that results share, and last the output's.

    The tail has five words for each step: its operation, and the slots of its result and of three operands.
    """

    inputs: Int
    slots: Int
    steps: Int
    tile: Int  # the most elements in one


def chain_record(table: Table, dtype: np.dtype[Any], steps: Sequence[Instruction], inputs: int) -> Reference:
    """Write the `Chain` of these steps, whose operands count so many inputs and then the results."""
    last_use = {operand: at for at, step in enumerate(steps) for operand in step.operands}
    slots, count, words = list(range(inputs)), inputs, []
    free: list[int] = []
    for at, (name, operands) in enumerate(steps):
        free += [slots[each] for each in set(operands) if each >= inputs and last_use[each] == at]
        if at == len(steps) - 1 or not free:
            free.append(count)
            count += 1
        slots.append(free.pop())
        words += [_CODES[name], slots[-1], *[slots[each] for each in (operands * 3)[:3]]]
    tile = min(_LARGEST_TILE, (_WORKSPACE // count - _SLACK) // 128 * 128) // dtype.itemsize
    return table.record([*Chain.words(inputs=inputs, slots=count, steps=len(steps), tile=tile), *words])


def chain_cost(steps: Sequence[Instruction]) -> int:
    """For one element, in multiply-adds of the same time."""
    return 8 + sum(24 if step.op in SLOW_STEPS else 4 for step in steps)


def apply_chain(
    chain: Chain, inputs: Pointer, block: Pointer, pitch: Int, row: Int, column: Int, rows: Int, columns: Int
) -> None:
    """Compute a block, as `blocks` describes. An input that starts at the address 0 is the block itself."""
    itemsize, lanes, target = context().dtype.itemsize, context().lanes, Matrix(block, pitch)
    tiles = Matrix(on_stack(_WORKSPACE + 64).aligned(), chain.tile * itemsize + _SLACK)
    places = _Places(on_stack(16 * MOST_VALUES))
    for slot in each(chain.inputs, chain.slots):
        places.set(slot, tiles.at(slot), YES)

    def source(index: Int) -> tuple[Matrix, Int]:
        given = Source(inputs + SOURCE_BYTES * index)
        is_target = given.start.address.equals(0)
        own = Matrix(given.start + row * given.row_stride + column * given.column_stride, given.row_stride)
        return select(is_target, target, own), select(is_target, itemsize, given.column_stride)

    def has_no_gaps(matrix: Matrix) -> Bool:
        return matrix.stride.equals(columns * itemsize)

    together = Variable(rows)  # the rows in a tile
    with when((rows > 1) & (columns > 0)):
        goes_singly = Variable(~has_no_gaps(target))
        for index in each(0, chain.inputs):
            matrix, _ = source(index)
            goes_singly.value |= ~has_no_gaps(matrix) & ~matrix.stride.equals(0)
        for is_single in either((2 * columns > chain.tile) | (goes_singly.value & (columns >= _LONG_ROW * lanes))):
            if is_single:
                together.value = Int.of(1)
            else:
                with when(rows * columns > chain.tile):
                    together.value = chain.tile // columns
    for top in each(0, rows, together.value):
        for left in each(0, columns, chain.tile):
            height, width = least(rows - top, together.value), least(columns - left, chain.tile)
            count, out = height * width, target.from_(top, left)
            is_whole = count >= _ABREAST * lanes  # then the steps stay within the caller's arrays
            flat = Variable(out.start)
            for index in each(0, chain.inputs):
                matrix, stride = source(index)
                start, tile = matrix.at(top) + left * stride, tiles.at(index)
                is_flat = is_whole & stride.equals(itemsize) & (height.equals(1) | has_no_gaps(matrix))
                is_number = stride.equals(0) & (height.equals(1) | matrix.stride.equals(0))
                is_there = (top > 0) & (height > 1) & matrix.stride.equals(0)  # as the tile before left it
                places.set(index, select(is_flat, start, tile), ~is_number)
                flat.value = select(is_flat, start, flat.value)
                with when(~is_flat & ~is_there):
                    tile.store(where(is_number, start.broadcast(_ABREAST * lanes), 0.0))
                    with when(~is_number):
                        _gather(tile, Matrix(start, matrix.stride), stride, height, width)
            is_direct, last = is_whole & (height.equals(1) | has_no_gaps(target)), chain.slots - 1
            places.set(last, select(is_direct, out.start, tiles.at(last)), YES)
            coming = [each_start.elements(count) for each_start in (flat.value, out.start)]
            for step in each(0, chain.steps):
                _run_step(chain.tail + 40 * step, places, count, coming)
            with when(~is_direct):
                for line in each(0, height):
                    for at in each(0, width, lanes):
                        out.at(line, at).store_first(width - at, tiles.at(last, line * width + at).load())


class _Places:
    """Where the value in each slot lies, and by how many bytes an element. A single number has 0."""

    def __init__(self, pointer: Pointer) -> None:
        self._pointer = pointer

    def set(self, slot: Int, start: Pointer, advances: Bool) -> None:
        (self._pointer + 16 * slot).write(start.address.code)
        (self._pointer + 16 * slot + 8).write(select(advances, context().dtype.itemsize, 0).code)

    def __getitem__(self, slot: Int) -> Matrix:
        return Matrix(Pointer.to(self._pointer.word(2 * slot)), self._pointer.word(2 * slot + 1))


def _gather(tile: Pointer, source: Matrix, stride: Int, height: Int, width: Int) -> None:
    """Lay the rows end to end. A row's last store overshoots, into what the next row then writes."""
    lanes, itemsize = context().lanes, context().dtype.itemsize
    for kind in cases(select(stride.equals(0), 0, select(stride.equals(itemsize), 1, 2)), range(3)):
        for line in each(0, height):
            theirs, ours = source.at(line), tile.elements(line * width)
            if kind == 0:
                number = theirs.broadcast()
                for at in each(0, width, lanes):
                    ours.elements(at).store(number)
            elif kind == 1:
                whole = width - width % lanes
                for at in each(0, whole, lanes):
                    ours.elements(at).store(theirs.elements(at).load())
                with when(whole < width):
                    ours.elements(whole).store(theirs.elements(whole).load_first(width - whole))
            else:
                for at in each(0, width):
                    ours.elements(at).store((theirs + at * stride).load(lanes=1))


def _run_step(step: Pointer, places: _Places, count: Int, coming: Sequence[Pointer]) -> None:
    """The last vectors overlap those before. They are loaded before those are stored, so a step can work in place.

    A slow step meanwhile fetches the `coming` tiles, for which the quick steps would otherwise wait.
    """
    lanes = _ABREAST * context().lanes
    result, operands = places[step.word(1)].start, [places[step.word(2 + at)] for at in range(3)]
    last = greatest(count - lanes, 0)
    names = [name for name in OPERATIONS if context().dtype == np.float32 or name not in FLOAT32_STEPS]
    for name in cases(step.word(), names):
        read = operands[: STEPS[name]]
        at, goes_on = Variable(Int.of(0)), Variable(YES)
        loaded = [Variable(each.start.load(lanes=lanes)) for each in read]
        with repeat_while(lambda goes_on=goes_on: goes_on.value):  # type: ignore[misc]
            now, ahead = at.value, least(at.value + lanes, last)
            made = OPERATIONS[name](*[each.value for each in loaded])
            for variable, operand in zip(loaded, read, strict=True):
                variable.value = operand.at(ahead).load(lanes=lanes)
            result.elements(now).store(made)
            for tile in coming if name in SLOW_STEPS else ():
                for line in range(0, _ABREAST * TARGET.vector_bytes, CACHE_LINE):
                    (tile.elements(now) + line).prefetch()
            at.value, goes_on.value = ahead, now < last


class _Epilogue(Record):
    routine: Int
    chain: Int
    inputs: Int


def epilogue_record(
    table: Table, dtype: np.dtype[Any], steps: Sequence[Instruction], inputs: Sequence[Buffer | None]
) -> Reference:
    """Write the record with which the next launch applies these steps to blocks of its result, in place.

    That result is seen as one matrix, such as pixels by channels. `inputs` has None for the result itself. Any other
    is a buffer of two axes that broadcasts to the matrix, with any strides: (1, 1), a row, a column or all of it.
    Write the record just before the launch, which keeps those buffers alive, and pass it as a word. The kernel then
    calls `apply_epilogue` on each block. `chain_cost` says how much work that adds.
    """
    words: list[Any] = []
    for each_input in inputs:
        view = each_input and each_input.broadcast_to(each_input.shape)
        words += [table.address(view), *view.strides] if view else [0, 0, 0]
    chain = chain_record(table, dtype, steps, len(inputs))
    routine = compiled(apply_chain, dtype).address
    return table.record(_Epilogue.words(routine=routine, chain=chain, inputs=table.record(words)))


def apply_epilogue(record: Pointer, block: Matrix, row: Int, column: Int, rows: Int, columns: Int) -> None:
    """Emit the call that applies an `epilogue_record` to a block, or does nothing if `record` is the address 0.

    The block may lie anywhere, with any stride between its rows. `row` and `column` are its place in the whole result,
    which is where the other inputs are read. Nothing outside the block is touched. A call costs about 50 ns, so give
    it some thousands of elements. It is quickest if the rows have no gaps between them.
    """
    with when(~record.address.equals(0)):
        epilogue = _Epilogue(record)
        words = [epilogue.chain, epilogue.inputs, block.start.address, block.stride, row, column, rows, columns]
        call_with_words(Pointer.to(epilogue.routine), [Int.of(word) for word in words])
