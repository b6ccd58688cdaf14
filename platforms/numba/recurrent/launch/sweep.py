"""One recurrence, ready to run: its kernel, its job and the layout of its weights."""

import copy
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from nd.call import Call
from nd.constants import Array
from nd.ops.cells.recurrence import Recurrence
from nd.ops.cells.scanning import recurrences_of
from nd.ops.recurrent.recurrence import Order
from nd.ops.recurrent.views import View
from nd.platforms.working import working_dtype
from nd.shapes import is_float

from ...language import Storage
from ...runtime import workspace
from ...runtime.loader import Routine, compiled
from ..kernels.driver import sweep
from ..kernels.job import Job
from ..kernels.schedule import LENGTH
from ..kernels.transfer import move_rows
from ..program import Program, layout_of
from ..variants import widened
from .geometry import Geometry
from .parameters import ParameterPacker
from .schedule import schedules

_STORAGE = {"float16": Storage.FLOAT16, "bfloat16": Storage.BFLOAT16, "uint8": Storage.UINT8, "bool": Storage.UINT8}


def compiled_recurrences(call: Call) -> Sequence[Recurrence]:
    """What a call computes, in the steps that this platform compiles."""
    return recurrences_of(call, functools.partial(widened, dtype=_dtype_of(call)))


def _dtype_of(call: Call) -> np.dtype[Any]:
    made = next(iter(call.outputs.values())).dtype
    return working_dtype(made) if is_float(made) else np.dtype(np.float32)


class PreparedSweep(Geometry):
    """A Recurrence with all that can be worked out before the arrays come. Its steps and rows may be SymInts."""

    def __init__(self, recurrence: Recurrence, call: Call, has_constant_weights: bool = False) -> None:
        super().__init__(recurrence, _dtype_of(call), has_constant_weights)
        self._dtypes = [spec and spec.dtype for spec in (*call.inputs, *call.outputs.values())]
        firsts, lasts = ([view[None] for view in views] for views in (recurrence.firsts, recurrence.lasts))
        self.operand_views = (recurrence.inputs, firsts, recurrence.outputs, lasts)
        self._operands = [view for views in self.operand_views for view in views]
        self._full_schedules: dict[int, Sequence[Array]] = {}
        self._last_shapes: tuple[object, list[Any]] = (None, [])

    def resized(self, steps: int, rows: int) -> Self:
        """The same for the sizes of one call."""
        resized = copy.copy(self)
        resized.steps, resized.rows = steps, rows
        vars(resized).pop("chunk_rows", None)
        resized._full_schedules, resized._last_shapes = {}, (None, [])
        return resized

    def kernel(self, program: Program) -> Routine:
        return compiled(sweep, self.dtype, program=program)

    @functools.cached_property
    def parameters(self) -> ParameterPacker:
        return ParameterPacker(self)

    def operands(self, arrays: Sequence[Any]) -> tuple[Any, ...]:
        """`job.Operands`, from the call's arrays or buffers."""
        return tuple([None if view.source is None else view.of(arrays) for view in self._operands])

    def storage_of(self, view: View) -> Storage:
        dtype: Any = view.source is not None and self._dtypes[view.source]
        return Storage.FULL if dtype is False else _STORAGE.get(dtype.name, Storage.FULL)

    def forward_job(self) -> list[Any]:
        added = len(self.recurrence.inputs) + len(self.recurrence.firsts) if self.recurrence.adds_to_output else None
        operands = [(self.storage_of(view), at == added) for at, view in enumerate(self._operands)]
        return self.job(operands, chunk_rows=self.chunk_rows)

    def job(self, operands: Sequence[tuple[Storage, bool]], **fields: Any) -> list[Any]:
        """The words of a `Job`. Each operand has its storage, and whether the kernel adds to it."""
        recurrence, coding = self.recurrence, self.recurrence.coding
        words = Job.words(
            operands=len(operands),
            move_rows=compiled(move_rows, self.dtype).address,
            span=self.span,
            time_step=1 if recurrence.order is Order.FORWARD else -1,
            keeps_idle_state=int(recurrence.keeps_idle_state),
            is_even=int(not recurrence.lengths),
            code_scale=coding.scale if coding else 1,
            code_shift=coding.shift if coding else 0,
            **fields,
        )
        return [*words, *(int(word) for operand in operands for word in operand), *recurrence.widths]

    def schedules(self, lengths: Array | None, groups: int) -> Sequence[Array]:
        """The rows in so many groups. `lengths` is an int64 vector within 0..T, or None if all rows take every step."""
        if lengths is not None:
            return schedules(self.recurrence.order, self.steps, lengths, groups)
        if groups not in self._full_schedules:
            self._full_schedules[groups] = self.schedules(np.full(self.rows, self.steps), groups)
        return self._full_schedules[groups]

    def workspace(self, program: Program, schedule: Array, team: int) -> tuple[Any, ...]:
        """`job.Workspace`, for one group of rows going forward."""
        saved_rows = sum(schedule[:, LENGTH].tolist()) if program.tape else 0
        sizes, last = (len(schedule), saved_rows, team), self._last_shapes
        if last[0] != sizes:
            last = self._last_shapes = sizes, self.forward_shapes(layout_of(program), *sizes)
        return schedule, *[shape and workspace.empty(shape, self.dtype) for shape in last[1]]


def as_bytes(words: Sequence[int]) -> bytes:
    return np.array(words, np.int64).tobytes()
