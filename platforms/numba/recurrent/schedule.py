"""Which rows a job runs, and when. They are sorted longest first, so the live ones are always the first few."""

from collections.abc import Sequence

import numpy as np

from nd.constants import Array
from nd.ops.recurrent.recurrence import Order

from ..language import Int, Number, Operand, Variable, each, least, repeat_while, when

ROW, LENGTH, FIRST_TIME = range(3)


def schedules(order: Order, steps: int, lengths: Array, groups: int) -> Sequence[Array]:
    """The rows in so many groups of about equal work. Each has a line of ROW, LENGTH and FIRST_TIME for a row."""
    rows = np.argsort(-lengths, kind="stable")
    table = np.empty((len(rows), 3), np.int64)
    table[:, ROW], table[:, LENGTH] = rows, lengths[rows]
    table[:, FIRST_TIME] = (
        0 if order is Order.FORWARD else table[:, LENGTH] - 1 if order is Order.REVERSE else steps - 1
    )
    if groups == 1:
        return [table]
    if table[0, LENGTH] == table[-1, LENGTH]:
        return np.array_split(table, groups)  # neighbours stay together, so threads write to different cache lines
    return [table[group::groups] for group in range(groups)]


class Schedule:
    """A group, as compiled code reads it."""

    def __init__(self, table: Operand) -> None:
        self._table = table
        self.rows = table.size(0)

    def field(self, line: Number, field: int) -> Int:
        return self._table.at(line).word(field)

    def live(self, step: Number, at_most: Int) -> Int:
        """How many rows take this step."""
        count, is_found = Variable(at_most), Variable(at_most.equals(0))
        with repeat_while(lambda: ~is_found.value):
            is_found.value = self.field(count.value - 1, LENGTH) > step
            with when(~is_found.value):
                count.value -= 1
                is_found.value = count.value.equals(0)
        return count.value

    def taken_before(self, step: Int) -> Int:
        """How many steps all rows together take before this one."""
        total = Variable(Int.of(0))
        for line in each(0, self.rows):
            total.value += least(self.field(line, LENGTH), step)
        return total.value
