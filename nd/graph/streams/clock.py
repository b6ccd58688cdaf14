"""Taking rows that are at the same place in their sequences through a chunk of any length."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nd._core.timing import size_at
from nd.constants import Array
from nd.errors import ShapeError
from nd.shapes import substitute

from .layout import ROWS, Layout
from .rows import State, taken

ENDLESS = 2**60


def pending(name: str) -> str:
    """The state that holds the steps of an input since the last whole period, and zeros after them."""
    return f"{name}/pending"


class Clock:
    """Cuts chunks into whole periods for the models of a `Layout`, and their outputs to the steps that are due."""

    def __init__(self, layout: Layout, time: Mapping[str, int], sources: Mapping[str, str]) -> None:
        self._layout, self._time, chunked = layout, time, layout.chunked
        self.names = list(layout.specs)
        """Of what the models take."""
        self.outputs = list(layout.output_axes)
        self.timings = {name: timing for name, timing in zip(self.outputs, chunked.timings, strict=True) if timing}
        held = {self.names[at] for at in chunked.held}
        self.fed_back = {name: self.outputs.index(output) for name, output in sources.items() if name not in held}
        self.hidden = [state.name for state in chunked.states]
        self.period = chunked.period
        early = [math.ceil(-timing.ready[0] / timing.rate) for timing in self.timings.values()]
        self.settled = -(-max([chunked.warm_up, *early]) // self.period) * self.period
        """The steps from which every period is like the one before."""
        self._endless = np.full(len(chunked.lengths), ENDLESS)

    def given(self, name: str, steps: int) -> int:
        """The steps of an output that have come after so many of input."""
        return max(self.timings[name].reached(steps), 0)

    def primed(self, arrays: State) -> State:
        """The states at the start of a sequence. What the model pads it with has then passed through them."""
        lead_in = self._layout.chunked.lead_in
        zeros = {name: _resized(_cut(arrays[name], axis, 0, 0), axis, lead_in) for name, axis in self._time.items()}
        made = self._run(arrays | zeros, -lead_in, self._endless, is_first=True)
        return dict(zip(self.hidden, made[len(self.outputs) :], strict=True))

    def advance(self, arrays: State, steps: int, count: int) -> tuple[State, State]:
        """The outputs and the states that change, from the inputs and all states, for `count` steps after `steps`."""
        phase, total, arrays = steps % self.period, steps + count, arrays.copy()
        start, end = steps - phase, total - total % self.period
        changed: State = {}
        if self.period > 1:
            for name, axis in self._time.items():
                joined = np.concatenate([_cut(arrays[pending(name)], axis, 0, phase), arrays[name]], axis)
                arrays[name] = _cut(joined, axis, 0, end - start)
                changed[pending(name)] = _resized(_cut(joined, axis, end - start, None), axis, self.period - 1)
        runs = []
        if end > start:
            runs.append(made := self._run(arrays, start, self._lengths_at(start)))
            changed |= zip(self.hidden, made[len(self.outputs) :], strict=True)
            changed |= {name: made[at].copy() for name, at in self.fed_back.items()}
        # A period that has only begun is run on trial for what it already decides, and again when it is whole.
        is_complete = runs and total == end and not self._layout.chunked.endings_lag
        if len(self.timings) < len(self.outputs) and not is_complete:
            runs.append(self._to_the_end(arrays | changed, total))
        elif any(self.given(name, total) > self.given(name, max(steps, end)) for name in self.timings):
            begun = {name: _resized(changed[pending(name)], axis, self.period) for name, axis in self._time.items()}
            runs.append(self._run(arrays | changed | begun, end, self._lengths_at(end)))
        due = {name: (self.given(name, steps), self.given(name, total)) for name in self.timings}
        return self._collected(arrays, runs, start, due), changed

    def rest(self, arrays: State, steps: int) -> State:
        """The outputs that have not come after so many steps, if the sequence ends there."""
        if steps and (failed := [each for each in self._layout.chunked.conditions if not each.holds(steps)]):
            raise ShapeError(
                f"a row has had {steps} steps, and {failed[0].label} takes no sequence of that length;"
                " give it more steps, or reset it"
            )
        lengths = {name: size_at(timing.length, steps) if steps else 0 for name, timing in self.timings.items()}
        due = {name: (given := self.given(name, steps), max(given, length)) for name, length in lengths.items()}
        is_due = len(self.timings) < len(self.outputs) or any(last > first for first, last in due.values())
        runs = [self._to_the_end(arrays, steps)] if is_due else []
        return self._collected(arrays, runs, steps - steps % self.period, due)

    def _lengths_at(self, start: int) -> Array | None:
        return self._endless if start < self._layout.chunked.warm_up else None

    def _to_the_end(self, arrays: State, steps: int) -> Sequence[Array]:
        """What the models give, from the last whole period on, for a sequence that ends after so many steps."""
        chunked, phase = self._layout.chunked, steps % self.period
        lengths = np.array([size_at(length, steps) for length in chunked.lengths], np.int64)
        count = chunked.lead_out + self.period
        rest = {name: _resized(arrays[pending(name)], axis, count) for name, axis in self._time.items()}
        return self._run(arrays | rest, steps - phase, lengths)

    def _run(self, arrays: State, start: int, lengths: Array | None, is_first: bool = False) -> Sequence[Array]:
        layout = self._layout
        if lengths is None:
            model, more = layout.steady, [np.array(start)] * layout.chunked.counts_steps
        else:
            model, more = layout.at_edges, [np.array(start), np.array(is_first), lengths]
        given = {name: np.asarray(arrays[name], order="C") for name in self.names}
        is_lone = layout.is_one_by_one if lengths is None else layout.edges_one_by_one
        if not is_lone or (rows := self.sizes(given)[str(ROWS)]) == 1:
            return model._run((*given.values(), *more))
        groups = [[row] for row in range(rows)]
        made = [model._run((*taken(given, layout.axes, group).values(), *more)) for group in groups]
        axes = [*layout.output_axes.values(), *(layout.axes[name] for name in self.hidden)]
        return [
            np.concatenate(parts, axis) if axis is not None else parts[0]
            for axis, *parts in zip(axes, *made, strict=True)
        ]

    def _collected(self, arrays: State, runs: Sequence[Any], start: int, due: Mapping[str, Any]) -> State:
        """Each output from runs that follow one another from the step `start` on."""
        outputs = {}
        for at, name in enumerate(self.outputs):
            if not (timing := self.timings.get(name)):
                outputs[name] = runs[-1][at]
            elif runs:
                first, last = (max(index - timing.reached(start), 0) for index in due[name])
                joined = np.concatenate([run[at] for run in runs], timing.axis) if runs[1:] else runs[0][at]
                outputs[name] = _cut(joined, timing.axis, first, last).copy()
            else:
                outputs[name] = self.empty(arrays, name)
        return outputs

    def empty(self, arrays: State, name: str) -> Array:
        """An output with no steps, or with no rows."""
        layout, timing = self._layout, self.timings.get(name)
        spec: Any = layout.chunked.outputs[self.outputs.index(name)]
        sizes = self.sizes(arrays)
        shape: list[Any] = [substitute(size, sizes) for size in spec.shape]
        if (axis := layout.output_axes[name]) is not None:
            shape[axis] = sizes[str(ROWS)]
        if timing:
            shape[timing.axis] = 0
        return np.empty(shape, spec.dtype)

    def sizes(self, arrays: State) -> dict[str, int]:
        """What each name stands for in these inputs."""
        specs = self._layout.specs
        shapes = [(spec.shape, arrays[name].shape) for name, spec in specs.items() if spec and name in arrays]
        return {str(name): size for names, sizes in reversed(shapes) for name, size in zip(names, sizes, strict=True)}


def _cut(array: Array, axis: int, start: int, end: int | None) -> Array:
    return array[(*[slice(None)] * axis, slice(start, end))]


def _resized(array: Array, axis: int, count: int) -> Array:
    """The array with zeros after it along an axis."""
    made = np.zeros((*array.shape[:axis], count, *array.shape[axis + 1 :]), array.dtype)
    _cut(made, axis, 0, array.shape[axis])[...] = array
    return made
