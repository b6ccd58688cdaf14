"""Helper threads. They wait in compiled code and never need the GIL to start work, so they start in a microsecond.

A helper spins for a moment after each table of tasks, as the next often follows at once, and then it sleeps. The
caller never waits for one to arrive or to leave, so busy cores only mean that it does more of the work itself.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Sequence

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
from .tasks import Table, Task, take_part

# What a mailbox holds, if not the address of a table. A helper stays BUSY until it is seen to be running again.
_ASLEEP, _READY, _BUSY = range(3)
_STATUS, _BELL, _NUMBER = range(CACHE_LINE // 8, CACHE_LINE // 8 + 3)  # on a cache line that holds nothing else

_WAITS_AWAKE = 8192  # about half a millisecond

ANY_DTYPE = np.dtype(np.float32)


class _Helper:
    def __init__(self, number: int) -> None:
        self.mailbox = np.zeros(_NUMBER + CACHE_LINE // 8, np.int64)
        self.mailbox[_BELL], self.mailbox[_NUMBER] = new_bell(), number
        self.table: Table | None = None
        """One that it may still be reading, though the call is over."""
        threading.Thread(target=self._live, args=[compiled(serve, ANY_DTYPE).run], name="nd", daemon=True).start()

    @property
    def is_busy(self) -> bool:
        return self.mailbox.item(_STATUS) > _READY

    def _live(self, serve: Callable[[Array], None]) -> None:
        while True:
            serve(self.mailbox)
            self.table = None


class _Crew:
    def __init__(self) -> None:
        self._size = 0
        self._unlent: list[_Helper] = []

    def run(self, tasks: Sequence[Task], threads: int) -> None:
        table, helpers = Table(tasks), self._borrow(threads - 1)
        free = [helper for helper in helpers if not helper.is_busy]
        try:
            compiled(lead, ANY_DTYPE).run(table.address, tuple([helper.mailbox for helper in free]), len(free))
        finally:
            for helper in free:
                helper.table = table if helper.is_busy else None
            self._unlent += reversed(helpers)

    def _borrow(self, count: int) -> list[_Helper]:
        """Fewer if other callers have them."""
        helpers: list[_Helper] = []
        with contextlib.suppress(RuntimeError):  # no thread can start, as at exit
            while self._size < count:
                self._unlent.insert(0, _Helper(self._size + 1))
                self._size += 1
        while len(helpers) < count:
            try:
                helpers.append(self._unlent.pop())
            except IndexError:
                break
        return helpers


crew = _Crew()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=crew.__init__)  # type: ignore[misc]  # a child has none of the threads


def lead(table: Pointer, mailboxes: Arrays, count: Int) -> None:
    """The caller's part."""
    for index in each(0, count):
        mailbox = mailboxes.more(index).data
        status = Atomic(mailbox + 8 * _STATUS)
        with when(~status.replace(Int.of(_READY), table.address)):
            status.write(table.address)
            Bell(mailbox.word(_BELL)).ring()
    take_part(table, Int.of(0))
    for index in each(0, count):
        Atomic(mailboxes.more(index).data + 8 * _STATUS).replace(table.address, Int.of(_BUSY))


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
