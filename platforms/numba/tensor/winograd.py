"""3x3 convolutions with a quarter of the multiplications, by Winograd's minimal filtering F(4x4, 3x3).

A tile of 4x4 outputs reads a patch of 6x6 inputs. Taken as polynomials and evaluated at six points along each axis,
patch and filter need only be multiplied point by point: 36 matrix products over the channels, for all tiles at once.
Tiles are counted from an image's corner, so its bits depend neither on the batch nor on the threads.
With a dilation down the image, a tile's rows are that far apart, and so many rows of tiles interleave.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from nd.constants import Array

from ..language import (
    TARGET,
    Bool,
    Int,
    Matrix,
    Operand,
    Pointer,
    Variable,
    Vector,
    call,
    context,
    each,
    either,
    flushing_denormals,
    fma,
    least,
    on_stack,
    repeat_while,
    round_up,
    select,
    splat,
    when,
    where,
)
from ..language.buffers import as_matrix, capacity
from ..matmul.indirect import TALLEST, WIDEST, Windows, lane_sums, list_places, no_bias
from .blocking import Block, Convolution, ConvOperands, divided, place_of
from .finishing import destination, finish
from .windows import convolve_block, patch_of

TILE, PATCH = 4, 6
POINTS = PATCH * PATCH
MOST_TILES = 48
"""At a time."""
WIDEST_PANEL = WIDEST * TARGET.lanes(np.dtype(np.float32))
_AHEAD = 2 * TILE  # pixels to the right, whose memory is fetched meanwhile

# The points are 0, ±_NEAR, ±_FAR and infinity. These round several times less than the textbook's 1 and 2.
_NEAR, _FAR = 0.625, 1.5

# Every output of a tile gets the rounding error of the largest, so the norms of its windows may differ only so much.
WIDEST_RANGE = 256


def taps_to_points() -> Array:
    """The matrix [PATCH, 3] that evaluates three taps at the points."""
    finite = [0.0, _NEAR, -_NEAR, _FAR, -_FAR]
    rows = [np.array([1, p, p * p]) / np.prod([p - other for other in finite if other != p]) for p in finite]
    return np.array([*rows, [0, 0, 1]])


class TiledOperands(ConvOperands):
    patches: Operand  # a line for each tile: [points, depth and some padding]
    products: Operand  # a line for each tile: [points, WIDEST_PANEL]


def convolve_tiles(
    c: Convolution,
    weights: Pointer,
    at_points: Pointer,
    epilogue: Pointer,
    arrays: TiledOperands,
    start: Int,
    stop: Int,
    left: Int,
    right: Int,
) -> None:
    """Compute the tiles `start..stop`, for the panels `left..right`. The blocks of `c` are the tiles.

    `at_points` has panels like those of `weights`, with a group for each point.
    """
    patches, products, tile_bytes = as_matrix(arrays.patches), as_matrix(arrays.products), len(Block.pack())
    tiles, places = Matrix(on_stack(MOST_TILES * tile_bytes), tile_bytes), on_stack(16 * (MOST_TILES + TALLEST))
    with flushing_denormals():
        for first in each(start, stop, capacity(arrays.patches)):
            count = least(stop - first, capacity(arrays.patches))
            for number in each(0, count):
                _transform(c, arrays, _locate(c, arrays, first + number, number, tiles.at(number)), patches.at(number))
            list_places(places, count, Int.of(1), patches, Int.of(0), products, Int.of(0))
            for panel in each(left, right):
                panels, stretch = (
                    (panel, select(panel + 1 < right, panel + 1, left)),
                    round_up(c.channels, context().lanes),
                )
                multiply_at_points(c, at_points, POINTS, panels, places, count, c.channels, stretch)
                for number in each(0, count):
                    _interpolate_tile(c, weights, arrays, Block(tiles.at(number)), products.from_(number), panel)
            with when((epilogue.address > 0) | c.is_pooled):
                _finish_tiles(c, epilogue, arrays, tiles, count, (left, right))


def _transform(c: Convolution, arrays: ConvOperands, tile: Block, target: Pointer) -> None:
    """Evaluate a tile's patch at the points."""
    width, corner = round_up(c.channels, context().lanes), (tile.image, tile.top - c.pad_down, tile.left - c.pad_across)
    patch = patch_of(arrays, corner, (Int.of(PATCH), Int.of(PATCH)), c.pitch, c.row_step, must_copy=width > c.channels)
    ahead = Matrix(arrays.x.at(*corner) + (_AHEAD + 2) * c.pitch, arrays.x.stride(1) * c.row_step)
    for channel in each(0, c.channels, context().lanes):
        square = [patch[row, c.channels * column + channel] for row in range(PATCH) for column in range(PATCH)]
        for index, value in enumerate(_along_both_axes(evaluate, square)):
            target.elements(width * index + channel).store(value)
            if index < PATCH * TILE:
                ahead.at(index // TILE, c.channels * (index % TILE) + channel).prefetch()
    # A NaN makes `_interpolate_tile` compute the tile directly.
    target.store(where(_is_lopsided(patch, c.channels), math.nan, target.load()))


def multiply_at_points(
    c: Convolution,
    at_points: Pointer,
    points: int,
    panels: tuple[Int, Int],
    places: Pointer,
    count: Int,
    depth: Int,
    stretch: Int,
) -> None:
    """The products with the first of the panels, while the second is fetched. A tile's points lie `stretch` apart."""
    lanes, itemsize, (panel, next_panel) = context().lanes, context().dtype.itemsize, panels
    zeros, panel_bytes = no_bias(), depth * c.panel_filters * itemsize
    for point in each(0, points):
        number = point * c.panels + panel
        following = at_points.address + select(point < points - 1, number + c.panels, next_panel) * panel_bytes
        windows = Windows.build(
            count=count,
            places=places,
            x_offset=point * stretch * itemsize,
            out_offset=point * WIDEST_PANEL * itemsize,
            lines=1,
            runs=1,
            run=depth,
            filters=round_up(least(c.filters - panel * c.panel_filters, c.panel_filters), lanes),
            w=at_points + number * panel_bytes,
            bias=zeros,
            next_start=following,
            next_stop=following + panel_bytes,
        )
        call(c.routine, windows)


def _finish_tiles(
    c: Convolution, epilogue: Pointer, arrays: ConvOperands, tiles: Matrix, count: Int, panels: tuple[Int, Int]
) -> None:
    """Apply the epilogue, to all the tiles that lie side by side at once."""
    done = Variable(Int.of(0))
    with repeat_while(lambda: done.value < count):
        tile = Block(tiles.at(done.value))
        abreast = least(c.blocks_across - tile.left // TILE, count - done.value)
        joined = tile.changed(width=abreast * TILE, first_panel=panels[0], last_panel=panels[1])
        finish(c, epilogue, arrays, joined, c.row_step)
        done.value += abreast


def _locate(c: Convolution, arrays: ConvOperands, number: Int, in_batch: Int, record: Pointer) -> Block:
    """Write where a tile lies, and how much of it is within the output."""
    image, down, across = place_of(number, c.blocks_down, c.blocks_across)
    band, offset = divided(down, c.row_step)
    top, left = band * TILE * c.row_step + offset, across * TILE
    height = sum(select(top + row * c.row_step < c.outputs_down, 1, 0) for row in range(TILE))
    out = destination(c, arrays, (image, top, left), c.row_step, in_batch * TILE)
    fields = dict(image=image, top=top, left=left, height=height, width=least(c.outputs_across - left, TILE))
    for name, value in (fields | dict(out=out.start.address, out_stride=out.stride)).items():
        (record + 8 * Block.place_of(name)).write(Int.of(value).code)
    return Block(record)


def _is_lopsided(patch: Matrix, channels: Int) -> Bool:
    """Whether one window would drown another. Those of zeros do not count, as the padding would be among them."""
    lanes, across = context().lanes, []
    whole = channels - channels % lanes
    for row in range(PATCH):
        squares = [Variable(splat(0.0)) for _ in range(PATCH)]
        for start, stop, is_last in ((Int.of(0), whole, False), (whole, channels, True)):
            for channel in each(start, stop, lanes):
                for index, total in enumerate(squares):
                    value = patch[row, channels * index + channel]
                    value = value.first(channels - channel) if is_last else value
                    total.value = fma(value, value, total.value)
        across.append(_sums_of_three([total.value for total in squares]))
    windows = [total for column in zip(*across, strict=True) for total in _sums_of_three(column)]
    sums = lane_sums(windows)
    faintest = functools.reduce(Vector.at_most, [where(total > 0.0, total, math.inf) for total in sums])
    loudest = functools.reduce(Vector.at_least, sums)
    return loudest.fold(Vector.at_least) > faintest.fold(Vector.at_most) * WIDEST_RANGE**2


def _sums_of_three(e: Sequence[Vector]) -> list[Vector]:
    early, late = e[1] + e[2], e[3] + e[4]
    return [e[0] + early, early + e[3], e[2] + late, late + e[5]]


def _interpolate_tile(
    c: Convolution, weights: Pointer, arrays: ConvOperands, tile: Block, products: Matrix, panel: Int
) -> None:
    height, width, left = tile.height, tile.width, panel * c.panel_filters
    columns = least(c.filters - left, c.panel_filters)
    out = Matrix(tile.out, tile.out_stride).from_(0, left)
    poison = Variable(splat(0.0))
    for column in each(0, columns, context().lanes):
        sums = _along_both_axes(interpolate, [products[0, WIDEST_PANEL * point + column] for point in range(POINTS)])
        poison.value = fma(functools.reduce(operator.add, sums), 0.0, poison.value)
        bias = arrays.bias.at(left + column).load_first(columns - column)
        for is_whole in either((height * width).equals(TILE * TILE) & (columns - column >= context().lanes)):
            for index, total in enumerate(sums):
                row, position = divmod(index, TILE)
                target = out.at(row, c.filters * position + column)
                if is_whole:
                    target.store(total + bias)
                    target.elements(_AHEAD * c.filters).prefetch()
                    continue
                with when((height > row) & (width > position)):
                    target.store_first(columns - column, total + bias)
    # An infinity or a NaN has spread over the tile, and must reach only the outputs whose windows hold it.
    with when(is_poisoned(poison.value)):
        for down in each(0, height):
            top, start = tile.top + down * c.row_step, tile.out + down * tile.out_stride
            line = tile.changed(top=top, height=1, out=start, first_panel=panel, last_panel=panel + 1)
            convolve_block(c, weights, arrays, line)


def is_poisoned(zeros: Vector) -> Bool:
    """Whether any lane is NaN instead."""
    verdict = on_stack(TARGET.vector_bytes)
    verdict.store(zeros.fold(operator.add))
    return ~verdict.word().equals(0)


def _along_both_axes(transform: Callable[..., list[Vector]], square: Sequence[Vector]) -> list[Vector]:
    columns = [transform(*square[column::PATCH]) for column in range(PATCH)]
    return [value for row in zip(*columns, strict=True) for value in transform(*row)]


def evaluate(*d: Vector) -> list[Vector]:
    """Six inputs in a row, as each point takes them."""
    product, total = (_NEAR * _FAR) ** 2, _NEAR**2 + _FAR**2
    at_zero, at_infinity = (fma(d[at], product, fma(d[at + 2], -total, d[at + 4])) for at in (0, 1))
    pairs = []
    for point, other in ((_NEAR, _FAR), (_FAR, _NEAR)):
        odd, even = (fma(d[at], -(other**2), d[at + 2]) for at in (1, 2))
        pairs += [fma(odd, point, even), fma(odd, -point, even)]
    return [at_zero, *pairs, at_infinity]


def interpolate(*m: Vector) -> list[Vector]:
    """Four outputs in a row, from the products at the six points."""
    near_even, near_odd, far_even, far_odd = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    return [
        m[0] + near_even + far_even,
        fma(near_odd, _NEAR, far_odd * _FAR),
        fma(near_even, _NEAR**2, far_even * _FAR**2),
        fma(near_odd, _NEAR**3, fma(far_odd, _FAR**3, m[5])),
    ]
