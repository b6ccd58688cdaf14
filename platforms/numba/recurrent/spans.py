"""The recurrent product of a wide layer, in spans of units, so that a small batch reads only half of Wr at each step.

With a row or two, a step takes as long as reading Wr. But once some units of h are done, the rows of Wr that they meet
can serve two steps in one reading. So even steps go up through the spans, and odd steps go down:

                  units of the sums             even step   reads A for itself and the next step, and D for itself
    units of h₀   D  A  A  A                    odd step    reads B for itself and the next step, and D for itself
                  B  D  A  A
                  B  B  D  A
                  B  B  B  D

A sum is always (start + A + D) + B, with B summed apart, whether or not any of it was done ahead.
So its bits still depend on neither the batch, nor the step's number, nor the threads.
"""

from collections.abc import Iterator
from typing import NamedTuple

from nd.ops.recurrent.precision import Precision
from nd.ops.recurrent.recurrence import Sweep

from ..language import (
    Area,
    Bool,
    Int,
    Matrix,
    Pointer,
    Variable,
    choose,
    each,
    either,
    greatest,
    least,
    repeat_while,
    when,
)
from .weights import Gated

MOST_ROWS_AHEAD = 2
"""With more, a step is limited by its arithmetic."""

_SPAN_VECTORS = 8
_FEWEST_SPANS = 3


def span_for(sweep: Sweep, lanes: int) -> int:
    """The units in a span. All of them, for a narrow layer and for one whose h is not finished unit by unit."""
    is_whole = (
        sweep.projection or any(sweep.gate_gain) or sweep.cell_gain or not getattr(sweep.cell, "reset_after", True)
    )
    rounds_rows = sweep.coding or sweep.weight_precision is Precision.INT8
    span = _SPAN_VECTORS * lanes
    is_wide = any(sweep.Wr) and sweep.units >= _FEWEST_SPANS * span
    return span if is_wide and not is_whole and not rounds_rows else max(sweep.units, sweep.h_width, 1)


class Spans(NamedTuple):
    """One step's view of the scheme."""

    width: Int
    is_odd: Bool
    was_ahead: Bool
    """The step before did part of this one."""
    goes_ahead: Bool
    """Then the next step's sums follow this one's."""
    both_h: Matrix
    """h after an odd step, and then h after an even one."""
    below: Matrix
    """The B of an even step, and then that of an odd one."""

    def within(self, area: Area) -> Iterator[Area]:
        """The parts of an area that lie in one span each, in this step's order."""
        left, right = Variable(area.start), Variable(area.stop)
        with repeat_while(lambda: left.value < right.value):
            start, stop = Variable(left.value), Variable(right.value)
            with when(right.value > self.width):
                start.value = choose(self.is_odd, greatest(self._start_of(right.value - 1), left.value), left.value)
                stop.value = least(self._start_of(start.value) + self.width, right.value)
            yield Area(area.rows, start.value, stop.value)
            left.value = choose(self.is_odd, left.value, stop.value)
            right.value = choose(self.is_odd, start.value, right.value)

    def add_product(self, Wr: Gated, h0: Matrix, sums: Matrix, area: Area, scratch: Pointer) -> None:
        """sums += h0 @ Wr, for an area within one span."""
        depth, start = Wr.job.h_width, self._start_of(area.start)
        stop = least(start + self.width, depth)
        for is_alone in either(~self.was_ahead & ~self.goes_ahead):
            if is_alone:
                Wr.apply(h0, (0, depth), area, sums, sums, scratch, self.is_odd, apart=depth - stop)
            else:
                self._add_in_parts(Wr, h0, sums, area, scratch, start, stop)

    def _add_in_parts(
        self, Wr: Gated, h0: Matrix, sums: Matrix, area: Area, scratch: Pointer, start: Int, stop: Int
    ) -> None:
        job, rows, odd = Wr.job, area.rows, self.is_odd
        takes_both = ~odd & self.goes_ahead & (start > 0)
        with when(takes_both):
            Wr.apply(h0, (0, start), area._replace(rows=2 * rows), sums, sums, scratch, odd)
        Wr.apply(h0, (choose(takes_both | (odd & self.was_ahead), start, 0), stop), area, sums, sums, scratch, odd)

        with when(stop < job.h_width):
            below = self.below.from_(choose(odd, rows, 0))
            takes_both = odd & self.goes_ahead
            with when(odd | ~self.was_ahead):
                part = area._replace(rows=choose(takes_both, 2 * rows, rows))
                h, out = h0.unless(takes_both, self.both_h), below.unless(takes_both, self.below)
                Wr.apply(h, (stop, job.h_width), part, None, out, scratch, odd)
            for gate in each(0, len(Wr.gates)):
                total, summed_apart = sums.from_(0, gate * job.block), below.from_(0, gate * job.block)
                for at in area.places():
                    total[at] += summed_apart[at]

    def _start_of(self, unit: Int) -> Int:
        start = Variable(Int.of(0))
        with when(unit >= self.width):  # a narrow layer is spared the division
            start.value = unit - unit % self.width
        return start.value
