"""One sweep of one call shape, ready to run: all that can be worked out before the arrays come."""

import functools
import math
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from nd.constants import Array
from nd.ops.recurrent.recurrence import Sweep
from nd.ops.recurrent.views import ABSENT, Arrays

from ...runtime import workspace
from ...runtime.loader import compiled
from ..kernels.dense import sweep_dense
from ..kernels.forward import sweep_forward
from ..kernels.schedule import LENGTH
from .geometry import Geometry
from .options import pack_job
from .parameters import ParameterPacker
from .schedule import schedules
from .spares import spares


class Plan(Geometry):
    def __init__(self, sweep: Sweep, stored: np.dtype[Any]) -> None:
        super().__init__(sweep, stored)
        self.job, self.layout = pack_job(self, saves=False), ParameterPacker(self, backward=False)
        self.parameters = self.layout.of

        views = [sweep.x, sweep.mask, sweep.h0, sweep.c0, sweep.h, sweep.c, sweep.squashed, sweep.h_last, sweep.c_last]
        views += [*sweep.gates, *[ABSENT] * (4 - len(sweep.gates))]
        self.operand_views = views
        self._sources_of: Callable[[Arrays], tuple[Any, ...]] = itemgetter(*[v.source if v else -1 for v in views])
        self._cut = [(place, view) for place, view in enumerate(views) if view.steps]

        self._has_lengths = bool(sweep.lengths)
        self._schedules: dict[int, Sequence[Array]] = {}
        self._last_shapes: tuple[object, list[Any]] = (None, [])
        self._default_shapes = self.workspace_shapes(self.rows)
        elements = sum(math.prod(shape) for shape in self._default_shapes if shape)
        self.keeps_workspace = elements * self.dtype.itemsize <= spares.largest

    @functools.cached_property
    def kernel(self) -> Callable[..., None]:
        if not self.is_dense:
            return self.saving_kernel
        return compiled(
            sweep_dense, self.dtype, cell=self.cell, single_row=self.rows == 1 and self.has_default_activations
        ).run

    @functools.cached_property
    def saving_kernel(self) -> Callable[..., None]:
        return compiled(sweep_forward, self.dtype, cell=self.cell).run

    @functools.cached_property
    def saving_job(self) -> bytes:
        return pack_job(self, saves=True)

    @functools.cached_property
    def backward_parameters(self) -> ParameterPacker:
        return ParameterPacker(self, backward=True)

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
        workspace, longest = spares.pop(self, None) or self.new_spare(), self.steps
        if self._has_lengths:
            (schedule,) = self.schedules(arrays, 1)
            workspace, longest = (schedule, *workspace[1:]), schedule.item(0, LENGTH)
        self.kernel(self.job, self.operands(arrays), self.parameters(arrays), workspace, None, 0, longest, 0)
        if self.keeps_workspace:
            spares[self] = workspace

    def new_spare(self) -> tuple[Any, ...]:
        spares.make_room()
        return self.workspace(self._full_schedules(1)[0])

    def bind(self, arrays: Arrays) -> Callable[[], None] | None:
        """`run_alone`, for arrays that stay where they are. None if more than their contents could matter."""
        if self._has_lengths or not self.layout.are_constant(arrays):
            return None
        arguments = self.operands(arrays), self.parameters(arrays), self.workspace(self.schedules(arrays, 1)[0])
        return functools.partial(self.kernel, self.job, *arguments, None, 0, self.steps, 0)

    def schedules(self, arrays: Arrays, groups: int) -> Sequence[Array]:
        if (lengths := self.sweep.row_lengths(arrays)) is not None:
            return schedules(self.sweep.order, self.steps, lengths, groups)
        return self._full_schedules(groups)

    def _full_schedules(self, groups: int) -> Sequence[Array]:
        if groups not in self._schedules:
            self._schedules[groups] = schedules(self.sweep.order, self.steps, np.full(self.rows, self.steps), groups)
        return self._schedules[groups]

    def workspace(self, schedule: Array, saves: bool = False, team: int = 1) -> tuple[Any, ...]:
        """`job.Workspace`."""
        if saves or team > 1 or len(schedule) < self.rows:
            shapes = self._shapes(len(schedule), sum(schedule[:, LENGTH].tolist()) if saves else None, team)
        else:
            shapes = self._default_shapes
        return schedule, *[shape and workspace.empty(shape, self.dtype) for shape in shapes]

    def _shapes(self, *sizes: Any) -> list[Any]:
        last = self._last_shapes
        if last[0] != sizes:
            last = self._last_shapes = sizes, self.workspace_shapes(*sizes)
        return last[1]
