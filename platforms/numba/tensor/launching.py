"""What the tensor kernels share: which calls they take, and running their pieces now or again later."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from nd.call import Call
from nd.constants import Array
from nd.kernels import Bound

from ..runtime import threads
from ..runtime.tasks import Table, Task
from ..runtime.thread_pool import pool

WorkItem = partial[None]
"""A compiled kernel with its arguments."""


def declines_dtype(call: Call) -> str | None:
    (spec,) = call.outputs.values()
    return None if spec.dtype in (np.float32, np.float64) else f"it computes in float32 and float64, not {spec.dtype}"


class Launcher:
    """A prepared kernel with one output, which it computes in independent pieces."""

    work: int
    """In multiply-adds."""

    def __init__(self, call: Call) -> None:
        (spec,) = call.outputs.values()
        self.shape, self.dtype = spec.sizes, spec.dtype

    def work_items(self, count: int, *inputs: Any) -> tuple[Array, Sequence[WorkItem]]:
        """The output, and about `count` pieces that fill it."""
        raise NotImplementedError

    def reads_in_place(self, *inputs: Any) -> bool:
        """Whether the pieces read every input that can change where it lies, and not a copy."""
        raise NotImplementedError

    def __call__(self, *inputs: Any) -> tuple[Array]:
        count = 1 if threads.is_small(self.work) else pool.available(threads.threads_for(self.work))
        output, work_items = self.work_items(count * (1 + self.work // (count * threads.BETWEEN_SIGNALS)), *inputs)
        if count == 1:
            for item in work_items:
                item()
        else:
            for first in range(0, len(work_items), count):
                pool.run(_table(work_items[first : first + count], count))
        return (output,)

    def bind(self, *inputs: Any) -> Bound | None:
        if not threads.is_one_run(self.work) or not self.reads_in_place(*inputs):
            return None
        count = threads.threads_for(self.work, is_prepared=True)
        output, work_items = self.work_items(count, *inputs)
        return Bound([output], work_items if count == 1 else [partial(pool.run, _table(work_items, count))])


def _table(work_items: Sequence[WorkItem], count: int) -> Table:
    return Table([Task(item.func, item.args) for item in work_items], count)


def split_range(total: int, count: int, multiple: int = 1) -> list[tuple[int, int]]:
    """`0..total` in at most `count` parts, which start at multiples."""
    size = -(-total // (count * multiple)) * multiple
    return [(start, min(start + size, total)) for start in range(0, total, size or 1)]
