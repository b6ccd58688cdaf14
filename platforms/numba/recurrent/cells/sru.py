"""The SRU, forward and backward."""

from nd.ops.recurrent.recurrence import Sweep

from ...language import Place, Variable, Vector, fma, splat, when
from ..kernels.activations import backpropagate
from ..kernels.cell import CellKernel, Slot, every
from ..kernels.equations import Equations, equations_for
from ..kernels.job import FIRST_OWN_BLOCK
from ..kernels.step import BackwardStep, CellStep, ForwardStep

Z, F, R = range(3)
D_MASK = 2
"""The block of `d_states` that sums the gradient of the mask on the output."""


class SruKernel(CellKernel):
    gate_blocks = (Z, F, R)
    sum_blocks = 3
    has_cell_state = True
    reads_x = True
    gradient_blocks = 3

    @staticmethod
    def vectors(sweep: Sweep) -> list[Slot]:
        return [[bias] for bias in every(sweep.b, 3)]

    @staticmethod
    def state_blocks(sweep: Sweep) -> int:
        return FIRST_OWN_BLOCK

    @staticmethod
    def forward(step: ForwardStep) -> None:
        for area in step.share(step.job.units):
            for equations in equations_for(step, area):
                _update(equations)
            step.store_states(area)
            step.store_h(area)

    @staticmethod
    def backward(step: BackwardStep) -> None:
        job, area, c0, squashed, dh, dc = step.job, step.units, step.c0, step.squashed, step.dh, step.dc
        z, f, r = step.states.first(3)
        dz, df, dr = step.deltas.first(3)
        _, d_squashed, d_mask = step.d_states.first(3)
        x, dx = (matrix.from_(0, job.highway_start) for matrix in (step.x, step.dx))

        for at in area.places():
            mask = _output_mask(step, at)
            dr[at] = dh[at] * (mask * squashed[at] - x[at])
            d_squashed[at] = dh[at] * r[at] * mask
            d_mask[at] += dh[at] * r[at] * squashed[at]
            dx[at] = (dh[at] * (1.0 - r[at])).first(area.stop - at[1])  # the lanes past H are other features'
        dh.clear(area)
        backpropagate(job.output, d_squashed, squashed, step.c, area)
        step.add_given(dc, step.operands.c)
        for at in area.places():
            reached = dc[at] + d_squashed[at]
            dz[at], df[at], dc[at] = reached * (1.0 - f[at]), reached * (c0[at] - z[at]), reached * f[at]
        for gate in (F, R):
            backpropagate(job.gate, step.deltas[gate], step.states[gate], step.sums[gate], area)
        for gate in (Z, F, R):
            step.add_to_vector(gate, step.deltas[gate])


def _update(equations: Equations) -> None:
    step, job, z = equations.step, equations.step.job, equations.step.states[Z]
    x = step.x.from_(0, job.highway_start)
    f, r = (equations.gate(job.gate, gate, step.summed(gate), step.states[gate]) for gate in (F, R))
    for at in equations.area.places():
        z[at], forget = step.summed(Z)(at), f(at)
        step.c[at] = fma(forget, step.c0[at], (1.0 - forget) * z[at])
    squashed = equations.activated(job.output, step.c, step.squashed)
    for at in equations.area.places():
        reset = r(at)
        step.h[at] = fma(reset, _output_mask(step, at) * squashed(at), (1.0 - reset) * x[at])


def _output_mask(step: CellStep, at: Place) -> Vector:
    mask = Variable(splat(1.0))
    with when(step.job.masks_output):
        mask.value = step.mask.from_(0, step.job.highway_start)[at]
    return mask.value
