"""What the tensor kernels share: which calls they take, and how a launch is divided among threads."""

import array
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nd._core.executor.buffers import Buffer
from nd._core.executor.frame import Run
from nd._core.executor.table import Table
from nd.call import Call

from ..runtime import tasks, threads
from ..runtime.loader import Routine
from ..runtime.thread_pool import pool


def declines_dtype(call: Call) -> str | None:
    dtype = output_of(call).dtype
    return None if dtype in (np.float32, np.float64) else f"it computes in float32 and float64, not {dtype}"


def output_of(call: Call) -> Any:
    """The Spec of the first output that the call makes."""
    return next(iter(call.outputs.values()))


class Extent(NamedTuple):
    """Some items that can be computed apart, such as rows. A part of them starts at a multiple."""

    count: Any
    multiple: int = 1


def launch(
    table: Table,
    routine: Routine,
    settings: Sequence[Any],
    operands: Sequence[Buffer | None],
    extents: Sequence[Extent],
    work: Any,
    scratch: Sequence[tuple[np.dtype[Any], tuple[Any, ...]]] = (),
) -> None:
    """Call `routine(*settings, arrays, start, stop, ...)`, with a start and a stop for each extent.

    `arrays` has the operands, and then an array of each dtype and shape in `scratch`, which no other thread uses.
    Threads divide the longest extent. The settings are words.
    """
    buffers = [*operands, *(table.allocate(*each) for each in scratch)]
    arrays = table.operands(buffers)
    sizes = [size for _, shape in scratch for size in shape]
    start = table.record([work, *settings, *(extent.count for extent in extents), *sizes]).word
    division = _Division(
        routine.run,
        (start, len(table.words) - start),
        (arrays.word, len(operands)),
        len(settings),
        tuple(extent.multiple for extent in extents),
        tuple((dtype, len(shape)) for dtype, shape in scratch),
    )
    bounds = [bound for extent in extents for bound in (0, extent.count)]
    table.launch(routine.address, [*settings, arrays, *bounds], work, division.run)


class _Division(NamedTuple):
    """A launch in parts, for threads to share and for Ctrl-C to come between."""

    kernel: Callable[..., None]
    words: tuple[int, int]
    """Where in the frame the work, the settings, the extents and the scratch arrays' sizes start, and their number."""
    operands: tuple[int, int]
    settings: int
    multiples: tuple[int, ...]
    scratch: tuple[tuple[np.dtype[Any], int], ...]

    def run(self, run: Run) -> None:
        work, *words = run.read(*self.words)
        count = pool.available(threads.threads_for(work, is_prepared=True))
        if (tables := run.frame.recall(self.words, key := (count, words))) is None:
            tables, nbytes = self._tables(run, work, words, count)
            run.frame.keep(self.words, key, tables, nbytes)
        for table in tables[1:]:
            pool.run(table, run)

    def _tables(self, run: Run, work: int, words: list[int], count: int) -> tuple[list[Any], int]:
        """First what the tasks point into, and then a table of `count` tasks for each turn."""
        numbers = iter(words)
        settings, extents = ([next(numbers) for _ in range(n)] for n in (self.settings, len(self.multiples)))
        shapes = [([next(numbers) for _ in range(ndim)], dtype) for dtype, ndim in self.scratch]
        scratch = [[np.empty(*each) for each in shapes] for _ in range(count)]
        tuples = [array.array("q", [*run.read(*self.operands), *map(id, own)]) for own in scratch]
        longest = extents.index(max(extents))
        parts = count * (1 + work // (count * threads.BETWEEN_SIGNALS))
        size = -(-extents[longest] // (parts * self.multiples[longest])) * self.multiples[longest]
        made = []
        for number, start in enumerate(range(0, extents[longest], size or 1)):
            bounds = [bound for extent in extents for bound in (0, extent)]
            bounds[2 * longest : 2 * longest + 2] = start, min(start + size, extents[longest])
            arrays = tuples[number % count].buffer_info()[0] - tuple.__basicsize__
            made.append(tasks.Task(self.kernel, (*settings, arrays, *bounds)))
        tables = [tasks.Table(made[first : first + count], count) for first in range(0, len(made), count)]
        return [(scratch, tuples), *tables], sum(each.nbytes for own in scratch for each in own)
