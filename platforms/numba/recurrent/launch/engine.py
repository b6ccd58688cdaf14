"""Running the sweeps of a call: dividing them among threads by direction, by rows and by units."""

import enum
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from nd.call import Call
from nd.kernels import Runner
from nd.ops.recurrent.precision import Precision
from nd.ops.recurrent.recurrence import Sweep
from nd.ops.recurrent.views import Arrays

from ...matmul import int8
from ...runtime import threads
from ...runtime.thread_pool import pool
from . import brief
from .groups import Group, forward_table, run_forward
from .plan import Plan
from .spares import spare_tables
from .tape import SavedSweep

_MOST_ROWS = 96
"""In one group, whose states then stay in cache whatever B is."""

_ROWS_FOR_A_THREAD = 4
"""With fewer, a thread that reads all the weights is limited by memory."""

_FEW_BYTES = 96 * 1024
"""Of recurrent weights, that a thread may as well read for a single row."""

_BYTES_FOR_A_MEMBER = 64 * 1024
"""Of recurrent weights. With fewer, meeting at every step can cost more than sharing the step saves.

Half as many will do between cores that are close, which a repeated call finds out by trial.
"""


class _Use(enum.Enum):
    ONCE = enum.auto()
    REPEATED = enum.auto()
    SAVED = enum.auto()


def declines(call: Call) -> str | None:
    if getattr(call.op, "weight_precision", None) is Precision.INT8:
        depths = [spec.shape[-2] for spec in call.inputs[1:3] if spec]
        if any(isinstance(depth, int) and depth > int8.DEEPEST for depth in depths):
            return f"its int8 sums hold at most {int8.DEEPEST} terms"
    return None


class NumbaEngine:
    def __init__(self, sweeps: Sequence[Sweep], dtype: np.dtype[Any]) -> None:
        self._plans = plans = [Plan(sweep, dtype) for sweep in sweeps if sweep.x.shape[1]]
        self._stages = [[plan] for plan in plans] if any(sweep.adds_to_h for sweep in sweeps) else [plans]
        self._work = sum(plan.steps * plan.rows * plan.row_cost for plan in self._stages[0]) if plans else 0
        self._fits = all(plan.rows <= _MOST_ROWS for plan in plans)
        self._can_prepare = not any(sweep.lengths for sweep in sweeps)
        self._likely_work = self._work if self._can_prepare else self._work // 2  # ragged rows take fewer steps
        self._trials = threads.Trials()

    def write_out(self, inputs: int, outputs: Sequence[tuple[Any, Any]]) -> Runner | None:
        is_indivisible = [_divide(plan, 2, _Use.REPEATED) for plan in self._plans] == [(1, 1)]
        is_alone = self._is_one_run() and (is_indivisible or threads.is_small(self._work))
        is_fixed = self._can_prepare and all(plan.keeps_workspace for plan in self._plans)
        return brief.write_out(self._plans, inputs, outputs) if is_alone and is_fixed else None

    def run(self, arrays: Arrays) -> None:
        count = pool.available(threads.threads_for(self._likely_work, self._can_prepare))
        if not self._is_one_run() or (count > 1 and not self._can_prepare):
            self._run_divided(arrays, None)
        elif count == 1:
            self._run_alone(arrays)
        else:
            began = time.perf_counter()
            if self._trials.divides:
                self._run_prepared(arrays, count)
            else:
                self._run_alone(arrays)
            self._trials.note(time.perf_counter() - began)

    def bind(self, arrays: Arrays) -> list[Callable[[], None]] | None:
        steps = [step for plan in self._plans if self._is_one_run() and (step := plan.bind(arrays))]
        if len(steps) < len(self._plans):
            return None
        is_alone = threads.threads_for(self._work, is_prepared=True) == 1
        return steps if is_alone else [functools.partial(self.run, arrays)]

    def record(self, arrays: Arrays) -> Sequence[SavedSweep]:
        tapes = {plan: SavedSweep(plan, arrays) for plan in self._plans}
        self._run_divided(arrays, tapes)
        return list(tapes.values())

    def _is_one_run(self) -> bool:
        return self._fits and threads.is_one_run(self._work)

    def _run_alone(self, arrays: Arrays) -> None:
        for plan in self._plans:
            plan.run_alone(arrays)

    def _run_divided(self, arrays: Arrays, tapes: dict[Plan, SavedSweep] | None) -> None:
        count = threads.threads_for(self._likely_work)

        def groups_of(stage: list[Plan]) -> Iterator[Group]:
            for plan in stage:
                shared = plan.saving_job if tapes else plan.job, plan.operands(arrays), plan.parameters(arrays)
                for group in _groups(plan, shared, arrays, count // len(stage), _Use.SAVED if tapes else _Use.ONCE):
                    if tapes:
                        tapes[plan].keep(group.arguments[-1])
                    yield group

        for stage in self._stages:
            run_forward(groups_of(stage), count)

    def _run_prepared(self, arrays: Arrays, count: int) -> None:
        """For a call of one stretch whose rows are all as long, which is divided the same way every time."""
        tables, size = spare_tables.pop((self, count), []), 0
        for stage in [] if tables else self._stages:
            groups: list[Group] = []
            for plan in stage:
                shared = plan.job, plan.operands, plan.parameters
                groups += _groups(plan, shared, arrays, count // len(stage), _Use.REPEATED)
            tables.append(forward_table(groups, count, 0, stage[0].steps))
            size += sum(buffer.nbytes for group in groups for buffer in group.arguments[-1] if buffer is not None)
        for table in tables:
            pool.run(table, arrays)
        spare_tables.keep((self, count), tables, size)


def _groups(plan: Plan, shared: tuple[Any, ...], arrays: Arrays, count: int, use: _Use) -> Iterator[Group]:
    """`shared` are the kernel's arguments before the workspace."""
    (parts, team), saves = _divide(plan, max(count, 1), use), use is _Use.SAVED
    kernel = plan.saving_kernel if saves else plan.kernel
    for schedule in plan.schedules(arrays, parts):
        arguments = (*shared, plan.workspace(schedule, saves, team))
        yield Group(kernel, arguments, schedule, plan.row_cost, plan.chunk_rows, team)


def _divide(plan: Plan, count: int, use: _Use) -> tuple[int, int]:
    """For so many threads: the number of groups of rows, and of threads that share the units of each."""
    needed = -(-plan.rows // _MOST_ROWS)
    members = plan.recurrent_bytes * (2 if use is _Use.REPEATED else 1) // _BYTES_FOR_A_MEMBER
    team = 1 if plan.needs_whole_rows else max(1, min(count, members))
    # Only rows divide the backward pass, so a saved sweep takes every group that it can.
    fewest = 1 if team == 1 or plan.recurrent_bytes < _FEW_BYTES else 2 if use is _Use.SAVED else _ROWS_FOR_A_THREAD
    by_rows = min(count, plan.rows // fewest) or 1
    groups = min(-(-needed // by_rows) * by_rows, plan.rows)
    return groups, min(team, count // by_rows)
