"""The arrays around a flat loop: those that it takes, made flat in front of it, and those that it gives, made whole."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nd.constants import Array
from nd.shapes import Size, show_shape

from ....structure import Builder, Value
from ..outside import Outside
from ..rows import NoCell, fixed, shape_of
from .columns import Columns, Order, Table


class Edges:
    """The rows are `axis` of the first state `model`. Without an axis there is one row."""

    def __init__(self, outside: Outside, table: Table, model: Value, axis: int | None) -> None:
        self.outside, self._table, self._model, self._axis = outside, table, model, axis
        self.rows: Size = 1 if axis is None else shape_of(model)[axis]
        self.scanned: dict[Value, Value] = {}
        self.outer: dict[Value, Value] = {}
        """The array in front of the loop for each input of the body."""
        self.read = functools.cache(self._read)

    def likely_axis(self, value: Value) -> int | None:
        """That of the rows, in a state or a slice. A wrong guess ends in a refusal, never in a wrong result."""
        shape = shape_of(value)
        axes = [] if self._axis is None else [axis for axis, size in enumerate(shape) if size == self.rows]
        return (
            self._axis if self._axis in axes and len(shape) == len(shape_of(self._model)) else min(axes, default=None)
        )

    def row_shape(self, value: Value, axis: int | None, share: int = 1) -> list[int]:
        """The shape of one row's part, which has `share` places on the axis of rows."""
        shape = shape_of(value)
        if axis is not None and shape[axis] != share * self.rows:
            raise NoCell(f"{value.name} has shape {show_shape(shape)}, and the state has {self.rows} rows")
        return [share if at == axis else fixed(size, value) for at, size in enumerate(shape)]

    def flat(self, array: Value, shape: Sequence[int], axis: int | None, has_time: bool = False) -> Value:
        """An array as [rows, columns], or each step of it so. One without an axis of rows gets a single row."""
        build, order = self.outside.build, self._table.stored_order(shape)
        time, rows = self._leading(build, array, has_time, axis)
        if axis or order != tuple(sorted(order)):
            array = reshaped(build, array, *time, *shape[: axis or 0], rows, *shape[axis or 0 :])
            array = transposed(build, array, _rows_first(order, axis or 0, len(time)))
        return reshaped(build, array, *time, rows, math.prod(shape))

    def whole(self, build: Builder, flat: Value, value: Columns, order: Order, has_time: bool) -> Value:
        """The reverse of `flat`."""
        shape, axis = value.numbers.shape, value.axis
        if axis is None and self._axis is not None:
            if not isinstance(self.rows, int) or not self.rows:
                raise NoCell("a state or an output has no axis for the rows that the others have")
            flat = build.apply("Slice", flat, [0], [1], [int(has_time)])
        (time, rows), at = self._leading(build, flat, has_time, axis), axis or 0
        if at or order != tuple(sorted(order)):
            flat = reshaped(build, flat, *time, rows, *(shape[each] for each in order))
            flat = transposed(build, flat, np.argsort(_rows_first(order, at, len(time))).tolist())
        sizes: list[Any] = [*shape]
        if axis is not None:
            sizes[axis] = build.apply("Mul", rows, [shape[axis]])
        return reshaped(build, flat, *time, *sizes)

    def for_all_rows(self, flat: Value) -> Value:
        build = self.outside.build
        return build.apply("Expand", flat, build.apply("Concat", self._count(build), [1], axis=0))

    def passed(self, array: Value) -> Value:
        """What the body calls an array that is the same on every trip."""
        self.outer[inner := Value(array.name)] = array
        return inner

    def _read(self, value: Value, axis: int | None, share: int) -> Columns:
        """A value that can be had outside the loop."""
        outside, table, shape = self.outside, self._table, self.row_shape(value, axis, share)
        if value not in outside.fixed:
            self.scanned[inner := Value(value.name)] = self.flat(outside.every(value), shape, axis, has_time=True)
            inner = table.widened(inner, 1) if axis is None and self._axis is not None else inner
        elif axis is None:
            return Columns(table.add(functools.partial(self._elements, value), shape), None)
        else:
            inner = self.passed(self.flat(outside.same(value), shape, axis))
        return Columns(table.add(inner, shape, table.stored_order(shape)), axis)

    def _elements(self, weight: Value, places: Array) -> Value:
        build = self.outside.build
        vector = build.apply("Reshape", self.outside.same(weight), [-1])
        if (places == places[0]).all():
            places = places[0]
        is_whole = np.array_equal(places, np.arange(math.prod(self.row_shape(weight, None))))
        return self.passed(vector if is_whole else build.apply("Gather", vector, places))

    def _leading(self, build: Builder, array: Value, has_time: bool, axis: int | None) -> tuple[list[Value], Any]:
        """The sizes of time, if there is any, and of the rows."""
        return [build.apply("Shape", array, end=1)] if has_time else [], 1 if axis is None else self._count(build)

    def _count(self, build: Builder) -> Any:
        return [1] if self._axis is None else build.apply("Shape", self._model, start=self._axis, end=self._axis + 1)


def _rows_first(order: Order, axis: int, time: int) -> list[int]:
    """From an array with an axis of rows put in before `axis`, to one with the rows and then this order."""
    return [*range(time), time + axis, *(time + each + (each >= axis) for each in order)]


def reshaped(build: Builder, array: Value, *sizes: Any) -> Value:
    """A size is a number, or a Value that holds one."""
    parts = [each if isinstance(each, Value) else [each] for each in sizes]
    shape = build.apply("Concat", *parts, axis=0) if parts else np.zeros(0, np.int64)
    return build.apply("Reshape", array, shape, allowzero=True)


def transposed(build: Builder, array: Value, order: list[int]) -> Value:
    return array if order == sorted(order) else build.apply("Transpose", array, perm=order)
