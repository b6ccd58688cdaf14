"""Taking groups of rows through their steps, on several threads and in stretches short enough for Ctrl-C."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from nd.constants import Array

from ...runtime import threads
from ...runtime.tasks import Table, Task
from ...runtime.team import new_tickets
from ...runtime.thread_pool import pool
from ..kernels.schedule import LENGTH

_MIN_WORK_PER_SLICE = 2_000_000
"""Multiply-adds, beside which the cost of entering the kernel again is lost."""

_MOST_SLICES = 20


class Group(NamedTuple):
    kernel: Callable[..., None]
    arguments: tuple[Any, ...]
    """The kernel's first ones: all but its team and its steps."""
    schedule: Array
    row_cost: int
    chunk_rows: int
    team: int = 1

    @property
    def steps(self) -> int:
        return int(self.schedule.item(0, LENGTH))

    @property
    def step_cost(self) -> int:
        """A product with few rows is limited by memory, and takes as long as one with four."""
        return self.row_cost * max(len(self.schedule), 4)


def run_forward(groups: Iterable[Group], count: int, owner: object = None) -> None:
    """`owner` keeps alive what the arguments point to, for a worker that comes late."""
    for wave, start, stop in _time_slices(groups, count, 1):
        pool.run(table_for(wave, pool.available(count), start, stop), owner)


def table_for(groups: Sequence[Group], count: int, start: int, stop: int, order: int = 1) -> Table:
    tasks = []
    for group, first, last in _parts(groups, start, stop):
        if group.team == 1 or count == 1:
            tasks.append(Task(group.kernel, (*group.arguments, None), first, last, order * _slice(groups[0], count)))
        else:
            arguments = (*group.arguments, lambda _, size=group.team: new_tickets(size))
            tasks += [Task(group.kernel, arguments, first, last, stop, member) for member in range(group.team)]
    return Table(tasks, count)


def run_training(groups: Iterable[Group], count: int, order: int) -> None:
    """Forward if `order` is 1, and backward if it is -1. The groups' arguments are objects, and not their words."""
    if count > 1:
        for wave, start, stop in _time_slices(groups, count, order):
            pool.run(table_for(wave, pool.available(count), start, stop, order))
        return
    for group in groups:
        steps, length = group.steps, threads.BETWEEN_SIGNALS // group.step_cost or 1
        for start in range(0, steps or 1, length)[::order]:
            group.kernel(*group.arguments, None, start, min(start + length, steps), 0)


def _time_slices(groups: Iterable[Group], count: int, order: int) -> Iterator[tuple[list[Group], int, int]]:
    """A few groups at a time, so that only those need workspaces. Each gets at least one stretch, for its idle rows."""
    waiting = iter(groups)
    while wave := list(itertools.islice(waiting, 2 * count)):
        step_cost = sum(group.step_cost for group in wave)
        length = threads.BETWEEN_SIGNALS * min(count, sum(group.team for group in wave)) // step_cost or 1
        for start in range(0, max(group.steps for group in wave) or 1, length)[::order]:
            yield wave, start, start + length


def _parts(groups: Sequence[Group], start: int, stop: int) -> list[tuple[Group, int, int]]:
    return [(group, start, min(stop, group.steps)) for group in groups if start < max(group.steps, 1)]


def _slice(group: Group, count: int) -> int:
    """The steps that a thread takes before it looks at the others: whole chunks, and alike in all groups."""
    rows = len(group.schedule)
    chunk = group.chunk_rows // rows or 1
    steps = max(_MIN_WORK_PER_SLICE // (rows * group.row_cost), group.steps // (_MOST_SLICES if count > 1 else 1), 1)
    return steps + -steps % chunk
