"""A cell's forward equations are written once, and emitted in up to three ways that give the same bits.

Most cells have the default activations (sigmoid gates, tanh elsewhere), and no coupled gates or normalisation. Then an
activation is computed where its value is used, and stored only if the caller or the backward pass wants it. Otherwise
each activation is a pass of its own, which chooses the function outside its loop.
"""

from collections.abc import Callable, Iterator

import attrs

from ...language import Area, Matrix, Place, Vector, either, select
from .activations import Setting, activate
from .step import Formula, ForwardStep

_ROWS_AHEAD = 3
"""How many rows ahead to prefetch. In a large batch they have left the cache, and the CPU cannot foresee them."""


def equations_for(step: ForwardStep, area: Area) -> Iterator["Equations"]:
    """Emit the loop's body once for each of the three ways. The job's flags pick one at run time."""
    for has_default_activations in either(step.job.has_default_activations):
        for keeps in either(step.job.keeps_gates) if has_default_activations else [True]:
            yield Equations(step, area, has_default_activations, keeps)


@attrs.frozen
class Equations:
    """Emits a cell's activations and stores over one area, in one of the three ways."""

    step: ForwardStep
    area: Area
    has_default_activations: bool
    keeps_gates: bool

    def gate(
        self,
        setting: Setting,
        block: int,
        total: Formula,
        value: Matrix,
        adjust: Callable[[Matrix], None] | None = None,
    ) -> Formula:
        """The activation of a gate's sum, kept in `value` where needed.

        `adjust` changes the sums in place first. With the default activations it is not called.
        """

        def fetching_ahead(at: Place) -> Vector:
            if block % 2 == 0 and not self.step.is_single_row:  # two interleaved gates share a cache line
                self.step.from_x[block].at(*_ahead(at)).prefetch()
            return total(at)

        if self.has_default_activations:
            return self._inlined(setting, fetching_ahead, value)
        sums = select(self.step.job.saves_sums, self.step.sums[block], value)
        self.store(sums, fetching_ahead)
        if adjust:
            adjust(sums)
        return self.activated(setting, sums, value)

    def activated(self, setting: Setting, argument: Matrix, value: Matrix) -> Formula:
        """The activation of `argument`, kept in `value` where needed."""
        if self.has_default_activations:
            return self._inlined(setting, argument.__getitem__, value)
        activate(setting, value, argument, self.area)
        return value.__getitem__

    def store(self, matrix: Matrix, formula: Formula) -> None:
        """Emit a loop that fills the area of the matrix from the formula."""
        for at in self.area.places():
            self._put(matrix, at, formula(at))

    def _inlined(self, setting: Setting, argument: Formula, kept: Matrix) -> Formula:
        def formula(at: Place) -> Vector:
            value = setting.default(argument(at))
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
