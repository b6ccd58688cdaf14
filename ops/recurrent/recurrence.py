"""The one computation behind every recurrent op: a cell swept over time."""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from typing import Any, cast

import attrs
import numpy as np

from nd._core.declaration import Op
from nd.call import Call
from nd.constants import Array

from .cells import Cell
from .precision import Coding, Precision
from .views import ABSENT, Arrays, Gates, View

__all__ = ["Order", "RecurrentOp", "Sweep", "sweeps_of"]


class Order(enum.Enum):
    """The times that a row of length L visits. A step's results are stored at the time it read."""

    FORWARD = "0 .. L-1"
    REVERSE = "L-1 down to 0"
    FROM_END = "T-1 down to T-L"


@attrs.frozen(kw_only=True)
class Schedule:
    """Which of the T times each of the B rows visits."""

    order: Order = Order.FORWARD
    lengths: View = ABSENT  # [B], or a scalar for every row
    elapsed: View = ABSENT  # a scalar: steps of `lengths` that earlier calls have taken
    keep_idle_state: bool = False  # a row of length 0 ends in its initial state, not in zeros

    @property
    def extent(self) -> tuple[Any, Any]:
        """T and B."""
        raise NotImplementedError

    @property
    def keeps_idle_state(self) -> bool:
        """Whether a row that takes no step ends in its initial state.

        Without lengths it does: only T = 0 leaves a row idle, and an empty chunk must leave a stream as it was.
        """
        return self.keep_idle_state or not self.lengths

    def row_lengths(self, arrays: Arrays) -> Array | None:
        """A new int64 vector with the steps that each row takes, in 0..T. None if all take T."""
        if not self.lengths:
            return None
        T, B = self.extent
        return np.full(B, np.minimum(steps_left(self.lengths.of(arrays), self.elapsed.of(arrays)), T))


@attrs.frozen(kw_only=True)
class Sweep(Schedule):
    """One cell, run in one direction, over Views of an op's arrays. `cells.py` has the equations.

    H is the number of units, and P the width of h, which is H unless there is a projection.

    `weight_precision` changes the products with Wx and Wr, for inference in float32:

    - float16: the weights are rounded to float16. The arithmetic stays float32.
    - int8: each column of Wx and of Wr becomes rint(w * 63 / max|column|), and each row that is multiplied by them
      (x, h₀, or the GRU's r * h₀) becomes rint(a * 127 / max|row|). The integer product is scaled back by both.
      A row or column of zeros gives zeros, and one with NaN or inf gives NaN. The h that is carried on is not rounded.
    - int16: the same, with rint(w * 32767 / ‖column‖) and rint(a * 32767 / ‖row‖), by the Euclidean norm.

    With a `coding`, x and h0 hold uint8 codes, and Wx and Wr hold int8 that stand for weight / `weight_scales`.
    h is rounded to the value of a code after every step. The outputs h and h_last hold codes if they are uint8, and
    those values if they are float32. Wherever there would be zeros, there is the code of zero.

    With `Wx_coding` and `Wr_coding`, Wx and Wr hold 8-bit integers that stand for (weight - zero point) * scale, and
    each row that is multiplied by them is quantised as by DynamicQuantizeLinear. Only nd's own platforms get these.
    """

    cell: Cell

    x: View  # [T, B, I]; without Wx it holds the gates' sums side by side, in the order `x_gates`
    x_gates: str = ""
    mask: View = ABSENT  # [B, I]
    h0: View = ABSENT  # [B, P]
    c0: View = ABSENT  # [B, H]

    # Only nd's own platforms get these two.
    resets: View = ABSENT  # [T, B] of bool: where it holds, the row's state is zeroed before that step
    recurrent_mask: View = ABSENT  # [B, P]: multiplies h₀ in its product with Wr

    Wx: Gates = ()  # [I, H] each
    Wr: Gates = ()  # [P, H] each
    b: Gates = ()  # [H] each
    br: Gates = ()  # [H] each; GRU and plain RNN
    peepholes: Gates = ()  # [H] each, for i, f and o
    projection: View = ABSENT  # [H, P]
    gate_gain: Gates = ()  # [H] each
    cell_gain: View = ABSENT  # [H]
    cell_bias: View = ABSENT  # [H]

    weight_precision: Precision = Precision.FULL
    coding: Coding | None = None
    weight_scales: Gates = ()  # [H] each; with a coding
    Wx_coding: Gates = ()  # [H] each: the gates' scales, and then their zero points
    Wr_coding: Gates = ()

    # Outputs. A time that a row does not visit is never written, and holds zeros.
    h: View = ABSENT  # [T, B, P]
    adds_to_h: bool = False  # h already holds an earlier sweep's result
    c: View = ABSENT  # [T, B, H]
    squashed: View = ABSENT  # [T, B, H]
    gates: Gates = ()  # [T, B, H] each, after their activations
    h_last: View = ABSENT  # [B, P]
    c_last: View = ABSENT  # [B, H]

    @property
    def units(self) -> int:
        return self.Wx[0].shape[1] if self.Wx else self.x.shape[2] // len(self.cell.gates)

    @property
    def h_width(self) -> int:
        return self.projection.shape[1] if self.projection else self.units

    @property
    def multiplies_integers(self) -> bool:
        return bool(self.coding or self.Wx_coding or self.weight_precision.is_integer)

    @property
    def extent(self) -> tuple[Any, Any]:
        return self.x.shape[0], self.x.shape[1]


def steps_left(lengths: Array, elapsed: Array | None) -> Array:
    """`lengths - elapsed` as int64, from whole numbers of any dtype, and never below 0."""
    left = lengths.astype(np.float64) - (0 if elapsed is None else float(elapsed))
    return np.asarray(np.minimum(np.maximum(left, 0), 2**62), np.int64)


class RecurrentOp(Op):
    """An op that is one or more Sweeps. Platforms register for this class, so a new variant needs no kernel."""

    @property
    def why_no_gradient(self) -> str | None:
        """Why the op has no gradient under these attributes, or None if it has one."""
        return None

    def sweeps(self, given: Mapping[str, View], made: Mapping[str, View]) -> Sequence[Sweep]:
        """The computation, over a View of each input and each output by name."""
        raise NotImplementedError


def sweeps_of(call: Call) -> Sequence[Sweep]:
    """The Sweeps of a concrete call. Their Views index the call's inputs, followed by the outputs that it makes."""
    return cast(RecurrentOp, call.op).sweeps(*views_of(call))


def views_of(call: Call) -> tuple[dict[str, View], dict[str, View]]:
    """A View of each input and of each output, by name."""
    inputs = zip(call.input_names, call.inputs, strict=True)
    given = {name: View(at, cast(Any, spec.shape)) if spec else ABSENT for at, (name, spec) in enumerate(inputs)}
    made = {name: View(at, cast(Any, spec.shape)) for at, (name, spec) in enumerate(call.outputs.items(), len(given))}
    return given, dict.fromkeys(call.declared_outputs, ABSENT) | made
