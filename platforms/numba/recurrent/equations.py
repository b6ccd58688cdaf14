"""A cell's forward equations are written once, and emitted in up to three ways that give the same bits.

Most cells have sigmoid gates, tanh elsewhere, and nothing that needs a whole row. For these usual ones an activation
is computed where its value is used, and stored only if someone wants it. For any other cell it is a pass of its own,
which chooses the function outside its loop.
"""

from collections.abc import Callable, Iterator

import attrs

from ..language import Area, Matrix, Place, Vector, either
from .activations import Setting, activate
from .step import Formula, ForwardStep

_ROWS_AHEAD = 3
"""Fetched ahead: a large batch's lines have left the cache, and lie too far apart for the CPU to foresee."""


def equations_for(step: ForwardStep, area: Area) -> Iterator["Equations"]:
    for is_usual in either(step.job.is_usual):
        for keeps in either(step.job.keeps_gates) if is_usual else [True]:
            yield Equations(step, area, is_usual, keeps)


@attrs.frozen
class Equations:
    step: ForwardStep
    area: Area
    is_usual: bool
    keeps_gates: bool

    def gate(
        self,
        setting: Setting,
        block: int,
        total: Formula,
        value: Matrix,
        adjust: Callable[[Matrix], None] | None = None,
    ) -> Formula:
        """The activation of a gate's sum. `adjust` changes the sums in place, for a cell that is not usual."""

        def fetching_ahead(at: Place) -> Vector:
            if block % 2 == 0 and not self.step.is_lone:  # two interleaved gates share a cache line
                self.step.from_x[block].at(*_ahead(at)).prefetch()
            return total(at)

        if self.is_usual:
            return self._usual(setting, fetching_ahead, value)
        sums = value.unless(self.step.job.saves_sums, self.step.sums[block])
        self.store(sums, fetching_ahead)
        if adjust:
            adjust(sums)
        return self.activated(setting, sums, value)

    def activated(self, setting: Setting, argument: Matrix, value: Matrix) -> Formula:
        if self.is_usual:
            return self._usual(setting, argument.__getitem__, value)
        activate(setting, value, argument, self.area)
        return value.__getitem__

    def store(self, matrix: Matrix, formula: Formula) -> None:
        for at in self.area.places():
            self._put(matrix, at, formula(at))

    def _usual(self, setting: Setting, argument: Formula, kept: Matrix) -> Formula:
        def formula(at: Place) -> Vector:
            value = setting.usual(argument(at))
            if self.keeps_gates:
                self._put(kept, at, value)
            return value

        return formula

    def _put(self, matrix: Matrix, at: Place, value: Vector) -> None:
        if self.keeps_gates:
            matrix.at(*_ahead(at)).prefetch()
        matrix[at] = value


def _ahead(at: Place) -> Place:
    return at[0] + _ROWS_AHEAD, at[1]
