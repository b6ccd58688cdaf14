"""The dense forward driver, for most inference: every row takes every step, and only h is wanted from each.

A step of one small row is a few hundred instructions, so whatever can wait is done once for a chunk of steps.
"""

from collections.abc import Iterator

from ...language import (
    NO,
    YES,
    Area,
    Bool,
    Int,
    Matrix,
    Operand,
    context,
    each,
    either,
    flushing_denormals,
    greatest,
    least,
    select,
    when,
)
from ...language.buffers import as_matrix
from ...runtime.team import Team
from .cell import CellKernel
from .forward import Forward
from .job import C, Job, Operands, Parameters, Workspace
from .schedule import FIRST_TIME, LENGTH, ROW
from .spans import PairedSpans, Spans
from .step import ForwardStep


def sweep_dense(
    job: Job,
    operands: Operands,
    parameters: Parameters,
    workspace: Workspace,
    tickets: Operand,
    start: Int,
    stop: Int,
    member: Int,
    *,
    cell: type[CellKernel],
    single_row: bool,
) -> None:
    """Take the steps `start..stop`. A `single_row` kernel is compiled for one row and the default activations."""
    job.saves = job.saves_sums = job.keeps_gates = NO
    with flushing_denormals():
        driver = _Dense(cell, job, operands, parameters, workspace)
        if single_row:
            driver.is_single_row, driver.rows, job.has_default_activations = True, Int.of(1), YES
        driver.run(Team(tickets, member), member, start, stop)


class _DenseStep(ForwardStep):
    """A step that stores no outputs, since the driver stores them for the whole chunk."""

    def store_states(self, area: Area) -> None:
        pass

    def store_h(self, area: Area) -> None:
        pass


class _Dense(Forward):
    """The dense driver. Its `hidden` holds the h that enters a chunk, and then that of each of the chunk's steps."""

    def run(self, team: Team, member: Int, start: Int, stop: Int) -> None:
        self.begin(team, member, start)
        chunk = greatest(self.job.chunk_rows // self.rows, 1)
        for first in each(start, stop, chunk):
            last = least(first + chunk, stop)
            x = self.inputs_of(first, last)
            from_x = self.project(x, first, last, self.rows)
            for is_paired in either(self.workspace.below.present):
                for now, row, rows in self.steps_of(first, last, self.rows):
                    states = self.blocks(self.states)
                    step = _DenseStep(
                        **self.forward_fields(now, rows, x, from_x, row, origin=start),
                        sums=states,
                        states=states,
                        c0=states[C],
                        h0=self.hidden.from_(row),
                        h=self.hidden.from_(row + rows),
                        spans=self.paired(now.equals(start)) if is_paired else self.spans,
                        continuing=rows,
                    )
                    self.cell.forward(step)
            self.store_outputs(first, last)

    def inputs_of(self, first: Int, last: Int) -> Matrix:
        """The x of the steps `first..last`: read in place if its rows are evenly spaced, and otherwise copied."""
        job, given, field = self.job, self.operands.x, self.schedule.field
        step_stride = given.stride(0) * job.time_step
        start = given.at(field(0, FIRST_TIME) + first * job.time_step, field(0, ROW))
        is_one_row = self.rows.equals(1)
        is_even = is_one_row | (last - first).equals(1) | step_stride.equals(self.rows * given.stride(1))
        in_place = job.multiplies_x_only & is_even & given.stride(2).equals(context().dtype.itemsize)
        with when(~in_place):
            self.gather(self.inputs, first, last, self.rows)
        return select(in_place, Matrix(start, select(is_one_row, step_stride, given.stride(1))), self.inputs)

    def paired(self, is_first: Bool) -> Spans:
        below = as_matrix(self.workspace.below)
        return PairedSpans(self.spans.width, self.spans.products, self.scratch, below, is_first, self.team.is_shared)

    def steps_of(self, first: Int, last: Int, live: Int) -> Iterator[tuple[Int, Int, Int]]:
        for now in each(first, last):
            yield now, (now - first) * self.rows, self.rows

    def store_outputs(self, first: Int, last: Int) -> None:
        """Store the chunk's h and carry its last into the next chunk. After the last, store the final state."""
        job, given, whole = self.job, self.operands, self.at_step(None)
        for left, right in self.team.share(job.h_width):
            area, latest = Area(self.rows, left, right), self.hidden.from_((last - first) * self.rows)
            for now, row, rows in self.steps_of(first, last, self.rows):
                self.at_step(now).write(given.h, self.hidden.from_(row + rows), area, job.h_storage, job.adds_to_h)
            for at in area.places():
                self.hidden[at] = latest[at]
        with when(last.equals(self.schedule.field(0, LENGTH))):
            for _ in self.team.once():
                whole.write(given.h_last, self.hidden, self.area(self.rows, job.h_width), job.h_storage)
                whole.write(given.c_last, self.blocks(self.states)[C], self.area(self.rows, job.units), job.storage)
