"""The Views of a recurrent op as nodes: reading those of its inputs, and putting its outputs together from theirs."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from nd.call import Call
from nd.graph.structure import Builder, Value
from nd.ops.recurrent.recurrence import Order
from nd.ops.recurrent.views import View

_FAR = 2**63 - 1


class Arrays:
    """The inputs and outputs of one node. `call` has their ranks and widths, and stand-ins for time and rows."""

    def __init__(self, build: Builder, call: Call, inputs: Sequence[Value | None]) -> None:
        self.build, self._inputs = build, inputs
        self._specs: list[Any] = [*call.inputs, *call.outputs.values()]
        wide = any(spec.dtype == np.float64 for spec in call.outputs.values())
        self.dtype = np.dtype(np.float64 if wide else np.float32)
        """What the op computes in."""
        self.unread = {at for at, value in enumerate(inputs) if value}
        self._written: dict[Any, list[tuple[list[int], Value]]] = defaultdict(list)

    def dtype_of(self, view: View) -> Any:
        return self._specs[view.source or 0].dtype

    def read(self, view: View, dtype: Any = None) -> Value:
        """A View of an input, in the dtype that the op computes in or in this one."""
        source: Any = view.source
        self.unread.discard(source)
        apply = self.build.apply
        value = apply("Cast", self._inputs[source], to=dtype or self.dtype)
        for kind, parts in self._steps(view):
            if kind == "transpose":
                value = apply("Transpose", value, perm=parts)
                continue
            cuts = [
                (part, part + 1 or _FAR, axis, 1) if isinstance(part, int) else _cut(part, axis)
                for axis, part in enumerate(part for part in parts if part is not None)
                if part != slice(None)
            ]
            value = apply("Slice", value, *zip(*cuts, strict=True)) if cuts else value
            value = _reshaped(self.build, value, *_lost_and_gained(parts))
        return value

    def write(self, view: View, value: Value) -> None:
        """Make this the View's part of its output, or add it to what that part has."""
        if not view:
            return
        starts = [0] * len(view.shape)
        for kind, parts in reversed(self._steps(view)):
            if kind == "transpose":
                order = np.argsort(parts).tolist()
                value, starts = self.build.apply("Transpose", value, perm=order), [starts[at] for at in order]
                continue
            value = _reshaped(self.build, value, *reversed(_lost_and_gained(parts)))
            within = iter(starts)
            offsets = [part if isinstance(part, int) else next(within) + ((part and part.start) or 0) for part in parts]
            starts = [offset for offset, part in zip(offsets, parts, strict=True) if part is not None]
        self._written[view.source].append((starts, value))

    def output(self, source: int) -> Value:
        """The parts of an output lie side by side along one axis."""
        apply, pieces = self.build.apply, self._written[source]
        places = sorted({tuple(starts) for starts, _ in pieces})
        parts = [[value for starts, value in pieces if tuple(starts) == place] for place in places]
        whole, *others = (functools.reduce(functools.partial(apply, "Add"), each) for each in parts)
        if others:
            (axis,) = (at for at, column in enumerate(zip(*places, strict=True)) if len(set(column)) > 1)
            whole = apply("Concat", whole, *others, axis=axis)
        return apply("Cast", whole, to=self.dtype_of(View(source)))

    def lengths(self, schedule: Any, x: Value) -> Value:
        """The steps that each row of the time-major x takes, as int64."""
        apply = self.build.apply
        steps = self.read(schedule.lengths, "int64")
        if schedule.elapsed:
            left = apply("Sub", steps, self.read(schedule.elapsed, "int64"))
            steps = apply("Min", apply("Max", left, 0), apply("Shape", x, end=1))
        return steps if schedule.lengths.shape else apply("Expand", steps, apply("Shape", x, start=1, end=2))

    def _steps(self, view: View) -> list[tuple[str, list[Any]]]:
        """The View's steps, with each ellipsis spelt out."""
        rank, steps = self._specs[view.source or 0].ndim, []
        for kind, argument in view.steps:
            parts = list(argument)
            if kind == "index":
                at = parts.index(...)
                parts[at : at + 1] = [slice(None)] * (rank + 1 + parts.count(None) - len(parts))
                rank = sum(not isinstance(part, int) for part in parts)
            steps.append((kind, parts))
        return steps


def flipped(build: Builder, sequence: Value) -> Value:
    """With its first axis reversed."""
    return build.apply("Slice", sequence, [-1], [-_FAR], [0], [-1])


def in_step_order(build: Builder, sequence: Value, order: Order, lengths: Value | None) -> Value:
    """A time-major sequence with each row's steps first and in the order in which they are taken; or back again."""
    if order is Order.REVERSE and lengths:
        return build.apply("ReverseSequence", sequence, lengths)
    return sequence if order is Order.FORWARD else flipped(build, sequence)


def _cut(part: slice, axis: int) -> tuple[int, int, int, int]:
    return part.start or 0, _FAR if part.stop is None else part.stop, axis, part.step or 1


def _lost_and_gained(parts: Sequence[Any]) -> tuple[list[int], list[int]]:
    """The axes that an index removes, counted before it, and those that it adds, counted after."""
    before, after = [part for part in parts if part is not None], [part for part in parts if not isinstance(part, int)]
    return [at for at, part in enumerate(before) if isinstance(part, int)], [
        at for at, part in enumerate(after) if part is None
    ]


def _reshaped(build: Builder, value: Value, lost: list[int], gained: list[int]) -> Value:
    value = build.apply("Squeeze", value, lost) if lost else value
    return build.apply("Unsqueeze", value, gained) if gained else value
