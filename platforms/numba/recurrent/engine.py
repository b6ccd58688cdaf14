"""Running the sweeps of a call: dividing them among threads by direction, by rows and by units."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nd.call import Call
from nd.kernels import Runner
from nd.ops.recurrent.precision import Precision
from nd.ops.recurrent.recurrence import Sweep
from nd.ops.recurrent.views import Arrays

from .. import integers, threads
from ..helpers import crew
from ..tasks import Table
from . import brief
from .groups import Group, forward_table, run_forward
from .plan import Plan
from .tape import SavedSweep

_MOST_ROWS = 96
"""In one group, whose states then stay in cache whatever B is."""

_ROWS_FOR_A_THREAD = 6
"""With fewer, a thread that reads all the weights is limited by memory."""

_BYTES_FOR_A_MEMBER = 48 * 1024
"""Of recurrent weights. With fewer, meeting at every step costs more than sharing the step saves."""

# The tables of the latest divided calls, as making one takes a tenth of a short call. Each is taken out while in use.
_spares: dict[tuple["NumbaEngine", int], list[Table]] = {}
_MOST_SPARES = 8
_LARGEST_SPARE = 4 * 2**20  # bytes of workspace


def declines(call: Call) -> str | None:
    if getattr(call.op, "weight_precision", None) is Precision.INT8:
        depths = [spec.shape[-2] for spec in call.inputs[1:3] if spec]
        if any(isinstance(depth, int) and depth > integers.DEEPEST for depth in depths):
            return f"its int8 sums hold at most {integers.DEEPEST} terms"
    return None


class NumbaEngine:
    def __init__(self, sweeps: Sequence[Sweep], dtype: np.dtype[Any]) -> None:
        self._plans = plans = [Plan(sweep, dtype) for sweep in sweeps if sweep.x.shape[1]]
        self._stages = [[plan] for plan in plans] if any(sweep.adds_to_h for sweep in sweeps) else [plans]
        self._work = sum(plan.steps * plan.rows * plan.line_cost for plan in self._stages[0]) if plans else 0
        self._fits = all(plan.rows <= _MOST_ROWS for plan in plans)
        self._is_ragged = any(sweep.lengths for sweep in sweeps)

    def write_out(self, inputs: int, outputs: Sequence[tuple[Any, Any]]) -> Runner | None:
        is_brief = self._fits and threads.is_brief(self._work) and all(plan.keeps_workspace for plan in self._plans)
        return brief.write_out(self._plans, inputs, outputs) if is_brief and not self._is_ragged else None

    def run(self, arrays: Arrays) -> None:
        count = crew.at_hand(threads.threads_for(self._work))
        if not (self._fits and threads.is_one_run(self._work)) or (count > 1 and self._is_ragged):
            self._run_divided(arrays, None)
        elif count > 1:
            self._run_prepared(arrays, count)
        else:
            for plan in self._plans:
                plan.run_alone(arrays)

    def bind(self, arrays: Arrays) -> list[Callable[[], None]] | None:
        if not (self._fits and threads.is_one_run(self._work)):
            return None
        steps = [step for plan in self._plans if (step := plan.bind(arrays))]
        if len(steps) < len(self._plans):
            return None
        return steps if threads.threads_for(self._work) == 1 else [functools.partial(self.run, arrays)]

    def record(self, arrays: Arrays) -> Sequence[SavedSweep]:
        tapes = {plan: SavedSweep(plan, arrays) for plan in self._plans}
        self._run_divided(arrays, tapes)
        return list(tapes.values())

    def _run_divided(self, arrays: Arrays, tapes: dict[Plan, SavedSweep] | None) -> None:
        count = threads.threads_for(self._work)
        for stage in self._stages:
            groups = []
            for plan in stage:
                shared = plan.saving_job if tapes else plan.job, plan.operands(arrays), plan.parameters(arrays)
                for group in _groups(plan, shared, arrays, count // len(stage), saves=bool(tapes)):
                    groups.append(group)
                    if tapes:
                        tapes[plan].keep(group.arguments[-1])
            run_forward(groups, count)

    def _run_prepared(self, arrays: Arrays, count: int) -> None:
        """For a call of one stretch whose rows are all as long, which is divided the same way every time."""
        tables, size = _spares.pop((self, count), []), 0
        for stage in [] if tables else self._stages:
            groups = [
                group
                for plan in stage
                for group in _groups(plan, (plan.job, plan.operands, plan.parameters), arrays, count // len(stage))
            ]
            tables.append(forward_table(groups, count, 0, stage[0].steps))
            size += sum(buffer.nbytes for group in groups for buffer in group.arguments[-1] if buffer is not None)
        for table in tables:
            crew.run(table, arrays)
        if len(_spares) >= _MOST_SPARES:
            _spares.clear()
        if size <= _LARGEST_SPARE:
            _spares[self, count] = tables


def _groups(plan: Plan, shared: tuple[Any, ...], arrays: Arrays, count: int, saves: bool = False) -> list[Group]:
    """`shared` are the kernel's arguments before the workspace."""
    parts, team = _divide(plan, max(count, 1), saves)
    return [
        Group(plan.kernel, (*shared, plan.workspace(each, saves, team)), each, plan.line_cost, plan.chunk_lines, team)
        for each in plan.schedules(arrays, parts)
    ]


def _divide(plan: Plan, count: int, saves: bool) -> tuple[int, int]:
    """For so many threads: the number of groups of rows, and of threads that share the units of each."""
    needed = -(-plan.rows // _MOST_ROWS)
    team = 1 if plan.needs_whole_rows else max(1, min(count, plan.recurrent_bytes // _BYTES_FOR_A_MEMBER))
    # Only rows divide the backward pass, so a saved sweep takes every group that it can.
    by_rows = min(count, plan.rows // (1 if team == 1 else 2 if saves else _ROWS_FOR_A_THREAD)) or 1
    groups = min(-(-needed // by_rows) * by_rows, plan.rows)
    return groups, min(team, count // by_rows)
