"""Reading from an array in place of the sequence of its slices, which takes Python and hides the shapes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs

from nd._core.traits import ReadingSequence, Unstacking

from ..structure import Builder, Graph, Node, Value, present


class _Slices(NamedTuple):
    array: Value
    axis: int


def read_arrays_for_sequences(graph: Graph, outer: Mapping[Value, _Slices] | None = None) -> Graph:
    known: dict[Any, _Slices] = dict(outer or {})
    nodes: list[Node] = []
    replaced: dict[Any, Value] = {}
    for node in graph.nodes:
        op, inputs = node.op, present(node.inputs)
        if isinstance(op, Unstacking) and (axis := op.unstacked_axis(*(each.spec for each in inputs))) is not None:
            known[node.outputs[0]] = _Slices(inputs[0], axis)
        elif isinstance(op, ReadingSequence) and inputs[0] in known:
            build = Builder(node.name)
            if made := op.on_array(build.apply, *known[inputs[0]], *inputs[1:]):
                replaced[node.outputs[0]] = made
                nodes += build.nodes
                continue
        nodes.append(_within(node, known) if node.subgraphs else node)
    return graph if tuple(nodes) == graph.nodes else Graph(graph.inputs, nodes, graph.outputs).replacing(replaced)


def _within(node: Any, known: Mapping[Any, _Slices]) -> Node:
    """The node with its subgraphs changed. They get the arrays as further outer values."""
    count = len(node.inputs)
    passed = {at - count: known[node.inputs[at]] for at in range(node.op.own_inputs, count) if node.inputs[at] in known}
    before, after = [], []
    for graph in node.subgraphs:
        inner = {at: _Slices(Value(array.name, array.spec), axis) for at, (array, axis) in passed.items()}
        before.append(attrs.evolve(graph, inputs=(*graph.inputs, *(each.array for each in inner.values()))))
        after.append(read_arrays_for_sequences(before[-1], {graph.inputs[at]: each for at, each in inner.items()}))
    inputs = (*node.inputs, *(each.array for each in passed.values()))
    changed: Node = node if after == before else attrs.evolve(node, inputs=inputs, subgraphs=tuple(after))
    return changed
