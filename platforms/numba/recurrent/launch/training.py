"""The forward pass that saves every step, for `nd.vjp` and the backward ops."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nd.ops.recurrent.recurrence import Sweep
from nd.ops.recurrent.views import Arrays

from ...runtime import threads
from .division import Use, groups_of, stages_of
from .groups import Group, run_forward
from .sweep import PreparedSweep
from .tape import SavedSweep


class Recorder:
    """The part of an `Engine` that gradients need."""

    def __init__(self, sweeps: Sequence[Sweep], dtype: np.dtype[Any]) -> None:
        self._sweeps = [PreparedSweep(sweep, dtype) for sweep in sweeps if sweep.x.shape[1]]
        self._stages = stages_of(self._sweeps)
        work = sum(each.work for each in self._stages[0])
        self._work = work // 2 if any(sweep.lengths for sweep in sweeps) else work  # ragged rows take fewer steps

    def record(self, arrays: Arrays) -> Sequence[SavedSweep]:
        tapes, count = {each: SavedSweep(each, arrays) for each in self._sweeps}, threads.threads_for(self._work)

        def groups(stage: list[PreparedSweep]) -> Iterator[Group]:
            for each in stage:
                shared = each.saving_job, each.operands(arrays), each.parameters.of(arrays)
                for group in groups_of(each, shared, each.sweep.row_lengths(arrays), count // len(stage), Use.SAVED):
                    tapes[each].keep(group.arguments[-1])
                    yield group

        for stage in self._stages:
            run_forward(groups(stage), count)
        return list(tapes.values())
