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
from typing import Any

import numpy as np

from nd._core import startup

from ...language import (
    TARGET,
    Area,
    Bool,
    Int,
    Matrix,
    Pointer,
    Variable,
    context,
    each,
    greatest,
    least,
    repeat_while,
    select,
    when,
)
from ...runtime.team import Solo, Team
from .weights import Columns, GateWeights

MOST_PAIRED_ROWS = 2
"""Steps are paired for at most this many rows. With more, a step is limited by its arithmetic."""

# Spans are sized in bytes, for each D to fit the nearest cache. They fix the order of sums, so no cache size enters.
_GRAIN = min(TARGET.vector_bytes, 32)
_NARROW_BYTES = 12 * _GRAIN  # of a row of units
_SPAN_BYTES = 16 * _GRAIN  # over all gates together

_FAR_WEIGHTS = 320 * 1024
"""From this many weights in Wr, a team's shares exceed its cores' caches, and it pays to synchronise at every span."""


def pairs_in_a_team(gates: int, units: int) -> bool:
    """Whether Wr is so large that steps are paired even when several threads share them."""
    return gates * units * units >= _FAR_WEIGHTS


def is_narrow(dtype: np.dtype[Any], units: int) -> bool:
    """Whether a layer has so few units that they are one span."""
    return units * dtype.itemsize < _NARROW_BYTES


def span_for(dtype: np.dtype[Any], gates: int, units: int) -> int:
    """The units in a span, which are all of them for a narrow layer."""
    if is_narrow(dtype, units):
        return max(units, 1)
    vectors = max(_SPAN_BYTES // TARGET.vector_bytes // max(gates, 2), 1)
    return vectors * TARGET.lanes(dtype) * (2 if pairs_in_a_team(gates, units) else 1)


@startup.frozen
class Spans:
    """Computes h₀ @ Wr span by span, with each step reading all of Wr for itself."""

    width: Int
    products: Matrix
    scratch: Pointer

    def tiles(self, team: Team | Solo, columns: Int, is_odd: Bool) -> Iterator[tuple[Int, Int]]:
        """Emit a phase of the team, yielding the start and stop of each tile of units that this member claims."""
        return team.share(columns)

    def through(self, Wr: GateWeights, h0: Matrix, tile: Area, is_odd: Bool) -> Iterator[tuple[Area, list[Columns]]]:
        """Yield each span of a tile, with its part of h₀ @ Wr by gate. The caller then finishes the span's h."""
        depth, left, right = Wr.depth, Variable(tile.start), Variable(tile.stop)
        with repeat_while(lambda: left.value < right.value):
            start, stop, below = Variable(left.value), Variable(right.value), Variable(Int.of(0))
            with when(self.width < depth):  # a narrow layer is spared the division
                first = select(is_odd, right.value - 1, left.value) // self.width * self.width
                start.value, stop.value = greatest(first, left.value), least(first + self.width, right.value)
                below.value = greatest(depth - first - self.width, 0)
            area = Area(tile.rows, start.value, stop.value)
            # All spans use the same memory, which stays in cache.
            product = self.products.from_(0, (tile.start - area.start) * Wr.weights.spread)
            Wr.apply(h0, area, product, self.scratch, backwards=is_odd, apart=below.value)
            yield area, Wr.by_gate(product)
            left.value, right.value = select(is_odd, left.value, area.stop), select(is_odd, area.start, right.value)


@startup.frozen
class PairedSpans(Spans):
    """Spans in which each step does part of the next one's product. h must follow h₀ in memory, and Wr be interleaved.

    `products` has A + D for an even step and the odd one after it, and `below` has B for an odd step and the even one.
    """

    below: Matrix
    is_first: Bool
    is_shared: Bool
    """In a team every span is a phase, and the odd step reads its own D, as no member has a span's whole h in time."""

    def tiles(self, team: Team | Solo, columns: Int, is_odd: Bool) -> Iterator[tuple[Int, Int]]:
        for start, stop in _in_turn(Int.of(0), columns, select(self.is_shared, self.width, columns), is_odd):
            for left, right in team.share(stop - start):
                yield start + left, start + right

    def through(self, Wr: GateWeights, h0: Matrix, tile: Area, is_odd: Bool) -> Iterator[tuple[Area, list[Columns]]]:
        depth, rows, gates = Wr.depth, tile.rows, Wr.gates
        total, below = self.products.from_(select(is_odd, rows, 0)), self.below.from_(select(is_odd, 0, rows))
        for left, right in _in_turn(tile.start, tile.stop, self.width, is_odd):
            start = left // self.width * self.width
            stop = least(start + self.width, depth)
            area, both = Area(rows, left, right), Area(2 * rows, left, right)
            with when(~is_odd & (start > 0)):
                Wr.apply_in_part(h0, (0, start), both, self.products)
            with when(~is_odd | self.is_shared):
                Wr.apply_in_part(h0, (start, stop), area, total, adds=start > 0)
            with when(stop < depth):
                with when(is_odd | self.is_first):
                    Wr.apply_in_part(h0, (stop, depth), both._replace(rows=select(is_odd, 2, 1) * rows), below)
                for row, unit in area.places():
                    for gate in range(gates):
                        at = (row, unit * gates + gate * context().lanes)
                        total[at] += below[at]
            yield area, [Columns(total.from_(0, gate * context().lanes), gates) for gate in range(gates)]
            with when(~is_odd & ~self.is_shared):
                Wr.apply_in_part(h0.from_(rows), (start, stop), area, self.products.from_(rows), adds=start > 0)


def _in_turn(start: Int, stop: Int, width: Int, is_odd: Bool) -> Iterator[tuple[Int, Int]]:
    """Loop over `start..stop` in parts of this width: upward on an even step, and downward on an odd one."""
    last = (stop - start - 1) // width * width
    for passed in each(0, stop - start, width):
        left = start + select(is_odd, last - passed, passed)
        yield left, least(left + width, stop)
