"""The one driver: it takes a group of rows through time, for any cell, forward and backward.

Steps go in chunks. The products that do not wait on the recurrence, with Wx and for the weights' gradients, take a
whole chunk at once. So they run at the speed of a large product, while the memory that they need does not grow with T.
"""

from typing import Any

from ...language import Area, Int, Matrix, Number
from ...language.buffers import as_matrix
from .cell import CellKernel
from .job import Job, Operands, Parameters, Workspace
from .schedule import Schedule
from .step import Blocks
from .transfer import Transfer
from .weights import GateWeights


class Driver:
    """What the forward and backward drivers share: the kernel's arguments, and its buffers as matrices."""

    def __init__(
        self, cell: type[CellKernel], job: Job, operands: Operands, parameters: Parameters, workspace: Workspace
    ) -> None:
        self.cell, self.job, self.operands, self.parameters, self.workspace = cell, job, operands, parameters, workspace
        self.schedule = Schedule(workspace.schedule)
        self.rows = self.schedule.rows
        self.inputs, self.sums, self.mask = (
            as_matrix(workspace.inputs),
            as_matrix(workspace.sums),
            as_matrix(workspace.mask),
        )
        self.states, self.hidden = as_matrix(workspace.states), as_matrix(workspace.hidden)
        self.vectors = self.blocks(Matrix(as_matrix(parameters.vectors).start, 0))
        self.Wx = GateWeights(job, parameters.Wx, range(len(cell.gate_blocks)), job.units)

    def at_step(self, step: Int | None) -> Transfer:
        """Access to the caller's sequences at this step, or with None, to its arrays that have no time axis."""
        return Transfer(self.job, self.workspace.schedule, step)

    def blocks(self, matrix: Matrix, row: Number = 0) -> Blocks:
        return Blocks(matrix.from_(row), self.job.block)

    def area(self, rows: Int, columns: Int) -> Area:
        return Area(rows, Int.of(0), columns)

    def shared_fields(self, step: Int, rows: Int) -> dict[str, Any]:
        """The fields of a CellStep that are found in the same way in both directions."""
        given = dict(
            job=self.job, parameters=self.parameters, operands=self.operands, mask=self.mask, vectors=self.vectors
        )
        return dict(given, rows=rows, sequences=self.at_step(step), is_odd=(step % 2).equals(1))

    def gates_in_x(self) -> list[Int]:
        """For an op whose x already holds the gates' sums: the column of x at which each block starts."""
        return [self.job.x_gates // 4**block % 4 * self.job.units for block in self.Wx.gates]
