"""Dividing the sweeps of a call among threads: by direction, by rows and by units."""

import enum
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from nd.constants import Array

from ..program import Program
from .groups import Group
from .sweep import PreparedSweep

Prepared = TypeVar("Prepared", bound=PreparedSweep)

MOST_ROWS = 96
"""In one group, whose states then stay in cache whatever B is."""

_ROWS_FOR_A_THREAD = 4
"""With fewer, a thread that reads all the weights is limited by memory."""

_FEW_BYTES = 96 * 1024
"""Of recurrent weights, that a thread may as well read for a single row."""

_BYTES_FOR_A_MEMBER = 64 * 1024
"""Of recurrent weights. With fewer, meeting at every step can cost more than sharing the step saves.

Half as many will do between cores that are close, which a repeated call finds out by trial.
"""


class Use(enum.Enum):
    """What a division is for, which decides how fine it pays to make it."""

    ONCE = enum.auto()
    REPEATED = enum.auto()
    SAVED = enum.auto()


def stages_of(sweeps: Sequence[Prepared]) -> list[list[Prepared]]:
    """The sweeps in sets that can run at the same time. One that adds to another's h must wait for it."""
    return [[each] for each in sweeps] if any(each.recurrence.adds_to_output for each in sweeps) else [list(sweeps)]


def groups_of(
    sweep: PreparedSweep, program: Program, shared: tuple[Any, ...], lengths: Array | None, threads: int, use: Use
) -> Iterator[Group]:
    """`shared` are the kernel's arguments before the workspace."""
    (parts, team), kernel = _divide(sweep, max(threads, 1), use), sweep.kernel(program).run
    for schedule in sweep.schedules(lengths, parts):
        arguments = (*shared, sweep.workspace(program, schedule, team))
        yield Group(kernel, arguments, schedule, sweep.row_cost, sweep.chunk_rows, team)


def _divide(sweep: PreparedSweep, threads: int, use: Use) -> tuple[int, int]:
    """The number of groups of rows, and of threads that share the units of each."""
    needed = -(-sweep.rows // MOST_ROWS)
    members = sweep.recurrent_bytes * (2 if use is Use.REPEATED else 1) // _BYTES_FOR_A_MEMBER
    team = 1 if sweep.needs_whole_rows else max(1, min(threads, members))
    # Only rows divide the backward pass, so a saved sweep takes every group that it can.
    fewest = 1 if team == 1 or sweep.recurrent_bytes < _FEW_BYTES else 2 if use is Use.SAVED else _ROWS_FOR_A_THREAD
    by_rows = min(threads, sweep.rows // fewest) or 1
    groups = min(-(-needed // by_rows) * by_rows, sweep.rows)
    return groups, min(team, threads // by_rows)
