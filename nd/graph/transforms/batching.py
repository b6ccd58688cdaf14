"""From a graph for one row to a graph for a batch of them, so that the rows share each reading of the weights.

The rows of a value lie outermost within one of its axes. Each node gets them on an axis that it treats place by place.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs

from nd._core.traits import Broadcasting, Reshaping
from nd.errors import UnsupportedError
from nd.ops.tensor.rules import replaced
from nd.shapes import Expr, Size, Spec

from ..passes.control import fold_with_control
from ..passes.dead import drop_dead_nodes
from ..structure import Builder, Graph, Node, Value, present
from .following import Passage, passage, places_after_reshape
from .sizes import Sizes


class Batch(NamedTuple):
    value: Value
    axis: int
    shape: Sequence[Size]
    """That of one row."""


def batched(
    graph: Graph, specs: Sequence[Spec], axes: Sequence[int | None], wanted: Sequence[int | None], rows: Expr
) -> tuple[Graph, list[int]]:
    """The graph with `rows` in place of a size of 1 on these axes of its inputs, and the axis of rows of each output.

    That is the one `wanted`, or else some axis of size 1. `specs` may tell more about the inputs than the graph does.
    It raises an `UnsupportedError` if some node has no axis for rows.
    """

    def with_rows(spec: Any, axis: int | None) -> Spec:
        return Spec(spec.dtype, spec.shape if axis is None else replaced(spec.shape, axis, rows))

    lone = fold_with_control(graph, specs)
    inputs = [Value(old.name, with_rows(old.spec, axis)) for old, axis in zip(lone.inputs, axes, strict=True)]
    writer = _Writer(Sizes(inputs), rows)
    for old, new, spec, axis in zip(lone.inputs, inputs, specs, axes, strict=True):
        writer.now[old] = new if axis is None else Batch(new, axis, spec.shape)
    for node in lone.nodes:
        writer.node(node)
    outputs = list(map(writer.output, lone.outputs, wanted))
    declared = [Value(old.name, with_rows(old.spec, axis)) for old, axis in zip(graph.inputs, axes, strict=True)]
    made = drop_dead_nodes(Graph(tuple(declared), writer.build.nodes, tuple(each.value for each in outputs)))
    return made.replacing(dict(zip(inputs, declared, strict=True))), [each.axis for each in outputs]


class _Writer:
    def __init__(self, sizes: Sizes, rows: Expr) -> None:
        self._sizes, self._rows, self.build = sizes, rows, Builder("rows")
        self.now: dict[Any, Any] = {}

    def node(self, node: Node) -> None:
        if all(value.spec and value.spec.values is not None for value in present(node.outputs)):
            return  # arithmetic on the sizes of one row, which is written where it is read
        self.build.name = node.name
        batches = {at: each for at, value in enumerate(node.inputs) if isinstance(each := self.now.get(value), Batch)}
        outputs: Any = present(node.outputs)
        if not batches:
            self.now |= zip(outputs, self._emit(node, list(map(self._shared, node.inputs))), strict=True)
        elif isinstance(node.op, Reshaping) and outputs[0].spec:
            way = node.call and passage(node.call, {0: batches[0].axis})
            self.now[outputs[0]] = self._reshaped(batches[0], outputs[0].spec.shape, way.outputs[0] if way else None)
        else:
            way = self._best_way(node, batches)
            inputs = [self._input(node, value, axis) for value, axis in zip(node.inputs, way.inputs, strict=False)]
            for old, new, axis in zip(outputs, self._emit(node, inputs), way.outputs, strict=True):
                self.now[old] = Batch(new, axis, old.spec.shape)

    def output(self, value: Any, axis: int | None) -> Batch:
        made, ones = (
            self.now.get(value),
            [at for at, size in enumerate(value.spec.shape if value.spec else ()) if size == 1],
        )
        if axis is None:
            if not ones:
                raise UnsupportedError(f"{value.name} has no axis for rows")
            axis = made.axis if isinstance(made, Batch) and made.axis in ones else ones[0]
        return Batch(self._on_axis(value, axis), axis, value.spec.shape)

    def _emit(self, node: Node, inputs: Sequence[Any]) -> list[Value]:
        made = tuple(value and Value(value.name) for value in node.outputs)
        self.build.nodes.append(attrs.evolve(node, inputs=tuple(inputs), outputs=made, call=None))
        return present(made)

    def _shared(self, value: Value | None) -> Any:
        return self.now[value] if value in self.now else self._sizes.computed(self.build, value)

    def _best_way(self, node: Node, batches: dict[int, Batch]) -> Passage:
        """The one that repeats the fewest shared inputs, and then moves the fewest rows."""
        (first, lead), call = next(iter(batches.items())), node.call
        values: Any = node.inputs
        ways = []
        for way in filter(None, (passage(call, {first: axis}) if call else None for axis in range(len(lead.shape)))):
            size = present(node.outputs)[0].spec.shape[way.outputs[0]]  # type: ignore[union-attr]
            places = list(zip(values, way.inputs, strict=False))
            if all((axis := way.inputs[at]) is not None and each.shape[axis] == size for at, each in batches.items()):
                shared = [(v, axis) for at, (v, axis) in enumerate(places) if axis is not None and at not in batches]
                if all(v.spec.shape[axis] == size or self._broadcasts(node, v, axis) for v, axis in shared):
                    repeats = sum(not self._broadcasts(node, v, axis) for v, axis in shared)
                    ways.append((repeats, sum(way.inputs[at] != each.axis for at, each in batches.items()), way))
        if not ways:
            raise UnsupportedError(f"{node.label} has no axis for rows")
        return min(ways, key=lambda each: each[:2])[2]

    def _broadcasts(self, node: Node, value: Any, axis: int) -> bool:
        return isinstance(node.op, Broadcasting) and value.spec.shape[axis] == 1

    def _input(self, node: Node, value: Value | None, axis: int | None) -> Any:
        if axis is None or (not isinstance(self.now.get(value), Batch) and self._broadcasts(node, value, axis)):
            return self._shared(value)
        return self._on_axis(value, axis)

    def _on_axis(self, value: Any, axis: int) -> Value:
        if isinstance(made := self.now.get(value), Batch):
            return self._moved(made, axis).value
        repeats = replaced((1,) * value.spec.ndim, axis, self._rows)
        return self.build.apply("Tile", self._shared(value), self._sizes.vector(self.build, repeats))

    def _moved(self, x: Batch, axis: int) -> Batch:
        if x.axis == axis:
            return x
        shape = tuple(x.shape)
        apart = self._with_shape(x.value, replaced(shape, x.axis, self._rows, shape[x.axis]))
        order = [each for each in range(len(shape) + 1) if each != x.axis]
        order.insert(axis, x.axis)
        turned = self.build.apply("Transpose", apart, perm=order)
        return Batch(self._with_shape(turned, replaced(shape, axis, self._rows * shape[axis])), axis, shape)

    def _reshaped(self, x: Batch, shape: tuple[Size, ...], axis: int | None) -> Batch:
        if not shape:
            raise UnsupportedError("a scalar has no axis for rows")
        places = [at for at, outer, _ in places_after_reshape(math.prod(x.shape[: x.axis]), shape) if outer == 1]
        if axis is None:
            x, axis = (x, places[0]) if places else (self._moved(x, 0), 0)
        return Batch(self._with_shape(x.value, replaced(shape, axis, self._rows * shape[axis])), axis, shape)

    def _with_shape(self, value: Value, shape: Sequence[Size]) -> Value:
        return self.build.apply("Reshape", value, self._sizes.vector(self.build, shape), allowzero=True)
