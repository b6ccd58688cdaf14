"""Streaming the recurrent layers of a Keras model with a mask.

`nd/interop/keras/masks.py` moves the live steps of each row to its front, runs the layers with lengths, and moves the
results back. That looks as if it needed the whole sequence. Here it is recognised, and done within each chunk instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from nd._core.declaration import Op, attributes, input_names
from nd._core.timing import Last, Timed, Unstreamable
from nd._core.traits import Temporal
from nd.call import Call, solve
from nd.ops.recurrent.layers import FloatLayer
from nd.shapes import Spec

from ...passes.dead import drop_dead_nodes
from ...structure import Builder, Graph, Node, Value, present
from .meeting import aligned


@attributes
class MaskedLayer(Temporal, Op):
    """A layer over [B, T, features] that keeps its state, and repeats its h, at each step that is not live."""

    name = "MaskedLayer"
    layer: Any
    given: tuple[str, ...]
    """The names of the layer's inputs that follow `live`."""

    def infer(self, live: Spec, *inputs: Spec) -> Any:
        return solve(self.layer, self._in_order(dict(zip(self.given, inputs, strict=True)))).outputs

    def stream(self, chunks: Any, call: Call, *inputs: Any) -> Sequence[Any]:
        if str(self.layer.direction) != "forward":
            raise Unstreamable(f"it runs backward in time, with direction={str(self.layer.direction)!r}")
        if [each.axis if isinstance(each, Timed) else None for each in inputs] != [1, 1, *[None] * len(inputs[2:])]:
            raise Unstreamable("it has a mask, and its steps are not those of time")
        (live, x), given = aligned(chunks, inputs[:2]), dict(zip(self.given, inputs[1:], strict=True))
        apply, specs, mask = chunks.apply, self.infer(*call.inputs), live.chunk  # type: ignore[arg-type]
        if chunks.at_edges:
            mask = apply("And", mask, chunks.within(x, chunks.indices(x), 0, x.length))
        states = {
            name: chunks.state(x, specs[last], given.get(name)) for name, last in self.layer.carried if last in specs
        }
        so_far = apply("CumSum", ones := apply("Cast", mask, to="int64"), 1)
        times = apply("Range", 0, apply("Squeeze", chunks.count(x), [0]), 1)
        # All masked steps go to the last place, which lies past the length of any row that has one.
        places = apply("Sub", apply("Mul", so_far, ones), 1)
        order = apply(
            "ScatterElements", apply("Mul", ones, 0), places, apply("Expand", times, apply("Shape", ones)), axis=1
        )
        given |= dict(states, x=_steps(chunks, x.chunk, order), seqLen=apply("Gather", so_far, -1, axis=1))
        h, *finals = chunks.run(self.layer, self._in_order(given), len(specs))
        for state, final in zip(states.values(), finals, strict=True):
            chunks.keep(state, final)
        every = apply("Concat", apply("Unsqueeze", states["hI"], [1]), h, axis=1)
        return [x.holding(_steps(chunks, every, so_far)), *map(Last, finals)]

    def _in_order(self, given: dict[str, Any]) -> list[Any]:
        return [given.get(name) for name in input_names(type(self.layer))]


def with_masked_layers(graph: Graph) -> Graph:
    """A folded graph with a `MaskedLayer` for each such layer, and without the moving of steps around them."""
    match = _Matcher(graph)
    nodes: list[Node] = []
    same: dict[Value, Value] = {}
    compacted: dict[Any, Value] = {}
    """For each value whose live steps come first, their running count."""
    totals: dict[Value, Value] = {}
    """What stands for the lengths of a layer from that layer on."""
    for node in graph.nodes:
        first, result = (*node.inputs, None)[0], node.outputs[0]
        build = Builder(node.name)
        build.nodes += Graph((), [node], ()).replacing(totals).nodes
        if node.kind == "GatherND" and result and first:
            if so_far := match.compacting(node.inputs[1]):
                same[result], compacted[result] = first, so_far
            elif first in compacted and match.spreading(node.inputs[1]) is compacted[first]:
                same[result] = first
        elif node.kind == "Cast" and first in compacted:
            compacted[result] = compacted[first]
        elif isinstance(node.op, FloatLayer) and first in compacted:
            given = {name: each for name, each in zip(input_names(type(node.op)), node.inputs, strict=False) if each}
            so_far, lengths = compacted[first], given.pop("seqLen", None)
            if lengths is None or match.counted(lengths) is not (live := match.live(so_far)):
                return graph
            compacted[result], build.nodes = so_far, []
            totals[lengths] = build.apply("Gather", so_far, -1, axis=1)
            build.add_op(MaskedLayer(layer=node.op, given=tuple(given)), [live, *given.values()], node.outputs)
        elif not compacted.keys().isdisjoint(present(node.inputs)):
            return graph
        nodes += build.nodes
    if not same or not compacted.keys().isdisjoint(graph.outputs):
        return graph
    for old, new in same.items():  # in order, so that a chain resolves
        same[old] = same.get(new, new)
    return drop_dead_nodes(attrs.evolve(graph, nodes=nodes).replacing(same))


class _Matcher:
    """Each method gives None unless the value was made as it describes."""

    def __init__(self, graph: Graph) -> None:
        self._producers = graph.producers()

    def compacting(self, pairs: Any) -> Any:
        """The running count of live steps, from the pairs of a row and a step that bring those to the front."""
        scattered = self._source(self._steps(pairs), "ScatterND", 1)
        so_far = self._source(self._less_one(self._steps(scattered)), "Mul")
        return so_far if self.live(so_far) else None

    def spreading(self, pairs: Any) -> Any:
        """That count, from the pairs that move them back."""
        return self._less_one(self._steps(pairs))

    def live(self, so_far: Any) -> Any:
        """The mask, from its running count."""
        return self._source(self._source(so_far, "CumSum"), "Cast")

    def counted(self, lengths: Any) -> Any:
        """The mask, from its sum."""
        return self._source(self._source(self._source(lengths, "Cast"), "ReduceSum"), "Cast")

    def _steps(self, pairs: Any) -> Any:
        return self._source(self._source(pairs, "Concat", -1), "Unsqueeze")

    def _less_one(self, value: Any) -> Any:
        one = self._source(value, "Sub", 1)
        return self._source(value, "Sub") if one and np.array_equal(one.data, 1) else None

    def _source(self, value: Any, kind: str, position: int = 0) -> Any:
        node = self._producers.get(value)
        return node.inputs[position] if node and node.kind == kind else None


def _steps(chunks: Any, sequence: Value, times: Value) -> Any:
    """For each row of [B, T, features], the steps at its own `times`."""
    return chunks.apply("GatherND", sequence, chunks.apply("Unsqueeze", times, [2]), batch_dims=1)
