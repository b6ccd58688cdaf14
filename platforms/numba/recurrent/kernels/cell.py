"""What the driver asks of a cell."""

from collections.abc import Sequence
from typing import ClassVar

from nd.ops.recurrent.recurrence import Sweep
from nd.ops.recurrent.views import ABSENT, Gates, View

from .step import BackwardStep, Chunk, ForwardStep

Slot = Sequence[View | float]
"""The arrays and numbers whose sum is one of a cell's vectors, such as a gate's bias."""


class CellKernel:
    """The equations of one cell of `ops/recurrent/cells.py`, and how its values are laid out in blocks."""

    gate_blocks: ClassVar[tuple[int, ...]]
    """For each of the Sweep's gates, the block that holds its sum. A block is H columns, padded to whole vectors."""
    sum_blocks: ClassVar[int]
    """How many blocks `BackwardStep.deltas` has."""
    has_cell_state: ClassVar[bool] = False
    reads_x: ClassVar[bool] = False
    """Whether its equations use x itself, and not only the product with Wx."""
    gradient_blocks: ClassVar[int] = 1
    """How many blocks `BackwardStep.d_states` has. The first is dc."""

    @staticmethod
    def vectors(sweep: Sweep) -> list[Slot]:
        """What each block of `CellStep.vectors` holds: first the gates' biases, then any others of the cell's."""
        raise NotImplementedError

    @staticmethod
    def state_blocks(sweep: Sweep) -> int:
        """How many blocks `CellStep.states` needs."""
        raise NotImplementedError

    @staticmethod
    def forward(step: ForwardStep) -> None:
        """Emit one step: compute the new state from x @ Wx and the old state, and store the outputs."""
        raise NotImplementedError

    @staticmethod
    def backward(step: BackwardStep) -> None:
        """Emit one step's gradient: fill `deltas`, and turn dh and dc into the gradients of h₀ and c₀."""
        raise NotImplementedError

    @staticmethod
    def add_weight_gradients(chunk: Chunk) -> None:
        """Add a chunk's share to the gradient of every matrix but Wx, which the driver handles."""


def every(gates: Gates, count: int) -> Gates:
    """The gates' views, or `count` absent ones if the op has none."""
    return gates or (ABSENT,) * count
