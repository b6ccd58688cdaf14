"""The sizes that a sweep's buffers and loops follow from."""

import math
from typing import Any

import numpy as np

from nd.ops.recurrent.recurrence import Sweep
from nd.ops.recurrent.views import Gates
from nd.platforms.working import working_dtype
from nd.shapes.symint import less, maximum, minimum, select

from ...language import TARGET
from ...language.buffers import shape_for
from ...matmul import int8
from ...matmul.kernel import FEW_ROWS
from ..cells import KERNELS
from ..kernels.activations import are_default, needs_arguments
from ..kernels.job import Workspace
from ..kernels.spans import MOST_PAIRED_ROWS, NARROW_VECTORS, pairs_in_a_team, span_for
from ..weights.layouts import Arrangement

_CHUNK_ROWS = 48
_NEAREST_CACHE = 32 * 1024  # recurrent weights that fit in it get shorter chunks, whose sums then leave them there
_ACTIVATION_COST = 100  # of one unit's activations, in multiply-adds of the same time


class Geometry:
    def __init__(self, sweep: Sweep, stored: np.dtype[Any], has_constant_weights: bool = False) -> None:
        self._has_constant_weights = has_constant_weights
        self.sweep, self.stored, self.dtype = sweep, stored, working_dtype(stored)
        self.cell = cell = KERNELS[type(sweep.cell)]
        self.steps, self.rows, self.inputs = sweep.x.shape
        self.block = TARGET.padded(max(sweep.units, 1), self.dtype)
        self.span = span_for(sweep, TARGET.lanes(self.dtype))
        self.saves_sums = needs_arguments(sweep.cell)

        Wx = tuple(sweep.Wx[cell.gate_blocks.index(block)] for block in range(len(sweep.Wx)))
        self.matrices: list[Gates] = [views if any(views) else () for views in (Wx, sweep.Wr, (sweep.projection,))]
        """The blocks of Wx, Wr and the projection, in the kernel's order. Empty for a matrix that is absent."""

        input_weights, *recurrent = (sum(math.prod(view.shape) for view in views) for views in self.matrices)
        self.recurrent_bytes = sum(recurrent) * self.dtype.itemsize
        self.row_cost = input_weights + sum(recurrent) + _ACTIVATION_COST * self.block + self.inputs
        """One step of one row, in multiply-adds."""

        self.normalises = any(sweep.gate_gain) or bool(sweep.cell_gain)
        self.has_default_activations = are_default(sweep.cell) and not (
            getattr(sweep.cell, "coupled", False) or self.normalises
        )
        self.keeps_gates = any(sweep.gates) or bool(sweep.squashed)
        self.is_dense = (self.rows == 1 or not sweep.lengths) and not (self.keeps_gates or sweep.c or sweep.coding)
        """Whether its inference can take `steady`'s loop."""
        self.arrangements = [self._arrangement(len(views)) for views in self.matrices]
        if not getattr(sweep.cell, "reset_after", True):  # then the gates take their products at different times
            self.arrangements[1] = Arrangement.APART
        self.needs_whole_rows = self.normalises or Arrangement.JOINED in self.arrangements

    @property
    def work(self) -> Any:
        """Of the whole sweep, in multiply-adds."""
        return self.steps * self.rows * self.row_cost

    @property
    def reads_in_place(self) -> bool:
        """Whether matrices that are not constants stay unpacked, since all steps together have so few rows."""
        return not self._has_constant_weights and bool(self.steps * self.rows <= FEW_ROWS)

    @property
    def chunk_rows(self) -> Any:
        """How many rows, over several steps, are multiplied by Wx at once.

        A short sweep gets even chunks of whole tiles, since a last chunk of a few would read all of Wx for little.
        """
        usual, total = _CHUNK_ROWS // (2 if self.recurrent_bytes < _NEAREST_CACHE else 1), self.steps * self.rows
        is_short = less(usual, total) * less(total, 4 * usual) * less(self.rows, FEW_ROWS + 1)
        chunks = maximum((total + usual // 2) // usual, 1)
        even = (self.steps + chunks - 1) // chunks * self.rows
        return select(is_short, (even + FEW_ROWS - 1) // FEW_ROWS * FEW_ROWS, usual)

    def _arrangement(self, gates: int) -> Arrangement:
        saves_padding = TARGET.padded(gates * self.sweep.units, self.dtype) < gates * self.block
        is_narrow = 0 < self.sweep.units < NARROW_VECTORS * TARGET.lanes(self.dtype)
        return Arrangement.JOINED if saves_padding and is_narrow else Arrangement.INTERLEAVED

    def workspace_shapes(self, rows: Any, saved_rows: int | None = None, team: int = 1) -> list[Any]:
        """The shape, or None, of each buffer after the schedule. `saved_rows` counts the rows' steps, if saved."""
        sweep, cell, block = self.sweep, self.cell, self.block
        chunk = minimum(maximum(rows, self.chunk_rows), rows * self.steps)
        saves, every = saved_rows is not None, chunk if saved_rows is None else saved_rows
        scratch = int8.scratch_bytes(chunk, max(self.inputs, sweep.h_width)) // self.dtype.itemsize + 1
        gate_columns = len(cell.gate_blocks) * block
        is_dense = self.is_dense and not saves
        may_pair = self.span < sweep.units and rows <= MOST_PAIRED_ROWS and self.steps != 1 and not self.reads_in_place
        is_paired = is_dense and may_pair and (team == 1 or pairs_in_a_team(sweep))
        _, *sizes = Workspace.named(
            schedule=None,
            inputs=(every, self.inputs),
            x_products=(chunk, gate_columns) if any(sweep.Wx) else None,
            h_products=(2 * rows if is_paired else rows, gate_columns),
            sums=(every, gate_columns) if saves and self.saves_sums else None,
            states=(rows + every if saves else rows, cell.state_blocks(sweep) * block),
            hidden=(rows + every if saves or is_dense else 2 * rows, sweep.h_width),
            below=(2 * rows, gate_columns) if is_paired else None,
            mask=(rows, self.inputs) if sweep.mask else None,
            scratch=(team, scratch) if sweep.multiplies_integers else None,
        )
        return [size and shape_for(size[0], size[1], self.dtype) for size in sizes]
