"""The convolution kernel: it walks the output in blocks, and has the indirect product compute each.

A block reads x in place unless it meets the padding. Then it reads a padded copy of its part.
"""

from ..language import (
    NO,
    Bool,
    Int,
    Matrix,
    Operand,
    Pointer,
    Variable,
    call,
    context,
    each,
    either,
    flushing_denormals,
    greatest,
    least,
    on_stack,
    select,
    splat,
    subroutine,
    when,
)
from ..language.buffers import as_matrix
from ..matmul.indirect import TALLEST, Windows, list_places
from .blocking import MOST_POSITIONS, Block, Convolution, ConvOperands, Phase, divided, place_of
from .finishing import destination, finish


def convolve(
    c: Convolution,
    weights: Pointer,
    epilogue: Pointer,
    arrays: ConvOperands,
    start: Int,
    stop: Int,
    left: Int,
    right: Int,
) -> None:
    """Compute the blocks `start..stop`, for the panels `left..right`."""
    with flushing_denormals():
        for index in each(start, stop):
            block = block_at(c, arrays, index, left, right)
            convolve_block(c, weights, arrays, block)
            with when((epilogue.address > 0) | c.is_pooled):
                finish(c, epilogue, arrays, block, Int.of(1))


def block_at(c: Convolution, arrays: ConvOperands, index: Int, first_panel: Int, last_panel: Int) -> Block:
    image, down, across = place_of(index, c.blocks_down, c.blocks_across)
    top, left = down * c.block_down, across * c.block_across
    out = destination(c, arrays, (image, top * c.phases_down, left * c.phases_across), Int.of(1), Int.of(0))
    place = dict(image=image, top=top, left=left, height=c.block_down, width=c.block_across)
    return Block.build(**place, first_panel=first_panel, last_panel=last_panel, out=out.start, out_stride=out.stride)


@subroutine
def convolve_block(c: Convolution, weights: Pointer, arrays: ConvOperands, b: Block) -> None:
    """The block may reach past the output."""
    out, itemsize = Matrix(b.out, b.out_stride), context().dtype.itemsize
    top, left = b.top * c.phases_down, b.left * c.phases_across

    def extent(row: Int, column: Int) -> tuple[Int, Int]:
        """Of the positions at which this phase has an output."""
        rows, _ = divided(c.outputs_down - top - row + c.phases_down - 1, c.phases_down)
        columns, _ = divided(c.outputs_across - left - column + c.phases_across - 1, c.phases_across)
        return least(rows, b.height), least(columns, b.width)

    height, width = extent(Int.of(0), Int.of(0))
    corner = b.image, b.top * c.stride_down - c.pad_down, b.left * c.stride_across - c.pad_across
    size = (height - 1) * c.stride_down + c.span_down, (width - 1) * c.stride_across + c.span_across
    x = patch_of(arrays, corner, size, c.pitch, c.row_step)
    places = on_stack(16 * (MOST_POSITIONS + TALLEST))
    first_group, first_in_group = divided(b.first_panel, c.panels)
    for number in each(0, c.phases_down * c.phases_across):
        phase = Phase(c.phases + number * len(Phase.pack()))
        rows, columns = extent(phase.row, phase.column)
        sources = Matrix(x.at(phase.skip_down) + phase.skip_across * c.pitch, x.stride * c.stride_down)
        targets = Matrix(out.at(phase.row) + phase.column * c.out_pitch, out.stride * c.phases_down)
        list_places(places, rows, columns, sources, c.stride_across * c.pitch, targets, c.phases_across * c.out_pitch)
        group, in_group = Variable(first_group), Variable(first_in_group)
        for panel in each(b.first_panel, b.last_panel):
            skipped = in_group.value * c.panel_filters
            column, w = group.value * c.filters + skipped, weights + phase.weights + panel * phase.panel_bytes
            following = w.address + phase.panel_bytes
            fetches = (panel + 1 < b.last_panel) & (rows * columns > TALLEST)
            windows = Windows.build(
                count=rows * columns,
                places=places,
                x_offset=group.value * c.channels * itemsize,
                out_offset=column * itemsize,
                lines=phase.lines,
                line_stride=x.stride * c.dilation_down,
                runs=phase.runs,
                run_stride=c.pitch * c.dilation_across,
                run=phase.run,
                filters=least(c.filters - skipped, c.panel_filters),
                w=w,
                bias=arrays.bias.data.elements(column),
                next_start=select(fetches, following, w.address),
                next_stop=select(fetches, following + phase.panel_bytes, 0),
            )
            call(c.routine, windows)
            ends_group = (in_group.value + 1).equals(c.panels)
            group.value += select(ends_group, 1, 0)
            in_group.value = select(ends_group, 0, in_group.value + 1)


def patch_of(
    arrays: ConvOperands,
    corner: tuple[Int, Int, Int],
    size: tuple[Int, Int],
    pitch: Int,
    step: Int,
    must_copy: Bool = NO,
) -> Matrix:
    """A rectangle of x and its padding, with pixels `pitch` bytes apart. It has one row of x in every `step`."""
    x, (image, top, left), (height, width) = arrays.x, corner, size
    is_inside = (top >= 0) & (left >= 0) & (top + (height - 1) * step < x.size(1)) & (left + width <= x.size(2))
    start, stride = Variable(x.at(image, top, left)), Variable(x.stride(1) * step)
    with when(must_copy | ~is_inside | ~x.stride(2).equals(pitch)):
        start.value, stride.value = as_matrix(arrays.padded).parts
        _pad(Matrix(start.value, stride.value), x, image, top, left, height, width, step)
    return Matrix(start.value, stride.value)


@subroutine
def _pad(target: Matrix, x: Operand, image: Int, top: Int, left: Int, height: Int, width: Int, step: Int) -> None:
    """A row is written from left to right in whole vectors, each of which covers what the one before overshot."""
    lanes, channels = context().lanes, x.size(3)
    is_dense = x.stride(2).equals(channels * context().dtype.itemsize)
    for row in each(0, height):
        y = top + row * step
        first = select((y >= 0) & (y < x.size(1)), least(greatest(0 - left, 0), width), width)
        last = greatest(least(x.size(2) - left, width), first)
        for at in each(0, first * channels, lanes):
            target[row, at] = splat(0.0)
        together = select(is_dense, greatest(last - first, 1), 1)
        for pixel in each(first, last, together):
            source, line, count = x.at(image, y, left + pixel), target.at(row, pixel * channels), together * channels
            for at in each(0, count, lanes):
                for is_whole in either(count - at >= lanes):
                    run = source.elements(at)
                    line.elements(at).store(run.load() if is_whole else run.load_first(count - at))
        for at in each(last * channels, width * channels, lanes):
            target[row, at] = splat(0.0)
