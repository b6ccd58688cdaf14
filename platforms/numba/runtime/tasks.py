"""Calls of kernels, written in a table from which threads take them without the GIL.

A task goes in slices, one thread at a time, and a thread always takes the free task that has most slices left.
Cores often differ in speed, by design or because of their neighbours. So a thread that falls behind leaves its task
to the one that is ahead, and takes that one's. Then they finish together, and no task need be made smaller.
"""

import array
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..language import (
    NO,
    YES,
    Atomic,
    Backoff,
    Bool,
    Int,
    Pointer,
    Variable,
    call_with_words,
    each,
    either,
    greatest,
    least,
    repeat_while,
    select,
    when,
)
from .loader import addresses

_STATE, _SLICES, _ROUTINE, _FIRST, _LAST, _SLICE, _MEMBER, _COUNT, _ARGUMENTS = range(9)
_MOST_ARGUMENTS = 16
_ENTRY_WORDS = _ARGUMENTS + _MOST_ARGUMENTS
_UNSEEN = 2**62
_BYTES_CONTENTS = bytes.__basicsize__ - 1


class Task(NamedTuple):
    """`kernel(*arguments, start, stop, member)` for each slice of `first..last`. It may leave the last three out."""

    kernel: Callable[..., None]
    arguments: tuple[Any, ...]
    """An array, or a tuple of them, that differs from run to run is a function of what the run is given."""
    first: int = 0
    last: int = 0
    slice: int = 1
    """Negative to go from the end."""
    member: int = 0
    """Any but 0 only joins the team of another task, so nobody waits for it."""


class Table:
    """Tasks for so many threads, ready to be run any number of times."""

    def __init__(self, tasks: Sequence[Task], threads: int) -> None:
        self.threads = min(threads, len(tasks))
        self._tasks, self._words = tasks, array.array("q", [len(tasks)])
        self._blanks: dict[Callable[[Any], object], list[int]] = {}
        for kernel, arguments, first, last, size, member in tasks:
            slices = -((first - last) // abs(size)) or 1
            self._words.extend([2 * slices, slices, addresses[kernel], first, last, size, member, len(arguments)])
            for argument in arguments:
                if callable(argument):
                    self._blanks.setdefault(argument, []).append(len(self._words))
                self._words.append(as_word(argument))
            self._words.frombytes(bytes(8 * (_MOST_ARGUMENTS - len(arguments))))

    def copy(self, given: object) -> tuple[int, object]:
        """For one run: the address of the table, and all that must live while a thread can read it."""
        words = self._words[:]
        alive: list[object] = [self, words, given]
        for make, places in self._blanks.items():
            alive.append(made := make(given))
            for place in places:
                words[place] = id(made)
        return words.buffer_info()[0], alive


def as_word(argument: Any) -> int:
    """As `Routine.run` passes it."""
    if isinstance(argument, bytes):
        return id(argument) + _BYTES_CONTENTS
    return int(argument) if isinstance(argument, int | np.integer) else id(argument)


class _Entry:
    """A task in compiled code. Its state is twice the number of slices left, and one more while a thread is in one."""

    def __init__(self, table: Pointer, index: Int) -> None:
        self._start = table + 8 + index * (8 * _ENTRY_WORDS)
        self.state, self.field = Atomic(self._start), self._start.word

    def run_slice(self, left: Int) -> None:
        first, last, size, count = map(self.field, (_FIRST, _LAST, _SLICE, _COUNT))
        length = greatest(size, 0 - size)
        start = first + length * select(size < 0, left - 1, self.field(_SLICES) - left)
        words = [self.field(_ARGUMENTS + place) for place in range(_MOST_ARGUMENTS)]
        for after, value in enumerate([start, least(start + length, last), self.field(_MEMBER)]):
            words = [select((count + after).equals(place), value, word) for place, word in enumerate(words)]
        call_with_words(Pointer.to(self.field(_ROUTINE)), words)


class _Scan:
    """One look at every task, from `own` onward."""

    def __init__(self, table: Pointer, own: Int, is_offered: Bool) -> None:
        count, none = table.word(), Int.of(0)
        best, most_free, least_busy, is_unfinished = Variable(own), Variable(none), Variable(none), Variable(NO)
        for turn in each(select(is_offered, 1, 0), count):
            index = (own + turn) % count
            entry = _Entry(table, index)
            state = entry.state.read()
            left, is_needed = state // 2, entry.field(_MEMBER).equals(0)
            is_unfinished.value |= is_needed & (left > 0)
            for is_free in either((state % 2).equals(0)):
                if is_free:
                    best.value = select(left > most_free.value, index, best.value)
                    most_free.value = greatest(left, most_free.value)
                else:
                    with when(is_needed):
                        least_busy.value = select(least_busy.value > 0, least(left, least_busy.value), left)
        self.best, self.most_free = best.value, most_free.value
        self.least_busy, self.is_unfinished = least_busy.value, is_unfinished.value


def run_tasks(table: Pointer, thread: Int) -> None:
    """Take slices until every task that is needed is done. A thread starts on the task of its own number."""
    own, backoff = Variable(thread % table.word()), Backoff()
    is_offered, goes_on = Variable(NO), Variable(YES)
    least_gap = Variable(Int.of(_UNSEEN))  # by which `own` has trailed another task, since this thread took it
    with repeat_while(lambda: goes_on.value):
        seen = _Scan(table, own.value, is_offered.value)
        entry, left = _Entry(table, seen.best), seen.most_free
        is_own, offers = seen.best.equals(own.value), Variable(NO)
        with when(is_own & (seen.least_busy > 0)):
            gap = greatest(left - seen.least_busy, 0)
            least_gap.value = least(least_gap.value, gap)
            # Changing over costs a wait, and once is enough if it comes halfway.
            offers.value = (gap >= least_gap.value + 2) & (left + seen.least_busy <= entry.field(_SLICES))
        goes_on.value = seen.is_unfinished | is_offered.value
        is_offered.value = (offers.value | is_offered.value) & (seen.least_busy > 0)
        with (
            when(seen.is_unfinished & (left > 0) & ~offers.value),
            when(entry.state.compare_exchange(2 * left, 2 * left + 1)),
        ):
            entry.run_slice(left)
            entry.state.write(2 * left - 2)
            least_gap.value = select(is_own, least_gap.value, _UNSEEN)
            own.value, is_offered.value = seen.best, NO
            backoff.reset()
        backoff.wait()
