"""Streaming a model that hides its state, by following time through it."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nd._core.results import sole_output
from nd.call import spec_of
from nd.errors import ArgumentError, ShapeError, blaming
from nd.ndarray import NDArray
from nd.ops.tensor.rules import replaced
from nd.shapes import Expr, Spec, substitute

from ..feeds import check_names, match_inputs, read_input
from ..structure import Value
from .clock import Clock, pending
from .feedback import fed_back
from .layout import ROWS, STEPS, layout_of
from .preparation import prepare
from .rows import Slot, State, merged, taken

if TYPE_CHECKING:
    from ..model import Model

_COUNT = "time/steps"
"""The state that holds the steps which each row has had."""

_MOST_FORMS = 256


def time_axes(time: Any, inputs: Mapping[str, Spec | None], sources: Mapping[str, str]) -> dict[str, int]:
    """The argument `time`, checked, with axes that count from 0."""
    check_names(time, inputs, (), "time")
    if not time:
        raise ArgumentError("time is empty, expected the axis of time for at least one input")
    for name, axis in time.items():
        spec = inputs[name]
        if name in sources:
            raise ArgumentError(f"{name} is in both time and state, expected it in one of them")
        if not spec or spec.dtype.hasobject:
            raise ArgumentError(f"{name} is in time, expected an array of known rank")
        if isinstance(axis, bool) or not isinstance(axis, int | np.integer) or not -spec.ndim <= axis < spec.ndim:
            raise ArgumentError(f"time has {axis!r} for {name}, expected the number of an axis of {spec}")
    return {name: int(time[name]) % spec.ndim for name, spec in inputs.items() if spec and name in time}


class Following:
    """A `Stepper`. Its state has what is fed back, what the nodes need, and the inputs that are yet to be used."""

    def __init__(self, model: Model, time: dict[str, int], sources: dict[str, str], initial: Mapping[str, Any]) -> None:
        self._starts = {name: fed_back(model, name, out, initial.get(name)).start for name, out in sources.items()}
        self._layout = layout_of(model, time, sources)
        self._time, self._sources, self._clock = time, sources, Clock(self._layout, time, sources)
        layout, clock, chunked = self._layout, self._clock, self._layout.chunked
        self.chunk_specs = {name: spec for name, spec in model.inputs.items() if name not in sources}
        self.why_no_rows = layout.why_no_rows
        self.carries_state = bool(chunked.states)
        self.delay = max((timing.delay for timing in clock.timings.values()), default=0)
        self._settings = [name for name in self.chunk_specs if name not in time]
        """The inputs without time. A flush needs their last values."""
        self._specs, self._axes = dict(layout.specs), dict(layout.axes)
        self._declare_kept_inputs()
        self._names = [name for name in self._specs if name not in self.chunk_specs]
        self._has_free_sizes = any(_free(self._specs[name]) for name in (*self._names, *time))
        self._primes_each_row = bool(self._settings or chunked.held or self._has_free_sizes)
        lags = chunked.endings_lag and len(clock.timings) < len(clock.outputs)
        self._alike_from = np.inf if chunked.counts_steps else max(clock.settled, self._primes_each_row)
        """The steps from which it matters only where in a period a row is."""
        self._plain_from = np.inf if lags else self._alike_from
        """The steps from which a chunk of whole periods is just one call of the steady model."""
        self._clock_input = next(iter(time.items()))
        self._checked: set[object] = set()

    @functools.cached_property
    def slots(self) -> dict[str, Slot]:
        state = self._zeros({"rows": 1}) | self._starts
        if not self._primes_each_row:
            state |= self._clock.primed(self._no_steps(state) | state)
        return {name: Slot(self._axes[name], state[name]) for name in self._names}

    def unstarted(self) -> State:
        return {}

    def first_rows(self, inputs: Mapping[str, Any]) -> int:
        name, _ = self._clock_input
        array = read_input(Value(name, self._specs[name]), inputs[name])
        return array.shape[axis] if (axis := self._axes[name]) is not None and axis < array.ndim else 1

    def run(self, inputs: Mapping[str, Any], state: State) -> tuple[dict[str, Any], State, Any]:
        return self._run_plainly(inputs, state) or self._run_in_groups(inputs, state)

    def flush(self, state: State) -> tuple[dict[str, Any], Any]:
        clock, steps = self._clock, state[_COUNT].tolist()
        groups, parts = [[row] for row in range(len(steps))], []
        for group, count in zip(groups, steps, strict=True):
            arrays = taken(state, self._axes, group)
            for name in self._settings:
                arrays[name] = arrays[_last(name)][0, ...] if self._is_shared(name) else arrays[_last(name)]
            arrays |= self._no_steps(arrays)
            arrays |= clock.primed(arrays) if self._primes_each_row and not count else {}
            with blaming("flush"):
                parts.append(clock.rest(arrays, count))
        return self._side_by_side(parts, groups, steps, self._no_steps(state), "flush each by itself, with rows=")

    def prepare(self, inputs: Mapping[str, Any]) -> None:
        examples = {
            name: each if isinstance(each, Spec) else read_input(Value(name, self._specs[name]), each)
            for name, each in inputs.items()
        }
        prepare(self._layout, self._time, examples, self._primes_each_row)
        self.slots  # noqa: B018  (it primes a row)

    def checked(self, state: Mapping[str, Any]) -> State:
        arrays = {name: read_input(Value(name, self._specs[name]), state[name]).copy() for name in self._names}
        self._match(arrays)
        if ((steps := arrays[_COUNT]) < 0).any() or (steps > 2**40).any():
            raise ArgumentError(f"{_COUNT} is {steps.tolist()}, expected the steps that each row has had")
        return arrays

    def __repr__(self) -> str:
        fed = [f"{output} -> {name}" for name, output in self._sources.items()]
        return ", ".join([*(f"time on axis {axis} of {name}" for name, axis in self._time.items()), *fed])

    def _run_plainly(self, inputs: Mapping[str, Any], state: State) -> Any:
        """One call of a plan, whose guards check the inputs. None if this chunk takes more than that."""
        clock, counts = self._clock, state[_COUNT]
        steps = counts.tolist()
        if not steps or min(steps) < self._plain_from:
            return None
        arrays = {**state}
        for name, array in inputs.items():
            if type(array) is not np.ndarray:
                return None
            arrays[name] = np.asarray(array, order="C")
        name, along = self._clock_input
        count = (arrays[name].shape[along:] or (0,))[0]
        if not count or (clock.period > 1 and any(each % clock.period for each in (count, *steps))):
            return None
        made = self._layout.steady._planner.run_planned(tuple([arrays[name] for name in clock.names]))
        if not made or ((axis := self._axes[name]) is not None and arrays[name].shape[axis] != len(steps)):
            return None
        after = {**state, _COUNT: counts + count}
        after.update(zip(clock.hidden, made[len(clock.outputs) :], strict=True))
        for name, at in clock.fed_back.items():
            after[name] = made[at].copy()
        if self._settings:
            after |= self._kept(arrays, len(steps))
        return dict(zip(clock.outputs, made, strict=False)), after, None

    def _run_in_groups(self, inputs: Mapping[str, Any], state: State) -> tuple[dict[str, Any], State, Any]:
        clock, steps = self._clock, state[_COUNT].tolist()
        chunk = {name: self._read(name, inputs[name], len(steps)) for name in self.chunk_specs}
        if self._has_free_sizes and not any(steps):
            self._match(chunk)
            kept = {name: state[name] for name in self._sources}
            state = self._zeros(clock.sizes(chunk) | {"rows": len(steps)}) | kept
        try:
            self._match({_COUNT: state[_COUNT]} | chunk | state)
        except ShapeError as error:
            raise ShapeError(f"{error}\n  the stream holds {len(steps)} rows; join and leave change that") from None
        name, axis = self._clock_input
        count, groups = chunk[name].shape[axis], self._groups(steps)
        parts, changes = [], []
        for group in groups:
            arrays = taken(chunk | state, self._axes, group) if groups[1:] else chunk | state
            primed = clock.primed(arrays) if self._primes_each_row and not steps[group[0]] else {}
            part, changed = clock.advance(arrays | primed, steps[group[0]], count)
            parts.append(part)
            changes.append({name: arrays[name] for name in state} | primed | changed)
        advice = f"give them multiples of {clock.period} steps, or run them apart with rows="
        outputs, padding = self._side_by_side(parts, groups, steps, chunk, advice)
        after = merged(changes, self._axes, groups) if groups[1:] else changes[0] if groups else state
        if any(isinstance(each, NDArray) and not each.is_constant for each in map(sole_output, inputs.values())):
            outputs = {name: NDArray(array) for name, array in outputs.items()}
        return outputs, after | self._kept(chunk, len(steps)) | {_COUNT: state[_COUNT] + count}, padding

    def _groups(self, steps: Sequence[int]) -> list[list[int]]:
        """The rows that can run as one batch."""
        period = self._clock.period
        groups: dict[int, list[int]] = {}
        for row, count in enumerate(steps):
            place = count if count < self._alike_from else ~(count % period)
            groups.setdefault(place, []).append(row)
        return list(groups.values())

    def _side_by_side(
        self, parts: list[State], groups: list[list[int]], steps: Sequence[int], chunk: State, advice: str
    ) -> tuple[dict[str, Any], Any]:
        """The outputs of all rows. One that has given no step yet may be made to fit by zeros in front."""
        clock = self._clock
        padding: dict[str, list[int]] = {}
        if len(parts) < 2:
            return parts[0] if parts else {name: clock.empty(chunk, name) for name in clock.outputs}, None
        for name, timing in clock.timings.items():
            counts = [part[name].shape[timing.axis] for part in parts]
            for part, group, count in zip(parts, groups, counts, strict=True):
                if not (missing := max(counts) - count):
                    continue
                if clock.given(name, steps[group[0]]):
                    raise ShapeError(
                        f"stream: the rows have had {steps} steps, so some have {count} steps of {name} to give"
                        f" and others {max(counts)}; {advice}"
                    )
                array = part[name]
                part[name] = np.pad(array, [(missing * (axis == timing.axis), 0) for axis in range(array.ndim)])
                for row in group:
                    padding.setdefault(name, [0] * len(steps))[row] = missing
        return merged(parts, self._layout.output_axes, groups), padding

    def _declare_kept_inputs(self) -> None:
        specs: Any = self._specs
        rows = 1 if self.why_no_rows else ROWS
        specs[_COUNT], self._axes[_COUNT] = Spec("int64", (rows,)), None if self.why_no_rows else 0
        for name, axis in self._time.items():
            specs[pending(name)] = Spec(specs[name].dtype, replaced(specs[name].shape, axis, self._clock.period - 1))
            self._axes[pending(name)] = self._axes[name]
        for name in self._settings:
            if not (spec := specs[name]) or spec.dtype.hasobject:
                raise ArgumentError(
                    f"{name} is a sequence or of unknown rank, expected arrays of known rank with time="
                )
            specs[_last(name)] = Spec(spec.dtype, (ROWS, *spec.shape)) if self._is_shared(name) else spec
            self._axes[_last(name)] = 0 if self._is_shared(name) else self._axes[name]

    def _is_shared(self, name: str) -> bool:
        return self._axes[name] is None and not self.why_no_rows

    def _kept(self, chunk: State, rows: int) -> State:
        return {
            _last(n): chunk[n][None].repeat(rows, 0) if self._is_shared(n) else chunk[n].copy() for n in self._settings
        }

    def _read(self, name: str, given: Any, rows: int) -> Any:
        """An input without time may have one row for all."""
        array, axis = read_input(Value(name, self._specs[name]), given), self._axes[name]
        is_for_all = name in self._settings and axis is not None and array.shape[axis : axis + 1] == (1,)
        return array.repeat(rows, axis) if is_for_all else array

    def _match(self, arrays: State) -> None:
        form = tuple([(name, array.dtype, array.shape) for name, array in arrays.items()])
        if form not in self._checked:
            match_inputs([Value(name, self._specs[name]) for name in arrays], list(map(spec_of, arrays.values())))
            self._checked = {form, *(self._checked if len(self._checked) < _MOST_FORMS else ())}

    def _zeros(self, sizes: Mapping[str, int]) -> State:
        """A state of zeros, with 1 for each size that is not among these."""
        specs: Any = {name: self._specs[name] for name in self._names}
        known = {name: sizes.get(name, 1) for spec in specs.values() for name in (*_free(spec), "rows")}
        return {n: np.zeros([substitute(size, known) for size in s.shape], s.dtype) for n, s in specs.items()}  # type: ignore[misc]

    def _no_steps(self, state: State) -> State:
        """A chunk without steps for the rows of a state."""
        return {name: state[pending(name)].take([], axis) for name, axis in self._time.items()}


def _last(name: str) -> str:
    return f"{name}/last"


def _free(spec: Spec | None) -> set[str]:
    """The names in a Spec that stand for neither rows nor time."""
    sizes = spec.shape if spec else ()
    return {name for size in sizes if isinstance(size, Expr) for name in size.symbols} - ROWS.symbols - STEPS.symbols
