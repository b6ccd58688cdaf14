"""The forward pass that fills a tape, and the backward pass that reads it, for gradients and the backward ops."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from nd._core.executor.pool import Pool
from nd.call import Call
from nd.constants import Array
from nd.ops.cells.recurrence import Recurrence
from nd.ops.cells.scanning import CellScan
from nd.ops.recurrent.backward import Saved
from nd.ops.recurrent.recurrence import Order, RecurrentOp
from nd.ops.recurrent.views import Arrays, View
from nd.platforms.engines import EngineCall, register_gradients

from ...language import Storage
from ...language.buffers import contents
from ...matmul.kernel import Form, product_routine
from ...runtime import threads
from ..kernels.job import Workspace
from ..kernels.schedule import FIRST_TIME, LENGTH, ROW
from ..program import layout_of, programs_for_training
from .division import Use, groups_of, stages_of
from .gradients import BACKWARD_CHUNK_ROWS, BackwardBuffers, reused
from .groups import Group, run_training
from .inference import declines, weight_sources
from .parameters import ParameterPacker
from .sweep import PreparedSweep, as_bytes, compiled_recurrences

_BACKWARD_COST = 2
"""In forward passes."""

_FIRST_BUFFER = len(Workspace.named(*[None] * 4))


def prepare_training(call: Call) -> EngineCall:
    recurrences = compiled_recurrences(call)
    sources = {view.source for each in recurrences for matrix in each.matrices for view in matrix.gates}
    matrices = [at for at, spec in enumerate(call.inputs) if spec and spec.ndim == 2 and at in sources]
    return EngineCall(call, recurrences, _Recorder(recurrences, call), matrices)


class TrainedSweep(PreparedSweep):
    def __init__(self, recurrence: Recurrence, call: Call) -> None:
        super().__init__(recurrence, call)
        self.saving, self.backward = programs_for_training(recurrence.step, recurrence.backward)
        self.saving_job, self.differentiated = as_bytes(self.forward_job()), recurrence.backward.inputs
        self._wanted = call.wrt
        inputs, firsts, outputs, lasts = self.operand_views
        self.gradient_views = (*outputs, *lasts, *[inputs[at] for at in self.differentiated], *firsts)
        """Among a call's gradients: the operands of the backward pass, after the inputs."""
        weights = recurrence.widths, tuple(recurrence.matrices), tuple(map(tuple, recurrence.vectors))
        specs = tuple([call.inputs[at] for at in sorted(weight_sources([recurrence]))])
        kind = self.saving, self.backward, self.dtype, weights, specs, self.reads_in_place, self._wanted
        self.parameters, self.backward_parameters, self.idle_buffers = _memory_of(
            _Kind(kind, self._transposed_matrices(), self)
        )

    def place_of_cell_gradient(self) -> int:
        """Among `gradient_views`. The gradient that reaches c is that of an absent input which is added to c."""
        step, (*_, outputs, lasts) = self.recurrence.step, self.operand_views
        return len(outputs) + len(lasts) + self.differentiated.index(step.terms[step.handed("c offset")[0]].index)

    def is_wanted(self, view: View | float) -> bool:
        """Whether the view is of an array whose gradient is."""
        return isinstance(view, View) and bool(view) and (self._wanted is None or view.source in self._wanted)

    @functools.cached_property
    def backward_job(self) -> bytes:
        inputs, firsts, outputs, _ = self.operand_views
        read = [(self.storage_of(view), False) for view in inputs] + [(Storage.FULL, False)] * len([*outputs, *firsts])
        added = [(Storage.FULL, True)] * (len(self.differentiated) + len(firsts))
        outer = product_routine(Form.OUTER, self.dtype)
        return as_bytes(self.job([*read, *added], chunk_rows=BACKWARD_CHUNK_ROWS, outer_product=outer))

    def _transposed_matrices(self) -> tuple[int, ...]:
        """Those that the backward pass multiplies by."""
        layout, inputs = layout_of(self.backward), self.recurrence.inputs

        def is_needed(matrix: int) -> bool:
            readers = layout.readers(matrix)
            return readers is None or any(self.is_wanted(inputs[self.differentiated[each]]) for each in readers)

        return tuple(filter(is_needed, self.backward.step.products))


@attrs.frozen
class _Kind:
    """All that the memory for a sweep's weights follows from, which the number of steps is not."""

    key: tuple[Any, ...]
    transposed: tuple[int, ...]
    example: TrainedSweep = attrs.field(eq=False)


class _Memory(NamedTuple):
    parameters: ParameterPacker
    backward_parameters: ParameterPacker
    idle_buffers: Pool[BackwardBuffers]


@functools.lru_cache(maxsize=128)
def _memory_of(kind: _Kind) -> _Memory:
    """Batches of all lengths share it, so that a new length touches no new pages."""
    forward = ParameterPacker(kind.example)
    return _Memory(forward, ParameterPacker(kind.example, kind.transposed, forward.vectors), Pool())


class _Recorder:
    """The part of an `Engine` that gradients need."""

    def __init__(self, recurrences: Sequence[Recurrence], call: Call) -> None:
        self._sweeps = [TrainedSweep(each, call) for each in recurrences if each.rows]
        self._stages = stages_of(self._sweeps)
        work = sum(each.work for each in self._stages[0])
        self._work = work // 2 if recurrences[0].lengths else work  # ragged rows take fewer steps

    def record(self, arrays: Arrays) -> Sequence["_Tape"]:
        tapes, count = {each: _Tape(each, arrays) for each in self._sweeps}, threads.threads_for(self._work)

        def groups(stage: list[TrainedSweep]) -> Iterator[Group]:
            for each in stage:
                operands, lengths = each.operands(arrays), each.recurrence.row_lengths(arrays)
                shared = each.saving_job, operands, each.parameters.of(arrays)
                for group in groups_of(each, each.saving, shared, lengths, count // len(stage), Use.SAVED):
                    tapes[each].keep(operands, group.schedule, group.arguments[-1])
                    yield group

        for stage in self._stages:
            run_training(groups(stage), count, 1)
        return list(tapes.values())


class _Tape:
    def __init__(self, sweep: TrainedSweep, arrays: Arrays) -> None:
        self._sweep, self._arrays = sweep, arrays
        self._inputs: tuple[Any, ...] = ()
        self._groups: list[tuple[Array, tuple[Array, ...]]] = []
        """The schedule of each group of rows, and its buffers of the tape."""

    def keep(self, operands: tuple[Any, ...], schedule: Array, workspace: tuple[Any, ...]) -> None:
        self._inputs = operands[: len(self._sweep.recurrence.inputs)]
        self._groups.append((schedule, workspace[_FIRST_BUFFER:][: len(self._sweep.saving.tape)]))

    def overwrite(self, saved: Saved, values: Array) -> None:
        recurrence = self._sweep.recurrence
        term, entering = recurrence.step.handed(saved)
        direction = 1 if recurrence.order is Order.FORWARD else -1
        for schedule, buffers in self._groups:
            steps, rows = np.nonzero(np.arange(schedule[0, LENGTH])[:, None] < schedule[:, LENGTH])
            times, rows = schedule[rows, FIRST_TIME] + steps * direction, schedule[rows, ROW]
            if (kept := self._kept(buffers, term)) is not None:
                kept[...] = values[times, rows]
            if (kept := self._kept(buffers, entering)) is not None:
                later = steps > 0
                kept[later] = values[times[later] - direction, rows[later]]

    def _kept(self, buffers: Sequence[Array], term: int | None) -> Array | None:
        sweep, layout = self._sweep, layout_of(self._sweep.saving)
        if term is None or (home := layout.tape.get(term)) is None:
            return None
        *before, own = layout.buffers[home.buffer].blocks[: home.block + 1]
        start = sum(sweep.padded[width] for width in before)
        return contents(buffers[home.buffer])[:, start : start + sweep.recurrence.widths[own]]

    def backward(self, gradients: Arrays, cell_gradient: Array | None = None) -> None:
        sweep = self._sweep
        operands = [view.of(gradients) for view in sweep.gradient_views]
        if cell_gradient is not None:
            operands[sweep.place_of_cell_gradient()] = cell_gradient
        shared = sweep.backward_job, (*self._inputs, *operands), sweep.backward_parameters.of(self._arrays)
        kernel, cost = sweep.kernel(sweep.backward).run, _BACKWARD_COST * sweep.row_cost
        count = threads.threads_for(sweep.steps * sweep.rows * cost)
        at_once = 1 if count == 1 else 2 * count  # each group that runs needs sums as large as the weights
        for first in range(0, len(self._groups), at_once):
            buffers, groups = [], []
            for schedule, tape in self._groups[first : first + at_once]:
                buffers.append(own := reused(sweep, schedule))
                arguments = *shared, own.workspace(schedule, tape)
                groups.append(Group(kernel, arguments, schedule, cost, BACKWARD_CHUNK_ROWS))
            run_training(groups, count, -1)
            for group, own in zip(groups, buffers, strict=True):
                own.finish(gradients if group.steps else None)


register_gradients([RecurrentOp, CellScan], "numba", prepare_training, declines)
