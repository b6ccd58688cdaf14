"""What a cell's equations see of one step: matrices with a line for each live row."""

from collections.abc import Callable, Iterator, Sequence

import attrs

from ...language import (
    CACHE_LINE,
    YES,
    Area,
    Bool,
    Int,
    Matrix,
    Number,
    Operand,
    Place,
    Pointer,
    Variable,
    Vector,
    context,
    each,
    when,
)
from ...matmul.int8 import to_code
from ...runtime.team import Team
from .job import SQUASHED, C, Job, Operands, Parameters
from .spans import Spans
from .transfer import Transfer, from_code
from .weights import GateProduct, GateWeights

Formula = Callable[[Place], Vector]
"""Emits the vector at a place. A cell uses each once, as that may compute it."""


@attrs.frozen
class Blocks:
    """A matrix whose columns are blocks of H units."""

    matrix: Matrix
    width: Int

    def __getitem__(self, block: Number) -> Matrix:
        return self.matrix.from_(0, block * self.width)

    def first(self, count: int) -> list[Matrix]:
        return [self[block] for block in range(count)]


@attrs.frozen(kw_only=True)
class CellStep:
    job: Job
    parameters: Parameters
    operands: Operands
    rows: Int
    sequences: Transfer
    """Reaches the [T, B, width] operands at this step."""
    is_odd: Bool

    vectors: Blocks
    x: Matrix
    mask: Matrix
    sums: Blocks
    """The gates' arguments, if the job saves them."""
    states: Blocks
    """The first blocks are the gates' values."""
    c0: Matrix
    h0: Matrix
    h: Matrix

    @property
    def c(self) -> Matrix:
        return self.states[C]

    @property
    def squashed(self) -> Matrix:
        return self.states[SQUASHED]

    @property
    def units(self) -> Area:
        return Area(self.rows, Int.of(0), self.job.units)

    @property
    def h_area(self) -> Area:
        return Area(self.rows, Int.of(0), self.job.h_width)

    def Wr(self, gates: range) -> GateWeights:
        return GateWeights(self.job, self.parameters.Wr, gates, self.job.units)

    @property
    def projection(self) -> GateWeights:
        return GateWeights(self.job, self.parameters.projection, range(1), self.job.h_width)


@attrs.frozen(kw_only=True)
class ForwardStep(CellStep):
    from_x: Sequence[GateProduct]
    """x @ Wx, by block."""
    team: Team
    spans: Spans
    scratch: Pointer
    gate_blocks: tuple[int, ...]
    """The block of each of the Sweep's gates."""
    last_states: Transfer
    is_single_row: bool
    """Whether it is known to have one row."""
    continuing: Int
    """How many of the rows take the next step too."""

    def share(self, columns: Int) -> Iterator[Area]:
        """A phase. The next one sees all that any thread wrote in it."""
        for start, stop in self.spans.tiles(self.team, columns, self.is_odd):
            with when(self.team.is_shared):  # part of h₀ is in other cores' caches: ask for it all at once
                for row in each(0, self.rows):
                    for column in each(0, self.job.h_width, CACHE_LINE // context().dtype.itemsize):
                        self.h0.at(row, column).prefetch()
            yield Area(self.rows, start, stop)

    def recur(self, gates: range, tile: Area) -> Iterator[tuple[Area, list[GateProduct]]]:
        """Each span of a piece, with h0 @ Wr for each gate."""
        return self.spans.through(self.Wr(gates), self.h0, tile, self.is_odd)

    def summed(self, block: int, from_h: Formula | None = None) -> Formula:
        """x @ Wx + b, and then the recurrent part."""

        def total(at: Place) -> Vector:
            start = self.from_x[block](at) + self.vectors[block][at]
            return start + from_h(at) if from_h else start

        return total

    def store_states(self, area: Area) -> None:
        """Write whichever of the gates, c and squashed the caller wants."""
        out, storage = self.operands, self.job.storage
        with when(self.job.keeps_gates):
            for array, block in zip(out.gates, self.gate_blocks, strict=False):
                self.sequences.write(array, self.states[block], area, storage)
            self.sequences.write(out.squashed, self.squashed, area, storage)
        self.sequences.write(out.c, self.c, area, storage)
        with when(self.continuing < self.rows):
            self.last_states.write(out.c_last, self.c, area, storage, first=self.continuing)

    def store_h(self, area: Area) -> None:
        job = self.job
        with when(job.rounds_h):
            for at in area.places():
                self.h[at] = from_code(job, to_code(self.h[at], job.code_scale, job.code_shift))
        self.sequences.write(self.operands.h, self.h, area, job.h_storage, adds=job.adds_to_h)
        with when(self.continuing < self.rows):
            self.last_states.write(self.operands.h_last, self.h, area, job.h_storage, first=self.continuing)


@attrs.frozen(kw_only=True)
class BackwardStep(CellStep):
    """`operands` are gradients. A cell turns `dh` and `dc` from those of h and c into those of h₀ and c₀."""

    deltas: Blocks
    dx: Matrix
    """Zeros, to which a cell that `reads_x` adds what reaches x other than through Wx."""
    dh: Matrix
    d_projected: Matrix
    d_states: Blocks
    d_vectors: Blocks
    cell_gradient: Operand

    @property
    def dc(self) -> Matrix:
        return self.d_states[0]

    def add_given(self, gradient: Matrix, given: Operand) -> None:
        """Add the gradient that the caller gave for an output, if any."""
        self.sequences.read(gradient, given, self.units, adds=YES)

    def add_to_vector(self, block: int, gradient: Matrix) -> None:
        for unit in self.units.columns():
            total = Variable(self.d_vectors[block][0, unit])
            for row in each(0, self.rows):
                total.value += gradient[row, unit]
            self.d_vectors[block][0, unit] = total.value


@attrs.frozen(kw_only=True)
class Chunk:
    """The lines of several steps, after their backward pass, for the weights' gradients."""

    job: Job
    parameters: Parameters
    rows: Int
    h_prev: Matrix
    states: Blocks
    deltas: Blocks
    d_projected: Matrix
    d_Wr: Matrix
    d_projection: Matrix

    def add_recurrent_gradient(self, gates: range, h: Matrix, deltas: Matrix) -> None:
        with when(self.parameters.Wr.present):
            Wr = GateWeights(self.job, self.parameters.Wr, gates, self.job.units)
            Wr.add_gradient(self.d_Wr, h, self.job.h_width, deltas, self.rows)
