"""The LSTM, forward and backward."""

from collections.abc import Sequence

from nd.ops.recurrent.cells import Lstm
from nd.ops.recurrent.recurrence import Sweep

from ...language import Bool, Int, Matrix, Place, Vector, either, fma, select, when
from ..kernels.activations import Setting, backpropagate, zero_if_clipped
from ..kernels.cell import CellKernel, Slot, every
from ..kernels.equations import Equations, equations_for
from ..kernels.job import FIRST_OWN_BLOCK, Job
from ..kernels.step import BackwardStep, CellStep, Chunk, Formula, ForwardStep
from ..kernels.weights import GateProduct, GateWeights
from .normalisation import backpropagate_norm, normalise

I, F, G, O = GATES = range(4)

# Blocks of the vectors
_PEEPHOLES = {I: 4, F: 5, O: 6}
_CELL_GAIN, _CELL_BIAS, _GAINS, _ZEROS = 7, 8, 9, 13

# Blocks of the states. Each normalisation saves two.
_UNPROJECTED, _NORMALISED_C, _CELL_NORM = range(FIRST_OWN_BLOCK, FIRST_OWN_BLOCK + 3)
_GATE_NORMS = _CELL_NORM + 2


class LstmKernel(CellKernel):
    gate_blocks = tuple(GATES)
    sum_blocks = 4
    has_cell_state = True
    gradient_blocks = 3

    @staticmethod
    def vectors(sweep: Sweep) -> list[Slot]:
        assert isinstance(sweep.cell, Lstm)
        bi, bf, bg, bo = every(sweep.b, 4)
        slots: list[Slot] = [[bi], [bf, sweep.cell.forget_bias], [bg], [bo]]
        slots += [[view] for view in (*every(sweep.peepholes, 3), sweep.cell_gain, sweep.cell_bias)]
        return slots + [[gain] for gain in sweep.gate_gain] + [[]] * 4 if any(sweep.gate_gain) else slots

    @staticmethod
    def state_blocks(sweep: Sweep) -> int:
        if any(sweep.gate_gain) or sweep.cell_gain:
            return _GATE_NORMS + 2 * len(GATES)
        return _UNPROJECTED + bool(sweep.projection)

    @staticmethod
    def forward(step: ForwardStep) -> None:
        job, projects = step.job, step.parameters.projection.present
        product = select(projects, step.states[_UNPROJECTED], step.h)
        for tile in step.share(job.units):
            for area, from_h in step.recur(GATES, tile):
                for equations in equations_for(step, area):
                    _update(equations, from_h, product)
            step.store_states(tile)
            with when(~projects):
                step.store_h(tile)

        with when(projects):
            for area in step.share(job.h_width):
                step.projection.apply(product, job.units, area, step.h, step.scratch, backwards=step.is_odd)
                for at in area.places():
                    step.h[at] = step.h[at].clip(job.projection_clip)
                step.store_h(area)

    @staticmethod
    def backward(step: BackwardStep) -> None:
        job, given, area = step.job, step.operands, step.units
        c0, c, squashed, dh, dc = step.c0, step.c, step.squashed, step.dh, step.dc
        i, f, g, o = step.states.first(4)
        di, df, dg, do = step.deltas.first(4)
        _, d_squashed, d_unprojected = step.d_states.first(3)
        projects = step.parameters.projection.present

        with when(projects):
            for at in step.h_area.places():
                step.d_projected[at] = zero_if_clipped(dh[at], step.h[at], job.projection_clip)
            step.projection.apply_transposed(step.d_projected, area, d_unprojected, False, step.is_odd)
        d_product = select(projects, d_unprojected, dh)
        for at in area.places():
            do[at], d_squashed[at] = d_product[at] * squashed[at], d_product[at] * o[at]
        step.add_given(do, given.gates[O])
        step.add_given(d_squashed, given.squashed)

        backpropagate(job.output, d_squashed, squashed, _output_argument(step), area)
        with when(job.normalises_cell):
            step.add_to_vector(_CELL_BIAS, d_squashed)
            gain, d_gain = step.vectors[_CELL_GAIN], step.d_vectors[_CELL_GAIN]
            backpropagate_norm(job, d_squashed, gain, d_gain, step.states[_CELL_NORM], area)
        step.add_given(dc, given.c)
        _backpropagate_gate(step, O, c)

        for at in area.places():
            dc[at] = zero_if_clipped(dc[at] + d_squashed[at], c[at], job.cell_clip)
        step.sequences.write(step.cell_gradient, dc, area)
        for at in area.places():
            reached = dc[at]
            di[at], df[at], dg[at], dc[at] = reached * g[at], reached * c0[at], reached * i[at], reached * f[at]
        for gate in (I, F, G):
            step.add_given(step.deltas[gate], given.gates[gate])
        with when(job.coupled):
            for at in area.places():
                di[at], df[at] = di[at] - df[at], df[at].like(0.0)
        for gate in (I, F, G):
            _backpropagate_gate(step, gate, c0)

        for recurs in either(step.parameters.Wr.present):
            if recurs:
                step.Wr(GATES).apply_transposed(di, step.h_area, dh, False, step.is_odd)
            else:
                dh.clear(step.h_area)

    @staticmethod
    def add_weight_gradients(chunk: Chunk) -> None:
        job = chunk.job
        chunk.add_recurrent_gradient(GATES, chunk.h_prev, chunk.deltas[0])
        with when(chunk.parameters.projection.present):
            projection = GateWeights(job, chunk.parameters.projection, range(1), job.h_width)
            projection.add_gradient(
                chunk.d_projection, chunk.states[_UNPROJECTED], job.units, chunk.d_projected, chunk.rows
            )


def _update(equations: Equations, from_h: Sequence[GateProduct], product: Matrix) -> None:
    """Emit the gates, the new c, and into `product` the h that comes before any projection."""
    step, area, job = equations.step, equations.area, equations.step.job
    c0, c = step.c0, step.c
    i, f, g = (_activate_gate(equations, gate, from_h[gate], c0) for gate in (I, F, G))
    if not equations.has_default_activations:
        with when(job.coupled):
            equations.store(step.states[F], lambda at: 1.0 - i(at))
    equations.store(c, lambda at: fma(f(at), c0[at], i(at) * g(at)).clip(job.cell_clip))

    o = _activate_gate(equations, O, from_h[O], c)
    if not equations.has_default_activations:
        with when(job.normalises_cell):
            gain, bias = step.vectors[_CELL_GAIN], step.vectors[_CELL_BIAS]
            normalise(job, step.states[_NORMALISED_C], c, gain, bias, step.states[_CELL_NORM], area)
    squashed = equations.activated(job.output, _output_argument(step), step.squashed)
    equations.store(product, lambda at: o(at) * squashed(at))


def _activate_gate(equations: Equations, gate: int, from_h: GateProduct, seen: Matrix) -> Formula:
    """The formula of a gate's value. `seen` is the cell state that its peephole sees."""
    step, job, bias = equations.step, equations.step.job, equations.step.vectors[gate]
    if gate in _PEEPHOLES:
        with when(peeps := _has_peephole(job, gate)):
            equations.store(step.states[gate], lambda at: fma(step.vectors[_PEEPHOLES[gate]][at], seen[at], from_h(at)))
        from_h = select(peeps, GateProduct(step.states[gate], Int.of(1)), from_h)
    first_bias = bias if equations.has_default_activations else select(job.normalises_gates, step.vectors[_ZEROS], bias)

    def total(at: Place) -> Vector:
        return step.from_x[gate](at) + first_bias[at] + from_h(at)

    def normalise_sums(sums: Matrix) -> None:
        with when(job.normalises_gates):
            gain, saved = step.vectors[_GAINS + gate], step.states[_GATE_NORMS + 2 * gate]
            normalise(job, sums, sums, gain, bias, saved, equations.area)

    return equations.gate(_setting(job, gate), gate, total, step.states[gate], normalise_sums)


def _backpropagate_gate(step: BackwardStep, gate: int, seen: Matrix) -> None:
    """Turn the gradient of a gate's value into that of its sum, and add its peephole's share to dc."""
    job, area, delta = step.job, step.units, step.deltas[gate]
    backpropagate(_setting(job, gate), delta, step.states[gate], step.sums[gate], area)
    step.add_to_vector(gate, delta)
    with when(job.normalises_gates):
        gain, d_gain = step.vectors[_GAINS + gate], step.d_vectors[_GAINS + gate]
        backpropagate_norm(job, delta, gain, d_gain, step.states[_GATE_NORMS + 2 * gate], area)
    if gate in _PEEPHOLES:
        with when(_has_peephole(job, gate)):
            for at in area.places():
                step.d_vectors[_PEEPHOLES[gate]][at] += delta[at] * seen[at]
                step.dc[at] += delta[at] * step.vectors[_PEEPHOLES[gate]][at]


def _has_peephole(job: Job, gate: int) -> Bool:
    return (job.peepholes // (1 << list(_PEEPHOLES).index(gate)) % 2).equals(1)


def _setting(job: Job, gate: int) -> Setting:
    return job.candidate if gate == G else job.gate


def _output_argument(step: CellStep) -> Matrix:
    return select(step.job.normalises_cell, step.states[_NORMALISED_C], step.c)
