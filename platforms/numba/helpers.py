"""Helper threads. They wait in compiled code and never need the GIL to start work, so they start in a microsecond.

A helper spins for a moment after each table of tasks, as the next often follows at once, and then it sleeps. The
caller never waits for one to arrive or to leave, so busy cores only mean that it does more of the work itself.
Work that was divided and then done by one thread is slower than undivided work. So a helper that is found to have no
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

from .language import (
    CACHE_LINE,
    YES,
    Arrays,
    Atomic,
    Bell,
    Int,
    Operand,
    Patience,
    Pointer,
    Variable,
    compiled,
    each,
    either,
    new_bell,
    repeat_while,
    when,
)
from .tasks import Table, take_part

# What a mailbox holds, if not the address of a table. A helper stays BUSY until it is seen to be running again.
_ASLEEP, _READY, _BUSY = range(3)
_STATUS, _BELL, _NUMBER = range(CACHE_LINE // 8, CACHE_LINE // 8 + 3)  # on a cache line that holds nothing else

_WAITS_AWAKE = 8192  # about half a millisecond
_WAITS_FOR_LEAVING = 250
_LONGEST_REST = 31  # in lengths of the run that it missed

_mailbox_of = attrgetter("mailbox")

ANY_DTYPE = np.dtype(np.float32)


class _Helper:
    def __init__(self, number: int) -> None:
        self.mailbox = np.zeros(_NUMBER + CACHE_LINE // 8, np.int64)
        self.mailbox[_BELL], self.mailbox[_NUMBER] = new_bell(), number
        self._words = self.mailbox.data
        # The thread that has it, if any. Unlike a lock that Ctrl-C left taken, this lets the same thread have it again.
        self._hirer: dict[None, int] = {}
        self._memory: object = None  # of the last run, until the helper has left it
        self._rest, self._rests_until = 0, 0.0
        threading.Thread(target=self._live, args=[compiled(serve, ANY_DTYPE).run], name="nd", daemon=True).start()

    def is_free(self, now: float) -> bool:
        is_anothers = self._hirer.get(None) not in (None, threading.get_ident())
        return now >= self._rests_until and self._words[_STATUS] <= _READY and not is_anothers

    def hire(self, memory: object, now: float) -> bool:
        caller = threading.get_ident()
        if now < self._rests_until or self._hirer.setdefault(None, caller) != caller:
            return False
        if self._words[_STATUS] > _READY:
            self._hirer.clear()
            return False
        self._memory = memory
        return True

    def dismiss(self, memory: object, began: float) -> None:
        if self._words[_STATUS] <= _READY:
            self._memory, self._rest = None, self._rest // 2
        else:
            self._memory, now = memory, time.perf_counter()
            self._rests_until, self._rest = now + self._rest * (now - began), min(2 * self._rest + 1, _LONGEST_REST)
        self._hirer.clear()

    def _live(self, serve: Callable[[Array], None]) -> None:
        while True:
            serve(self.mailbox)
            self._memory = None


class _Crew:
    """The helpers of the process. Each serves one caller at a time, so many callers do not multiply the threads."""

    def __init__(self) -> None:
        self._helpers: list[_Helper] = []

    def at_hand(self, threads: int) -> int:
        """How many of so many threads, counting the caller's, could start now."""
        if threads == 1:
            return 1
        found, now = max(threads - len(self._helpers), 1), time.perf_counter()
        for helper in self._helpers:
            found += helper.is_free(now)
        return min(threads, found)

    def run(self, table: Table, given: object = None) -> None:
        if table.threads > len(self._helpers) + 1:
            self._start(table.threads - 1)
        address, memory = table.copy(given)
        run, began = self._lead, time.perf_counter()
        helpers: list[_Helper] = []
        try:
            for helper in self._helpers:
                if len(helpers) + 1 < table.threads and helper.hire(memory, began):
                    helpers.append(helper)
            run(address, tuple(map(_mailbox_of, helpers)), len(helpers))
        finally:
            for helper in helpers:
                helper.dismiss(memory, began)

    @functools.cached_property
    def _lead(self) -> Callable[..., None]:
        return compiled(lead, ANY_DTYPE).run

    def _start(self, count: int) -> None:
        with contextlib.suppress(RuntimeError):  # no thread can start, as at exit
            while len(self._helpers) < count:
                self._helpers.append(_Helper(len(self._helpers) + 1))


crew = _Crew()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=crew.__init__)  # type: ignore[misc]  # a child has none of the threads


def lead(table: Pointer, mailboxes: Arrays, count: Int) -> None:
    """The caller's part."""
    for index in each(0, count):
        mailbox = mailboxes.more(index).data
        status = Atomic(mailbox + 8 * _STATUS)
        is_awake = status.replace(Int.of(_READY), table.address)
        with when(~is_awake), when(status.replace(Int.of(_ASLEEP), table.address)):
            Bell(mailbox.word(_BELL)).ring()
    take_part(table, Int.of(0))
    patience = Patience()
    for index in each(0, count):
        status = Atomic(mailboxes.more(index).data + 8 * _STATUS)
        status.replace(table.address, Int.of(_BUSY))
        with repeat_while(lambda: (status.read() > _READY) & (patience.waits < _WAITS_FOR_LEAVING)):  # noqa: B023
            patience.wait()


def serve(mailbox: Operand) -> None:
    """Sleep until there is work, and return when there has been none for a while."""
    status, is_awake, patience = Atomic(mailbox.data + 8 * _STATUS), Variable(YES), Patience()
    Bell(mailbox.data.word(_BELL)).wait()
    with repeat_while(lambda: is_awake.value):
        found = status.read()
        for is_idle in either(found.equals(_READY)):
            if is_idle:
                patience.wait()
                with when(patience.waits > _WAITS_AWAKE):
                    is_awake.value = ~status.replace(found, Int.of(_ASLEEP))
                continue
            with when(found > _BUSY), when(status.replace(found, Int.of(_BUSY))):
                take_part(Pointer.to(found), mailbox.data.word(_NUMBER))
            status.write(Int.of(_READY))
            patience.renew()
