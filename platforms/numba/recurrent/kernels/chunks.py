"""Some consecutive steps, whose rows lie in a buffer one step after another."""

from ...language import Bool, Int, Number, Pointer, Variable, greatest, least, on_stack, repeat_while, select
from .schedule import Schedule

MOST_STEPS = 256


class Chunk:
    """`offsets` has the first row of each step, and then the number of rows."""

    def __init__(self, first: Int, steps: Int, offsets: Pointer) -> None:
        self.first, self.steps, self.offsets = first, steps, offsets

    @staticmethod
    def of_rows(rows: Int) -> "Chunk":
        """The one step of an array that has no time axis."""
        offsets = on_stack(16)
        for index, row in enumerate([Int.of(0), rows]):
            (offsets + 8 * index).write(row.code)
        return Chunk(Int.of(0), Int.of(1), offsets)

    def row(self, step: Number) -> Int:
        """Where a step starts, counting steps from the chunk's first."""
        return self.offsets.word(step)

    def rows(self, step: Int) -> Int:
        return self.row(step + 1) - self.row(step)


class Chunks:
    """Cuts the steps `start..stop` into chunks of at most so many rows, from the first or from the last."""

    def __init__(self, schedule: Schedule, start: Int, stop: Int, rows: Int, backward: bool) -> None:
        self._schedule, self._backward = schedule, backward
        self._capacity = greatest(schedule.rows, least(rows, MOST_STEPS))
        self._start, self._stop, self._live = Variable(start), Variable(stop), Variable(schedule.rows)
        self._taken = Variable(schedule.taken_before(stop if backward else start))
        if backward:
            self._live.value = Int.of(0)

    def remain(self) -> Bool:
        return self._start.value < self._stop.value

    def next(self) -> tuple[Chunk, Int]:
        """The next chunk, and how many rows all steps before it have."""
        first = self._find_first() if self._backward else self._start.value
        offsets, steps, total = on_stack(8 * (MOST_STEPS + 1)), Variable(Int.of(0)), Variable(Int.of(0))
        live = Variable(self._schedule.live(first, self._live.value))
        offsets.write(total.value.code)
        with repeat_while(lambda: (first + steps.value < self._stop.value) & self._fits(total.value + live.value)):
            steps.value += 1
            total.value += live.value
            (offsets + 8 * steps.value).write(total.value.code)
            live.value = self._schedule.live(first + steps.value, live.value)
        if self._backward:
            self._stop.value = first
            self._taken.value = taken = self._taken.value - total.value
        else:
            taken = self._taken.value
            self._start.value, self._live.value = first + steps.value, live.value
            self._taken.value += total.value
        return Chunk(first, steps.value, offsets), taken

    def _find_first(self) -> Int:
        first, total = Variable(self._stop.value), Variable(Int.of(0))
        self._live.value = self._schedule.live_from(first.value - 1, self._live.value)
        with repeat_while(lambda: (first.value > self._start.value) & self._fits(total.value + self._live.value)):
            first.value -= 1
            total.value += self._live.value
            self._live.value = self._schedule.live_from(select(first.value > 0, first.value - 1, 0), self._live.value)
        return first.value

    def _fits(self, rows: Int) -> Bool:
        return rows <= self._capacity
