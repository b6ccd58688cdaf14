"""The graph for one chunk, as it is written: its nodes, its states, and the steps that each value has reached.

Every chunk is a whole number of periods, the least steps of input that give whole steps of every value. So each value
lags the input by a fixed number of steps, and each state has a fixed shape. Padding shifts the numbers of the steps,
and replaces those outside the sequence. That takes work only at the edges, which therefore get a graph of their own.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from fractions import Fraction
from typing import Any

import attrs
import numpy as np

from nd._core.declaration import Op
from nd._core.limits import check_fit
from nd._core.timing import (
    STEPS,
    TO_THE_END,
    Border,
    Last,
    Timed,
    Unstreamable,
    cycle_of,
    increasing,
    per_other_sizes,
    size_at,
    values_of,
    varies,
)
from nd.ops.tensor.rules import replaced
from nd.shapes import Size, Spec, symbol

from ...structure import Builder, Node, Value
from ..following import exact_quotient
from ..sizes import Sizes

LENGTHS = symbol("time/lengths")
"""How many lengths the graph for the edges takes."""


@attrs.frozen
class Condition:
    """A whole run takes only the lengths for which this size is 0, or with `is_least` at least 0."""

    label: str
    size: Size
    is_least: bool = False

    def holds(self, steps: int) -> bool:
        found: int = size_at(self.size, steps)
        return found >= 0 if self.is_least else found == 0


class ChunkWriter:
    """The `Chunks` that ops write to. `horizon` is the period, or 1 while that is being found."""

    def __init__(self, inputs: Sequence[Value], clock: tuple[Value, int], horizon: int, at_edges: bool) -> None:
        self.at_edges, self.build = at_edges, Builder("stream")
        self.steps = np.arange(horizon)
        self.position, self.is_first = Value("time/position", Spec("int64", ())), Value("time/is first", Spec(bool, ()))
        self.lengths_given = Value("time/lengths", Spec("int64", (LENGTHS,)))
        self.lengths: dict[Size, int] = {STEPS: 0}
        self.states: dict[Value, Value] = {}
        """The next value of each."""
        self.conditions: dict[Condition, None] = {}
        self.fixed_lengths: dict[tuple[Size, Fraction], Size] = {}
        self.repeated: dict[Value, list[int]] = {}
        """The axes along which a value without time is known to be the same throughout."""
        self.period = 1
        self.lead_in = 1
        """The steps before the sequence from which every value must be run, so that it misses none of its own."""
        self.lead_out = 0
        """The steps after the period in which the sequence ends that bring the outputs to their ends."""
        self.warm_up = 0
        """The steps of input after which no chunk is at the starting edge."""
        self.firsts: set[Value] = set()
        """What the current node starts its states from."""
        self.exposed: Collection[Value] = ()
        """First states that the stream feeds back, so that no state need be added for them."""
        self.node: Any = None
        self.only_feeds_back = False
        self._sizes, self._clock = Sizes(inputs), clock
        self._started: dict[Value, Value] = {}

    def start(self, node: Node) -> None:
        self.node, self.build.name = node, node.name
        self.firsts.clear()

    def chunk(self, value: Any) -> Any:
        """What stands for a Value without time. One whose elements follow from sizes has no node until it is needed."""
        if isinstance(value, Value) and value.spec and varies(*value.spec.values or ()):
            raise Unstreamable("it uses the length of the whole sequence as a number")
        return self._sizes.computed(self.build, value)

    def apply(self, kind: str, /, *inputs: Any, **attributes: Any) -> Value:
        return self.build.apply(kind, *map(self.chunk, inputs), **attributes)

    def run(self, op: Op, inputs: Sequence[Any], outputs: int = 1) -> list[Value]:
        made = [Value(f"{self.node.name}/{at}") for at in range(outputs)]
        self.build.add_op(op, map(self.chunk, inputs), made, self.node.platform)
        return made

    def sizes(self, sizes: Sequence[Any]) -> Value:
        if varies(*sizes):
            raise Unstreamable("it gives another axis a size that depends on the length of the sequence")
        return self._sizes.vector(self.build, sizes)

    def count(self, x: Timed) -> Value:
        return self.apply("Shape", x.chunk, start=x.axis, end=x.axis + 1)

    def indices(self, x: Timed) -> Value:
        passed = self.apply("Div", self.apply("Mul", self.position, x.rate.numerator), x.rate.denominator)
        places = self.apply("Range", 0, self.apply("Squeeze", self.count(x), [0]), 1)
        return self.apply("Add", places, self.apply("Add", passed, int(x.ready[0])))

    def within(self, x: Timed, indices: Any, start: int, end: Size) -> Value:
        self._is_early_until(x, start)
        has_started = self.apply("GreaterOrEqual", indices, start)
        return self.apply("And", has_started, self.apply("Less", indices, self.length(end)))

    def length(self, length: Size) -> Value:
        return self.apply("Gather", self.lengths_given, self.lengths.setdefault(length, len(self.lengths)))

    def along(self, x: Timed, vector: Any) -> Value:
        return self.apply("Reshape", vector, [-1, *[1] * (x.spec.ndim - x.axis - 1)])

    def generated(self, spec: Spec, axis: int) -> Timed:
        length = per_other_sizes(spec.shape[axis])
        cycle, rate = cycle_of(length)
        if rate <= 0 or not (outer := exact_quotient(spec.shape[axis], length)):
            raise Unstreamable("it has a size that does not grow in step with the sequence")
        self.period = math.lcm(self.period, cycle)
        clock, at = self._clock
        steps = self.apply(
            "Mul", self.apply("Shape", clock, start=at, end=at + 1), self.sizes([outer * rate.numerator])
        )
        count = self.apply("Expand", np.zeros((), bool), self.apply("Div", steps, rate.denominator))
        shape = [-1 if each == axis else 1 for each in range(spec.ndim)]
        made = Timed(self.apply("Reshape", count, shape), spec, axis, rate, length, size_at(length, self.steps), outer)
        return self.noted(made)

    def pad(self, x: Timed, before: int, after: Size, mode: str = "constant", value: Any = 0) -> Timed:
        x = self._unmerged(self.settled(x))
        length = self._resized(x, before + after)
        if mode != "constant":
            if mode == "wrap" and (before or after != 0):
                raise Unstreamable("it pads each end of the sequence with the other")
            return attrs.evolve(x, border=Border(mode == "reflect", before, after)) if before or after != 0 else x
        made = self.noted(attrs.evolve(x, length=length, ready=x.ready + before, is_uniform=False))
        if not self.at_edges:
            return made
        fill = value.chunk if isinstance(value, Timed) else value
        fill = fill if isinstance(fill, Value) else np.array(fill, x.spec.dtype)
        is_own = self.within(x, self.indices(x), 0, x.length)
        return made.holding(self.apply("Where", self.along(x, is_own), x.chunk, fill))

    def crop(self, x: Timed, before: int, after: Size) -> Timed:
        x = self._unmerged(self.settled(x))
        length = self._resized(x, -before - after)
        made = attrs.evolve(x, length=length, ready=x.ready - before)
        return self.delayed(made, np.minimum(made.ready, size_at(length, self.steps)))

    def windows(self, x: Timed, span: int, stride: int) -> Timed:
        reflects, before, after = x.border or (False, 0, 0)
        # The first window may copy a step that lies after it, and the last one a step before it.
        waits = max(before + before * reflects + 1 - span, 0) if before else 0
        looks_back = int(values_of(after).max()) * (1 + reflects)
        ready, length = (
            (x.ready + before - waits - span) // stride + 1,
            (x.padded_length - span) // stride + 1,
        )
        self.conditions[Condition(self.node.label, length - 1, is_least=True)] = None
        start = int(ready[0]) * stride - before  # among the steps of x
        history = int(x.ready[0]) - start
        made = self.noted(attrs.evolve(x, rate=x.rate / stride, length=length, ready=ready, border=None))
        held = attrs.evolve(x, chunk=self._with_history(x, history + looks_back), ready=x.ready - history - looks_back)
        if x.border and self.at_edges:
            held = held.holding(self._bordered(held, reflects))
            self._is_early_until(attrs.evolve(held, ready=held.ready + looks_back), 0)
        return attrs.evolve(made, chunk=self._trimmed(held, looks_back, history + stride - span))

    def settled(self, x: Timed) -> Timed:
        """The same value with its border filled in."""
        return self.windows(x, 1, 1) if x.border else x

    def delayed(self, x: Timed, ready: Any) -> Timed:
        """The same value with chunks that lag as `ready` says."""
        lag = int(x.ready[0] - ready[0])
        held = attrs.evolve(x, chunk=self._with_history(x, lag), ready=ready)
        return self.noted(attrs.evolve(held, chunk=self._trimmed(held, 0, lag)))

    def upsampled(self, x: Timed, chunk: Any, factor: int) -> Timed:
        made = attrs.evolve(x, chunk=chunk, rate=x.rate * factor, length=x.length * factor, ready=x.ready * factor)
        return self.noted(made)

    def last_steps(self, x: Timed, count: int) -> Last:
        x = self._unmerged(x)
        held = attrs.evolve(x, chunk=self._with_history(x, count), ready=x.ready - count)
        if not self.at_edges:
            return Last(self.apply("Slice", held.chunk, [-count], [TO_THE_END], [x.axis]))
        end = self.apply("Sub", self.length(x.length), self.apply("Gather", self.indices(held), [0]))
        end = self.apply("Max", self.apply("Min", end, self.count(held)), count)
        return Last(self.apply("Gather", held.chunk, self.apply("Add", end, np.arange(-count, 0)), axis=x.axis))

    def state(self, x: Timed, spec: Spec, first: Any = None) -> Value:
        self._unmerged(x)
        if x.ready[0] <= 0:
            self.firsts.add(first)
            if first in self.exposed:
                return first  # type: ignore[no-any-return]
        state = self._new_state(spec)
        if not self.at_edges:
            return state
        started = self.apply("Where", self.is_first, np.zeros((), spec.dtype) if first is None else first, state)
        self._started[started] = state
        return started

    def keep(self, state: Value, value: Value) -> None:
        if (state := self._started.get(state, state)) in self.states:
            self.states[state] = value

    def noted(self, x: Timed) -> Timed:
        """The same value, once the stream has been made to serve it."""
        self.period = math.lcm(self.period, x.rate.denominator)
        self.lead_in = max(self.lead_in, math.ceil(int(x.ready[0]) / x.rate))
        return x

    def run_to_end(self, x: Timed) -> bool:
        """Make the stream reach the end of x. It tells whether each chunk would be there, were the sequence to end."""
        period = len(self.steps)
        behind = size_at(x.length, period - 1) - int(x.ready[0])
        self.lead_out = max(self.lead_out, math.ceil(behind / x.rate) - period)
        return np.array_equal(x.ready, size_at(x.length, self.steps))

    def _is_early_until(self, x: Timed, index: int) -> None:
        self.warm_up = max(self.warm_up, math.ceil((index - int(x.ready[0])) / x.rate))

    def _resized(self, x: Timed, change: Size) -> Size:
        if varies(change):
            cycle, growth = cycle_of(change)
            if growth:
                raise Unstreamable("it changes the length of the sequence by a share of that length")
            self.period = math.lcm(self.period, cycle)
        return increasing(x.length + change)

    def _unmerged(self, x: Timed) -> Timed:
        if (x.outer, x.inner) != (1, 1):
            raise Unstreamable("it runs along an axis in which a reshape has mixed time with other axes")
        return x

    def _new_state(self, spec: Spec) -> Value:
        if not self._sizes.knows(spec.shape):
            raise Unstreamable("it would have a state whose size only the data will tell")
        taken = sum(state.name.rpartition("/")[0] == self.build.name for state in self.states)
        check_fit({"its state": spec})
        state = Value(f"{self.build.name}/state{taken or ''}", Spec(spec.dtype, spec.shape))
        self.states[state] = state
        return state

    def _apart(self, x: Timed) -> tuple[Value, tuple[Size, ...], int]:
        """A chunk with time on an axis of its own, its shape with -1 there, and that axis."""
        if (x.outer, x.inner) == (1, 1):
            return x.chunk, x.spec.shape, x.axis
        shape = replaced(x.spec.shape, x.axis, x.outer, -1, x.inner)
        return self.apply("Reshape", x.chunk, self.sizes(shape)), shape, x.axis + 1

    def _together(self, x: Timed, chunk: Value) -> Value:
        if (x.outer, x.inner) == (1, 1):
            return chunk
        return self.apply("Reshape", chunk, self.sizes(replaced(x.spec.shape, x.axis, -1)))

    def _with_history(self, x: Timed, count: int) -> Value:
        """A chunk with so many earlier steps before it. A negative count drops its first steps."""
        if count <= 0:
            return self._trimmed(x, -count, 0)
        chunk, shape, axis = self._apart(x)
        state = self._new_state(Spec(x.spec.dtype, replaced(shape, axis, count)))
        joined = self.apply("Concat", state, chunk, axis=axis)
        self.keep(state, self.apply("Slice", joined, [-count], [TO_THE_END], [axis]))
        return self._together(x, joined)

    def _trimmed(self, x: Timed, before: int, after: int) -> Value:
        if not before and not after:
            return x.chunk  # type: ignore[no-any-return]
        chunk, _, axis = self._apart(x)
        return self._together(x, self.apply("Slice", chunk, [before], [-after or TO_THE_END], [axis]))

    def _bordered(self, x: Timed, reflects: bool) -> Value:
        """A chunk in which each step outside the sequence is the one that its padding copies."""
        apply, indices = self.apply, self.indices(x)
        last = apply("Sub", self.length(x.length), 1)
        if reflects:
            cycle = apply("Max", apply("Add", last, last), 1)  # a short sequence is reflected again and again
            sources = apply("Min", within := apply("Mod", indices, cycle), apply("Sub", cycle, within))
        else:
            sources = apply("Min", apply("Max", indices, 0), last)
        places = apply("Max", apply("Sub", sources, apply("Gather", indices, [0])), 0)
        return apply("Gather", x.chunk, apply("Min", places, apply("Sub", self.count(x), 1)), axis=x.axis)
