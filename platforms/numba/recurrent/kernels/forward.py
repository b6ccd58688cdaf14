"""The general forward driver, which also serves ragged batches, outputs beside h, and saving for the backward pass."""

from collections.abc import Iterator, Sequence
from typing import Any

from ...language import (
    Area,
    Int,
    Matrix,
    Number,
    Operand,
    Variable,
    each,
    flushing_denormals,
    greatest,
    least,
    repeat_while,
    select,
    when,
)
from ...language.buffers import as_matrix
from ...runtime.team import Team
from .cell import CellKernel
from .driver import Driver
from .job import C, Job, Operands, Parameters, Workspace
from .spans import Spans
from .step import ForwardStep
from .weights import GateProduct


def sweep_forward(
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
) -> None:
    """Take the steps `start..stop`. The workspace carries the state from one run to the next."""
    with flushing_denormals():
        Forward(cell, job, operands, parameters, workspace).run(Team(tickets, member), member, start, stop)


class Forward(Driver):
    is_single_row = False

    def run(self, team: Team, member: Int, start: Int, stop: Int) -> None:
        job, schedule = self.job, self.schedule
        self.begin(team, member, start)
        step, taken = Variable(start), Variable(schedule.taken_before(start))
        live_before = Variable(schedule.live(start - 1, self.rows))
        live = Variable(schedule.live(start, live_before.value))
        chunk_rows = greatest(self.rows, job.chunk_rows)
        with repeat_while(lambda: step.value < stop):
            first, row = step.value, Variable(Int.of(0))
            step.value = least(stop, first + chunk_rows // live.value)
            x = self.inputs.from_(select(job.saves, taken.value, 0))
            self.gather(x, first, step.value, live.value)
            from_x = self.project(x, first, step.value, live.value)
            for now in each(first, step.value):
                continuing = schedule.live(now + 1, live.value)
                saved, fields = self.rows + taken.value, self.forward_fields(now, live.value, x, from_x, row.value)
                self.take_step(now, fields, continuing, saved, saved - live_before.value)
                row.value += live.value
                taken.value += live.value
                live_before.value, live.value = live.value, continuing

    def begin(self, team: Team, member: Int, start: Int) -> None:
        """Set up this member's buffers, and before the first step, load the initial state."""
        self.team, self.scratch = team, as_matrix(self.workspace.scratch).at(member)
        self.spans = Spans(self.job.span, as_matrix(self.workspace.h_products), self.scratch)
        with when(start.equals(0)):
            for _ in team.once():
                self.load_initial_state()

    def load_initial_state(self) -> None:
        """Read h₀, c₀ and the mask, and write the final state of rows that take no step."""
        job, given, whole = self.job, self.operands, self.at_step(None)
        h_area, c_area = self.area(self.rows, job.h_width), self.area(self.rows, job.units)
        busy, c = self.schedule.live(0, self.rows), self.blocks(self.states)[C]
        self.hidden.clear(h_area)
        whole.read(self.hidden, given.h0, h_area, job.input_storage)
        if self.cell.has_cell_state:
            c.clear(c_area)
            whole.read(c, given.c0, c_area, job.storage)
        whole.read(self.mask, given.mask, self.area(self.rows, job.inputs), job.storage)
        with when(job.keeps_idle_state):
            whole.write(given.h_last, self.hidden, h_area, job.h_storage, first=busy)
            whole.write(given.c_last, c, c_area, job.storage, first=busy)

    def gather(self, x: Matrix, first: Int, last: Int, live: Int) -> None:
        """Copy the inputs of the steps `first..last` into x, times the mask if there is one."""
        job = self.job
        for _ in self.team.once():
            for now, row, rows in self.steps_of(first, last, live):
                area = self.area(rows, job.inputs)
                self.at_step(now).read(x.from_(row), self.operands.x, area, job.input_storage)
                with when(self.operands.mask.present):
                    for at in area.places():
                        x.from_(row)[at] *= self.mask[at]

    def project(self, x: Matrix, first: Int, last: Int, live: Int) -> list[GateProduct]:
        """Compute x @ Wx for the steps `first..last`, and return each gate's part of it."""
        job, count = self.job, Variable(Int.of(0))
        products = select(self.parameters.Wx.present, as_matrix(self.workspace.x_products), x)
        with when(self.parameters.Wx.present):
            for _, row, rows in self.steps_of(first, last, live):
                count.value = row + rows
            for start, stop in self.team.share(job.units):
                self.Wx.apply(x, job.inputs, Area(count.value, start, stop), products, self.scratch)
        return self.Wx.by_gate(products, self.gates_in_x())

    def steps_of(self, first: Int, last: Int, live: Int) -> Iterator[tuple[Int, Int, Int]]:
        """Loop over a chunk, yielding each step, its first row in the chunk, and how many rows take it."""
        row, rows = Variable(Int.of(0)), Variable(live)
        for now in each(first, last):
            rows.value = self.schedule.live(now, rows.value)
            yield now, row.value, rows.value
            row.value += rows.value

    def forward_fields(
        self, now: Int, rows: Int, x: Matrix, from_x: Sequence[GateProduct], row: Int, origin: Number = 0
    ) -> dict[str, Any]:
        """The fields of the ForwardStep whose rows start at `row` of the chunk. Step `origin` counts as even."""
        return dict(
            self.shared_fields(now, rows),
            is_odd=((now - origin) % 2).equals(1),
            x=x.from_(row),
            from_x=[GateProduct(part.matrix.from_(row), part.spread) for part in from_x],
            is_single_row=self.is_single_row,
            team=self.team,
            scratch=self.scratch,
            gate_blocks=self.cell.gate_blocks,
            last_states=self.at_step(None),
        )

    def take_step(self, now: Int, fields: dict[str, Any], continuing: Int, row: Int, before: Int) -> None:
        """Emit the cell's step. If the job saves, its state goes to `row`, and the last step's is at `before`."""
        saves = self.job.saves
        # Without saving, the states change in place, while h alternates, as threads read all of the old one.
        states, states_before = (self.blocks(self.states, select(saves, at, 0)) for at in (row, before))
        step = ForwardStep(
            **fields,
            sums=self.blocks(self.sums, row - self.rows),
            states=states,
            c0=states_before[C],
            h0=self.hidden.from_(select(saves, before, now % 2 * self.rows)),
            h=self.hidden.from_(select(saves, row, (now + 1) % 2 * self.rows)),
            spans=self.spans,
            continuing=continuing,
        )
        self.cell.forward(step)
