"""The GRU, forward and backward."""

from nd.ops.recurrent.cells import Gru
from nd.ops.recurrent.recurrence import Sweep

from ...language import Area, either, fma, when
from ..activations import activate, back_through
from ..job import Job
from ..step import BackwardStep, Blocks, Chunk, ForwardStep
from .base import CellKernel, Slot, every

# In this order Wx fills the first three blocks and Wr the last three, each in one product. The last block is what
# the reset gate multiplies if it comes after Wr, and r * h₀ if it comes before.
N, R, U, RESET = range(4)

_ALL, _GATES, _CANDIDATE = range(3), range(2), range(2, 3)  # of Wr


class GruKernel(CellKernel):
    gate_blocks = (R, U, N)
    sum_blocks = 4

    @staticmethod
    def vectors(sweep: Sweep) -> list[Slot]:
        assert isinstance(sweep.cell, Gru)
        r, u, (b, br) = zip(every(sweep.b, 3), every(sweep.br, 3), strict=True)
        return [[b], r, u, [br]] if sweep.cell.reset_after else [[b, br], r, u]

    @staticmethod
    def state_blocks(sweep: Sweep) -> int:
        return 4

    @staticmethod
    def start_other_sums(job: Job, vectors: Blocks, sums: Blocks, area: Area) -> None:
        with when(job.reset_after):
            for at in area.places():
                sums[RESET][at] = vectors[RESET][at]

    @staticmethod
    def forward(step: ForwardStep) -> None:
        job, sums, h0 = step.job, step.sums, step.h0
        n, r, u, reset = step.gates.first(4)

        def finish(area: Area) -> None:
            activate(job.candidate, n, sums[N], area)
            for at in area.places():
                step.h[at] = fma(u[at], h0[at], (1.0 - u[at]) * n[at])
            step.deliver_states(area)
            step.deliver_h(area)

        for reset_after in either(job.reset_after):
            for area in step.share(job.units):
                step.add_recurrent(_ALL if reset_after else _GATES, h0, sums[R], area)
                activate(job.gate, r, sums[R], area)
                activate(job.gate, u, sums[U], area)
                if reset_after:
                    for at in area.places():
                        reset[at] = sums[RESET][at]
                        sums[N][at] = fma(r[at], reset[at], sums[N][at])
                    finish(area)
                else:
                    for at in area.places():
                        reset[at] = r[at] * h0[at]
            if not reset_after:
                for area in step.share(job.units):
                    step.add_recurrent(_CANDIDATE, reset, sums[N], area)
                    finish(area)

    @staticmethod
    def backward(step: BackwardStep) -> None:
        job, area, h0, dh = step.job, step.units, step.h0, step.dh
        n, r, u, reset = step.gates.first(4)
        dn, dr, du, d_reset = step.deltas.first(4)
        given_r, given_u, given_n, _ = step.operands.gates

        for at in area.places():
            dn[at], du[at], dh[at] = dh[at] * (1.0 - u[at]), dh[at] * (h0[at] - n[at]), dh[at] * u[at]
        step.add_given(dn, given_n)
        back_through(job.candidate, dn, n, step.sums[N], area)

        for reset_after in either(job.reset_after):
            if reset_after:
                for at in area.places():
                    dr[at], d_reset[at] = dn[at] * reset[at], dn[at] * r[at]
                step.add_to_vector(RESET, d_reset)
            else:
                step.Wr(_CANDIDATE).apply_transposed(dn, area, d_reset, False, step.is_odd)
                for at in area.places():
                    dr[at], dh[at] = d_reset[at] * h0[at], fma(d_reset[at], r[at], dh[at])
            for block, given in ((R, given_r), (U, given_u)):
                step.add_given(step.deltas[block], given)
                back_through(job.gate, step.deltas[block], step.gates[block], step.sums[block], area)
            step.Wr(_ALL if reset_after else _GATES).apply_transposed(dr, area, dh, True, step.is_odd)
        for block in (N, R, U):
            step.add_to_vector(block, step.deltas[block])

    @staticmethod
    def add_weight_gradients(chunk: Chunk) -> None:
        for reset_after in either(chunk.job.reset_after):
            chunk.add_recurrent_gradient(_ALL if reset_after else _GATES, chunk.entering, chunk.deltas[R])
            if not reset_after:
                chunk.add_recurrent_gradient(_CANDIDATE, chunk.states[RESET], chunk.deltas[N])
