"""Products of bytes on Intel's tile registers. The sums are exact, so they equal those of any other instruction."""

from collections.abc import Iterator
from typing import NamedTuple

from ..language import CACHE_LINE, Bool, Int, Matrix, cases, each, least, on_stack, select, when
from ..language.cpu.amx import TILE_BYTES, TILE_ROWS, Tile, using_tiles

_SIDE = 2  # of a block of sums, in tiles
_TILE_SIZE = TILE_ROWS * TILE_BYTES
_SUMS = [[Tile(0), Tile(1)], [Tile(2), Tile(3)]]
_A, _W = [Tile(4), Tile(5)], [Tile(6), Tile(7)]


class Sums(NamedTuple):
    """The int32 sums of one panel for some rows from `row` on. Each row of `values` is one vector."""

    row: Int
    rows: Int
    panel: Int
    values: Matrix


def byte_sums(a: Matrix, w: Matrix, rows: Int, panels: Int, steps: Int, backwards: Bool) -> Iterator[Sums]:
    """Emit a @ w, yielding it piece by piece. A step is four bytes of a row of a, and one vector of a panel of w.

    Up to a tile of memory is read past the last step of a panel, and multiplied by zeros.
    """
    height, whole = least(rows, TILE_ROWS), steps // TILE_ROWS
    sums, tails = (on_stack(count * _TILE_SIZE + CACHE_LINE).aligned() for count in (_SIDE**2, _SIDE))
    with using_tiles(height):
        for passed in each(0, panels, _SIDE):
            width = least(panels - passed, _SIDE)
            first = select(backwards, panels - passed - width, passed)
            for row in each(0, rows, _SIDE * TILE_ROWS):
                # A last tile that would overhang is moved up, and computes some rows again.
                tops = [least(row + at * TILE_ROWS, rows - height) for at in range(_SIDE)]
                tall = select(rows - row > TILE_ROWS, _SIDE, 1)
                for down, across in cases((tall - 1) * _SIDE + width - 1, [(1, 1), (1, 2), (2, 1), (2, 2)]):
                    block = [(r, v) for r in range(down) for v in range(across)]
                    for r, v in block:
                        _SUMS[r][v].clear()
                    starts = [w.at(first + v) for v in range(across)]
                    for done in each(0, whole):
                        left = [Matrix(a.at(top) + done * TILE_BYTES, a.stride) for top in tops[:down]]
                        _add_products(left, [Matrix(start + done * _TILE_SIZE, TILE_BYTES) for start in starts])
                    with when(whole * TILE_ROWS < steps):
                        left = [Matrix(tails + r * _TILE_SIZE, TILE_BYTES) for r in range(down)]
                        for line in each(0, height):
                            for padded, top in zip(left, tops, strict=False):
                                padded[line, 0] = (a.at(top + line) + whole * TILE_BYTES).load_first(steps % TILE_ROWS)
                        _add_products(left, [Matrix(start + whole * _TILE_SIZE, TILE_BYTES) for start in starts])
                    for r, v in block:
                        _SUMS[r][v].store(Matrix(sums + v * _SIDE * _TILE_SIZE, TILE_BYTES).from_(tops[r] - tops[0]))
                for panel in each(0, width):
                    values = Matrix(sums + panel * _SIDE * _TILE_SIZE, TILE_BYTES).from_(row - tops[0])
                    yield Sums(row, least(rows - row, _SIDE * TILE_ROWS), first + panel, values)


def _add_products(a: list[Matrix], w: list[Matrix]) -> None:
    for r, rows in enumerate(a):
        _A[r].load(rows)
        for v, panel in enumerate(w):
            if not r:
                _W[v].load(panel)
            _SUMS[r][v].add_product(_A[r], _W[v])
