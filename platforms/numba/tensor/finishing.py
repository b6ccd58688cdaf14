"""What the convolution kernels do to a block once it is computed: the elementwise chain, and then the pool."""

import math

from ..language import (
    Int,
    Matrix,
    Pointer,
    Variable,
    context,
    each,
    either,
    greatest,
    least,
    select,
    splat,
    subroutine,
    when,
)
from ..language.buffers import as_matrix
from .blocking import Block, Convolution, ConvOperands, divided
from .chains import apply_epilogue


def destination(c: Convolution, arrays: ConvOperands, corner: tuple[Int, Int, Int], step: Int, skipped: Int) -> Matrix:
    """Where a block's rows go: to the output, or if they are to be pooled, so many pixels into the scratch array."""
    out, waiting = arrays.out, as_matrix(arrays.unpooled)
    in_place = Matrix(out.at(*corner), out.stride(1) * step)
    return select(c.is_pooled, Matrix(waiting.start + skipped * c.out_pitch, waiting.stride), in_place)


@subroutine
def finish(c: Convolution, epilogue: Pointer, arrays: ConvOperands, b: Block, step: Int) -> None:
    """The block may reach past the output. Its rows are `step` apart there."""
    top, left = b.top * c.phases_down, b.left * c.phases_across
    bottom = least(top + b.height * c.phases_down * step, c.outputs_down)
    width = least(b.width * c.phases_across, c.outputs_across - left)
    first, last = (_first_filter(c, panel) for panel in (b.first_panel, b.last_panel))
    has_no_gaps = width.equals(c.outputs_across) & b.out_stride.equals(width * c.out_pitch) & step.equals(1)
    together, line = select(has_no_gaps, greatest(bottom - top, 1), 1), Variable(b.out.elements(first))
    for row in each(top, bottom, together * step):
        pixel = (b.image * c.outputs_down + row) * c.outputs_across + left
        apply_epilogue(epilogue, Matrix(line.value, c.out_pitch), pixel, first, together * width, last - first)
        line.value += b.out_stride
    with when(c.is_pooled):
        _pool(c, arrays, b, step, (bottom, width), (first, last))


def _first_filter(c: Convolution, panel: Int) -> Int:
    group, in_group = divided(panel, c.panels)
    return group * c.filters + in_group * c.panel_filters


def _pool(
    c: Convolution, arrays: ConvOperands, b: Block, step: Int, ends: tuple[Int, Int], filters: tuple[Int, Int]
) -> None:
    """Write the maximum of each whole window. A vector of the scratch array may start at any filter."""
    (bottom, width), (first, last), lanes = ends, filters, context().lanes
    corner = arrays.out.at(b.image, divided(b.top, c.pool_down)[0], divided(b.left, c.pool_across)[0])
    source, target = Variable(b.out), Variable(corner)
    for _ in each(b.top + c.pool_down - 1, bottom, c.pool_down * step):
        pixel = Variable(target.value)
        for left in each(0, width - c.pool_across + 1, c.pool_across):
            for column in each(first, last, 2 * lanes):
                for has_two in either(last - column > lanes):
                    window = Matrix(source.value + left * c.out_pitch, b.out_stride).from_(0, column)
                    _pool_vectors(c, window, pixel.value.elements(column), last - column, 1 + has_two)
            pixel.value += c.out_pitch
        source.value += c.pool_down * b.out_stride
        target.value += step * arrays.out.stride(1)


def _pool_vectors(c: Convolution, window: Matrix, target: Pointer, count: Int, vectors: int) -> None:
    lanes = context().lanes
    greatests = [Variable(splat(-math.inf)) for _ in range(vectors)]
    for row in each(0, c.pool_down):
        for at in each(0, c.pool_across * c.out_pitch, c.out_pitch):
            for v, most in enumerate(greatests):
                most.value = most.value.maximum((window.at(row, v * lanes) + at).load())
    for v, most in enumerate(greatests):
        target.elements(v * lanes).store_first(count - v * lanes, most.value)
