"""The one driver: it takes a group of rows through time, for any step, forward or backward.

Steps go in chunks. The products that do not wait on the recurrence, such as those with x and for the weights'
gradients, take a whole chunk at once. So they run at the speed of a large product, in memory that does not grow with T.
"""

from collections.abc import Iterator

from nd.ops.cells.step import ONE

from ...language import (
    CACHE_LINE,
    Area,
    Bool,
    Int,
    Matrix,
    Operand,
    Pointer,
    Storage,
    Variable,
    call,
    context,
    each,
    either,
    flushing_denormals,
    repeat_while,
    select,
    subroutine,
    when,
)
from ...language.buffers import as_matrix
from ...runtime.team import Solo, Team
from ..program import Extent, Home, Phase, Program, Section, layout_of
from .chunks import Chunk, Chunks
from .job import Job, Operands, Parameters, Workspace
from .memory import Memory, Rows
from .schedule import FIRST_TIME, LENGTH, ROW, Schedule
from .spans import PairedSpans, Spans
from .stages import Stage
from .transfer import Move, time_stride


def sweep(
    job: Job,
    operands: Operands,
    parameters: Parameters,
    workspace: Workspace,
    tickets: Operand,
    start: Int,
    stop: Int,
    member: Int,
    *,
    program: Program,
) -> None:
    """Take the steps `start..stop`, from the last if the program is backward. The workspace carries the states on."""
    is_solo = program.is_backward or layout_of(program).needs_whole_rows
    with flushing_denormals():
        team = Solo() if is_solo else Team(tickets, member)
        _Driver(program, job, operands, Memory(program, job, parameters, workspace, member), team).run(start, stop)


class _Driver:
    def __init__(self, program: Program, job: Job, operands: Operands, memory: Memory, team: Team | Solo) -> None:
        self.is_backward, self.step, self.layout = program.is_backward, program.step, layout_of(program)
        self.job, self.operands, self.memory, self.team = job, operands, memory, team
        self.schedule = Schedule(memory.workspace.schedule)
        # Where each kind of operand starts.
        self.firsts = len(self.step.inputs)
        self.outputs = self.firsts + len(self.step.states)
        self.lasts = self.outputs + len(self.step.outputs)

    def run(self, start: Int, stop: Int) -> None:
        edges = [start.equals(0), stop.equals(self.schedule.field(0, LENGTH))]
        begins, ends = edges[::-1] if self.is_backward else edges
        with when(begins):
            self.move_states(self.firsts, self.schedule.rows, outward=False)
            self.memory.clear_gradients()
        chunks = Chunks(self.schedule, start, stop, self.job.chunk_rows, self.is_backward)
        with repeat_while(chunks.remain):
            chunk, taken = chunks.next()
            rows = self.memory.of_chunk(chunk.row(chunk.steps), taken, self.gather(chunk))
            self.section(Section.BEFORE, rows)
            for is_paired in [False] if self.layout.spanned is None else either(self.memory.workspace.below.present):
                for now, own in self.steps(chunk, rows):
                    passed = now - start
                    if self.layout.spanned is None:
                        self.section(Section.LOOP, own, (passed % 2).equals(1))
                    else:
                        self.in_spans(self.layout.spanned, own, passed, is_paired)
            self.section(Section.AFTER, rows)
            rows.add_matrix_gradients(adds=chunk.first + chunk.steps < self.schedule.field(0, LENGTH))
            self.scatter(chunk, rows)
        with when(ends):
            # A row of length 0 that does not keep its state ends in zeros, and passes no gradient.
            busy = self.schedule.live(0, self.schedule.rows)
            self.move_states(self.lasts, select(self.job.keeps_idle_state, self.schedule.rows, busy), outward=True)

    def steps(self, chunk: Chunk, rows: Rows) -> Iterator[tuple[Int, Rows]]:
        """Loop over a chunk, yielding the number of each step and its rows."""
        before = Variable(0 - self.schedule.rows)  # a history has the state that enters the chunk in front of it
        for passed in each(0, chunk.steps):
            step = chunk.steps - 1 - passed if self.is_backward else passed
            row = chunk.row(step)
            yield chunk.first + step, rows.of_step(row, chunk.rows(step), before.value)
            before.value = row

    def section(self, section: Section, rows: Rows, is_odd: Bool | None = None) -> None:
        for phase, parts in self.layout.order.items():
            if phase.section is section:
                matrices = [matrix for matrix, own in self.layout.phases.products.items() if own == phase]
                for start, stop in self.team.share(self.memory.widths[phase.width]):
                    area = Area(rows.count, start, stop)
                    for matrix in matrices:
                        self.fetch_operand(matrix, rows, phase)
                        rows.multiply(matrix, area, is_odd)
                    for part in parts:
                        Stage(self.layout, part).emit(area, rows.sources)

    def in_spans(self, matrix: int, rows: Rows, passed: Int, is_paired: bool) -> None:
        """The only phase of the time loop, a span of units at a time."""
        memory, phase, is_odd = self.memory, self.layout.phases.products[matrix], (passed % 2).equals(1)
        (a,), gates = self.step.products[matrix]
        spans = Spans(self.job.span, rows.home(Home(self.layout.products[matrix])), memory.scratch)
        if is_paired:
            below, is_first = as_matrix(memory.workspace.below), passed.equals(0)
            spans = PairedSpans(spans.width, spans.products, spans.scratch, below, is_first, self.team.is_shared)
        for start, stop in spans.tiles(self.team, memory.widths[phase.width], is_odd):
            self.fetch_operand(matrix, rows, phase)
            tile = Area(rows.count, start, stop)
            for area, products in spans.through(memory.matrices[matrix], rows.matrix(a), tile, is_odd):
                for part in self.layout.order[phase]:
                    Stage(self.layout, part).emit(area, rows.sources, dict(zip(gates, products, strict=True)))

    def fetch_operand(self, matrix: int, rows: Rows, phase: Phase) -> None:
        """In a team, part of what a step multiplies is in other cores' caches: ask for it all at once."""
        if isinstance(self.team, Team) and phase.section is Section.LOOP:
            (a,) = self.step.products[matrix].operands
            with when(self.team.is_shared):
                _prefetch(rows.matrix(a), rows.count, self.memory.widths[self.step.terms[a].width])

    def gather(self, chunk: Chunk) -> dict[Home, Matrix]:
        """Each input's rows for the chunk: where they lie if they are evenly spaced there, and otherwise copied."""
        found = {}
        for at in self.step.having("Input"):
            _, _, number, index = self.step.terms[at]
            home, width = self.layout.inputs[index], self.memory.widths[number]
            is_plain = self.job.storage(index).equals(Storage.FULL)
            if self.layout.phases.uses[at] and number != ONE:  # a loop reads whole vectors
                is_plain &= (width % context().lanes).equals(0)
            copy, array = self.memory.block(home), self.operands.more(index)
            start, stride, is_there = Variable(copy.start), Variable(copy.stride), Variable(is_plain & array.present)
            with when(is_there.value):
                matrix, is_there.value = self.in_place(array, chunk)
                start.value, stride.value = select(is_there.value, matrix, copy).parts
            with when(~is_there.value):
                for _ in self.team.once():
                    self.move(index, chunk, copy, Int.of(0), width, outward=False)
            found[home] = Matrix(start.value, stride.value)
        return found

    def in_place(self, array: Operand, chunk: Chunk) -> tuple[Matrix, Bool]:
        job, field, rows = self.job, self.schedule.field, self.schedule.rows
        by_time, by_row, is_single = time_stride(array), array.stride(1), rows.equals(1)
        start = array.data + (field(0, FIRST_TIME) + chunk.first * job.time_step) * by_time + field(0, ROW) * by_row
        by_step = by_time * job.time_step
        is_even = is_single | (job.is_even & (chunk.steps.equals(1) | by_step.equals(rows * by_row)))
        matrix = Matrix(start, select(is_single, by_step, by_row))
        return matrix, is_even & array.stride(2).equals(context().dtype.itemsize)

    def scatter(self, chunk: Chunk, rows: Rows) -> None:
        """Write the chunk's outputs, and bring the latest of each history to its front."""
        terms, layout = self.step.terms, self.layout
        histories = [
            (terms[at].width, home)
            for at, home in zip(self.step.states, layout.states, strict=True)
            if layout.buffers[home.buffer].extent is Extent.HISTORY
        ]
        for width in sorted({terms[at].width for at in self.step.outputs} | {width for width, _ in histories}):
            for start, stop in self.team.share(self.memory.widths[width]):
                for number, (at, home) in enumerate(zip(self.step.outputs, layout.outputs, strict=True), self.outputs):
                    if terms[at].width == width:
                        matrix = rows.home(home) if home else rows.matrix(at)
                        self.move(number, chunk, matrix, start, stop, outward=True)
                for home in [home for own, home in histories if own == width]:
                    _carry(self.memory.block(home), rows.home(home), chunk.offsets, Area(chunk.steps, start, stop))

    def move_states(self, operand: int, rows: Int, outward: bool) -> None:
        chunk = Chunk.of_rows(rows)
        for _ in self.team.once():
            for number, (at, home) in enumerate(zip(self.step.states, self.layout.states, strict=True), operand):
                width = self.memory.widths[self.step.terms[at].width]
                self.move(number, chunk, self.memory.block(home), Int.of(0), width, outward)

    def move(self, operand: int, chunk: Chunk, buffer: Matrix, start: Int, stop: Int, outward: bool) -> None:
        move = Move.build(
            first=chunk.first,
            steps=chunk.steps,
            offsets=chunk.offsets,
            job=self.job.pointer,
            schedule=self.memory.workspace.schedule.pointer,
            array=self.operands.more(operand).pointer,
            buffer=buffer.start,
            stride=buffer.stride,
            start=start,
            stop=stop,
            storage=self.job.storage(operand),
            adds=self.job.adds_to(operand),
            outward=outward,
        )
        call(self.job.move_rows, move)


@subroutine
def _prefetch(matrix: Matrix, rows: Int, columns: Int) -> None:
    for row in each(0, rows):
        for column in each(0, columns, CACHE_LINE // context().dtype.itemsize):
            matrix.at(row, column).prefetch()


@subroutine
def _carry(front: Matrix, history: Matrix, offsets: Pointer, steps: Area) -> None:
    """Copy each row's last step in the chunk. `steps` has the number of steps, and the columns."""
    chunk, done = Chunk(Int.of(0), steps.rows, offsets), Variable(Int.of(0))
    step = Variable(chunk.steps)
    with repeat_while(lambda: done.value < chunk.rows(Int.of(0))):
        step.value -= 1
        for row in each(done.value, chunk.rows(step.value)):
            for column in steps.columns():
                front[row, column] = history[chunk.row(step.value) + row, column]
        done.value = chunk.rows(step.value)
