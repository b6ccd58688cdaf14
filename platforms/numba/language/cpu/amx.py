"""Intel's matrix extensions (AMX): eight tile registers, each of up to 16 rows of 64 bytes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from llvmlite import ir

from ..context import VOID, emit, external
from ..memory import Matrix, on_stack
from ..scalars import Int
from ..vectors import spread
from .target import TARGET

HAS_AMX = TARGET.has("amx-int8") and TARGET.vector_bytes == 64
TILE_ROWS, TILE_BYTES = 16, 64

_BYTE = ir.IntType(8)


class Tile(NamedTuple):
    """A tile register. The first six have as many rows as `using_tiles` was given, and the last two have all 16."""

    number: int

    def clear(self) -> None:
        external("llvm.x86.tilezero", VOID, [_BYTE(self.number)])

    def load(self, rows: Matrix) -> None:
        external("llvm.x86.tileloadd64", VOID, [_BYTE(self.number), rows.start.code, rows.stride.code])

    def store(self, rows: Matrix) -> None:
        external("llvm.x86.tilestored64", VOID, [_BYTE(self.number), rows.start.code, rows.stride.code])

    def add_product(self, unsigned: "Tile", signed: "Tile") -> None:
        """Each row of this tile gets `dot_of_bytes` of each lane of its row of `unsigned` with that row of `signed`."""
        external("llvm.x86.tdpbusd", VOID, [_BYTE(each.number) for each in (self, unsigned, signed)])


@contextmanager
def using_tiles(rows: Int) -> Iterator[None]:
    """Set the tiles up for the block, and release them after it, so that the system need not save them."""
    table = on_stack(64)  # the palette at byte 0, each tile's width from byte 16, and its height from byte 48
    widths, heights = [TILE_BYTES, 0] * 8, [0] * 6 + [TILE_ROWS] * 2
    table.write(ir.VectorType(_BYTE, 64)([1, *[0] * 15, *widths, *[0] * 16, *heights, *[0] * 8]))
    (table + 48).write(spread(emit().trunc(rows.code, _BYTE), 6))
    external("llvm.x86.ldtilecfg", VOID, [table.code])
    yield
    external("llvm.x86.tilerelease", VOID, [])
