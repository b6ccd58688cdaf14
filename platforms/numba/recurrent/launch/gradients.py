"""The buffers in which one group of rows goes back, and in which the gradients of the weights are summed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nd.constants import Array
from nd.ops.recurrent.views import Arrays, View, joined

from ...language import TARGET
from ...language.buffers import contents, shape_for
from ...runtime import workspace
from ...runtime.loader import compiled
from ..kernels.adding import add_matrix
from ..kernels.schedule import LENGTH
from ..program import layout_of

if TYPE_CHECKING:
    from .training import TrainedSweep

BACKWARD_CHUNK_ROWS = 144
"""The depth of the products that give the weights' gradients."""

_LARGEST_KEPT = 2 * 2**20
"""The most bytes of these buffers that a sweep keeps whole. Larger ones go back to the common workspace."""


class BackwardBuffers:
    def __init__(self, sweep: TrainedSweep, rows: int, chunk: int) -> None:
        step, dtype, vectors = sweep.backward.step, sweep.dtype, sweep.parameters.vectors
        shapes: Any = sweep.buffer_shapes(layout_of(sweep.backward), rows, chunk, 0)[len(sweep.backward.tape) :]
        self._idle, self._vectors = sweep.idle_buffers, np.empty(vectors.shape, dtype)
        self._own: list[Array | None] = [workspace.empty(shape, dtype) for shape in shapes]
        self._add, line = compiled(add_matrix, dtype).run, contents(self._vectors)
        summed = {vector for vector, _ in step.vector_gradients}
        self._totals: list[tuple[Any, Array]] = [
            (term[None], line[:, at])
            for vector, at, term in vectors.terms
            if vector in summed and isinstance(term, View) and sweep.is_wanted(term)
        ]
        reached = {outer.matrix for outer in step.matrix_gradients}
        for number, matrix in enumerate(sweep.recurrence.matrices):
            is_wanted = number in reached and any(map(sweep.is_wanted, matrix.gates))
            self._own.append(self._total(sweep, matrix.gates) if is_wanted else None)
        self.rows, self.chunk = rows, chunk
        self.nbytes = sum(each.nbytes for each in self._own if each is not None)

    def _total(self, sweep: TrainedSweep, gates: tuple[View, ...]) -> Array:
        depth, columns = gates[0].shape
        block = TARGET.padded(columns, sweep.dtype)
        total = workspace.empty(shape_for(depth, len(gates) * block, sweep.dtype), sweep.dtype)
        for at, view in enumerate(joined(gates) if columns == block else gates):
            if sweep.is_wanted(view):
                self._totals.append((view, contents(total)[:, at * block :][:, : view.shape[1]]))
        return total

    def workspace(self, schedule: Array, tape: Sequence[Array]) -> tuple[Any, ...]:
        """`job.Workspace`."""
        return schedule, None, None, self._vectors, *tape, *self._own

    def finish(self, gradients: Arrays | None) -> None:
        """Add the sums to the gradients, if any step was taken, and leave these buffers for the next pass."""
        for view, total in self._totals if gradients else ():
            if (gradient := view.of(gradients)) is not None:
                self._add(gradient, total)
        if self.nbytes <= _LARGEST_KEPT:
            self._idle.append(self)


def reused(sweep: TrainedSweep, schedule: Array) -> BackwardBuffers:
    """Buffers with room for this group of rows: an earlier pass's, or new ones."""
    rows = len(schedule)
    chunk = min(max(rows, BACKWARD_CHUNK_ROWS), sum(schedule[:, LENGTH].tolist()))
    if earlier := sweep.idle_buffers.take():
        if rows <= earlier.rows and chunk <= earlier.chunk:
            return earlier
        rows, chunk = max(rows, earlier.rows), max(chunk, earlier.chunk)
    buffers = BackwardBuffers(sweep, rows, chunk)
    if buffers.nbytes <= _LARGEST_KEPT:
        sweep.idle_buffers.make_room(buffers.nbytes)
    return buffers
