"""What a cell's equations see of one step: matrices with a row for each sequence that is still running."""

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
    """What a step has in both directions. `h0` and `c0` are the state before it, and `h` and `c` the state after."""

    job: Job
    parameters: Parameters
    operands: Operands
    rows: Int
    sequences: Transfer
    """Reads and writes the caller's [T, B, width] arrays at this step."""
    is_odd: Bool

    vectors: Blocks
    x: Matrix
    mask: Matrix
    sums: Blocks
    """The gates' arguments, if the job saves them."""
    states: Blocks
    """The gates' values, then c, then c after its activation, then whatever else the cell keeps."""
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
    """One step of the forward pass."""

    from_x: Sequence[GateProduct]
    """The product x @ Wx, for each block."""
    team: Team
    spans: Spans
    scratch: Pointer
    gate_blocks: tuple[int, ...]
    """The block of each of the Sweep's gates."""
    last_states: Transfer
    """Writes the caller's final h and c."""
    is_single_row: bool
    """Whether the kernel is compiled for exactly one row."""
    continuing: Int
    """How many of the rows take the next step too."""

    def share(self, columns: Int) -> Iterator[Area]:
        """Emit a phase of the team, yielding this member's areas. The next phase sees all that was written in it."""
        for start, stop in self.spans.tiles(self.team, columns, self.is_odd):
            with when(self.team.is_shared):  # part of h₀ is in other cores' caches: ask for it all at once
                for row in each(0, self.rows):
                    for column in each(0, self.job.h_width, CACHE_LINE // context().dtype.itemsize):
                        self.h0.at(row, column).prefetch()
            yield Area(self.rows, start, stop)

    def recur(self, gates: range, tile: Area) -> Iterator[tuple[Area, list[GateProduct]]]:
        """Yield each span of a tile, with h₀ @ Wr for each gate."""
        return self.spans.through(self.Wr(gates), self.h0, tile, self.is_odd)

    def summed(self, block: int, from_h: Formula | None = None) -> Formula:
        """The formula of a gate's sum: x @ Wx + b, plus the recurrent part if there is one."""

        def total(at: Place) -> Vector:
            start = self.from_x[block](at) + self.vectors[block][at]
            return start + from_h(at) if from_h else start

        return total

    def store_states(self, area: Area) -> None:
        """Write whichever of the gates, c and squashed the caller wants, and the final c of rows that end."""
        out, storage = self.operands, self.job.storage
        with when(self.job.keeps_gates):
            for array, block in zip(out.gates, self.gate_blocks, strict=False):
                self.sequences.write(array, self.states[block], area, storage)
            self.sequences.write(out.squashed, self.squashed, area, storage)
        self.sequences.write(out.c, self.c, area, storage)
        with when(self.continuing < self.rows):
            self.last_states.write(out.c_last, self.c, area, storage, first=self.continuing)

    def store_h(self, area: Area) -> None:
        """Write h to the caller's sequence, and to its final state for rows that end. A quantised h is rounded."""
        job = self.job
        with when(job.rounds_h):
            for at in area.places():
                self.h[at] = from_code(job, to_code(self.h[at], job.code_scale, job.code_shift))
        self.sequences.write(self.operands.h, self.h, area, job.h_storage, adds=job.adds_to_h)
        with when(self.continuing < self.rows):
            self.last_states.write(self.operands.h_last, self.h, area, job.h_storage, first=self.continuing)


@attrs.frozen(kw_only=True)
class BackwardStep(CellStep):
    """One step of the backward pass, in which `operands` are gradients.

    The cell turns `dh` and `dc` from the gradients of h and c into those of h₀ and c₀.
    """

    deltas: Blocks
    """The gradients of the gates' sums, which the cell fills."""
    dx: Matrix
    """Starts as zeros. A cell that `reads_x` adds the gradient that reaches x other than through Wx."""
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
        """Add the sum of the gradient's rows to the gradient of one of the cell's vectors."""
        for unit in self.units.columns():
            total = Variable(self.d_vectors[block][0, unit])
            for row in each(0, self.rows):
                total.value += gradient[row, unit]
            self.d_vectors[block][0, unit] = total.value


@attrs.frozen(kw_only=True)
class Chunk:
    """The rows of several steps after their backward pass, from which the weights' gradients are computed."""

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
        """Add hᵀ @ deltas to these gates' part of the gradient of Wr."""
        with when(self.parameters.Wr.present):
            Wr = GateWeights(self.job, self.parameters.Wr, gates, self.job.units)
            Wr.add_gradient(self.d_Wr, h, self.job.h_width, deltas, self.rows)
