"""The values of a loop's body that can be had outside it: the same on every trip, or for all trips at once."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from nd._core.traits import Reshaping, Walk
from nd.ops.cells.writing import ELEMENTWISE
from nd.shapes import is_float

from ...structure import Builder, Node, Value, present
from ..loops import Parts, Sliced
from .rows import NoCell, shape_of

_TO_THE_START = -(2**63)


def is_reversed(loop: Parts) -> bool:
    """Whether the fused op runs from the last step."""
    return bool(loop.scanned) and all(each.walk.is_reversed for each in (*loop.scanned, *loop.stacked))


class Outside:
    """Nodes go to `build` only when a value is asked for."""

    def __init__(self, loop: Parts, build: Builder) -> None:
        self._loop, self.build = loop, build
        self.is_reversed = is_reversed(loop)
        self._scanned = {each.slice: each for each in loop.scanned}
        self.fixed = {value for node in loop.nodes for value in present(node.inputs) if loop.outside(value)}
        self.fixed |= {each.given for each in loop.states if loop.outside(each.given)}
        self.fixed |= {each.slice for each in loop.stacked if loop.outside(each.slice)}
        self.stacked = {loop.trip, *self._scanned}
        for node in loop.nodes:
            inputs = set(present(node.inputs))
            if node.call and inputs <= self.fixed and node.kind in ELEMENTWISE and _is_float(node.outputs[0]):
                self.fixed.update(present(node.outputs))
            elif node.call and inputs - self.fixed and inputs - self.fixed <= self.stacked and self._is_taken_out(node):
                self.stacked.update(present(node.outputs))
        self.same, self.every = functools.cache(self._same), functools.cache(self._every)

    def __contains__(self, value: Value | None) -> bool:
        return value in self.fixed or value in self.stacked

    def as_stacked(self, build: Builder, sequence: Value, stacked: Sliced) -> Value:
        """An output of the fused op, with time where and as the loop has it."""
        order = list(range(1, len(shape_of(stacked.slice)) + 1))
        order.insert(axis := stacked.walk.axis % (len(order) + 1), 0)
        sequence = self._in_time_order(build, sequence, stacked.walk)
        return build.apply("Transpose", sequence, perm=order) if axis else sequence

    def _in_time_order(self, build: Builder, sequence: Value, walk: Walk) -> Value:
        """A time-major sequence in the order in which the fused op has it, from that of `walk`, or the other way."""
        if walk.is_reversed == self.is_reversed:
            return sequence
        return build.apply("Slice", sequence, [-1], [_TO_THE_START], [0], [-1])

    def _is_taken_out(self, node: Any) -> bool:
        """Only what a cell cannot do is taken out, since the result takes memory for every step."""
        data = node.inputs[0]
        if node.kind == "Gather":
            return data in self.fixed and (node.inputs[1] is self._loop.trip or node.op.axis == 0)
        if node.kind == "Embedding":
            return all(_is_float(value) == (value in self.fixed) for value in present(node.inputs))
        if isinstance(node.op, Reshaping) or node.kind in ELEMENTWISE | {"Cast"}:
            operands: Any = [data] if isinstance(node.op, Reshaping) else present(node.inputs)
            return any(value in self.stacked and value.spec.dtype.kind in "iu" for value in operands)
        return False

    def _same(self, value: Value) -> Value:
        if outer := self._loop.outside(value):
            return outer
        node = self._loop.producers[value]
        return self._copy(node, [each and self.same(each) for each in node.inputs])

    def _every(self, value: Value) -> Value:
        """The value of each trip, along a new first axis."""
        loop, build = self._loop, self.build
        if scanned := self._scanned.get(value):
            return self._in_time_order(build, self._to_front(scanned.whole, scanned.walk.axis), scanned.walk)
        if value is loop.trip:
            return self._in_time_order(build, build.apply("Range", 0, self._trips(), 1), Walk())
        node: Any = loop.producers[value]
        data = node.inputs[0]
        if node.kind == "Gather" and node.inputs[1] is loop.trip:
            rows = self._to_front(self.same(data), node.op.axis)
            if loop.limit and loop.limit.spec and loop.limit.spec.values == (shape_of(data)[node.op.axis],):
                return rows
            return build.apply("Gather", rows, self.every(loop.trip))
        if isinstance(node.op, Reshaping):
            return self._reshaped(self.every(data), shape_of(data), shape_of(value))
        rank = 0 if node.kind in ("Gather", "Embedding") else len(shape_of(value))
        return self._copy(node, [each and self._aligned(each, rank) for each in node.inputs])

    def _aligned(self, value: Value, rank: int) -> Value:
        """An operand that still broadcasts as it did, when the others have gained a first axis."""
        if value in self.fixed:
            return self.same(value)
        lacking = list(range(1, 1 + rank - len(shape_of(value))))
        return self.build.apply("Unsqueeze", self.every(value), lacking) if lacking else self.every(value)

    def _reshaped(self, sequence: Value, old: tuple[Any, ...], new: tuple[Any, ...]) -> Value:
        if [size for size in old if size != 1] != [size for size in new if size != 1]:
            raise NoCell("it reshapes integers")
        for kind, shape in (("Squeeze", old), ("Unsqueeze", new)):
            if axes := [axis for axis, size in enumerate(shape, 1) if size == 1]:
                sequence = self.build.apply(kind, sequence, axes)
        return sequence

    def _trips(self) -> Value:
        loop, build = self._loop, self.build
        if loop.limit:
            count = build.apply("Cast", loop.limit, to="int64")
        else:
            count = build.apply("Shape", self.every(loop.scanned[0].slice), end=1)
        return build.apply("Reshape", count, np.zeros(0, np.int64))

    def _to_front(self, array: Value, axis: int) -> Value:
        rank = len(shape_of(array))
        order = sorted(range(rank), key=lambda each: each != axis % rank)
        return self.build.apply("Transpose", array, perm=order) if axis % rank else array

    def _copy(self, node: Node, inputs: list[Any]) -> Value:
        made = Value(present(node.outputs)[0].name)
        self.build.nodes.append(Node(node.name, node.op, tuple(inputs), (made,), node.platform))
        return made


def _is_float(value: Any) -> bool:
    return bool(value.spec) and is_float(value.spec.dtype)
