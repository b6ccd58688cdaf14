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
from .plan import Plan
from .spares import spares

_CHUNK_ROWS = 144
"""The depth of the products that give the weights' gradients."""

_COST = 2
"""Of the backward pass, in forward passes."""


class SavedSweep:
    def __init__(self, plan: Plan, arrays: Arrays) -> None:
        self._plan, self._arrays = plan, arrays
        self._groups: list[Any] = []

    def keep(self, workspace: tuple[Any, ...]) -> None:
        self._groups.append(Workspace.named(*workspace))

    def overwrite(self, saved: Saved, values: Array) -> None:
        plan = self._plan
        block = {"c": C, "squashed": SQUASHED}[saved] if isinstance(saved, str) else plan.cell.gate_blocks[saved]
        for group in self._groups:
            schedule = group.schedule
            steps, rows = np.nonzero(np.arange(schedule[0, LENGTH])[:, None] < schedule[:, LENGTH])
            times = schedule[rows, FIRST_TIME] + (steps if plan.sweep.order is Order.FORWARD else -steps)
            _block(plan, contents(group.states)[len(schedule) :], block)[...] = values[times, schedule[rows, ROW]]

    def backward(self, gradients: Arrays, cell_gradient: Array | None = None) -> None:
        plan, sweep = self._plan, self._plan.sweep
        operands = plan.operands(gradients)
        if sweep.mask:  # the kernel finds the gradient of x * mask
            operands = (np.zeros(sweep.x.shape, plan.dtype), *operands[1:])
        shared = operands, plan.backward_parameters.of(self._arrays)
        groups = self._groups
        keys = [(plan, index, len(group.schedule), _chunk_for(group.schedule)) for index, group in enumerate(groups)]
        rooms = [spares.pop(key, None) or _Room(plan, *key[2:]) for key in keys]
        owns = [room.cleared(group.schedule, cell_gradient) for group, room in zip(groups, rooms, strict=True)]
        kernel, cost = compiled(sweep_backward, plan.dtype, cell=plan.cell).run, _COST * plan.row_cost
        undoing = [
            Group(kernel, (plan.saving_job, *shared, group, own), group.schedule, cost, _CHUNK_ROWS)
            for group, own in zip(groups, owns, strict=True)
        ]
        run_backward(undoing, threads.threads_for(plan.steps * plan.rows * cost))
        with np.errstate(all="ignore"):
            for group, room, key in zip(groups, rooms, keys, strict=True):
                room.add_totals(gradients, group.schedule)
                spares.keep(key, room, room.size)
            if sweep.mask:
                d_masked: Any = operands[0]
                sweep.x.of(gradients)[...] += d_masked * sweep.mask.of(self._arrays)
                sweep.mask.of(gradients)[...] += (d_masked * sweep.x.of(self._arrays)).sum(axis=0)


class _Room:
    """The buffers in which one group of rows goes back, and where in them the gradients of the weights are summed."""

    def __init__(self, plan: Plan, rows: int, chunk: int) -> None:
        sweep, gate_columns = plan.sweep, len(plan.cell.gate_blocks) * plan.block

        def empty(count: int, columns: int) -> Array:
            return workspace.empty(shape_for(count, columns, plan.dtype), plan.dtype)

        self._sums = dict(
            d_hidden=empty(rows, sweep.h_width),
            d_states=empty(rows, plan.cell.gradient_blocks * plan.block),
            d_Wx=empty(plan.inputs, gate_columns) if any(sweep.Wx) else None,
            d_Wr=empty(sweep.h_width, gate_columns) if any(sweep.Wr) else None,
            d_projection=empty(sweep.units, sweep.h_width) if sweep.projection else None,
            d_vectors=np.empty(plan.layout.vectors.shape, plan.dtype),
        )
        self._plan, self._own = (
            plan,
            BackwardWorkspace.named(
                offsets=None,
                deltas=empty(chunk, plan.cell.sum_blocks * plan.block),
                d_inputs=empty(chunk, plan.inputs),
                h_prev=empty(chunk, sweep.h_width),
                d_projected=empty(chunk, sweep.h_width) if sweep.projection else None,
                cell_gradient=None,
                **self._sums,
            ),
        )
        self.size = sum(buffer.nbytes for buffer in self._own if buffer is not None)

        (d_vectors,) = contents(self._own.d_vectors)
        self._totals = [(term, d_vectors[at]) for at, term in plan.layout.vectors.terms if isinstance(term, View)]
        for views, total in zip(plan.matrices, (self._own.d_Wx, self._own.d_Wr, self._own.d_projection), strict=True):
            parts = joined(views) if sweep.units == plan.block else views
            self._totals += [(view, _block(plan, contents(total), at, view.shape[1])) for at, view in enumerate(parts)]

    def cleared(self, schedule: Array, cell_gradient: Array | None) -> Any:
        """`job.BackwardWorkspace`, with its sums at zero."""
        for buffer in self._sums.values():
            if buffer is not None:
                buffer.fill(0)
        live = len(schedule) - np.bincount(schedule[:, LENGTH]).cumsum()
        offsets = live.cumsum(dtype=np.int64) - live
        return self._own._replace(offsets=offsets, cell_gradient=cell_gradient)

    def add_totals(self, gradients: Arrays, schedule: Array) -> None:
        plan, sweep = self._plan, self._plan.sweep
        for view, total in self._totals:
            gradient = view.of(gradients)
            gradient += total
        if isinstance(sweep.cell, Sru) and sweep.cell.masks_output and sweep.mask:
            own_features = sweep.mask.of(gradients)[:, sweep.cell.highway_start :][:, : sweep.units]
            own_features[schedule[:, ROW]] += _block(plan, contents(self._own.d_states), D_MASK)


def _chunk_for(schedule: Array) -> int:
    return min(max(len(schedule), _CHUNK_ROWS), sum(schedule[:, LENGTH].tolist()))


def _block(plan: Plan, rows: Array, block: int, columns: int | None = None) -> Array:
    return rows[:, block * plan.block :][:, : plan.sweep.units if columns is None else columns]
