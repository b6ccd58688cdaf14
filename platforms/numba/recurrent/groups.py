"""Taking groups of rows through their steps, on several threads and in stretches short enough for Ctrl-C."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from nd.constants import Array

from .. import threads
from ..team import new_tickets
from .schedule import LENGTH


class Group(NamedTuple):
    kernel: Callable[..., None]
    arguments: tuple[Any, ...]
    """The kernel's first ones: all but its team and its steps."""
    schedule: Array
    line_cost: int
    team: int = 1

    def stretches(self) -> list[tuple[int, int]]:
        """There is at least one, for the idle rows."""
        longest = self.schedule.item(0, LENGTH)
        # A product with few rows is limited by memory, and takes as long as one with four.
        stretch = threads.BETWEEN_SIGNALS // (self.line_cost * max(len(self.schedule), 4)) or 1
        return [(start, min(start + stretch, longest)) for start in range(0, longest or 1, stretch)]


def run_forward(groups: Sequence[Group], count: int) -> None:
    threads.run_tasks([functools.partial(_forward, group) for group in groups], count)


def run_backward(groups: Sequence[Group], count: int) -> None:
    threads.run_tasks([functools.partial(_backward, group) for group in groups], count)


def _forward(group: Group, abandoned: threading.Event | None) -> None:
    for stretch in group.stretches():
        if abandoned is not None and abandoned.is_set():
            return
        if group.team == 1:
            group.kernel(*group.arguments, None, *stretch, 0)
        else:
            threads.run_team(group.kernel, (*group.arguments, new_tickets(group.team), *stretch), group.team)


def _backward(group: Group, abandoned: threading.Event | None) -> None:
    for stretch in reversed(group.stretches()):
        if abandoned is None or not abandoned.is_set():
            group.kernel(*group.arguments, *stretch)
