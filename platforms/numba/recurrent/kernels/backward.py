"""The backward driver. It goes through the saved steps from last to first, a chunk at a time."""

from ...language import YES, Bool, Int, Matrix, Variable, each, either, flushing_denormals, repeat_while, select, when
from ...language.buffers import as_matrix, capacity
from .cell import CellKernel
from .driver import Driver
from .job import BackwardWorkspace, C, Job, Operands, Parameters, Workspace
from .step import BackwardStep, Chunk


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
    """Backpropagate through the steps `start..stop`, from what the forward pass saved in `workspace`."""
    with flushing_denormals():
        _Backward(cell, job, gradients, parameters, workspace).run(own, start, stop)


class _Backward(Driver):
    def run(self, own: BackwardWorkspace, start: Int, stop: Int) -> None:
        job, given, whole = self.job, self.operands, self.at_step(None)
        self.own, self.dh, self.d_states = own, as_matrix(own.d_hidden), as_matrix(own.d_states)
        # A row of length 0 whose final state is zeros passes no gradient. Any other's waits here for its last step.
        reached = select(job.keeps_idle_state, self.rows, self.schedule.live(0, self.rows))
        h_area, c_area = self.area(reached, job.h_width), self.area(reached, job.units)
        with when(stop.equals(own.offsets.size(0) - 1)):
            whole.read(self.dh, given.h_last, h_area)
            whole.read(self.d_states, given.c_last, c_area)

        first = Variable(stop)
        with repeat_while(lambda: first.value > start):
            last = first.value
            first.value = last - 1
            with repeat_while(
                lambda: (first.value > start) & self.fits(select(first.value > 0, first.value - 1, 0), last)
            ):
                first.value -= 1
            self.backward_chunk(first.value, last)

        with when(start.equals(0)):
            whole.write(given.h0, self.dh, h_area, adds=YES)
            whole.write(given.c0, self.d_states, c_area, adds=YES)

    def taken_before(self, step: Int) -> Int:
        """How many rows the steps before this one saved, which is where this step's rows start."""
        return self.own.offsets.data.word(step)

    def fits(self, first: Int, last: Int) -> Bool:
        """Whether the rows of the steps `first..last` fit in one chunk."""
        return self.taken_before(last) - self.taken_before(first) <= capacity(self.own.deltas)

    def backward_chunk(self, first: Int, last: Int) -> None:
        """Backpropagate through the steps `first..last`, then add their gradients of x and of the weights."""
        job, own, origin = self.job, self.own, self.taken_before(first)
        count = self.taken_before(last) - origin
        deltas, dx, x_area = as_matrix(own.deltas), as_matrix(own.d_inputs), self.area(count, job.inputs)
        if self.cell.reads_x:
            dx.clear(x_area)
        # If no row has ended, the h that entered the chunk's steps was saved in just that order.
        is_full = count.equals((last - first) * self.rows)
        for done in each(0, last - first):
            self.backward_step(last - 1 - done, origin, ~is_full)

        for has_weights in either(self.parameters.Wx.present):
            if has_weights:
                self.Wx.apply_transposed(deltas, x_area, dx, adds=self.cell.reads_x)
                self.Wx.add_gradient(as_matrix(own.d_Wx), self.inputs.from_(origin), job.inputs, deltas, count)
                continue
            for block, column in enumerate(self.gates_in_x()):
                for row, unit in self.area(count, job.units).places():
                    dx.at(row, column + unit).store_first(job.units - unit, self.blocks(deltas)[block][row, unit])
        for now in each(first, last):
            row, rows = self.taken_before(now), self.taken_before(now + 1) - self.taken_before(now)
            self.at_step(now).write(self.operands.x, dx.from_(row - origin), self.area(rows, job.inputs), adds=YES)

        chunk = Chunk(
            job=job,
            parameters=self.parameters,
            rows=count,
            h_prev=select(is_full, self.hidden.from_(origin), as_matrix(own.h_prev)),
            states=self.blocks(self.states, self.rows + origin),
            deltas=self.blocks(deltas),
            d_projected=as_matrix(own.d_projected),
            d_Wr=as_matrix(own.d_Wr),
            d_projection=as_matrix(own.d_projection),
        )
        self.cell.add_weight_gradients(chunk)

    def backward_step(self, now: Int, origin: Int, gathers_h: Bool) -> None:
        """Backpropagate through step `now`. `origin` is the chunk's first saved row.

        With `gathers_h` the step's h₀ is also copied to `h_prev`, so that the chunk's rows of h₀ are consecutive.
        """
        own, taken = self.own, self.taken_before(now)
        before = select(now > 0, self.rows + self.taken_before(select(now > 0, now - 1, 0)), 0)
        states, row = self.blocks(self.states, self.rows + taken), taken - origin
        step = BackwardStep(
            **self.shared_fields(now, self.taken_before(now + 1) - taken),
            x=self.inputs.from_(taken),
            sums=self.blocks(self.sums, taken),
            states=states,
            c0=self.blocks(self.states, before)[C],
            h0=self.hidden.from_(before),
            h=self.hidden.from_(self.rows + taken),
            deltas=self.blocks(as_matrix(own.deltas), row),
            dx=as_matrix(own.d_inputs).from_(row),
            dh=self.dh,
            d_projected=as_matrix(own.d_projected).from_(row),
            d_states=self.blocks(self.d_states),
            d_vectors=self.blocks(Matrix(as_matrix(own.d_vectors).start, 0)),
            cell_gradient=own.cell_gradient,
        )
        h_prev = as_matrix(own.h_prev).from_(row)
        with when(gathers_h):
            for at in step.h_area.places():
                h_prev[at] = step.h0[at]
        step.sequences.read(self.dh, self.operands.h, step.h_area, adds=YES)
        self.cell.backward(step)
