"""One sweep of one call shape, worked out once: its settings, its buffers and its kernel."""

import functools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from nd.constants import Array
from nd.ops.recurrent.activations import SIGMOID, TANH
from nd.ops.recurrent.precision import Precision
from nd.ops.recurrent.recurrence import Order, Sweep
from nd.ops.recurrent.views import ABSENT, Arrays
from nd.platforms.sweeping import working_dtype

from .. import integers, pool, threads
from ..buffers import shape_for
from ..language import TARGET, Storage, compiled
from ..team import new_tickets
from . import activations, parameters
from .cells import KERNELS
from .driver import sweep_forward
from .job import Job
from .schedule import LENGTH, schedules
from .spans import MOST_ROWS_AHEAD, span_for

_CHUNK_LINES = 48
_NEAREST_CACHE = 32 * 1024  # recurrent weights that fit in it get shorter chunks, whose sums then leave them there
_KEPT_ELEMENTS = 8192  # a workspace up to this size stays with the plan, as allocating it would show in the time
_ACTIVATION_COST = 100  # of one unit's activations, in multiply-adds of the same time
_STORAGE = {"float16": Storage.FLOAT16, "bfloat16": Storage.BFLOAT16}


class Plan:
    def __init__(self, sweep: Sweep, stored: np.dtype[Any]) -> None:
        self.sweep, self.cell, self.dtype = sweep, KERNELS[type(sweep.cell)], working_dtype(stored)
        self.steps, self.rows, self.inputs = sweep.x.shape
        self.block = TARGET.padded(max(sweep.units, 1), self.dtype)
        self.span = span_for(sweep, TARGET.lanes(self.dtype))
        self.kernel = compiled(sweep_forward, self.dtype, cell=self.cell).run
        self.parameters = parameters.Parameters(sweep, self.cell, self.block, self.dtype, backward=False)

        Wx, Wr, projection = (sum(math.prod(v.shape) for v in each) for each in parameters.matrices(sweep, self.cell))
        self.recurrent_bytes = (Wr + projection) * self.dtype.itemsize
        self._chunk_lines = _CHUNK_LINES // (2 if self.recurrent_bytes < _NEAREST_CACHE else 1)
        self.line_cost = Wx + Wr + projection + _ACTIVATION_COST * self.block + self.inputs
        """One step of one row, in multiply-adds."""
        self.needs_whole_rows = any(sweep.gate_gain) or bool(sweep.cell_gain) or self.parameters.is_unpadded

        self._stored = stored
        views = (sweep.x, sweep.mask, sweep.h0, sweep.c0, sweep.h, sweep.c, sweep.squashed, sweep.h_last, sweep.c_last)
        every = (*views, *sweep.gates, *[ABSENT] * (4 - len(sweep.gates)))
        self._sources_of: Callable[[Arrays], tuple[Any, ...]] = itemgetter(
            *[view.source if view else -1 for view in every]
        )
        self._cut = [(place, view) for place, view in enumerate(every) if view.steps]
        self._has_lengths = bool(sweep.lengths)
        self._usual_shapes = self._buffer_shapes(self.rows, None)
        elements = sum(math.prod(shape) for shape in self._usual_shapes if shape)
        self._keeps_workspace = elements <= _KEPT_ELEMENTS and not self._has_lengths
        self._spare: dict[int, tuple[Any, ...]] = {}  # taken out while in use, so that two callers never share it
        self._schedules: dict[int, Sequence[Array]] = {}

    @functools.cached_property
    def job(self) -> bytes:
        return self._job(saves=False)

    @functools.cached_property
    def saving_job(self) -> bytes:
        return self._job(saves=True)

    @functools.cached_property
    def backward_parameters(self) -> parameters.Parameters:
        return parameters.Parameters(self.sweep, self.cell, self.block, self.dtype, backward=True)

    @functools.cached_property
    def saves_sums(self) -> bool:
        gate, candidate, _ = self._activations()
        return getattr(self.sweep.cell, "gate_clip", 0) > 0 or any(map(activations.needs_argument, (gate, candidate)))

    def operands(self, arrays: Arrays) -> tuple[Array | None, ...]:
        """`job.Operands`."""
        operands = self._sources_of((*arrays, None))
        if not self._cut:
            return operands
        cut = [*operands]
        for place, view in self._cut:
            cut[place] = view.of(arrays)
        return tuple(cut)

    def run_alone(self, arrays: Arrays) -> None:
        """All rows and steps on this thread, with the least Python: for a call too brief to divide."""
        workspace = self._spare.pop(0, None) or self.workspace(self.schedules(arrays, 1)[0])
        longest = workspace[0].item(0, LENGTH) if self._has_lengths else self.steps
        self.kernel(self.job, self.operands(arrays), self.parameters(arrays), workspace, None, 0, longest, 0)
        if self._keeps_workspace:
            self._spare[0] = workspace

    def bind(self, arrays: Arrays) -> Callable[[], None] | None:
        """`run_alone`, for arrays that stay where they are. None if more than their contents could matter."""
        if self._has_lengths or not self.parameters.are_constant(arrays):
            return None
        arguments = self.operands(arrays), self.parameters(arrays), self.workspace(self.schedules(arrays, 1)[0])
        return functools.partial(self.kernel, self.job, *arguments, None, 0, self.steps, 0)

    def schedules(self, arrays: Arrays, groups: int) -> Sequence[Array]:
        if (lengths := self.sweep.row_lengths(arrays)) is not None:
            return schedules(self.sweep.order, self.steps, lengths, groups)
        if groups not in self._schedules:
            self._schedules[groups] = schedules(self.sweep.order, self.steps, np.full(self.rows, self.steps), groups)
        return self._schedules[groups]

    def workspace(self, schedule: Array, saves: bool = False, team: int = 1) -> tuple[Any, ...]:
        """`job.Workspace`."""
        if saves or team > 1 or len(schedule) < self.rows:
            shapes = self._buffer_shapes(len(schedule), int(schedule[:, LENGTH].sum()) if saves else None, team)
        else:
            shapes = self._usual_shapes
        return schedule, *[shape and pool.empty(shape, self.dtype) for shape in shapes]

    def run(self, job: bytes, *arguments: Any, team: int = 1, abandoned: threading.Event | None = None) -> None:
        """Take one group of rows through all its steps. `arguments` are the operands, parameters and workspace."""
        for start, stop in self.stretches(arguments[-1][0]):
            if abandoned is not None and abandoned.is_set():
                return
            if team == 1:
                self.kernel(job, *arguments, None, start, stop, 0)
            else:
                threads.run_team(self.kernel, (job, *arguments, new_tickets(team), start, stop), team)

    def stretches(self, schedule: Array, cost: int = 1) -> Iterator[tuple[int, int]]:
        """The steps of a group, in runs short enough for Ctrl-C. There is at least one, for the idle rows."""
        longest = schedule.item(0, LENGTH)
        # A product with few rows is limited by memory, and takes as long as one with four.
        stretch = threads.BETWEEN_SIGNALS // (cost * self.line_cost * max(len(schedule), 4)) or 1
        return ((start, min(start + stretch, longest)) for start in range(0, longest or 1, stretch))

    def _buffer_shapes(self, rows: int, saved_lines: int | None, team: int = 1) -> list[tuple[int, int] | None]:
        """Of the buffers after the schedule. `saved_lines` is how many steps all rows take, if they are saved."""
        sweep, chunk = self.sweep, min(max(rows, self._chunk_lines), rows * self.steps)
        saves = saved_lines is not None
        every = saved_lines if saved_lines is not None else chunk
        is_integer = sweep.coding or sweep.weight_precision is Precision.INT8
        scratch = integers.scratch_bytes(chunk, max(self.inputs, sweep.h_width))
        sizes = [
            (every, self.inputs),
            (every if self.saves_sums else chunk, self.cell.sum_blocks * self.block),
            (chunk, len(sweep.Wx) * sweep.units) if self.parameters.is_unpadded else None,
            (rows + every if saves else rows, self.cell.state_blocks(sweep) * self.block),
            (rows + every if saves else 2 * rows, sweep.h_width),
            (2 * rows, len(sweep.Wr) * self.block) if self.span < sweep.units and rows <= MOST_ROWS_AHEAD else None,
            (rows, self.inputs) if sweep.mask else None,
            (team, scratch // self.dtype.itemsize + 1) if is_integer else None,
        ]
        return [size and shape_for(*size, self.dtype) for size in sizes]

    def _activations(self) -> list[Any]:
        defaults = {"gate": SIGMOID, "candidate": TANH, "output": TANH}
        return [getattr(self.sweep.cell, role, default) for role, default in defaults.items()]

    def _job(self, saves: bool) -> bytes:
        sweep, storage = self.sweep, _STORAGE.get(self._stored.name, Storage.FULL)

        coding = sweep.coding

        def option(name: str) -> Any:
            return getattr(sweep.cell, name, 0)

        def bound(name: str) -> float:
            return option(name) if option(name) > 0 else math.nan

        gate, candidate, output = self._activations()
        settings = [activations.setting(each, option("gate_clip")) for each in (gate, candidate)]
        fields = Job.pack(
            inputs=self.inputs,
            units=sweep.units,
            h_width=sweep.h_width,
            block=self.block,
            span=self.span,
            chunk_lines=self._chunk_lines,
            time_step=1 if sweep.order is Order.FORWARD else -1,
            keeps_idle_state=sweep.keeps_idle_state,
            adds_to_h=sweep.adds_to_h,
            x_gates=sum(
                (sweep.x_gates or sweep.cell.gates).index(letter) * 4**block
                for block, letter in enumerate(sweep.cell.gates)
            ),
            saves=saves,
            saves_sums=saves and self.saves_sums,
            storage=storage,
            input_storage=Storage.UINT8 if coding else storage,
            h_storage=Storage.UINT8 if coding and coding.in_outputs else storage,
            rounds_h=bool(coding),
            code_scale=coding.scale if coding else 1,
            code_shift=coding.shift if coding else 0,
            peepholes=sum(bool(view) << bit for bit, view in enumerate(sweep.peepholes)),
            coupled=option("coupled"),
            cell_clip=bound("cell_clip"),
            projection_clip=bound("projection_clip"),
            normalises_gates=any(sweep.gate_gain),
            normalises_cell=bool(sweep.cell_gain),
            norm_epsilon=option("norm_epsilon"),
            reset_after=option("reset_after"),
            highway_start=option("highway_start"),
            masks_output=option("masks_output") and bool(sweep.mask),
        )
        return b"".join([fields, *settings, activations.setting(output)])
