"""The thread pool. Its workers wait in compiled code and need no GIL to start work, so they start in a microsecond.

A worker spins for a moment after each table of tasks, as the next often follows at once, and then it sleeps. The
caller never waits for one to arrive or to leave, so busy cores only mean that it does more of the work itself.
Work that was divided and then done by one thread is slower than undivided work. So a worker that is found to have no
core is left alone for a while.
"""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable
from operator import attrgetter

import numpy as np

from nd.constants import Array

from ..language import (
    CACHE_LINE,
    YES,
    Arrays,
    Atomic,
    Backoff,
    Int,
    Operand,
    Pointer,
    Semaphore,
    Variable,
    each,
    either,
    new_semaphore,
    repeat_while,
    when,
)
from .loader import compiled
from .tasks import Table, run_tasks

# A mailbox's status is one of these, or the address of a table. A worker stays BUSY until it is seen running again.
_ASLEEP, _READY, _BUSY = range(3)
_STATUS, _SEMAPHORE, _NUMBER = range(CACHE_LINE // 8, CACHE_LINE // 8 + 3)  # on a cache line that holds nothing else

_SPINS_BEFORE_SLEEP = 8192  # about half a millisecond
_SPINS_AFTER_RUN = 250
_LONGEST_COOLDOWN = 31  # how long a worker that missed a run is left out, in multiples of that run's time

_mailbox_of = attrgetter("mailbox")

ANY_DTYPE = np.dtype(np.float32)
"""The dtype to compile a kernel for if it computes with no floats."""


class _Worker:
    """One thread of the pool, and the mailbox through which a caller hands it a table."""

    def __init__(self, number: int) -> None:
        self.mailbox = np.zeros(_NUMBER + CACHE_LINE // 8, np.int64)
        self.mailbox[_SEMAPHORE], self.mailbox[_NUMBER] = new_semaphore(), number
        self._words = self.mailbox.data
        # The thread that acquired it, if any. Unlike a lock that Ctrl-C left taken, this lets that thread try again.
        self._owner: dict[None, int] = {}
        self._memory: object = None  # keeps the last run's arguments alive until the worker has left it
        self._cooldown, self._cooldown_ends = 0, 0.0
        threading.Thread(target=self._main, args=[compiled(run_worker, ANY_DTYPE).run], name="nd", daemon=True).start()

    def is_free(self, now: float) -> bool:
        is_anothers = self._owner.get(None) not in (None, threading.get_ident())
        return now >= self._cooldown_ends and self._words[_STATUS] <= _READY and not is_anothers

    def acquire(self, memory: object, now: float) -> bool:
        """Reserve the worker for this thread, if it is free. `memory` is kept alive while the worker may read it."""
        caller = threading.get_ident()
        if now < self._cooldown_ends or self._owner.setdefault(None, caller) != caller:
            return False
        if self._words[_STATUS] > _READY:
            self._owner.clear()
            return False
        self._memory = memory
        return True

    def release(self, memory: object, began: float) -> None:
        """Give the worker back. If it has not yet left the run, it is short of a core, and gets a cooldown."""
        if self._words[_STATUS] <= _READY:
            self._memory, self._cooldown = None, self._cooldown // 2
        else:
            self._memory, now = memory, time.perf_counter()
            self._cooldown_ends, self._cooldown = (
                now + self._cooldown * (now - began),
                min(2 * self._cooldown + 1, _LONGEST_COOLDOWN),
            )
        self._owner.clear()

    def _main(self, run_worker: Callable[[Array], None]) -> None:
        while True:
            run_worker(self.mailbox)
            self._memory = None


class ThreadPool:
    """The workers of the process. Each serves one caller at a time, so many callers do not multiply the threads."""

    def __init__(self) -> None:
        self._workers: list[_Worker] = []

    def available(self, threads: int) -> int:
        """How many of so many threads, counting the caller's, could start now."""
        if threads == 1:
            return 1
        found, now = max(threads - len(self._workers), 1), time.perf_counter()
        for worker in self._workers:
            found += worker.is_free(now)
        return min(threads, found)

    def run(self, table: Table, given: object = None) -> None:
        """Run the table's tasks on this thread and any free workers. `given` is passed to `Table.copy`."""
        if table.threads > len(self._workers) + 1:
            self._start(table.threads - 1)
        address, memory = table.copy(given)
        run, began = self._run_caller, time.perf_counter()
        workers: list[_Worker] = []
        try:
            for worker in self._workers:
                if len(workers) + 1 < table.threads and worker.acquire(memory, began):
                    workers.append(worker)
            run(address, tuple(map(_mailbox_of, workers)), len(workers))
        finally:
            for worker in workers:
                worker.release(memory, began)

    @functools.cached_property
    def _run_caller(self) -> Callable[..., None]:
        return compiled(run_caller, ANY_DTYPE).run

    def _start(self, count: int) -> None:
        with contextlib.suppress(RuntimeError):  # no thread can start, as at exit
            while len(self._workers) < count:
                self._workers.append(_Worker(len(self._workers) + 1))


pool = ThreadPool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.__init__)  # type: ignore[misc]  # a child has none of the threads


def run_caller(table: Pointer, mailboxes: Arrays, count: Int) -> None:
    """The caller's side of a run: hand the table to the workers, run tasks, and wait briefly for them to leave."""
    for index in each(0, count):
        mailbox = mailboxes.more(index).data
        status = Atomic(mailbox + 8 * _STATUS)
        is_awake = status.compare_exchange(Int.of(_READY), table.address)
        with when(~is_awake), when(status.compare_exchange(Int.of(_ASLEEP), table.address)):
            Semaphore(mailbox.word(_SEMAPHORE)).post()
    run_tasks(table, Int.of(0))
    backoff = Backoff()
    for index in each(0, count):
        status = Atomic(mailboxes.more(index).data + 8 * _STATUS)
        status.compare_exchange(table.address, Int.of(_BUSY))
        with repeat_while(lambda: (status.read() > _READY) & (backoff.spins < _SPINS_AFTER_RUN)):  # noqa: B023
            backoff.wait()


def run_worker(mailbox: Operand) -> None:
    """A worker's side: sleep until a table comes, run tasks, and return when none has come for a while."""
    status, is_awake, backoff = Atomic(mailbox.data + 8 * _STATUS), Variable(YES), Backoff()
    Semaphore(mailbox.data.word(_SEMAPHORE)).wait()
    with repeat_while(lambda: is_awake.value):
        found = status.read()
        for is_idle in either(found.equals(_READY)):
            if is_idle:
                backoff.wait()
                with when(backoff.spins > _SPINS_BEFORE_SLEEP):
                    is_awake.value = ~status.compare_exchange(found, Int.of(_ASLEEP))
                continue
            with when(found > _BUSY), when(status.compare_exchange(found, Int.of(_BUSY))):
                run_tasks(Pointer.to(found), mailbox.data.word(_NUMBER))
            status.write(Int.of(_READY))
            backoff.reset()
