"""The indirect product: windows of an image, read where they lie, times one panel of filters.

A table gives the address of each window and of its output, so a register tile may span rows of the image. A window
is some runs of contiguous elements. Every output sums its products in one order, whichever tile it falls in.
"""

import enum
import functools
from collections.abc import Iterator, Sequence

from ..language import (
    CACHE_LINE,
    TARGET,
    Bool,
    Int,
    Matrix,
    Pointer,
    Record,
    Variable,
    Vector,
    cases,
    context,
    each,
    either,
    fma,
    least,
    on_stack,
    repeat_while,
    round_up,
    select,
    splat,
    subroutine,
    when,
)
from ..language.vectors import shuffle

# By the number of registers, the rows of a tile 1, 2, ... vectors wide. Its sums and its weights must fit in them.
_TILE_ROWS = {16: (8, 6, 4), 32: (8, 8, 8, 6)}[TARGET.registers]
WIDEST, TALLEST = len(_TILE_ROWS), max(_TILE_ROWS)
_LARGEST_PANEL = 4096  # vectors that stay in the second-level cache, beside the windows and the next panel
_PIECE = 512  # elements of a run at a time, where a panel is larger


class Lanes(enum.Enum):
    """What the lanes of a vector hold. Each has a kernel, and a layout of the weights in a panel."""

    FILTERS = "filters"
    """The panel is [runs, run, filters in whole vectors]."""
    DEPTH = "depth"
    """For few filters: elements of a run, added up at the end. The panel is [runs, vectors, filters, lanes]."""
    CHANNELS = "channels"
    """For a depthwise convolution. A run is one tap, and the panel is [vectors, runs, lanes]."""

    def __str__(self) -> str:
        return self.value


class Windows(Record):
    """The arguments of the kernel. Strides and offsets are in bytes."""

    count: Int
    places: Pointer
    """For each window its address, then that of its output. The last pair is repeated `TALLEST` times."""
    x_offset: Int
    out_offset: Int
    lines: Int
    line_stride: Int
    runs: Int  # in one line
    run_stride: Int
    run: Int  # in elements
    filters: Int
    w: Pointer
    bias: Pointer
    next_start: Int
    next_stop: Int
    """The addresses of the weights that will be needed next, and are fetched meanwhile."""
    resumes: Bool
    """The kernel sets this itself, where the sums start from the outputs."""

    def starts(self, first: Int, rows: int) -> list[Pointer]:
        return [Pointer.to(self.places.word(2 * (first + row)) + self.x_offset) for row in range(rows)]

    def output(self, row: Int) -> Pointer:
        return Pointer.to(self.places.word(2 * row + 1) + self.out_offset)

    def each_run(self) -> Iterator[Int]:
        """Loop over the runs of a window, yielding the offset of each."""
        for line in each(0, self.lines):
            for run in each(0, self.runs):
                yield line * self.line_stride + run * self.run_stride


def list_places(
    places: Pointer, rows: Int, columns: Int, windows: Matrix, window_step: Int, outputs: Matrix, output_step: Int
) -> None:
    """Write the table of `Windows.places` for a rectangle. The steps are the bytes from one column to the next."""
    cursor = Variable(places)

    def add(row: Int, column: Int) -> None:
        cursor.value.write((windows.at(row) + column * window_step).address.code)
        (cursor.value + 8).write((outputs.at(row) + column * output_step).address.code)
        cursor.value += 16

    for row in each(0, rows):
        for column in each(0, columns):
            add(row, column)
    for _ in range(TALLEST):
        add(rows - 1, columns - 1)


def multiply_windows(p: Windows, *, lanes: Lanes) -> None:
    """The kernel: each window's output = the window @ the panel + bias."""
    if lanes is Lanes.CHANNELS:
        for first, rows in _tiles(p.count, (TALLEST, 2)):
            _depthwise_tile(p, first, rows)
        return
    if lanes is Lanes.DEPTH:
        for filters in cases(p.filters, range(1, WIDEST + 1), first=1):
            _dot_tiles(p, vectors=filters)
        return
    vectors = round_up(p.filters, context().lanes) // context().lanes
    for is_deep in either((p.count > TALLEST) & (p.lines * p.runs * p.run * vectors > _LARGEST_PANEL)):
        (_in_pieces if is_deep else _outer_product)(p, vectors)


def no_bias() -> Pointer:
    """For the widest panel. It is -0, whose addition changes no number."""
    zeros = on_stack(WIDEST * TARGET.vector_bytes)
    zeros.store(splat(-0.0, WIDEST * context().lanes))
    return zeros


def _in_pieces(p: Windows, vectors: Int) -> None:
    """Pass all the windows over one piece of the panel before the next. Each goes on from the sums before it."""
    step, zeros, w = vectors * TARGET.vector_bytes, no_bias(), Variable(p.w.address)
    end = p.w.address + p.lines * p.runs * p.run * step
    for offset in p.each_run():
        for done in each(0, p.run, _PIECE):
            run = least(p.run - done, _PIECE)
            following = w.value + run * step
            ahead = select(following < end, following, p.next_start)
            piece = p.changed(
                x_offset=p.x_offset + offset + done * context().dtype.itemsize,
                lines=1,
                runs=1,
                run=run,
                w=w.value,
                bias=select(following < end, zeros, p.bias),
                next_start=ahead,
                next_stop=least(ahead + least(p.run, _PIECE) * step, select(following < end, end, p.next_stop)),
                resumes=w.value > p.w.address,
            )
            _outer_product(piece, vectors)
            w.value = following


def _outer_product(p: Windows, vectors: Int) -> None:
    for width in cases(vectors, range(1, WIDEST + 1), first=1):
        _outer_tiles(p, vectors=width)


def _tiles(count: Int, heights: Sequence[int]) -> Iterator[tuple[Int, int]]:
    """Loop over the windows, yielding the first and the height of each tile. The last may repeat a window."""
    first = Variable(Int.of(0))
    for height, lower in zip(heights, [*heights[1:], 0], strict=True):
        with repeat_while(lambda lower=lower: count - first.value > lower):  # type: ignore[misc]
            yield first.value, height
            first.value += height


def _zeros(rows: int, columns: int) -> list[list[Variable[Vector]]]:
    return [[Variable(splat(0.0)) for _ in range(columns)] for _ in range(rows)]


def _add_products(sums: list[list[Variable[Vector]]], factors: Iterator[Vector], w: Variable[Pointer]) -> None:
    """Add the outer product of these factors and the next vectors of weights, and move past those."""
    weights = [(w.value + v * TARGET.vector_bytes).load() for v in range(len(sums[0]))]
    for row, factor in zip(sums, factors, strict=True):
        for total, weight in zip(row, weights, strict=True):
            total.value = fma(factor, weight, total.value)
    w.value += len(weights) * TARGET.vector_bytes


@subroutine
def _outer_tiles(given: Windows, *, vectors: int) -> None:
    lanes, itemsize, ahead = context().lanes, context().dtype.itemsize, Variable(given.next_start)
    for first, rows in _tiles(given.count, sorted({_TILE_ROWS[vectors - 1], 4, 2}, reverse=True)):
        p = Windows(given.pointer)  # loading its fields anew leaves the registers to the loop
        sums, starts, w = _zeros(rows, vectors), p.starts(first, rows), Variable(p.w)
        last, last_lanes = (vectors - 1) * lanes, p.filters - (vectors - 1) * lanes
        with when(p.resumes):
            for out, row in zip([p.output(first + r) for r in range(rows)], sums, strict=True):
                for v, total in enumerate(row[:-1]):
                    total.value = out.elements(v * lanes).load()
                row[-1].value = out.elements(last).load_first(last_lanes)
        # The tiles share the fetching, in steps as small as will cover the next panel.
        pace = select(ahead.value < p.next_stop, select(p.count > 2 * vectors * rows, CACHE_LINE // 2, CACHE_LINE), 0)
        for offset in p.each_run():
            for at in each(offset, offset + p.run * itemsize, itemsize):
                _add_products(sums, ((start + at).broadcast() for start in starts), w)
                if vectors > 2 and rows == _TILE_ROWS[vectors - 1]:  # a smaller tile has no time to spare
                    Pointer.to(ahead.value).prefetch()
                    ahead.value += pace
        p = Windows(given.pointer)
        biases = [p.bias.elements(column).load() for column in range(0, last, lanes)]
        last_bias, outputs = p.bias.elements(last).load_first(last_lanes), [p.output(first + r) for r in range(rows)]
        for out, row in zip(outputs, sums, strict=True):
            for v, bias in enumerate(biases):
                out.elements(v * lanes).store(row[v].value + bias)
        _store_first([out.elements(last) for out in outputs], [row[-1].value + last_bias for row in sums], last_lanes)


def _store_first(targets: Sequence[Pointer], vectors: Sequence[Vector], count: Int) -> None:
    for is_whole in either(count >= context().lanes):
        for target, vector in zip(targets, vectors, strict=True):
            target.store(vector) if is_whole else target.store_first(count, vector)


@subroutine
def _dot_tiles(given: Windows, *, vectors: int) -> None:
    """A tile has a vector for each filter."""
    lanes, itemsize = context().lanes, context().dtype.itemsize
    totals = on_stack(TALLEST * WIDEST * itemsize + TARGET.vector_bytes)
    for first, rows in _tiles(given.count, (_TILE_ROWS[vectors - 1], 2)):
        p = Windows(given.pointer)
        sums, starts, w, rest = _zeros(rows, vectors), p.starts(first, rows), Variable(p.w), p.run % lanes
        for offset in p.each_run():
            stop = offset + (p.run - rest) * itemsize
            for at in each(offset, stop, TARGET.vector_bytes):
                _add_products(sums, ((start + at).load() for start in starts), w)
            with when(rest > 0):
                _add_products(sums, ((start + stop).load_first(rest) for start in starts), w)
        for index, vector in enumerate(lane_sums([total.value for row in sums for total in row])):
            totals.elements(index * lanes).store(vector)
        p = Windows(given.pointer)
        for column in range(vectors):
            bias = p.bias.elements(column).load(lanes=1)
            for row in range(rows):
                total = totals.elements(row * vectors + column).load(lanes=1)
                p.output(first + row).elements(column).store(total + bias)


def lane_sums(vectors: list[Vector]) -> list[Vector]:
    """The sum of each vector's lanes, side by side. Neighbours are added in pairs, two vectors at a time."""
    lanes = context().lanes
    for _ in range(lanes.bit_length() - 1):
        pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
        halves = [[Vector(shuffle(a.code, range(odd, 2 * lanes, 2), b.code)) for odd in (0, 1)] for a, b in pairs]
        vectors = [functools.reduce(Vector.__add__, pair) for pair in halves]
    return vectors


def _depthwise_tile(p: Windows, first: Int, rows: int) -> None:
    lanes, itemsize = context().lanes, context().dtype.itemsize
    starts, w = p.starts(first, rows), Variable(p.w)
    for channel in each(0, p.filters, lanes):
        left = p.filters - channel
        for is_whole in either(left >= lanes):
            sums = _zeros(rows, 1)
            for offset in p.each_run():
                taps = [start + (offset + channel * itemsize) for start in starts]
                _add_products(sums, (tap.load() if is_whole else tap.load_first(left) for tap in taps), w)
            bias = p.bias.elements(channel).load_first(left)
            for row, (total,) in enumerate(sums):
                out = p.output(first + row).elements(channel)
                out.store(total.value + bias) if is_whole else out.store_first(left, total.value + bias)
