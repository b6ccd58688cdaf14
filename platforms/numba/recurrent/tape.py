"""What a sweep saved, and running its backward pass."""

from typing import Any

import numpy as np

from nd.constants import Array
from nd.ops.recurrent.cells import Sru
from nd.ops.recurrent.recurrence import Order
from nd.ops.recurrent.views import Arrays, View
from nd.platforms.sweeping import Saved

from .. import pool, threads
from ..buffers import contents, shape_for
from ..language import compiled
from .cells.sru import D_MASK
from .driver import sweep_backward
from .groups import Group, run_backward
from .job import SQUASHED, BackwardWorkspace, C, Workspace
from .plan import Plan
from .schedule import FIRST_TIME, LENGTH, ROW

_CHUNK_LINES = 96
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
            steps, lines = np.nonzero(np.arange(schedule[0, LENGTH])[:, None] < schedule[:, LENGTH])
            times = schedule[lines, FIRST_TIME] + (steps if plan.sweep.order is Order.FORWARD else -steps)
            self._block(contents(group.states)[len(schedule) :], block)[...] = values[times, schedule[lines, ROW]]

    def backward(self, gradients: Arrays, cell_gradient: Array | None = None) -> None:
        plan, sweep = self._plan, self._plan.sweep
        operands = plan.operands(gradients)
        if sweep.mask:  # the kernel finds the gradient of x * mask
            operands = (np.zeros(sweep.x.shape, plan.dtype), *operands[1:])
        shared = operands, plan.backward_parameters.of(self._arrays)
        groups = self._groups
        owns = [self._workspace(group.schedule, cell_gradient) for group in groups]
        kernel, cost = compiled(sweep_backward, plan.dtype, cell=plan.cell).run, _COST * plan.line_cost
        undoing = [
            Group(kernel, (plan.saving_job, *shared, group, own), group.schedule, cost, _CHUNK_LINES)
            for group, own in zip(groups, owns, strict=True)
        ]
        run_backward(undoing, threads.threads_for(plan.steps * plan.rows * cost))
        with np.errstate(all="ignore"):
            for group, own in zip(groups, owns, strict=True):
                self._add_totals(gradients, own, group.schedule)
            if sweep.mask:
                d_masked: Any = operands[0]
                sweep.x.of(gradients)[...] += d_masked * sweep.mask.of(self._arrays)
                sweep.mask.of(gradients)[...] += (d_masked * sweep.x.of(self._arrays)).sum(axis=0)

    def _workspace(self, schedule: Array, cell_gradient: Array | None) -> Any:
        plan, sweep, lengths = self._plan, self._plan.sweep, schedule[:, LENGTH]
        live = len(schedule) - np.cumsum(np.bincount(lengths))[:-1]
        offsets = np.concatenate([[0], np.cumsum(live)]).astype(np.int64)
        chunk = min(max(len(schedule), _CHUNK_LINES), int(offsets[-1]))
        gate_columns = len(plan.cell.gate_blocks) * plan.block

        def empty(count: int, columns: int) -> Array:
            return pool.empty(shape_for(count, columns, plan.dtype), plan.dtype)

        def zeros(count: int, columns: int) -> Array:
            return pool.zeros(shape_for(count, columns, plan.dtype), plan.dtype)

        return BackwardWorkspace.named(
            offsets=offsets,
            deltas=empty(chunk, plan.cell.sum_blocks * plan.block),
            d_inputs=empty(chunk, plan.inputs),
            entering=empty(chunk, sweep.h_width),
            d_projected=empty(chunk, sweep.h_width) if sweep.projection else None,
            d_hidden=zeros(len(schedule), sweep.h_width),
            d_states=zeros(len(schedule), plan.cell.gradient_blocks * plan.block),
            d_Wx=zeros(plan.inputs, gate_columns) if any(sweep.Wx) else None,
            d_Wr=zeros(sweep.h_width, gate_columns) if any(sweep.Wr) else None,
            d_projection=zeros(sweep.units, sweep.h_width) if sweep.projection else None,
            d_vectors=np.zeros(plan.layout.vectors.shape, plan.dtype),
            cell_gradient=cell_gradient,
        )

    def _add_totals(self, gradients: Arrays, own: Any, schedule: Array) -> None:
        """Add what one group summed to the gradients of the weights."""
        plan, sweep = self._plan, self._plan.sweep
        totals = (own.d_Wx, own.d_Wr, own.d_projection)
        for views, total in zip(plan.matrices, totals, strict=True):
            for block, view in enumerate(views):
                view.of(gradients)[...] += self._block(contents(total), block, view.shape[1])
        (d_vectors,) = contents(own.d_vectors)
        for place, term in plan.layout.vectors.terms:
            if isinstance(term, View):
                term.of(gradients)[...] += d_vectors[place]
        if isinstance(sweep.cell, Sru) and sweep.cell.masks_output and sweep.mask:
            own_features = sweep.mask.of(gradients)[:, sweep.cell.highway_start :][:, : sweep.units]
            own_features[schedule[:, ROW]] += self._block(contents(own.d_states), D_MASK)

    def _block(self, lines: Array, block: int, columns: int | None = None) -> Array:
        return lines[:, block * self._plan.block :][:, : self._plan.sweep.units if columns is None else columns]
