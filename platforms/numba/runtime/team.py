"""Threads that share each phase of one computation, in compiled code.

A phase is cut into a tile for each member. A member claims its own tile, so that its part of the weights stays in
its own cache, and then any tile that nobody has claimed. It waits only for tiles that are under way. So a member
that is late, or never gets a core, holds nobody up, as it would at a barrier.
"""

from collections.abc import Iterator

import numpy as np

from nd.constants import Array

from ..language import (
    CACHE_LINE,
    NO,
    Atomic,
    Backoff,
    Int,
    Operand,
    Variable,
    context,
    each,
    least,
    repeat_while,
    round_up,
    select,
    when,
)


def new_tickets(size: int) -> Array:
    """The shared state of one run of a team: a counter for each tile, on cache lines of its own."""
    return np.zeros((size, 2 * CACHE_LINE // 8), np.int64)


class Team:
    """One member's view of its team. All must pass through the same phases, and write shared memory only inside them.

    In phase n a tile's ticket goes from 2n (free) to 2n + 1 (claimed) to 2n + 2 (done, and free for the next phase).
    A member claims its own tile of the next phase as it finishes this one, which spares the cache line a journey
    between cores. It gives that claim up before it gives up its core.
    """

    def __init__(self, tickets: Operand, member: Int) -> None:
        self._tickets, self._member, self.is_shared = tickets, member, tickets.present
        size = Variable(Int.of(1))
        with when(self.is_shared):
            size.value = tickets.size(0)
        self._size, self._free = size.value, Variable(Int.of(0))
        self._holds_own = Variable(NO)

    def share(self, count: Int) -> Iterator[tuple[Int, Int]]:
        """Emit a phase over `count` columns, yielding the start and stop of each tile that this member claims."""
        width = Variable(count)
        with when(self.is_shared):
            width.value = round_up(round_up(count, self._size) // self._size, max(CACHE_LINE // 4, context().lanes))
        for tile in self._tiles():
            start = tile * width.value
            with when(start < count):
                yield start, least(start + width.value, count)

    def once(self) -> Iterator[None]:
        """Emit a phase that one member does alone, while the others wait."""
        for tile in self._tiles():
            with when(tile.equals(0)):
                yield

    def _tiles(self) -> Iterator[Int]:
        """Yield each tile that this member claims, and then wait until all tiles of the phase are done."""
        free = self._free.value
        for turn in each(self._member, self._member + self._size):
            tile, is_own = select(turn < self._size, turn, turn - self._size), turn.equals(self._member)
            is_mine = Variable(~self.is_shared | (is_own & self._holds_own.value))
            with when(~is_mine.value), when(self._ticket(tile).read().equals(free)):
                is_mine.value = self._ticket(tile).compare_exchange(free, free + 1)
            with when(is_mine.value):
                yield tile
                with when(self.is_shared):
                    self._holds_own.value |= is_own
                    self._ticket(tile).write(free + select(is_own, 3, 2))
        self._free.value = free + 2
        with when(self.is_shared):
            for tile in each(0, self._size):
                self._wait(self._ticket(tile), free + 2)

    def _ticket(self, tile: Int) -> Atomic:
        return Atomic(self._tickets.at(tile))

    def _wait(self, ticket: Atomic, done: Int) -> None:
        backoff = Backoff()
        with repeat_while(lambda: ticket.read() < done):
            with when(backoff.is_yielding & self._holds_own.value):
                self._ticket(self._member).write(done)
                self._holds_own.value = NO
            backoff.wait()


class Solo:
    """Stands in for a Team in a kernel that only one thread ever runs."""

    is_shared = NO

    def share(self, count: Int) -> Iterator[tuple[Int, Int]]:
        with when(count > 0):
            yield Int.of(0), count

    def once(self) -> Iterator[None]:
        yield
