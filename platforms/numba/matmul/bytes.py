"""The exact product of unsigned bytes with any 8-bit weights, less their zero points.

The quickest instruction of x86 takes signed bytes as weights, and without VNNI it saturates on a sum of two products.
So the weights are split into a part that is safe and a remainder, which is mostly zero for trained weights.

A panel is one vector of columns. It holds a vector of safe weights for every four rows, and then a `Trailer`. That
lists the vectors of the remainder that are not zero, each with the place in a row of codes that it multiplies.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from nd.constants import Array

from ..language import (
    CACHE_LINE,
    NO,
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
    dot_of_bytes,
    each,
    either,
    least,
    on_stack,
    round_up,
    select,
    splat,
    subroutine,
    to_int32,
)
from ..language.cpu.amx import HAS_AMX
from ..language.cpu.instructions import BYTE_OFFSET, BYTE_PAIRS_SATURATE
from ..language.vectors import multiply_add_int32
from .amx import byte_sums
from .kernel import FEW_ROWS
from .packing import Panels

_FLOAT32 = np.dtype(np.float32)
_TILE_ROWS = 4
_TILE_VECTORS = TARGET.registers // 8
_PAIR_LIMIT = 2**15 // 255  # of two weights' sum, for their products with bytes to fit 16 bits


def pack_bytes(weights: Array, scales: Array | float = 1.0) -> Panels:
    """Panels for int16 weights [depth, columns] whose columns fill whole vectors, with a scale for each column."""
    (depth, columns), lanes = weights.shape, TARGET.lanes(_FLOAT32)
    count, steps, width = columns // lanes, -(-depth // 4), TARGET.vector_bytes
    quads = np.pad(weights, ((0, -depth % 4), (0, 0))).reshape(steps, 4, count, lanes).transpose(2, 0, 3, 1)
    safe, places, rest = _split(quads.reshape(count * steps, width))
    owners, step = np.divmod(places, max(steps, 1))
    # The remainder follows the panels: all of its vectors, and then their places.
    spare = -(-len(places) * (width + 8) // (steps * width + 3 * width))
    panels = Panels.allocate(count + spare, steps * width + 2 * width + max(width, 24))
    used = count * panels.stride
    listed = np.concatenate([rest.view(np.uint8).ravel(), (4 * step).astype(np.int64).view(np.uint8)])
    panels.memory[used : used + listed.size] = listed
    first = np.searchsorted(owners, np.arange(count + 1))
    starts = panels.address + used + first[:-1] * width, panels.address + used + rest.size + first[:-1] * 8
    parts: list[Array] = [
        safe.reshape(count, steps * width),
        np.broadcast_to(scales, columns).astype(_FLOAT32).reshape(count, lanes),
        (-weights.sum(axis=0, dtype=np.int64)).astype(np.int32).reshape(count, lanes),
        np.stack([np.diff(first), *starts], axis=1).astype(np.int64),
    ]
    content = np.hstack([part.view(np.uint8) for part in parts])
    panels.rows()[:count, : content.shape[1]] = content
    return panels._replace(memory=panels.memory[:used])


def _split(vectors: Array) -> tuple[Array, Array, Array]:
    """The safe part of each vector of weights, the vector that each further part adds to, and those parts."""
    rounds: list[tuple[Array, Array]] = []
    places = np.arange(len(vectors))
    while not rounds or len(places):
        safe = vectors.clip(-128, 127)
        if BYTE_PAIRS_SATURATE:
            first, second = safe[:, ::2], safe[:, 1::2]
            second.clip(-_PAIR_LIMIT - np.minimum(first, 0), _PAIR_LIMIT - np.maximum(first, 0), out=second)
        rounds.append((places, safe.astype(np.int8)))
        is_left = (vectors != safe).any(axis=1)
        vectors, places = vectors[is_left] - safe[is_left], places[is_left]
    places, further = (np.concatenate([whole[:0], *more]) for whole, *more in zip(*rounds, strict=True))
    order = np.argsort(places, kind="stable")
    return rounds[0][1], places[order], further[order]


class Trailer:
    """What follows the safe weights in a panel."""

    def __init__(self, start: Pointer) -> None:
        self._start, self._words = start, start + 2 * TARGET.vector_bytes

    @property
    def scales(self) -> Vector:
        return self._start.load()

    @property
    def negated_sums(self) -> Vector:
        """Of each column, as int32. Times the zero point of the codes, it corrects a product for that."""
        return (self._start + TARGET.vector_bytes).load()

    def remainder(self) -> Iterator[tuple[Int, Vector]]:
        """Yield the place in a row of codes and the weights, for each vector of the remainder."""
        weights, places = Pointer.to(self._words.word(1)), Pointer.to(self._words.word(2))
        for index in each(0, self._words.word(0)):
            yield places.word(index), (weights + index * TARGET.vector_bytes).load()


class ByteProduct(Record):
    """The arguments of a [rows, depth] @ w [depth, columns]. A row of a is read up to a multiple of four bytes."""

    rows: Int
    columns: Int
    depth: Int
    a: Pointer
    a_stride: Int
    w: Pointer
    w_stride: Int
    out: Pointer
    out_stride: Int
    backwards: Bool
    """Visit the columns from last to first. A caller that alternates finds part of w still in cache."""
    more: Pointer
    """For the function that finishes the sums."""


Finish: TypeAlias = Callable[[ByteProduct, Int, Int, Trailer, list[Vector]], list[Vector]]
"""Makes what is stored from the int32 sums of one vector of columns, given their first row and column."""


def multiply_bytes(p: ByteProduct, finish: Finish) -> None:
    """Emit the product."""
    vectors = round_up(p.columns, context().lanes) // context().lanes
    for is_tall in either(p.rows > FEW_ROWS if HAS_AMX else NO):
        (_on_amx if is_tall else _in_strips)(p, vectors, finish)


def _on_amx(p: ByteProduct, vectors: Int, finish: Finish) -> None:
    a, w = Matrix(p.a, p.a_stride), Matrix(p.w, p.w_stride)
    for sums in byte_sums(a, w, p.rows, vectors, round_up(p.depth, 4) // 4, p.backwards):
        for done in each(0, sums.rows, _TILE_ROWS):
            for rows in cases(least(sums.rows - done, _TILE_ROWS), range(1, _TILE_ROWS + 1), first=1):
                _store(p, sums.row + done, sums.panel, [sums.values[done + r, 0] for r in range(rows)], finish)


def _in_strips(p: ByteProduct, vectors: Int, finish: Finish) -> None:
    """Every strip of rows passes over one tile's width of w before the next."""
    for passed in each(0, vectors, _TILE_VECTORS):
        width = least(vectors - passed, _TILE_VECTORS)
        first = select(p.backwards, vectors - passed - width, passed)
        for row in each(0, p.rows, _TILE_ROWS):
            for rows in cases(least(p.rows - row, _TILE_ROWS), range(1, _TILE_ROWS + 1), first=1):
                _tile(p, row, first, width, rows=rows, finish=finish)


@subroutine
def _tile(p: ByteProduct, row: Int, first: Int, width: Int, *, rows: int, finish: Finish) -> None:
    """Compute `rows` by `width` vectors of sums, from the vector `first` on."""
    size = TARGET.vector_bytes
    codes = [p.a + (row + r) * p.a_stride for r in range(rows)]
    w, steps = p.w + first * p.w_stride, round_up(p.depth, 4) // 4
    spilled = on_stack(size * rows * _TILE_VECTORS + CACHE_LINE).aligned()
    # Each strip fetches one panel of the next tile from far memory.
    ahead = w + (select(p.backwards, -_TILE_VECTORS, _TILE_VECTORS) + row // _TILE_ROWS % _TILE_VECTORS) * p.w_stride
    for vectors in cases(width, range(1, _TILE_VECTORS + 1), first=1):
        sums = [[Variable(splat(0.0)) for _ in codes] for _ in range(vectors)]
        for step in each(0, steps):
            factors = [(start + 4 * step).broadcast() for start in codes]
            for v, column in enumerate(sums):
                _accumulate(column, factors, (w + v * p.w_stride + step * size).load())
            if rows == _TILE_ROWS:
                (ahead + step * size).prefetch()
        for at, total in enumerate(total for column in sums for total in column):
            (spilled + at * size).store(total.value)
    for panel in each(0, width):
        _store(p, row, first + panel, [(spilled + (panel * rows + r) * size).load() for r in range(rows)], finish)


def _store(p: ByteProduct, row: Int, panel: Int, sums: list[Vector], finish: Finish) -> None:
    """Add the remainder to some rows' sums with a panel's safe weights, and finish them."""
    trailer = Trailer(p.w + panel * p.w_stride + round_up(p.depth, 4) // 4 * TARGET.vector_bytes)
    totals, left = [*map(Variable, sums)], panel * context().lanes
    for place, weights in trailer.remainder():
        _accumulate(totals, [(p.a + (row + r) * p.a_stride + place).broadcast() for r in range(len(sums))], weights)
    for total in totals if BYTE_OFFSET else ():
        total.value = multiply_add_int32(to_int32(splat(-BYTE_OFFSET)), trailer.negated_sums, total.value)
    for r, made in enumerate(finish(p, row, left, trailer, [total.value for total in totals])):
        (p.out + (row + r) * p.out_stride).elements(left).store_first(p.columns - left, made)


def _accumulate(sums: list[Variable[Vector]], factors: list[Vector], weights: Vector) -> None:
    for total, factor in zip(sums, factors, strict=True):
        total.value = dot_of_bytes(factor, weights, total.value)
