"""Threads that share each phase of one computation, in compiled code.

A phase is cut into a piece for each member. A member claims its own piece, so that its part of the weights stays in
its own cache, and then any piece that nobody has claimed. It waits only for pieces that are under way. So a member
that is late, or never gets a core, holds nobody up, as it would at a barrier.
"""

from collections.abc import Iterator

import numpy as np

from nd.constants import Array

from .language import (
    CACHE_LINE,
    Atomic,
    Int,
    Operand,
    Patience,
    Variable,
    choose,
    each,
    least,
    repeat_while,
    round_up,
    stage,
    when,
)


def new_tickets(size: int) -> Array:
    """The shared state of one run of a team: a counter for each piece, on cache lines of its own."""
    return np.zeros((size, 2 * CACHE_LINE // 8), np.int64)


class Team:
    """Every member must pass through the same phases, and write shared memory only inside them.

    In phase n a piece's ticket goes from 2n (free) to 2n + 1 (claimed) to 2n + 2 (done, and free for the next phase).
    """

    def __init__(self, tickets: Operand, member: Int) -> None:
        self._tickets, self._member, self.is_shared = tickets, member, tickets.present
        size = Variable(Int.of(1))
        with when(self.is_shared):
            size.value = tickets.size(0)
        self._size, self._free = size.value, Variable(Int.of(0))

    def share(self, count: Int) -> Iterator[tuple[Int, Int]]:
        """A phase over `count` columns: the start and stop of each piece that falls to this member."""
        width = Variable(count)
        with when(self.is_shared):
            width.value = round_up(round_up(count, self._size) // self._size, max(CACHE_LINE // 4, stage().lanes))
        for piece in self._pieces():
            start = piece * width.value
            with when(start < count):
                yield start, least(start + width.value, count)

    def once(self) -> Iterator[None]:
        """A phase that one member does alone."""
        for piece in self._pieces():
            with when(piece.equals(0)):
                yield

    def _pieces(self) -> Iterator[Int]:
        free = self._free.value
        for turn in each(self._member, self._member + self._size):
            piece = choose(turn < self._size, turn, turn - self._size)
            is_mine = Variable(~self.is_shared)
            with when(self.is_shared), when(self._ticket(piece).read().equals(free)):
                is_mine.value = self._ticket(piece).replace(free, free + 1)
            with when(is_mine.value):
                yield piece
                with when(self.is_shared):
                    self._ticket(piece).write(free + 2)
        self._free.value = free + 2
        with when(self.is_shared):
            for piece in each(0, self._size):
                self._wait(self._ticket(piece), free + 2)

    def _ticket(self, piece: Int) -> Atomic:
        return Atomic(self._tickets.at(piece))

    @staticmethod
    def _wait(ticket: Atomic, done: Int) -> None:
        patience = Patience()
        with repeat_while(lambda: ticket.read() < done):
            patience.wait()
