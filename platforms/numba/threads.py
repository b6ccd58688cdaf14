"""Spreading a call over threads.

The kernels release the GIL, so a standard pool will do. numba's own threading layers abort on a fork or on two
callers at once. The calling thread always takes part and never waits for a helper to start, so busy cores only
mean that it does more of the work itself.
"""

import contextlib
import itertools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from nd.settings import available_cores, thread_limit

WORTH_A_THREAD = 6_000_000
"""Multiply-adds, about 150 µs. Waking a helper and sharing with it costs a good part of that."""

BETWEEN_SIGNALS = 2_000_000_000
"""Multiply-adds in one run of compiled code, about 50 ms. Python can act on Ctrl-C only between runs."""

Task = Callable[[threading.Event | None], None]
"""Gets an event that is set if the call is abandoned, or None if it is the only thread."""


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(thread_name_prefix="nd")


_pool: ThreadPoolExecutor
_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)  # a child has the pool, but none of its threads


def is_brief(work: int) -> bool:
    """Whether so many multiply-adds are too few to divide."""
    return work < 2 * WORTH_A_THREAD


def threads_for(work: int) -> int:
    """How many threads so many multiply-adds should get."""
    return 1 if is_brief(work) else min(thread_limit(), available_cores(), work // WORTH_A_THREAD)


def run_tasks(tasks: Sequence[Task], threads: int) -> None:
    """Run independent tasks. Each thread takes the next one that is left."""
    if threads == 1 or len(tasks) == 1:
        for task in tasks:
            task(None)
        return
    tickets, abandoned = itertools.count(), threading.Event()

    def work() -> None:
        while not abandoned.is_set() and (ticket := next(tickets)) < len(tasks):
            tasks[ticket](abandoned)

    helpers = _submit([(work,)] * (min(threads, len(tasks)) - 1))
    try:
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    finally:
        abandoned.set()


def run_team(kernel: Callable[..., None], arguments: Sequence[Any], size: int) -> None:
    """Run a kernel that shares its work through a `team.Team`. Its last argument is the member's number."""
    helpers = _submit([(kernel, *arguments, member) for member in range(1, size)])
    kernel(*arguments, 0)
    for helper in helpers:
        helper.cancel()  # one that has started will find nothing left to claim


def _submit(calls: Sequence[tuple[Any, ...]]) -> list[Future[None]]:
    helpers = []
    with contextlib.suppress(RuntimeError):  # no thread can start, as at exit: the caller does it all
        for call in calls:
            helpers.append(_pool.submit(*call))
    return helpers
