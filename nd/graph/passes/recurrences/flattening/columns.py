"""The matrices of a flat body, whose columns are numbered throughout, and the nodes that pick columns from them."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from nd.constants import Array

from ....structure import Builder, Value
from ..rows import NoCell
from ..segments import MOST_SEGMENTS

MOST_COLUMNS = 1 << 20
_MOST_NODES = 4000
_MOST_PERMUTED_AXES = 4

Order = tuple[int, ...]


class Columns(NamedTuple):
    """A value of the original body."""

    numbers: Array
    """The column that holds each element of one row, in the value's shape."""
    axis: int | None
    """The axis within which the rows lie outermost. None if all rows share the value."""


class _Source(NamedTuple):
    first: int
    width: int
    matrix: Value | Callable[[Array], Value]
    """For weights, what makes a vector of any of their elements in front of the loop."""


class Table:
    """`swapped` are the shapes, without their ones, that are stored with their last two axes exchanged."""

    def __init__(self, name: str, swapped: Collection[tuple[int, ...]]) -> None:
        self.build, self._swapped = Builder(name), swapped
        self._sources: list[_Source] = []
        self._end = 0

    def add(self, matrix: Value | Callable[[Array], Value], shape: Sequence[int], order: Order | None = None) -> Array:
        """Numbers for the columns of a matrix, which holds an array of this shape with its axes in this order."""
        order = tuple(range(len(shape))) if order is None else order
        self._sources.append(source := _Source(self._end, width := self.check_width(math.prod(shape)), matrix))
        self._end += width + 1  # so that no run leads from one matrix into the next
        numbers = np.arange(source.first, source.first + width).reshape([shape[axis] for axis in order])
        return numbers.transpose(np.argsort(order))

    def take(self, numbers: Array) -> Value:
        """A matrix of these columns."""
        runs, build = self._runs(numbers.ravel()), self.build
        if len(runs) > MOST_SEGMENTS or len(build.nodes) > _MOST_NODES:
            raise self.too_many_parts()
        parts = []
        for source, run in runs:
            start, is_repeated = run[0], len(run) > 1 and run[0] == run[1]
            if callable(part := source.matrix):
                part = self.widened(part(run), len(run))
            elif len(run) < source.width or is_repeated:
                part = build.apply("Slice", part, [start], [run[-1] + 1], [1])
                part = self.widened(part, len(run)) if is_repeated else part
            parts.append(part)
        return build.apply("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]

    def widened(self, value: Value, width: int) -> Value:
        """The value broadcast to all rows, which the first matrix has, and to this many columns."""
        rows = self.build.apply("Shape", self._sources[0].matrix, end=1)
        return self.build.apply("Expand", value, self.build.apply("Concat", rows, [width], axis=0))

    def count_runs(self, numbers: Array) -> int:
        self.check_width(numbers.size)
        return len(self._runs(numbers.ravel()))

    def stored_order(self, shape: Sequence[int]) -> Order:
        order, long = list(range(len(shape))), [axis for axis, size in enumerate(shape) if size != 1]
        if tuple([shape[axis] for axis in long]) in self._swapped:
            order[long[-2]], order[long[-1]] = long[-1], long[-2]
        return tuple(order)

    def best_order(self, arrays: Sequence[Array]) -> Order:
        """The order of axes in which these arrays of one shape have the fewest runs."""
        shape = arrays[0].shape
        stored = self.stored_order(shape)
        ones, long = ([axis for axis in stored if (shape[axis] == 1) == is_one] for is_one in (True, False))
        if not 1 < len(long) <= _MOST_PERMUTED_AXES:
            return stored
        orders = [(*ones, *each) for each in itertools.permutations(long)]
        return min(orders, key=lambda order: sum(self.count_runs(each.transpose(order)) for each in arrays))

    def too_many_parts(self) -> NoCell:
        return NoCell(f"{self.build.name} takes a row apart into more than {MOST_SEGMENTS} runs of neighbouring units")

    def check_width(self, width: int) -> int:
        if not 0 < width <= MOST_COLUMNS:
            raise NoCell(f"{self.build.name} has {width} numbers for each row, and not 1 to {MOST_COLUMNS}")
        return width

    def _runs(self, numbers: Array) -> list[tuple[_Source, Array]]:
        """Each is consecutive columns, or one column repeated, or any of one weight's. It stops past the limit."""
        steps = np.diff(numbers)
        changes = np.append(np.flatnonzero(np.diff(steps)) + 1, len(steps))  # where each stretch of equal steps ends
        runs: list[tuple[_Source, Array]] = []
        start = 0
        while start < len(numbers) and len(runs) <= MOST_SEGMENTS:
            source = self._sources[bisect.bisect(self._sources, numbers[start], key=lambda each: each.first) - 1]
            if callable(source.matrix):
                is_own = (numbers[start:] >= source.first) & (numbers[start:] < source.first + source.width)
                stop = len(numbers) if is_own.all() else start + int(is_own.argmin())
            elif start < len(steps) and steps[start] in (0, 1):
                stop = int(changes[changes.searchsorted(start, "right")]) + 1
            else:
                stop = start + 1
            runs.append((source, numbers[start:stop] - source.first))
            start = stop
        return runs
