"""Running a plan."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nd.constants import Array
from nd.errors import blaming

from .. import limits
from . import pool
from .frame import Frame, Run
from .inputs import Sizes
from .machine import LAUNCH_WORDS, Machine, Word
from .steps import Launches, Step

if TYPE_CHECKING:
    from .table import Table

MOST_SHAPES = 512
"""A plan keeps its Python kernels prepared for so many sets of input shapes."""

_NO_LIMIT = 2**62
_CHEAP_TO_COPY = 16 * 1024  # bytes: less work than asking whether the copy is needed


class Program(NamedTuple):
    """The compiled part of a plan."""

    machine: Machine
    image: Array
    """The words that a frame starts with."""
    references: Array
    """Those of them that point into the frame."""
    launches: int
    """The word at which the launches start."""


class Plan:
    """Kernels in order, for every call whose inputs meet some guards. It never changes, so threads share it."""

    def __init__(self, table: Table, program: Program | None, outputs: Sequence[int], owns_outputs: bool) -> None:
        self.program, self.steps, self.once, self.launches = program, table.steps, table.once, table.launches
        self.outputs, self.owns_outputs = outputs, owns_outputs
        """Each is a slot, or `~n` for the machine's output n."""
        self.has_python = max(outputs, default=-1) >= 0 or not all(type(step) is Launches for step in self.steps)
        self._guards, self._valued = table.inputs.guards.expected, set(table.inputs.valued)
        self._slots, self._makers = table.slots, table.makers
        self.fixed_slots = table.slots if program and not table.makers else None
        self._prepared: dict[object, list[Any] | None] = {}

    def takes(self, arrays: tuple[Any, ...]) -> bool:
        """Whether the arrays meet the guards."""
        return Sizes(arrays).meet(self._guards)

    def slots(self, arrays: tuple[Any, ...]) -> list[Any] | None:
        """The constants and the prepared Python kernels. None if the arrays do not meet the guards."""
        if self.fixed_slots:
            return self.fixed_slots
        key: Any = tuple([(a.dtype, a.shape) if type(a) is np.ndarray else type(a) for a in arrays])
        if self._valued:
            key += tuple([a.tobytes() for at, a in enumerate(arrays) if at in self._valued and type(a) is np.ndarray])
        try:
            return self._prepared[key]
        except KeyError:
            pass
        sizes, slots = Sizes(arrays), None
        if self.program or sizes.meet(self._guards):
            slots = self._slots.copy()
            for slot, (make, subject) in self._makers.items():
                with _blaming(subject):
                    slots[slot - len(arrays)] = make(sizes)
        if len(self._prepared) >= MOST_SHAPES:
            self._prepared.clear()
        self._prepared[key] = slots
        return slots


class Instance:
    """A plan with the idle frames of its runs. All its calls have the same arrays for the inputs that are constants."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self._frames = plan, pool.Pool[Frame]()
        if plan.program:
            machine = plan.program.machine
            self._bind, self._launch, self._brief = machine.bind, machine.run, machine.brief_work
            self._count, self._has_python = len(plan.launches), plan.has_python

    def run(self, arrays: tuple[Any, ...], times: defaultdict[Any, float] | None = None) -> Any:
        """The outputs, or None if the arrays do not meet the guards. `times` gets the seconds of each subject."""
        try:
            frame = self._frames.pop()
        except IndexError:
            if (program := self.plan.program) is None:
                return self._run_steps(None, arrays, (), times)
            frame = Frame(program.image, program.references)
        made = self._bind(frame.address, arrays)
        if made is False:
            made = self._make_ready(frame, arrays)
        if made is not None:
            if self._has_python or times is not None:
                made = self._run_steps(frame, arrays, made, times)
            elif (stop := self._launch(frame.address, 0, self._count, self._brief)) < self._count:
                self._resume(Run(frame, arrays, self.plan.slots(arrays), made), stop, self._count)
        if frame.is_kept:
            self._frames.append(frame)
        return made

    def _make_ready(self, frame: Frame, arrays: tuple[Any, ...]) -> Any:
        """Give a frame a larger arena, and a new one also what is derived from constants."""
        needed = frame.words[Word.NEEDED_BYTES]
        if needed > limits.memory():
            raise MemoryError(f"its arrays take {needed / 2**30:.1f} GiB at once")
        if frame.words[Word.ARENA_BYTES] >= 0:  # sizes that have grown once will grow again
            needed = max(needed, min(2 * needed, pool.MOST_BYTES // 2))
        self._frames.make_room(frame.nbytes + needed)
        frame.grow(needed)
        frame.is_kept = frame.nbytes <= pool.MOST_BYTES
        if self.plan.once:
            run = Run(frame, arrays, self.plan.slots(arrays), ())
            for derivation in self.plan.once:
                derivation(run)
                frame.keep(derivation, None, run.values[derivation.owner])
        return self._bind(frame.address, arrays)

    def _run_steps(self, frame: Any, arrays: tuple[Any, ...], made: tuple[Any, ...], times: Any) -> Any:
        plan = self.plan
        if (slots := plan.fixed_slots or plan.slots(arrays)) is None:
            return None
        run = Run(frame, arrays, slots, made)
        for step in plan.steps if times is None else self._timed(times):
            if isinstance(step, Launches):
                if (stop := self._launch(frame.address, step.first, step.last, self._brief)) < step.last:
                    self._resume(run, stop, step.last)
                continue
            try:
                step(run)
            except Exception:
                with _blaming(step.subject):
                    raise
        if len(made) == len(plan.outputs):
            return made
        taken = {id(_root(array)) for array in (*arrays, *made)} if plan.owns_outputs else None
        return tuple([made[~at] if at < 0 else _owned(run.values[at], taken) for at in plan.outputs])

    def _resume(self, run: Run, stop: int, last: int) -> None:
        """Go on from a launch at which the machine has stopped."""
        program: Any = self.plan.program
        frame, limit = run.frame, program.machine.work_limit()
        while stop < last:
            if frame.words[Word.REFUSED] or frame.words[program.launches + stop * LAUNCH_WORDS] > limit:
                subject, take_over = self.plan.launches[stop]
                try:
                    take_over(run) if take_over else self._launch(frame.address, stop, stop + 1, _NO_LIMIT)
                except Exception:
                    with _blaming(subject):
                        raise
                stop += 1
            stop = self._launch(frame.address, stop, last, limit)

    def _timed(self, times: defaultdict[Any, float]) -> Iterator[Step]:
        """Each step, with every launch as one of its own."""
        for step in self.plan.steps:
            parts: list[tuple[Any, Step]] = (
                [(self.plan.launches[at].subject, Launches(at, at + 1)) for at in range(step.first, step.last)]
                if isinstance(step, Launches)
                else [(step.subject, step)]
            )
            for subject, part in parts:
                start = time.perf_counter()
                yield part
                times[subject] += time.perf_counter() - start


@contextmanager
def _blaming(subject: Any) -> Iterator[None]:
    """Name the node, if there is one, in an error."""
    if subject is None:
        yield
        return
    try:
        with blaming(subject.label):
            yield
    except MemoryError as error:
        raise limits.out_of_memory(subject.label, error) from None


def _root(array: Any) -> Any:
    """The array whose memory this one shows."""
    base = getattr(array, "base", None)
    return base if type(base) is np.ndarray else array


def _owned(array: Array, taken: set[int] | None) -> Array:
    """A Python kernel's result as the caller's own: in C order, and no view of memory that is `taken` or another's."""
    if taken is None:
        return array
    if array.nbytes <= _CHEAP_TO_COPY:
        return array.copy()
    root = _root(array)
    if not array.flags.carray or not root.flags.owndata or root.nbytes != array.nbytes or id(root) in taken:
        return array.copy()
    taken.add(id(root))
    return array
