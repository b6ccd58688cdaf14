"""One sweep, ready to run: its kernel, its settings and the layout of its weights."""

import copy
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from nd._core.executor.pool import Pool
from nd.constants import Array
from nd.ops.recurrent.recurrence import Sweep
from nd.ops.recurrent.views import ABSENT

from ...runtime import workspace
from ...runtime.loader import Routine, compiled
from ..kernels.dense import sweep_dense
from ..kernels.forward import sweep_forward
from ..kernels.schedule import LENGTH
from .geometry import Geometry
from .options import pack_job
from .parameters import ParameterPacker
from .schedule import schedules


class PreparedSweep(Geometry):
    """A Sweep with all that can be worked out before the arrays come. Its steps and rows may be SymInts."""

    def __init__(self, sweep: Sweep, stored: np.dtype[Any], has_constant_weights: bool = False) -> None:
        super().__init__(sweep, stored, has_constant_weights)
        views = [sweep.x, sweep.mask, sweep.h0, sweep.c0, sweep.h, sweep.c, sweep.squashed, sweep.h_last, sweep.c_last]
        self._operands = [*views, *sweep.gates, *[ABSENT] * (4 - len(sweep.gates))]
        self._full_schedules: dict[int, Sequence[Array]] = {}
        self._last_shapes: tuple[object, list[Any]] = (None, [])
        self.backward_workspaces: Pool[Any] = Pool()

    def resized(self, steps: int, rows: int) -> Self:
        """The same for the sizes of one call."""
        resized = copy.copy(self)
        resized.steps, resized.rows = steps, rows
        resized._full_schedules, resized._last_shapes = {}, (None, [])
        return resized

    @functools.cached_property
    def kernel(self) -> Routine:
        if not self.is_dense:
            return self.saving_kernel
        return compiled(
            sweep_dense, self.dtype, cell=self.cell, single_row=self.rows == 1 and self.has_default_activations
        )

    @functools.cached_property
    def saving_kernel(self) -> Routine:
        return compiled(sweep_forward, self.dtype, cell=self.cell)

    @functools.cached_property
    def saving_job(self) -> bytes:
        return pack_job(self, saves=True)

    @functools.cached_property
    def parameters(self) -> ParameterPacker:
        return ParameterPacker(self)

    @functools.cached_property
    def backward_parameters(self) -> ParameterPacker:
        return ParameterPacker(self, backward=True)

    def operands(self, arrays: Sequence[Any]) -> tuple[Any, ...]:
        """`job.Operands`, from the call's arrays or buffers."""
        return tuple([None if view.source is None else view.of(arrays) for view in self._operands])

    def schedules(self, lengths: Array | None, groups: int) -> Sequence[Array]:
        """The rows in so many groups. `lengths` is an int64 vector within 0..T, or None if all rows take every step."""
        if lengths is not None:
            return schedules(self.sweep.order, self.steps, lengths, groups)
        if groups not in self._full_schedules:
            self._full_schedules[groups] = self.schedules(np.full(self.rows, self.steps), groups)
        return self._full_schedules[groups]

    def workspace(self, schedule: Array, saves: bool, team: int) -> tuple[Any, ...]:
        """`job.Workspace`, for one group of rows."""
        sizes, last = (len(schedule), sum(schedule[:, LENGTH].tolist()) if saves else None, team), self._last_shapes
        if last[0] != sizes:
            last = self._last_shapes = sizes, self.workspace_shapes(*sizes)
        return schedule, *[shape and workspace.empty(shape, self.dtype) for shape in last[1]]
