"""Convolutions along one axis with about half the multiplications, by Winograd's F(4, 3).

A kernel is cut into triples of taps, the last padded with zeros. A tile is 4 outputs, a dilation apart. For each triple
it reads 6 inputs and evaluates them at the points, and one product at each point sums over triples and channels.
A block is a part of one row.
"""

import functools
import math
import operator

from ..language import (
    Bool,
    Int,
    Matrix,
    Pointer,
    Variable,
    Vector,
    context,
    each,
    flushing_denormals,
    fma,
    least,
    on_stack,
    select,
    splat,
    when,
    where,
)
from ..language.buffers import as_matrix
from ..matmul.indirect import TALLEST, list_places
from .blocking import Block, Convolution
from .finishing import finish
from .windows import block_at, convolve_block, patch_of
from .winograd import (
    MOST_TILES,
    PATCH,
    TILE,
    WIDEST_PANEL,
    WIDEST_RANGE,
    TiledOperands,
    evaluate,
    interpolate,
    is_poisoned,
    multiply_at_points,
)

TRIPLE = 3


def convolve_rows(
    c: Convolution,
    weights: Pointer,
    at_points: Pointer,
    epilogue: Pointer,
    taps: Int,
    arrays: TiledOperands,
    start: Int,
    stop: Int,
    left: Int,
    right: Int,
) -> None:
    """Compute the blocks `start..stop`, for the panels `left..right`. A block is whole bands of interleaved tiles."""
    patches, products, dilation = as_matrix(arrays.patches), as_matrix(arrays.products), c.dilation_across
    triples, band, places = (taps + TRIPLE - 1) // TRIPLE, TILE * dilation, on_stack(16 * (MOST_TILES + TALLEST))
    depth = triples * c.channels
    stretch = depth + context().lanes  # from one point to the next, with room for a store that overshoots
    with flushing_denormals():
        for index in each(start, stop):
            b = block_at(c, arrays, index, left, right)
            width = least(c.outputs_across - b.left, b.width)
            bands = (width + band - 1) // band
            corner = b.image, b.top * c.stride_down - c.pad_down, b.left - c.pad_across
            size = Int.of(1), bands * band + (TRIPLE * triples - 1) * dilation
            x = patch_of(arrays, corner, size, c.pitch, c.row_step, must_copy=c.channels % context().lanes > 0)
            for number in each(0, bands):
                for offset in each(0, dilation):
                    pixels = Matrix(x.start + (number * band + offset) * c.pitch, dilation * c.pitch)
                    target = Matrix(patches.at(number * dilation + offset), stretch * context().dtype.itemsize)
                    _transform(pixels, target, c.channels, taps, triples)
            list_places(places, bands * dilation, Int.of(1), patches, Int.of(0), products, Int.of(0))
            for panel in each(left, right):
                panels = panel, select(panel + 1 < right, panel + 1, left)
                multiply_at_points(c, at_points, PATCH, panels, places, bands * dilation, depth, stretch)
                with when(is_poisoned(_interpolate_block(c, arrays, b, panel, bands, width))):
                    convolve_block(c, weights, arrays, b.changed(first_panel=panel, last_panel=panel + 1))
            with when((epilogue.address > 0) | c.is_pooled):
                finish(c, epilogue, arrays, b, Int.of(1))


def _transform(pixels: Matrix, at_points: Matrix, channels: Int, taps: Int, triples: Int) -> None:
    for triple in each(0, triples):
        for channel in each(0, channels, context().lanes):
            values = evaluate(*[pixels[TRIPLE * triple + at, channel] for at in range(PATCH)])
            for point, value in enumerate(values):
                at_points[point, triple * channels + channel] = value
    # A NaN has the block computed directly.
    at_points[0, 0] = where(_is_lopsided(pixels, channels, taps, triples), math.nan, at_points[0, 0])


def _is_lopsided(pixels: Matrix, channels: Int, taps: Int, triples: Int) -> Bool:
    """Whether all that a tile reads would drown one of its windows. Those of zeros do not count."""
    everything, windows = Variable(splat(0.0)), [Variable(splat(0.0)) for _ in range(TILE)]
    for pixel in each(0, TRIPLE * triples + TILE - 1):
        squares = Variable(splat(0.0))
        for channel in each(0, channels, context().lanes):
            value = pixels[pixel, channel].first(channels - channel)
            squares.value = fma(value, value, squares.value)
        everything.value += squares.value
        for first, total in enumerate(windows):
            total.value = select((pixel >= first) & (pixel < first + taps), total.value + squares.value, total.value)
    loudest, *sums = (total.value.fold(operator.add) for total in (everything, *windows))
    faintest = functools.reduce(Vector.at_most, [where(total > 0.0, total, math.inf) for total in sums])
    return loudest > faintest * WIDEST_RANGE**2


def _interpolate_block(c: Convolution, arrays: TiledOperands, b: Block, panel: Int, bands: Int, width: Int) -> Vector:
    """Write one panel's outputs. Returns zeros if all are finite."""
    products, left, dilation = as_matrix(arrays.products), panel * c.panel_filters, c.dilation_across
    columns, poison = least(c.filters - left, c.panel_filters), Variable(splat(0.0))
    out = Matrix(b.out.elements(left), c.out_pitch)
    for number in each(0, bands):
        for offset in each(0, dilation):
            tile, first = products.from_(number * dilation + offset), number * TILE * dilation + offset
            for column in each(0, columns, context().lanes):
                sums = interpolate(*[tile[0, WIDEST_PANEL * point + column] for point in range(PATCH)])
                poison.value = fma(functools.reduce(operator.add, sums), 0.0, poison.value)
                bias = arrays.bias.at(left + column).load_first(columns - column)
                for at, total in enumerate(sums):
                    with when(first + at * dilation < width):
                        out.at(first + at * dilation, column).store_first(columns - column, total + bias)
    return poison.value
