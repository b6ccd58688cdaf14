"""The one driver: it takes a group of rows through time, for any cell, forward and backward.

Steps go in chunks. The products that do not wait on the recurrence, with Wx and for the weights' gradients, take a
whole chunk at once. So they run at the speed of a large product, while the memory that they need does not grow with T.
"""

from collections.abc import Iterator
from typing import Any

from ..buffers import capacity, lines
from ..language import (
    NO,
    YES,
    Area,
    Bool,
    Int,
    Matrix,
    Number,
    Operand,
    Variable,
    choose,
    each,
    either,
    flushing_denormals,
    greatest,
    least,
    repeat_while,
    when,
)
from ..team import Team
from .cells import CellKernel
from .job import BackwardWorkspace, C, Job, Operands, Parameters, Workspace
from .schedule import Schedule
from .spans import Spans
from .step import BackwardStep, Blocks, Chunk, ForwardStep
from .transfer import Rows
from .weights import Gated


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
        _Forward(cell, job, operands, parameters, workspace).run(Team(tickets, member), member, start, stop)


def sweep_backward(
    job: Job,
    gradients: Operands,
    parameters: Parameters,
    workspace: Workspace,
    own: BackwardWorkspace,
    start: Int,
    stop: Int,
    *,
    cell: type[CellKernel],
) -> None:
    """Undo the steps `start..stop`, last first, from what the forward pass saved in `workspace`."""
    with flushing_denormals():
        _Backward(cell, job, gradients, parameters, workspace).run(own, start, stop)


class _Driver:
    def __init__(
        self, cell: type[CellKernel], job: Job, operands: Operands, parameters: Parameters, workspace: Workspace
    ) -> None:
        self.cell, self.job, self.operands, self.parameters, self.workspace = cell, job, operands, parameters, workspace
        self.schedule = Schedule(workspace.schedule)
        self.rows = self.schedule.rows
        self.inputs, self.sums, self.mask = lines(workspace.inputs), lines(workspace.sums), lines(workspace.mask)
        self.states, self.hidden = lines(workspace.states), lines(workspace.hidden)
        self.vectors = self.blocks(Matrix(lines(parameters.vectors).start, 0))
        self.Wx = Gated(job, parameters.Wx, range(len(cell.gate_blocks)), job.units)

    def at_step(self, step: Int | None) -> Rows:
        return Rows(self.job, self.workspace.schedule, step)

    def blocks(self, matrix: Matrix, line: Number = 0) -> Blocks:
        return Blocks(matrix.from_(line), self.job.block)

    def area(self, rows: Int, columns: Int) -> Area:
        return Area(rows, Int.of(0), columns)

    def shared_fields(self, step: Int, rows: Int) -> dict[str, Any]:
        given = dict(
            job=self.job, parameters=self.parameters, operands=self.operands, mask=self.mask, vectors=self.vectors
        )
        return dict(given, rows=rows, sequences=self.at_step(step), is_odd=(step % 2).equals(1))

    def gates_in_x(self) -> list[Int]:
        """For an op that is handed the gates' sums: the column of x at which each block's are."""
        return [self.job.x_gates // 4**block % 4 * self.job.units for block in self.Wx.gates]


class _Forward(_Driver):
    def run(self, team: Team, member: Int, start: Int, stop: Int) -> None:
        job, schedule = self.job, self.schedule
        self.team, self.scratch = team, lines(self.workspace.scratch).at(member)
        with when(start.equals(0)):
            for _ in team.once():
                self.load_initial_state()

        step, taken = Variable(start), Variable(schedule.taken_before(start))
        live_before = Variable(schedule.live(start - 1, self.rows))
        live = Variable(schedule.live(start, live_before.value))
        chunk_lines = greatest(self.rows, job.chunk_lines)
        products, below = lines(self.workspace.h_products), lines(self.workspace.below)
        was_ahead = Variable(NO)
        with repeat_while(lambda: step.value < stop):
            first, line = step.value, Variable(Int.of(0))
            step.value = least(stop, first + chunk_lines // live.value)
            x = self.inputs.from_(choose(job.saves, taken.value, 0))
            x_products = x.unless(self.parameters.Wx.present, lines(self.workspace.x_products))
            self.project(x, x_products, first, step.value, live.value)
            for now in each(first, step.value):
                continuing = schedule.live(now + 1, live.value)
                saved = self.rows + taken.value
                at = (saved, saved - live_before.value)
                goes_ahead = self.workspace.below.present & continuing.equals(self.rows) & (now + 1 < stop)
                spans = Spans(job.span, (now % 2).equals(1), was_ahead.value, goes_ahead, self.hidden, products, below)
                own = (x.from_(line.value), x_products.from_(line.value))
                self.take_step(now, live.value, continuing, spans, *own, *at)
                was_ahead.value = goes_ahead
                line.value += live.value
                taken.value += live.value
                live_before.value, live.value = live.value, continuing

    def load_initial_state(self) -> None:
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

    def project(self, x: Matrix, products: Matrix, first: Int, last: Int, live: Int) -> None:
        """Gather the inputs of the steps `first..last`, and multiply them by Wx."""
        job, count = self.job, Variable(Int.of(0))
        for _ in self.team.once():
            for now, line, rows in self.lines_of(first, last, live):
                area = self.area(rows, job.inputs)
                self.at_step(now).read(x.from_(line), self.operands.x, area, job.input_storage)
                with when(self.operands.mask.present):
                    for at in area.places():
                        x.from_(line)[at] *= self.mask[at]
        with when(self.parameters.Wx.present):
            for _, line, rows in self.lines_of(first, last, live):
                count.value = line + rows
            for start, stop in self.team.share(job.units):
                self.Wx.apply(x, (0, job.inputs), Area(count.value, start, stop), products, self.scratch)

    def lines_of(self, first: Int, last: Int, live: Int) -> Iterator[tuple[Int, Int, Int]]:
        """Each step of a chunk, its first line in the chunk, and how many rows take it."""
        line, rows = Variable(Int.of(0)), Variable(live)
        for now in each(first, last):
            rows.value = self.schedule.live(now, rows.value)
            yield now, line.value, rows.value
            line.value += rows.value

    def take_step(
        self, now: Int, rows: Int, continuing: Int, spans: Spans, x: Matrix, x_products: Matrix, line: Int, before: Int
    ) -> None:
        """`line` and `before` say where this step and the one before are saved."""
        saves = self.job.saves
        # Without saving, the states change in place, and h has two places because threads read all of the old one.
        states, states_before = (self.blocks(self.states, choose(saves, at, 0)) for at in (line, before))
        step = ForwardStep(
            **self.shared_fields(now, rows),
            x=x,
            from_x=self.Wx.by_gate(x_products, self.gates_in_x()),
            sums=self.blocks(self.sums, line - self.rows),
            states=states,
            c0=states_before[C],
            h0=self.hidden.from_(choose(saves, before, now % 2 * self.rows)),
            h=self.hidden.from_(choose(saves, line, (now + 1) % 2 * self.rows)),
            team=self.team,
            spans=spans,
            scratch=self.scratch,
            gate_blocks=self.cell.gate_blocks,
            last_states=self.at_step(None),
            continuing=continuing,
        )
        self.cell.forward(step)


class _Backward(_Driver):
    def run(self, own: BackwardWorkspace, start: Int, stop: Int) -> None:
        job, given, whole = self.job, self.operands, self.at_step(None)
        self.own, self.dh, self.d_states = own, lines(own.d_hidden), lines(own.d_states)
        # An idle row that ends in zeros passes no gradient. Any other row's waits in place until its last step.
        reached = choose(job.keeps_idle_state, self.rows, self.schedule.live(0, self.rows))
        h_area, c_area = self.area(reached, job.h_width), self.area(reached, job.units)
        with when(stop.equals(own.offsets.size(0) - 1)):
            whole.read(self.dh, given.h_last, h_area)
            whole.read(self.d_states, given.c_last, c_area)

        first = Variable(stop)
        with repeat_while(lambda: first.value > start):
            last = first.value
            first.value = last - 1
            with repeat_while(
                lambda: (first.value > start) & self.fits(choose(first.value > 0, first.value - 1, 0), last)
            ):
                first.value -= 1
            self.undo_chunk(first.value, last)

        with when(start.equals(0)):
            whole.write(given.h0, self.dh, h_area, adds=YES)
            whole.write(given.c0, self.d_states, c_area, adds=YES)

    def taken_before(self, step: Int) -> Int:
        return self.own.offsets.data.word(step)

    def fits(self, first: Int, last: Int) -> Bool:
        return self.taken_before(last) - self.taken_before(first) <= capacity(self.own.deltas)

    def undo_chunk(self, first: Int, last: Int) -> None:
        job, own, origin = self.job, self.own, self.taken_before(first)
        count = self.taken_before(last) - origin
        deltas, dx, x_area = lines(own.deltas), lines(own.d_inputs), self.area(count, job.inputs)
        dx.clear(x_area)
        for undone in each(0, last - first):
            self.undo_step(last - 1 - undone, origin)

        for has_weights in either(self.parameters.Wx.present):
            if has_weights:
                self.Wx.apply_transposed(deltas, x_area, dx, adds=True)
                self.Wx.add_gradient(lines(own.d_Wx), self.inputs.from_(origin), job.inputs, deltas, count)
                continue
            for block, column in enumerate(self.gates_in_x()):
                for line, unit in self.area(count, job.units).places():
                    dx.at(line, column + unit).store_first(job.units - unit, self.blocks(deltas)[block][line, unit])
        for now in each(first, last):
            line, rows = self.taken_before(now), self.taken_before(now + 1) - self.taken_before(now)
            self.at_step(now).write(self.operands.x, dx.from_(line - origin), self.area(rows, job.inputs), adds=YES)

        chunk = Chunk(
            job=job,
            parameters=self.parameters,
            lines=count,
            entering=lines(own.entering),
            states=self.blocks(self.states, self.rows + origin),
            deltas=self.blocks(deltas),
            d_projected=lines(own.d_projected),
            d_Wr=lines(own.d_Wr),
            d_projection=lines(own.d_projection),
        )
        self.cell.add_weight_gradients(chunk)

    def undo_step(self, now: Int, origin: Int) -> None:
        own, taken = self.own, self.taken_before(now)
        before = choose(now > 0, self.rows + self.taken_before(choose(now > 0, now - 1, 0)), 0)
        states, line = self.blocks(self.states, self.rows + taken), taken - origin
        step = BackwardStep(
            **self.shared_fields(now, self.taken_before(now + 1) - taken),
            x=self.inputs.from_(taken),
            sums=self.blocks(self.sums, taken),
            states=states,
            c0=self.blocks(self.states, before)[C],
            h0=self.hidden.from_(before),
            h=self.hidden.from_(self.rows + taken),
            deltas=self.blocks(lines(own.deltas), line),
            dx=lines(own.d_inputs).from_(line),
            dh=self.dh,
            d_projected=lines(own.d_projected).from_(line),
            d_states=self.blocks(self.d_states),
            d_vectors=self.blocks(Matrix(lines(own.d_vectors).start, 0)),
            cell_gradient=own.cell_gradient,
        )
        entering = lines(own.entering).from_(line)
        for at in step.h_area.places():
            entering[at] = step.h0[at]
        step.sequences.read(self.dh, self.operands.h, step.h_area, adds=YES)
        self.cell.backward(step)
