"""The compiled part of the executor: what computes a plan's sizes, makes its launches, copies and checks ranges."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from nd._core.executor.buffers import Buffer
from nd._core.executor.table import Reference, Table
from nd.call import Call
from nd.kernels import Function, compiled_kernel
from nd.settings import thread_limit

from ..runtime import threads
from ..runtime.loader import compiled, request
from ..runtime.thread_pool import ANY_DTYPE, run_caller, run_worker
from .binding import bind_frame
from .copying import copy_elements, lower_copy
from .running import check_range, run_launches

ROUTINES = (bind_frame, run_launches, check_range, copy_elements)


class NumbaMachine:
    """See `nd._core.executor.machine.Machine`."""

    @property
    def brief_work(self) -> int:
        return min(2 * threads.MIN_WORK_PER_THREAD, threads.ONE_RUN)

    @functools.cached_property
    def bind(self) -> Callable[..., Any]:
        return compiled(bind_frame, ANY_DTYPE).run

    @functools.cached_property
    def run(self) -> Callable[..., Any]:
        return compiled(run_launches, ANY_DTYPE).run

    def prepare(self) -> None:
        for ask in (request, compiled):
            for routine in (*ROUTINES, run_caller, run_worker):
                ask(routine, ANY_DTYPE)

    def work_limit(self) -> int:
        return threads.ONE_RUN if thread_limit() == 1 else self.brief_work

    def copy(self, table: Table, source: Buffer, target: Buffer) -> None:
        lower_copy(table, source, target)

    def check_range(self, table: Table, values: Buffer, bounds: Sequence[Any], refused: Reference) -> None:
        flat = table.flat(values)
        arguments = [table.address(flat), flat.size, flat.strides[0], flat.dtype.itemsize, *bounds, refused]
        table.launch(compiled(check_range, ANY_DTYPE).address, arguments)


MACHINE = NumbaMachine()


def lowers(op: Any, declines: Callable[[Call], str | None] = lambda _: None) -> Callable[[Function], Function]:
    """Register `function(table, call, *buffers)` as this platform's kernel. It returns a buffer for each output."""
    return compiled_kernel(op, platform="numba", declines=declines, machine=MACHINE)
