"""The GRU, forward and backward."""

from collections.abc import Sequence

from nd.ops.recurrent.cells import Gru
from nd.ops.recurrent.recurrence import Sweep

from ...language import Area, Matrix, either, fma
from ..kernels.activations import backpropagate
from ..kernels.cell import CellKernel, Slot, every
from ..kernels.equations import Equations, equations_for
from ..kernels.step import BackwardStep, Chunk, Formula, ForwardStep

# In this order the deltas of Wx are the first three blocks and those of Wr the last three. The last block is what
# the reset gate multiplies if it comes after Wr, and r * h₀ if it comes before.
N, R, U, RESET = range(4)

_ALL, _GATES, _CANDIDATE = range(3), range(2), range(2, 3)  # ranges of the gates of Wr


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
    def forward(step: ForwardStep) -> None:
        for reset_after in either(step.job.reset_after):
            (_reset_after if reset_after else _reset_before)(step)

    @staticmethod
    def backward(step: BackwardStep) -> None:
        job, area, h0, dh = step.job, step.units, step.h0, step.dh
        n, r, u, reset = step.states.first(4)
        dn, dr, du, d_reset = step.deltas.first(4)
        given_r, given_u, given_n, _ = step.operands.gates

        for at in area.places():
            dn[at], du[at], dh[at] = dh[at] * (1.0 - u[at]), dh[at] * (h0[at] - n[at]), dh[at] * u[at]
        step.add_given(dn, given_n)
        backpropagate(job.candidate, dn, n, step.sums[N], area)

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
                backpropagate(job.gate, step.deltas[block], step.states[block], step.sums[block], area)
            step.Wr(_ALL if reset_after else _GATES).apply_transposed(dr, area, dh, True, step.is_odd)
        for block in (N, R, U):
            step.add_to_vector(block, step.deltas[block])

    @staticmethod
    def add_weight_gradients(chunk: Chunk) -> None:
        for reset_after in either(chunk.job.reset_after):
            chunk.add_recurrent_gradient(_ALL if reset_after else _GATES, chunk.h_prev, chunk.deltas[R])
            if not reset_after:
                chunk.add_recurrent_gradient(_CANDIDATE, chunk.states[RESET], chunk.deltas[N])


def _reset_after(step: ForwardStep) -> None:
    """Emit a step whose reset gate scales h₀ @ Wr, so that one product serves all three gates."""
    n_from_h, kept_u, reset = step.states[N], step.states[U], step.states[RESET]
    for tile in step.share(step.job.units):
        for area, from_h in step.recur(_ALL, tile):
            for equations in equations_for(step, area):
                r, u = _activate(equations, R, from_h[0]), _activate(equations, U, from_h[1])
                for at in area.places():
                    reset[at] = summed = from_h[2](at) + step.vectors[RESET][at]
                    n_from_h[at], kept_u[at] = r(at) * summed, u(at)
                _finish(equations, n_from_h.__getitem__)
        _store_outputs(step, tile)


def _reset_before(step: ForwardStep) -> None:
    """Emit a step whose reset gate scales h₀, so that the candidate needs a second product and phase."""
    kept_u, reset = step.states[U], step.states[RESET]
    for area in step.share(step.job.units):
        from_h = _product(step, _GATES, step.h0, area)
        for equations in equations_for(step, area):
            r, u = _activate(equations, R, from_h[0]), _activate(equations, U, from_h[1])
            for at in area.places():
                reset[at], kept_u[at] = r(at) * step.h0[at], u(at)
    for area in step.share(step.job.units):
        (from_reset,) = _product(step, _CANDIDATE, reset, area)
        for equations in equations_for(step, area):
            _finish(equations, from_reset)
        _store_outputs(step, area)


def _activate(equations: Equations, block: int, from_h: Formula) -> Formula:
    step = equations.step
    setting = step.job.candidate if block == N else step.job.gate
    return equations.gate(setting, block, step.summed(block, from_h), step.states[block])


def _finish(equations: Equations, n_from_h: Formula) -> None:
    """Emit the candidate n, and h = u * h₀ + (1 - u) * n."""
    step, n, u = equations.step, _activate(equations, N, n_from_h), equations.step.states[U]
    equations.store(step.h, lambda at: fma(u[at], step.h0[at], (1.0 - u[at]) * n(at)))


def _product(step: ForwardStep, gates: range, h: Matrix, area: Area) -> Sequence[Formula]:
    Wr, product = step.Wr(gates), step.spans.products
    Wr.apply(h, step.job.h_width, area, product, step.scratch, backwards=step.is_odd)
    return Wr.by_gate(product)


def _store_outputs(step: ForwardStep, area: Area) -> None:
    step.store_states(area)
    step.store_h(area)
