"""Which rows a job runs, and when. They are sorted longest first, so the live ones are always the first few."""

from ...language import Int, Number, Operand, Variable, each, least, repeat_while, when

ROW, LENGTH, FIRST_TIME = range(3)


class Schedule:
    """The table of a group of rows, in compiled code.

    For each row it holds the ROW's index in the batch, its LENGTH in steps, and the FIRST_TIME at which it reads x.
    """

    def __init__(self, table: Operand) -> None:
        self._table = table
        self.rows = table.size(0)

    def field(self, index: Number, field: int) -> Int:
        return self._table.at(index).word(field)

    def live(self, step: Number, at_most: Int) -> Int:
        """How many rows take this step, given that at most `at_most` do."""
        count, is_found = Variable(at_most), Variable(at_most.equals(0))
        with repeat_while(lambda: ~is_found.value):
            is_found.value = self.field(count.value - 1, LENGTH) > step
            with when(~is_found.value):
                count.value -= 1
                is_found.value = count.value.equals(0)
        return count.value

    def live_from(self, step: Int, at_least: Int) -> Int:
        """How many rows take this step, given that at least `at_least` do."""
        count = Variable(at_least)
        with repeat_while(
            lambda: (count.value < self.rows) & (self.field(least(count.value, self.rows - 1), LENGTH) > step)
        ):
            count.value += 1
        return count.value

    def taken_before(self, step: Int) -> Int:
        """How many steps all rows together take before this one."""
        total = Variable(Int.of(0))
        for index in each(0, self.rows):
            total.value += least(self.field(index, LENGTH), step)
        return total.value
