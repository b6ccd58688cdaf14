"""A program's buffers, parameters and products in compiled code."""

import itertools
from collections.abc import Mapping, Sequence

import attrs

from nd._core import startup
from nd.ops.cells.step import ONE

from ...language import NO, YES, Area, Bool, Int, Matrix, context, either, round_up
from ...language.buffers import as_matrix, present_matrix
from ..program import Extent, Home, Program, layout_of
from .job import Job, Parameters, Workspace
from .stages import Sources
from .weights import Columns, GateWeights, Weights, add_outer


class Memory:
    """All that stays where it is for a whole run."""

    def __init__(self, program: Program, job: Job, parameters: Parameters, workspace: Workspace, member: Int) -> None:
        self.step, self.layout, self.job = program.step, layout_of(program), job
        self.parameters, self.workspace = parameters, workspace
        count = 1 + max([*(term.width for term in self.step.terms), *self.step.inputs, *self.step.vectors])
        self.widths = [Int.of(1) if number == ONE else job.width(number) for number in range(count)]
        self.padded = [round_up(width, context().lanes) for width in self.widths]
        self.buffers = [present_matrix(workspace.more(number)) for number in range(len(self.layout.buffers))]
        self.scratch = as_matrix(workspace.scratch).at(member)
        self.vectors = Matrix(present_matrix(parameters.vectors).start, 0)
        self._vector_columns = self.columns(self.step.vectors)
        always = [matrix for matrix in self.step.products if not self.may_be_skipped(matrix)]
        self.matrices = {matrix: self.weights(matrix) for matrix in always}

    def columns(self, blocks: Sequence[int]) -> list[Int]:
        """Where each of these blocks starts, and then where the last ends."""
        return list(itertools.accumulate([self.padded[width] for width in blocks], initial=Int.of(0)))

    def block(self, home: Home) -> Matrix:
        return self.buffers[home.buffer].from_(
            0, self.columns(self.layout.buffers[home.buffer].blocks[: home.block])[-1]
        )

    def vector(self, line: Matrix, index: int) -> Matrix:
        return line.from_(0, self._vector_columns[index])

    def may_be_skipped(self, matrix: int) -> bool:
        """Whether the product serves only gradients of inputs. If none of those is wanted, its matrix is absent."""
        gate = self.step.products[matrix].gates[0]
        return self.step.terms[gate].op == "Transposed" and self.layout.readers(matrix) is not None

    def weights(self, matrix: int) -> GateWeights:
        (operands, gates), terms = self.step.products[matrix], self.step.terms
        depth, columns = (self.widths[terms[each[0]].width] for each in (operands, gates))
        return GateWeights(Weights(self.parameters.more(matrix).data), max(len(operands), len(gates)), depth, columns)

    def clear_gradients(self) -> None:
        if self.step.vector_gradients:
            as_matrix(self.workspace.vector_gradients).clear(Area(Int.of(1), Int.of(0), self._vector_columns[-1]))

    def of_chunk(self, count: Int, taken: Int, inputs: Mapping[Home, Matrix]) -> "Rows":
        skipped = {Extent.HISTORY: self.workspace.schedule.size(0), Extent.TAPE: taken}
        buffers = [
            inputs.get(Home(number)) or matrix.from_(skipped.get(buffer.extent, 0))
            for number, (buffer, matrix) in enumerate(zip(self.layout.buffers, self.buffers, strict=True))
        ]
        return Rows(self, buffers, count)


@startup.frozen
class Rows:
    """The rows of a chunk, or of one step in it."""

    memory: Memory
    buffers: Sequence[Matrix]
    """From the chunk's first row."""
    count: Int
    row: Int | int = 0
    before: Int | None = None
    """The row at which the step before starts."""

    def of_step(self, row: Int, count: Int, before: Int) -> "Rows":
        return attrs.evolve(self, count=count, row=row, before=before)

    @property
    def sources(self) -> Sources:
        memory = self.memory
        return Sources(
            self.columns, self.home, lambda k: memory.vector(as_matrix(memory.workspace.vector_gradients), k)
        )

    def home(self, home: Home, row: Int | None = None) -> Matrix:
        extent, blocks = self.memory.layout.buffers[home.buffer]
        top = 0 if extent is Extent.STEP else self.row if row is None else row
        return self.buffers[home.buffer].from_(top, self.memory.columns(blocks[: home.block])[-1])

    def matrix(self, at: int) -> Matrix:
        """Where a term lies with no gaps in its rows."""
        layout, (op, _, _, index) = self.memory.layout, self.memory.step.terms[at]
        if op == "Vector":
            return self.memory.vector(self.memory.vectors, index)
        if op == "State" and self.before is not None:
            return self.home(layout.states[index], self.before)
        return self.home(layout.homes[at])

    def columns(self, at: int) -> Columns:
        memory, (op, _, _, index) = self.memory, self.memory.step.terms[at]
        if op != "Product":
            return Columns(self.matrix(at))
        return memory.matrices[index[0]].by_gate(self.home(Home(memory.layout.products[index[0]])))[int(index[1])]

    def multiply(self, matrix: int, area: Area, backwards: Bool | None) -> None:
        memory, (operands, gates) = self.memory, self.memory.step.products[matrix]
        out, backwards = self.home(Home(memory.layout.products[matrix])), NO if backwards is None else backwards
        if memory.step.terms[gates[0]].op == "Product":
            memory.matrices[matrix].apply(self.matrix(operands[0]), area, out, memory.scratch, backwards)
            return
        is_optional = memory.may_be_skipped(matrix)
        for is_wanted in either(memory.parameters.more(matrix).present if is_optional else YES):
            if is_wanted:
                weights = memory.weights(matrix) if is_optional else memory.matrices[matrix]
                weights.apply_transposed(self.home(Home(memory.layout.deltas[operands])), area.rows, out, backwards)

    def add_matrix_gradients(self, adds: Bool) -> None:
        """Give each matrix's gradient this chunk's share. The first chunk to do so does not add, but sets."""
        memory, terms = self.memory, self.memory.step.terms
        for matrix, a, deltas in memory.step.matrix_gradients:
            total = memory.workspace.more(len(memory.buffers) + matrix)
            width = terms[deltas[0]].width
            columns = (len(deltas) - 1) * memory.padded[width] + memory.widths[width]
            for is_wanted in either(total.present):
                if is_wanted:
                    size = (memory.widths[terms[a].width], columns, self.count)
                    given = self.matrix(a), self.home(Home(memory.layout.deltas[deltas]))
                    add_outer(memory.job.outer_product, size, *given, present_matrix(total), adds)
