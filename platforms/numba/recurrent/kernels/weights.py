"""Multiplying by a weight matrix that has columns for each gate."""

from typing import NamedTuple

from ...language import NO, Area, Bool, Int, Matrix, Number, Pointer, Record, context, each, round_up, select
from ...matmul.int8 import Rounding
from ...matmul.kernel import multiply


class Weights(Record):
    """The header of a weight matrix: the matrix kernel that reads it, and its layout.

    An `int8.Rounding` follows it in memory, and then the address of each gate's block.
    """

    routine: Pointer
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


class Columns(NamedTuple):
    """Rows whose vectors may have gaps between them, as those of one gate have in a product."""

    matrix: Matrix
    spread: Number = 1

    def at(self, row: Number, unit: Number) -> Pointer:
        return self.matrix.at(row, unit * self.spread)


class GateWeights(NamedTuple):
    """So many gates, each [depth, columns]. In a backward pass they lie transposed, one under another."""

    weights: Weights
    gates: int
    depth: Int
    columns: Int

    def apply(
        self, a: Matrix, area: Area, out: Matrix, scratch: Pointer, backwards: Bool = NO, apart: Number = 0
    ) -> None:
        """out = a @ W, for the area's units."""
        weights, width, lanes = self.weights, area.stop - area.start, context().lanes
        before_last = (width - 1) // lanes * lanes
        together = (self.gates - 1) * weights.gate_offset + before_last * weights.spread + width - before_last
        columns, column = select(weights.is_one_product, round_up(together, lanes), width), area.start * weights.spread
        for gate in each(0, select(weights.is_one_product, 1, self.gates)):
            multiply(
                weights.routine,
                (area.rows, columns, self.depth),
                a,
                weights.block(gate, column),
                out.from_(0, gate * weights.gate_offset + column),
                None,
                backwards=backwards,
                rounding=weights.tail,
                scratch=scratch,
                apart=apart,
                all_columns=self.gates * self.columns,
            )

    def apply_in_part(self, a: Matrix, k_range: tuple[Number, Int], area: Area, out: Matrix, adds: Bool = NO) -> None:
        """As `apply`, for the rows `k_range` of W, which must be interleaved floats. `adds` adds to `out`."""
        weights, column = self.weights, area.start * self.gates
        size = (area.rows, round_up(area.stop - area.start, context().lanes) * self.gates, k_range[1] - k_range[0])
        own = out.from_(0, column)
        multiply(
            weights.routine, size, a.from_(0, k_range[0]), weights.block(0, column, k_range[0]), own, own, has_init=adds
        )

    def by_gate(self, product: Matrix) -> list[Columns]:
        """Each gate's part of what `apply` wrote."""
        offset, spread = self.weights.gate_offset, self.weights.spread
        return [Columns(product.from_(0, gate * offset), spread) for gate in range(self.gates)]

    def apply_transposed(self, deltas: Matrix, rows: Int, out: Matrix, backwards: Bool) -> None:
        """out = deltas @ Wᵀ, where each gate's deltas are a block."""
        # The padding between blocks holds anything, so a product may cross blocks only where there is none.
        block = round_up(self.depth, context().lanes)
        count = select(self.depth.equals(block), self.gates, 1)
        for first in each(0, self.gates, count):
            size, a = (rows, self.columns, count * self.depth), deltas.from_(0, first * block)
            weights = self.weights
            multiply(weights.routine, size, a, weights.block(first), out, out, has_init=first > 0, backwards=backwards)


def add_outer(
    routine: Pointer, size: tuple[Int, Int, Int], a: Matrix, deltas: Matrix, total: Matrix, adds: Bool
) -> None:
    """total = aᵀ @ deltas, or with `adds`, total += that."""
    multiply(routine, size, a, deltas, total, total, has_init=adds)
