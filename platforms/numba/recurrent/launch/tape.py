"""What a sweep saved, and running its backward pass."""

from typing import Any

import numpy as np

from nd.constants import Array
from nd.ops.recurrent.cells import Sru
from nd.ops.recurrent.recurrence import Order
from nd.ops.recurrent.views import Arrays, View, joined
from nd.platforms.sweeping import Saved

from ...language.buffers import contents, shape_for
from ...runtime import threads, workspace
from ...runtime.loader import compiled
from ..cells.sru import D_MASK
from ..kernels.backward import sweep_backward
from ..kernels.job import SQUASHED, BackwardWorkspace, C, Workspace
from ..kernels.schedule import FIRST_TIME, LENGTH, ROW
from .groups import Group, run_backward
from .sweep import PreparedSweep

_CHUNK_ROWS = 144
"""The depth of the products that give the weights' gradients."""

_LARGEST_KEPT = 512 * 1024
"""The most bytes of backward buffers that a sweep keeps whole. Larger ones go back to the common workspace."""

_COST = 2
"""Of the backward pass, in forward passes."""


class SavedSweep:
    def __init__(self, prepared: PreparedSweep, arrays: Arrays) -> None:
        self._prepared, self._arrays = prepared, arrays
        self._groups: list[Any] = []

    def keep(self, workspace: tuple[Any, ...]) -> None:
        self._groups.append(Workspace.named(*workspace))

    def overwrite(self, saved: Saved, values: Array) -> None:
        prepared = self._prepared
        block = {"c": C, "squashed": SQUASHED}[saved] if isinstance(saved, str) else prepared.cell.gate_blocks[saved]
        for group in self._groups:
            schedule = group.schedule
            steps, rows = np.nonzero(np.arange(schedule[0, LENGTH])[:, None] < schedule[:, LENGTH])
            times = schedule[rows, FIRST_TIME] + (steps if prepared.sweep.order is Order.FORWARD else -steps)
            _block(prepared, contents(group.states)[len(schedule) :], block)[...] = values[times, schedule[rows, ROW]]

    def backward(self, gradients: Arrays, cell_gradient: Array | None = None) -> None:
        prepared, sweep = self._prepared, self._prepared.sweep
        operands = prepared.operands(gradients)
        if sweep.mask:  # the kernel finds the gradient of x * mask
            operands = (np.zeros(sweep.x.shape, prepared.dtype), *operands[1:])
        shared = operands, prepared.backward_parameters.of(self._arrays)
        groups = self._groups
        idle = prepared.backward_workspaces
        buffers = [_reused(prepared, idle.take(), group.schedule) for group in groups]
        owns = [each.cleared(group.schedule, cell_gradient) for group, each in zip(groups, buffers, strict=True)]
        kernel, cost = compiled(sweep_backward, prepared.dtype, cell=prepared.cell).run, _COST * prepared.row_cost
        undoing = [
            Group(kernel, (prepared.saving_job, *shared, group, own), group.schedule, cost, _CHUNK_ROWS)
            for group, own in zip(groups, owns, strict=True)
        ]
        run_backward(undoing, threads.threads_for(prepared.steps * prepared.rows * cost))
        with np.errstate(all="ignore"):
            for group, each in zip(groups, buffers, strict=True):
                each.add_totals(gradients, group.schedule)
            idle += [each for each in reversed(buffers) if each.nbytes <= _LARGEST_KEPT]
            if sweep.mask:
                d_masked: Any = operands[0]
                sweep.x.of(gradients)[...] += d_masked * sweep.mask.of(self._arrays)
                sweep.mask.of(gradients)[...] += (d_masked * sweep.x.of(self._arrays)).sum(axis=0)


class _BackwardBuffers:
    """The buffers in which one group of rows goes back, and where in them the gradients of the weights are summed."""

    def __init__(self, prepared: PreparedSweep, rows: int, chunk: int) -> None:
        sweep, gate_columns = prepared.sweep, len(prepared.cell.gate_blocks) * prepared.block

        def empty(count: int, columns: int) -> Array:
            return workspace.empty(shape_for(count, columns, prepared.dtype), prepared.dtype)

        self._sums = dict(
            d_hidden=empty(rows, sweep.h_width),
            d_states=empty(rows, prepared.cell.gradient_blocks * prepared.block),
            d_Wx=empty(prepared.inputs, gate_columns) if any(sweep.Wx) else None,
            d_Wr=empty(sweep.h_width, gate_columns) if any(sweep.Wr) else None,
            d_projection=empty(sweep.units, sweep.h_width) if sweep.projection else None,
            d_vectors=np.empty(prepared.parameters.vectors.shape, prepared.dtype),
        )
        self._prepared, self._own = (
            prepared,
            BackwardWorkspace.named(
                offsets=None,
                deltas=empty(chunk, prepared.cell.sum_blocks * prepared.block),
                d_inputs=empty(chunk, prepared.inputs),
                h_prev=empty(chunk, sweep.h_width),
                d_projected=empty(chunk, sweep.h_width) if sweep.projection else None,
                cell_gradient=None,
                **self._sums,
            ),
        )
        self.sizes, self.nbytes = (rows, chunk), sum(buffer.nbytes for buffer in self._own if buffer is not None)

        (d_vectors,) = contents(self._own.d_vectors)
        self._totals = [
            (term, d_vectors[at]) for at, term in prepared.parameters.vectors.terms if isinstance(term, View)
        ]
        for views, total in zip(
            prepared.matrices, (self._own.d_Wx, self._own.d_Wr, self._own.d_projection), strict=True
        ):
            parts = joined(views) if sweep.units == prepared.block else views
            self._totals += [
                (view, _block(prepared, contents(total), at, view.shape[1])) for at, view in enumerate(parts)
            ]

    def cleared(self, schedule: Array, cell_gradient: Array | None) -> Any:
        """`job.BackwardWorkspace`, with its sums at zero."""
        for buffer in self._sums.values():
            if buffer is not None:
                buffer.fill(0)
        live = len(schedule) - np.bincount(schedule[:, LENGTH]).cumsum()
        offsets = live.cumsum(dtype=np.int64) - live
        return self._own._replace(offsets=offsets, cell_gradient=cell_gradient)

    def add_totals(self, gradients: Arrays, schedule: Array) -> None:
        prepared, sweep = self._prepared, self._prepared.sweep
        for view, total in self._totals:
            gradient = view.of(gradients)
            gradient += total
        if isinstance(sweep.cell, Sru) and sweep.cell.masks_output and sweep.mask:
            own_features = sweep.mask.of(gradients)[:, sweep.cell.highway_start :][:, : sweep.units]
            own_features[schedule[:, ROW]] += _block(prepared, contents(self._own.d_states), D_MASK)


def _reused(prepared: PreparedSweep, each: _BackwardBuffers | None, schedule: Array) -> _BackwardBuffers:
    """These buffers if they suit this group of rows, and otherwise new ones."""
    sizes = len(schedule), _chunk_for(schedule)
    if each is None:
        prepared.backward_workspaces.make_room(_LARGEST_KEPT)
    return each if each and each.sizes == sizes else _BackwardBuffers(prepared, *sizes)


def _chunk_for(schedule: Array) -> int:
    return min(max(len(schedule), _CHUNK_ROWS), sum(schedule[:, LENGTH].tolist()))


def _block(prepared: PreparedSweep, rows: Array, block: int, columns: int | None = None) -> Array:
    return rows[:, block * prepared.block :][:, : prepared.sweep.units if columns is None else columns]
