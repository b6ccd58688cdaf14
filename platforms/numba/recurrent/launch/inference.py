"""Every recurrent op as one launch of a plan, which Python takes over where it pays to divide it."""

import functools
import time
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from nd._core.executor.buffers import Buffer
from nd._core.executor.frame import Place, Run
from nd._core.executor.table import Table
from nd.call import Call
from nd.constants import Array
from nd.ops.cells.recurrence import Recurrence
from nd.ops.cells.scanning import CellScan
from nd.ops.recurrent.dynamic import DynamicQuantizedLstmLayer
from nd.ops.recurrent.precision import Precision
from nd.ops.recurrent.recurrence import RecurrentOp, steps_left
from nd.ops.recurrent.views import View
from nd.ops.tensor.fused import FLOAT32_STEPS
from nd.shapes import Spec
from nd.shapes.symint import is_symbolic, minimum, settled

from ...machine import lowers
from ...matmul import dynamic, int8
from ...runtime import threads
from ...runtime.loader import compiled
from ...runtime.thread_pool import ANY_DTYPE, pool
from ..kernels.sweeps import ORDERS, SweepCall, run_sweeps
from .division import MOST_ROWS, Use, groups_of, stages_of
from .groups import Group, run_forward, table_for
from .parameters import ParameterPacker
from .sweep import PreparedSweep, as_bytes, compiled_recurrences

_INT64 = np.dtype(np.int64)


def declines(call: Call) -> str | None:
    if isinstance(call.op, CellScan):
        return _declines_cell(call.op)
    is_dynamic = isinstance(call.op, DynamicQuantizedLstmLayer)
    if is_dynamic or getattr(call.op, "weight_precision", None) is Precision.INT8:
        deepest = dynamic.DEEPEST if is_dynamic else int8.DEEPEST
        depths = [spec.shape[-2] for spec in call.inputs[1:3] if spec]
        if any(isinstance(depth, int) and depth > deepest for depth in depths):
            return f"its int8 sums hold at most {deepest} terms"
    return None


def _declines_cell(op: CellScan) -> str | None:
    rare = FLOAT32_STEPS.intersection(term.op for term in op.step.terms) - {"GeluTanh"}
    if rare and op.gives[0].dtype == "float64":
        return f"it computes {min(rare)} in float32 only"
    depths = [(part.bottom or 0) - part.top for each, parts in op.matrices if each is Precision.INT8 for part in parts]
    return f"its int8 sums hold at most {int8.DEEPEST} terms" if max(depths, default=0) > int8.DEEPEST else None


@lowers(CellScan, declines)
@lowers(RecurrentOp, declines)
def lower(table: Table, call: Call, *inputs: Buffer | None) -> list[Buffer]:
    call, sweeps = _with_fixed_widths(call)
    outputs = [table.allocate(spec.dtype, spec.shape) for spec in call.outputs.values()]
    first, buffers = sweeps[0], [*inputs, *outputs]
    steps, rows = first.extent
    if first.lengths:  # what a row does not visit holds zeros
        for output in outputs:
            table.fill(output, first.coding.zeros((), output.dtype) if first.coding else 0)
    if rows == 0:
        return outputs
    sources = weight_sources(sweeps)
    weights = [buffer if at in sources else None for at, buffer in enumerate(inputs[: max(sources, default=-1) + 1])]
    are_constant = all(weight.is_constant for weight in weights if weight)
    prepared = [PreparedSweep(sweep, call, are_constant) for sweep in sweeps]
    parameters = [table.derive(functools.partial(_pack, each.parameters), *weights) for each in prepared]
    lengths = _lengths(table, first, buffers)
    calls = [_sweep_call(table, *each, buffers, lengths) for each in zip(prepared, parameters, strict=True)]
    listed, routine = table.record(calls), compiled(run_sweeps, ANY_DTYPE)
    work = sum(each.work for each in prepared)
    division = _Division(
        prepared,
        table.record([steps, rows, listed]).word,
        [each.word for each in calls],
        table.place(lengths) if lengths else None,
    )
    table.launch(routine.address, [listed, len(calls)], work, division.run)
    return outputs


def _with_fixed_widths(call: Call) -> tuple[Call, Sequence[Recurrence]]:
    """The call with every size but the steps and the rows as a number, since weights are packed for those."""
    sweeps = compiled_recurrences(call)
    inputs: Any = call.inputs
    sources = weight_sources(sweeps)
    widths = [size for sweep in sweeps for size in sweep.widths]
    widths += [size for source in sources for size in inputs[source].shape]
    if not is_symbolic(*widths):
        return call, sweeps
    for size in widths:
        int(size)  # which pins it

    def fixed(spec: Spec) -> Spec:
        return Spec(spec.dtype, map(settled, spec.shape), spec.values)

    outputs = {name: fixed(spec) for name, spec in call.outputs.items()}
    call = attrs.evolve(call, inputs=tuple(spec and fixed(spec) for spec in call.inputs), outputs=outputs)
    return call, compiled_recurrences(call)


def weight_sources(sweeps: Sequence[Recurrence]) -> set[int]:
    """The positions of the inputs that hold weights."""
    views: list[View] = []
    for sweep in sweeps:
        views += [view for matrix in sweep.matrices for view in matrix.views]
        views += [term for terms in sweep.vectors for term in terms if isinstance(term, View)]
    return {view.source for view in views if view.source is not None}


def _pack(packer: ParameterPacker, *arrays: Array | None) -> tuple[int, object]:
    """The word for `job.Parameters`, and what it points to."""
    parameters = packer.of(arrays)
    return id(parameters), parameters


def _lengths(table: Table, sweep: Recurrence, buffers: Sequence[Any]) -> Buffer | None:
    """Signed integers for each row, which may still lie outside 0..T. All sweeps of a call have the same."""
    lengths, elapsed = sweep.lengths.of(buffers), sweep.elapsed.of(buffers)
    if lengths and (elapsed or lengths.dtype.kind != "i"):
        spec = Spec(_INT64, lengths.shape)
        [left] = table.python(lambda _: lambda *given: [steps_left(*given)], [lengths, elapsed], [spec])
        lengths = table.buffer(left)
    return lengths.broadcast_to((sweep.rows,)) if lengths else None


def _sweep_call(table: Table, prepared: PreparedSweep, parameters: Any, buffers: Any, lengths: Buffer | None) -> Any:
    rows = minimum(prepared.rows, MOST_ROWS)
    schedule = table.operand(table.allocate(_INT64, (rows, 3)))
    shapes = prepared.forward_shapes(prepared.layout, rows)
    workspace = [shape and table.allocate(prepared.dtype, shape) for shape in shapes]
    words = SweepCall.words(
        kernel=prepared.kernel(prepared.program).address,
        job=table.record(prepared.forward_job()),
        operands=table.operands(prepared.operands(buffers)),
        parameters=parameters,
        workspace=table.operands([schedule, *workspace]),
        schedule=schedule,
        rows=prepared.rows,
        steps=prepared.steps,
        order=ORDERS.index(prepared.recurrence.order),
        lengths=table.address(lengths) if lengths else 0,
        length_stride=lengths.strides[0] if lengths else 0,
        length_size=lengths.dtype.itemsize if lengths else 0,
    )
    return table.record(words)


class _Division:
    """Runs the launch in groups of rows and slices of time, on as many threads as it is worth."""

    def __init__(self, sweeps: list[PreparedSweep], sizes: int, calls: list[int], lengths: Place | None) -> None:
        """`sizes` and `calls` are words of the frame: the steps, the rows and the list of calls, and each SweepCall."""
        self._sweeps, self._sizes, self._calls, self._lengths = sweeps, sizes, calls, lengths
        self._row_cost = sum(each.row_cost for each in stages_of(sweeps)[0])

    def run(self, run: Run) -> None:
        steps, rows, listed = run.read(self._sizes, 3)
        work, is_even = steps * rows * self._row_cost, self._lengths is None
        count = pool.available(threads.threads_for(work if is_even else work // 2, is_even))
        is_one_run = work <= threads.ONE_RUN
        alone = functools.partial(compiled(run_sweeps, ANY_DTYPE).run, listed, len(self._calls))
        if is_one_run and count == 1:
            alone()
        elif is_one_run and is_even and rows <= MOST_ROWS:
            self._run_repeated(run, steps, rows, count, alone)
        else:
            count = threads.threads_for(work if is_even else work // 2)
            for stage in self._stages(run, steps, rows, count, Use.ONCE):
                run_forward(stage, count, run)

    def _run_repeated(self, run: Run, steps: int, rows: int, count: int, alone: Any) -> None:
        """For rows that are all as long, which are divided the same way for as long as the sizes stay."""
        frame, began = run.frame, time.perf_counter()
        if (trials := frame.recall((self, "trials"), (steps, rows))) is None:
            frame.keep((self, "trials"), (steps, rows), trials := threads.Trials())
        if not trials.divides:
            alone()
        else:
            key = steps, rows, count, [frame.words[call + _PARAMETERS] for call in self._calls]
            if (tables := frame.recall(self, key)) is None:
                stages = [list(stage) for stage in self._stages(run, steps, rows, count, Use.REPEATED)]
                arrays = [array for stage in stages for group in stage for array in group.arguments[-1]]
                tables = [table_for(stage, count, 0, steps) for stage in stages]
                frame.keep(self, key, tables, sum(array.nbytes for array in arrays if array is not None))
            for table in tables:
                pool.run(table, run)
        trials.note(time.perf_counter() - began)

    def _stages(self, run: Run, steps: int, rows: int, count: int, use: Use) -> Iterator[Iterator[Group]]:
        lengths = self._lengths and np.clip(run.array(self._lengths).astype(np.int64), 0, steps)
        calls = {each.resized(steps, rows): call for each, call in zip(self._sweeps, self._calls, strict=True)}

        def groups(stage: list[PreparedSweep]) -> Iterator[Group]:
            for each in stage:
                shared = as_bytes(each.forward_job()), *run.read(calls[each] + _OPERANDS, 2)
                yield from groups_of(each, each.program, shared, lengths, count // len(stage), use)

        return map(groups, stages_of(list(calls)))


_OPERANDS, _PARAMETERS = map(SweepCall.place_of, ("operands", "parameters"))
