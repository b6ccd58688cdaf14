"""A Step over the arrays of one call. This is what nd's own platforms run, for built-in cells and users' alike."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs

from nd.constants import Array

from ..recurrent.precision import Coding, Precision
from ..recurrent.recurrence import Schedule
from ..recurrent.views import Arrays, Gates, View
from .derivation import Backward, Leaves, backward_of
from .step import Step


class Weights(NamedTuple):
    """A matrix, as a View for each gate. `Sweep` defines the precisions and the two ways of coding."""

    gates: Gates
    precision: Precision = Precision.FULL
    scales: Gates = ()
    """With a `Coding`: those of the gates."""
    linear: Gates = ()
    """For weights of all eight bits: the gates' scales, and then their zero points."""

    @property
    def views(self) -> Gates:
        return self.gates + self.scales + self.linear

    @property
    def multiplies_integers(self) -> bool:
        return bool(self.scales or self.linear or self.precision.is_integer)


@attrs.frozen(kw_only=True)
class Recurrence(Schedule):
    """An input, or a first state, that is absent counts as zeros."""

    step: Step
    widths: tuple[int, ...]
    steps: Any  # T, which like B may be a SymInt
    rows: Any

    inputs: tuple[View, ...]  # [T, B, width], or [1, B, width] for all steps
    firsts: tuple[View, ...]  # [B, width]
    outputs: tuple[View, ...]  # [T, B, width]
    lasts: tuple[View, ...]  # [B, width]
    adds_to_output: bool = False  # the first already holds an earlier recurrence's result

    vectors: Sequence[Sequence[View | float]]
    """Each is the sum of these."""
    matrices: Sequence[Weights]
    coding: Coding | None = None
    """What a uint8 in an input, a state or an output stands for."""
    fixed: Leaves = frozenset()

    @property
    def extent(self) -> tuple[Any, Any]:
        return self.steps, self.rows

    @property
    def backward(self) -> Backward:
        return backward_of(self.step, self.fixed)

    def input_gradients(self, gradients: Arrays, cell_gradient: Array | None) -> list[Array | None]:
        """Where the gradient of each input is added. `cell_gradient` is that of a `Tape`."""
        targets = [view.of(gradients) for view in self.inputs]
        if cell_gradient is not None:
            targets[self.step.terms[self.step.handed("c offset")[0]].index] = cell_gradient
        return targets
