"""The sizes that a recurrence's buffers and loops follow from."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nd.ops.cells.recurrence import Recurrence
from nd.ops.cells.step import LEAVES, ONE, PRODUCTS
from nd.shapes.symint import less, maximum, minimum, select

from ...language import TARGET
from ...language.buffers import shape_for
from ...language.cpu.caches import CACHES
from ...matmul.codes import scratch_bytes
from ...matmul.kernel import FEW_ROWS
from ..kernels.spans import MOST_PAIRED_ROWS, is_narrow, pairs_in_a_team, span_for
from ..program import Extent, Layout, Program, Section, layout_of
from ..weights.layouts import Arrangement

_CHUNK_ROWS = 48
_TERM_COST = 6  # of one element of a term, in multiply-adds of the same time

Shape = tuple[Any, int] | None


class Geometry:
    def __init__(self, recurrence: Recurrence, dtype: np.dtype[Any], has_constant_weights: bool = False) -> None:
        self._has_constant_weights = has_constant_weights
        self.recurrence, self.dtype, self.program = recurrence, dtype, Program(recurrence.step)
        self.steps, self.rows = recurrence.extent
        self.layout = layout = layout_of(self.program)
        self.padded = [TARGET.padded(width, dtype) for width in recurrence.widths]

        shapes = [(len(matrix.gates), *matrix.gates[0].shape) for matrix in recurrence.matrices]
        in_loop = [matrix for matrix, phase in layout.phases.products.items() if phase.section is Section.LOOP]
        self.recurrent_bytes = sum(math.prod(shapes[matrix]) for matrix in in_loop) * dtype.itemsize
        # Short chunks leave small recurrent weights in the nearest cache. Long ones fetch a large Wx less often.
        is_far = sum(map(math.prod, shapes)) * dtype.itemsize - self.recurrent_bytes > CACHES.second
        self._usual_chunk = 4 * _CHUNK_ROWS if is_far else _CHUNK_ROWS // (1 + (self.recurrent_bytes < CACHES.first))
        computed = [term.width for term in recurrence.step.terms if term.op not in LEAVES | PRODUCTS]
        elements = sum(self.padded[width] for width in computed if width != ONE)
        self.row_cost = sum(map(math.prod, shapes)) + _TERM_COST * elements + sum(recurrence.widths)
        """One step of one row, in multiply-adds."""

        self.arrangements = [self._arrangement(gates, columns) for gates, _, columns in shapes]
        self.needs_whole_rows = layout.needs_whole_rows or Arrangement.JOINED in self.arrangements
        self._multiplies_integers = any(matrix.multiplies_integers for matrix in recurrence.matrices)
        self._spanned: Any = None if layout.spanned is None or self._multiplies_integers else shapes[layout.spanned][:2]
        self.span = span_for(dtype, *self._spanned) if self._spanned else max(recurrence.widths)

    @property
    def work(self) -> Any:
        """Of the whole recurrence, in multiply-adds."""
        return self.steps * self.rows * self.row_cost

    @property
    def reads_in_place(self) -> bool:
        """Whether matrices that are not constants stay unpacked, since all steps together have so few rows."""
        return not self._has_constant_weights and bool(self.steps * self.rows <= FEW_ROWS)

    @functools.cached_property
    def chunk_rows(self) -> Any:
        """How many rows, over several steps, are multiplied by Wx at once.

        A short sweep gets even chunks of whole tiles, since a last chunk of a few would read all of Wx for little.
        """
        usual, total = self._usual_chunk, self.steps * self.rows
        is_short = less(usual, total) * less(total, 4 * usual) * less(self.rows, FEW_ROWS + 1)
        chunks = maximum((total + usual // 2) // usual, 1)
        even = (self.steps + chunks - 1) // chunks * self.rows
        return select(is_short, (even + FEW_ROWS - 1) // FEW_ROWS * FEW_ROWS, usual)

    def _arrangement(self, gates: int, units: int) -> Arrangement:
        saves_padding = TARGET.padded(gates * units, self.dtype) < gates * TARGET.padded(units, self.dtype)
        return Arrangement.JOINED if saves_padding and is_narrow(self.dtype, units) else Arrangement.INTERLEAVED

    def forward_shapes(self, layout: Layout, rows: Any, saved_rows: int = 0, team: int = 1) -> list[Shape]:
        """The shape, or None, of each array of the Workspace after the schedule. The tape has `saved_rows`."""
        chunk = minimum(maximum(rows, self.chunk_rows), rows * self.steps)
        scratch = scratch_bytes(chunk, max(self.recurrence.widths)) // self.dtype.itemsize + 1
        shapes = self.buffer_shapes(layout, rows, chunk, saved_rows)
        below: Shape = None
        if layout.spanned is not None and self._pairs(rows, team):
            buffer = layout.products[layout.spanned]
            shapes[buffer] = below = shape_for(2 * rows, self._columns(layout)[buffer], self.dtype)
        return [shape_for(team, scratch, self.dtype) if self._multiplies_integers else None, below, None, *shapes]

    def buffer_shapes(self, layout: Layout, rows: Any, chunk: Any, saved_rows: int) -> list[Shape]:
        heights = {Extent.STEP: rows, Extent.CHUNK: chunk, Extent.HISTORY: rows + chunk, Extent.TAPE: saved_rows}
        pairs = zip(layout.buffers, self._columns(layout), strict=True)
        return [shape_for(heights[buffer.extent], columns, self.dtype) for buffer, columns in pairs]

    def _columns(self, layout: Layout) -> Sequence[int]:
        return _columns(layout, tuple(self.padded))

    def _pairs(self, rows: Any, team: int) -> bool:
        """Whether each reading of the recurrent matrix serves two steps."""
        if not self._spanned or self.span >= self._spanned[1] or (team > 1 and not pairs_in_a_team(*self._spanned)):
            return False
        is_even = rows == 1 or not self.recurrence.lengths
        return bool(rows <= MOST_PAIRED_ROWS and is_even and self.steps != 1 and not self.reads_in_place)


@functools.lru_cache(maxsize=256)
def _columns(layout: Layout, padded: tuple[int, ...]) -> list[int]:
    return [sum(padded[width] for width in buffer.blocks) for buffer in layout.buffers]
