"""The plain RNN, forward and backward."""

from nd.ops.recurrent.recurrence import Sweep

from ..kernels.activations import backpropagate
from ..kernels.cell import CellKernel, Slot
from ..kernels.equations import equations_for
from ..kernels.step import BackwardStep, Chunk, ForwardStep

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
        for tile in step.share(step.job.units):
            for area, (from_h,) in step.recur(_ONE_GATE, tile):
                for equations in equations_for(step, area):
                    equations.store(step.h, equations.gate(step.job.candidate, 0, step.summed(0, from_h), step.h))
            step.store_h(tile)

    @staticmethod
    def backward(step: BackwardStep) -> None:
        area, delta = step.units, step.deltas[0]
        for at in area.places():
            delta[at] = step.dh[at]
        backpropagate(step.job.candidate, delta, step.h, step.sums[0], area)
        step.add_to_vector(0, delta)
        step.Wr(_ONE_GATE).apply_transposed(delta, area, step.dh, False, step.is_odd)

    @staticmethod
    def add_weight_gradients(chunk: Chunk) -> None:
        chunk.add_recurrent_gradient(_ONE_GATE, chunk.h_prev, chunk.deltas[0])
