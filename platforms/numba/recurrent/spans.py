"""The recurrent product of a wide layer, in spans of units, so that a small batch reads only half of Wr at each step.

With a row or two, a step takes as long as reading Wr. But once some units of h are done, the rows of Wr that they meet
can serve two steps in one reading. So even steps go up through the spans, and odd steps go down:

                  units of the sums             even step   reads A for itself and the next step
    units of h₀   D  A  A  A                    odd step    reads B for itself and the next step
                  B  D  A  A
                  B  B  D  A
                  B  B  B  D

Each D is read by the even step, for itself and then, while it is in the nearest cache, for the next.
A sum is always (A + D) + B, with B summed apart, whether or not any of it was done ahead.
So its bits still depend on neither the batch, nor the step's number, nor the threads.
"""

from collections.abc import Iterator
from typing import NamedTuple

from nd.ops.recurrent.precision import Precision
from nd.ops.recurrent.recurrence import Sweep

from ..language import Area, Bool, Int, Matrix, Pointer, Variable, choose, either, greatest, least, repeat_while, when
from .weights import Gated, GateProduct

MOST_ROWS_AHEAD = 2
"""With more, a step is limited by its arithmetic."""

NARROW_VECTORS = 12
"""A layer with fewer vectors of units is one span."""

_SPAN_VECTORS = 16  # of all gates together


def span_for(sweep: Sweep, lanes: int) -> int:
    """The units in a span. All of them, for a narrow layer and for one whose h is not finished unit by unit."""
    is_whole = (
        sweep.projection or any(sweep.gate_gain) or sweep.cell_gain or not getattr(sweep.cell, "reset_after", True)
    )
    rounds_rows = sweep.coding or sweep.weight_precision is Precision.INT8
    is_wide = any(sweep.Wr) and sweep.units >= NARROW_VECTORS * lanes
    if is_wide and not is_whole and not rounds_rows:
        return _SPAN_VECTORS // max(len(sweep.Wr), 2) * lanes
    return max(sweep.units, sweep.h_width, 1)


class Spans(NamedTuple):
    """One step's view of the scheme. Each Matrix has the rows of an even step, and then those of an odd one."""

    width: Int
    is_odd: Bool
    was_ahead: Bool
    """The step before did part of this one."""
    goes_ahead: Bool
    entering: Matrix
    """h₀."""
    products: Matrix
    below: Matrix
    """B."""

    def through(self, Wr: Gated, h0: Matrix, piece: Area, scratch: Pointer) -> Iterator[tuple[Area, list[GateProduct]]]:
        """Each span of a piece, with its part of h0 @ Wr. The caller then finishes the span's h."""
        depth, odd, rows = Wr.job.h_width, self.is_odd, piece.rows
        for area in self._within(piece):
            start = self._start_of(area.start)
            stop = least(start + self.width, depth)
            product = Variable(self.products.at(choose(odd, rows, 0)))
            own = Matrix(product.value, self.products.stride)
            for is_alone in either(~self.was_ahead & ~self.goes_ahead):
                if not is_alone:
                    self._in_parts(Wr, h0, own, area, scratch, start, stop)
                    continue
                product.value = self.products.start
                for recurs in either(Wr.header.present):
                    if recurs:  # all spans use the same memory, which stays in cache
                        product.value = self.products.at(0, (piece.start - area.start) * Wr.weights.spread)
                        shared = Matrix(product.value, own.stride)
                        Wr.apply(h0, (0, depth), area, shared, scratch, backwards=odd, apart=depth - stop)
                    else:
                        self.products.clear(area)
            yield area, Wr.by_gate(Matrix(product.value, own.stride))
            with when(self.goes_ahead & ~odd):
                Wr.apply(self.entering.from_(rows), (start, stop), area, self.products.from_(rows), scratch, start > 0)

    def _in_parts(
        self, Wr: Gated, h0: Matrix, own: Matrix, area: Area, scratch: Pointer, start: Int, stop: Int
    ) -> None:
        depth, rows, odd = Wr.job.h_width, area.rows, self.is_odd
        with when(~odd | ~self.was_ahead):
            takes_both = ~odd & self.goes_ahead & (start > 0)
            with when(takes_both):
                Wr.apply(self.entering, (0, start), area._replace(rows=2 * rows), self.products, scratch)
            Wr.apply(h0, (choose(takes_both, start, 0), stop), area, own, scratch, takes_both)

        with when(stop < depth):
            below = self.below.from_(choose(odd, rows, 0))
            takes_both = odd & self.goes_ahead
            with when(odd | ~self.was_ahead):
                part = area._replace(rows=choose(takes_both, 2 * rows, rows))
                h, out = h0.unless(takes_both, self.entering), below.unless(takes_both, self.below)
                Wr.apply(h, (stop, depth), part, out, scratch)
            pairs = list(zip(Wr.by_gate(own), Wr.by_gate(below), strict=True))
            for at in area.places():
                for total, summed_apart in pairs:
                    total.at(*at).store(total(at) + summed_apart(at))

    def _within(self, area: Area) -> Iterator[Area]:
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

    def _start_of(self, unit: Int) -> Int:
        start = Variable(Int.of(0))
        with when(unit >= self.width):  # a narrow layer is spared the division
            start.value = unit - unit % self.width
        return start.value
