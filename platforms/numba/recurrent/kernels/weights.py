"""Multiplying by a weight matrix that has columns for each gate."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from ...language import (
    NO,
    Area,
    Bool,
    Int,
    Matrix,
    Number,
    Operand,
    Place,
    Pointer,
    Record,
    Variable,
    Vector,
    context,
    each,
    round_up,
    select,
    when,
)
from ...matmul.int8 import Rounding
from ...matmul.kernel import multiply
from .job import Job


class Weights(Record):
    """The header of a weight matrix: the matrix kernel that reads it, and its layout.

    An `int8.Rounding` follows it in memory, and then the address of each gate's block.
    """

    routine: Pointer
    outer_routine: Pointer
    stride: Int
    vector_pitch: Int
    depth_pitch: Int

    # In a product, the vector of a gate that starts at a unit is in column gate * gate_offset + unit * spread.
    gate_offset: Int
    spread: Int
    is_one_product: Bool

    def block(self, gate: Number, column: Number = 0, k: Number = 0) -> Matrix:
        """A gate's weights as the matrix kernel takes them, from this column and from row `k` on."""
        start = Pointer.to(Rounding(self.tail).tail.word(gate))
        return Matrix(start + Int.of(column) // context().lanes * self.vector_pitch + k * self.depth_pitch, self.stride)


@attrs.frozen
class GateProduct:
    """One gate's part of a product, by row and unit."""

    matrix: Matrix
    spread: Int

    @property
    def parts(self) -> tuple[Matrix, Int]:
        return self.matrix, self.spread

    def at(self, row: Number, unit: Number) -> Pointer:
        return self.matrix.at(row, unit * self.spread)

    def __call__(self, place: Place) -> Vector:
        return self.at(*place).load()


class GateWeights(NamedTuple):
    """Some consecutive gates of a weight matrix, in compiled code. Their deltas are consecutive blocks."""

    job: Job
    header: Operand
    gates: range
    columns: Int
    """How many columns one gate has."""

    @property
    def weights(self) -> Weights:
        return Weights(self.header.data)

    def apply(
        self,
        a: Matrix,
        depth: Int,
        area: Area,
        out: Matrix,
        scratch: Pointer,
        backwards: Bool = NO,
        apart: Number = 0,
    ) -> None:
        """out = a @ W, for the area's units."""
        weights, width, lanes = self.weights, area.stop - area.start, context().lanes
        before_last = (width - 1) // lanes * lanes
        together = (len(self.gates) - 1) * weights.gate_offset + before_last * weights.spread + width - before_last
        columns, column = select(weights.is_one_product, round_up(together, lanes), width), area.start * weights.spread
        for passed in each(0, select(weights.is_one_product, 1, len(self.gates))):
            gate = self.gates.start + passed
            multiply(
                weights.routine,
                (area.rows, columns, depth),
                a,
                weights.block(gate, column),
                out.from_(0, gate * weights.gate_offset + column),
                None,
                backwards=backwards,
                rounding=weights.tail,
                scratch=scratch,
                apart=apart,
            )

    def apply_in_part(self, a: Matrix, k_range: tuple[Number, Int], area: Area, out: Matrix, adds: Bool = NO) -> None:
        """As `apply`, for the rows `k_range` of W, which must be interleaved floats. `adds` adds to `out`."""
        weights, column = self.weights, area.start * len(self.gates)
        size = (area.rows, round_up(area.stop - area.start, context().lanes) * len(self.gates), k_range[1] - k_range[0])
        own = out.from_(0, column)
        multiply(
            weights.routine, size, a.from_(0, k_range[0]), weights.block(0, column, k_range[0]), own, own, has_init=adds
        )

    @property
    def spread(self) -> Int:
        spread = Variable(Int.of(1))
        with when(self.header.present):
            spread.value = self.weights.spread
        return spread.value

    def by_gate(self, product: Matrix, unweighted: Sequence[Number] = (0, 0, 0, 0)) -> list[GateProduct]:
        """Each gate's part of what `apply` wrote. If the matrix is absent, they start at the columns `unweighted`."""
        columns, spread = [Variable(Int.of(unweighted[gate])) for gate in self.gates], self.spread
        with when(self.header.present):
            for gate, column in zip(self.gates, columns, strict=True):
                column.value = gate * self.weights.gate_offset
        return [GateProduct(product.from_(0, column.value), spread) for column in columns]

    def apply_transposed(self, deltas: Matrix, area: Area, out: Matrix, adds: bool, backwards: Bool = NO) -> None:
        """out = deltas @ Wᵀ, or with `adds`, out += that."""
        # The padding between blocks holds anything, so a product may cross blocks only where there is none.
        count = select(self.columns.equals(self.job.block), len(self.gates), 1)
        for first in each(0, len(self.gates), count):
            size = (area.rows, area.stop, count * self.columns)
            a, w = deltas.from_(0, first * self.job.block), self.weights.block(self.gates.start + first)
            multiply(self.weights.routine, size, a, w, out, out, has_init=1 if adds else first > 0, backwards=backwards)

    def add_gradient(self, total: Matrix, a: Matrix, width: Int, deltas: Matrix, rows: Int) -> None:
        """total += aᵀ @ deltas, for these gates' blocks of total."""
        own = total.from_(0, self.gates.start * self.job.block)
        size = (width, (len(self.gates) - 1) * self.job.block + self.columns, rows)
        multiply(self.weights.outer_routine, size, a, deltas, own, own)
