"""The plain RNN, forward and backward."""

from nd.ops.recurrent.recurrence import Sweep

from ..activations import back_through
from ..equations import equations_for
from ..step import BackwardStep, Chunk, ForwardStep
from .base import CellKernel, Slot

_ONE_GATE = range(1)


class RnnKernel(CellKernel):
    gate_blocks = (0,)
    sum_blocks = 1

    @staticmethod
    def vectors(sweep: Sweep) -> list[Slot]:
        return [[*sweep.b, *sweep.br]]

    @staticmethod
    def state_blocks(sweep: Sweep) -> int:
        return 0

    @staticmethod
    def forward(step: ForwardStep) -> None:
        for piece in step.share(step.job.units):
            for area, (from_h,) in step.recur(_ONE_GATE, piece):
                for equations in equations_for(step, area):
                    equations.store(step.h, equations.gate(step.job.candidate, 0, step.summed(0, from_h), step.h))
            step.deliver_h(piece)

    @staticmethod
    def backward(step: BackwardStep) -> None:
        area, delta = step.units, step.deltas[0]
        for at in area.places():
            delta[at] = step.dh[at]
        back_through(step.job.candidate, delta, step.h, step.sums[0], area)
        step.add_to_vector(0, delta)
        step.Wr(_ONE_GATE).apply_transposed(delta, area, step.dh, False, step.is_odd)

    @staticmethod
    def add_weight_gradients(chunk: Chunk) -> None:
        chunk.add_recurrent_gradient(_ONE_GATE, chunk.entering, chunk.deltas[0])
