"""What the driver asks of a cell."""

from collections.abc import Sequence
from typing import ClassVar

from nd.ops.recurrent.recurrence import Sweep
from nd.ops.recurrent.views import ABSENT, Gates, View

from .step import BackwardStep, Chunk, ForwardStep

Slot = Sequence[View | float]
"""One block of a cell's vectors: the sum of these."""


class CellKernel:
    """The equations of one cell of `ops/recurrent/cells.py`, and how its values are laid out in blocks."""

    gate_blocks: ClassVar[tuple[int, ...]]
    """The block of the sums that holds each of the Sweep's gates."""
    sum_blocks: ClassVar[int]
    """Of the deltas."""
    has_cell_state: ClassVar[bool] = False
    reads_x: ClassVar[bool] = False
    """Whether its equations use x itself, and not only the product with Wx."""
    gradient_blocks: ClassVar[int] = 1
    """Of `d_states`. The first is dc."""

    @staticmethod
    def vectors(sweep: Sweep) -> list[Slot]:
        """The bias of each block of the sums, and then whatever else the cell needs."""
        raise NotImplementedError

    @staticmethod
    def state_blocks(sweep: Sweep) -> int:
        raise NotImplementedError

    @staticmethod
    def forward(step: ForwardStep) -> None:
        """From the product with Wx to delivered outputs."""
        raise NotImplementedError

    @staticmethod
    def backward(step: BackwardStep) -> None:
        raise NotImplementedError

    @staticmethod
    def add_weight_gradients(chunk: Chunk) -> None:
        """Of every matrix but Wx."""


def every(gates: Gates, count: int) -> Gates:
    return gates or (ABSENT,) * count
