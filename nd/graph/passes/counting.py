"""Counting the true elements of a mask in floats, which is exact and compiled. Torch writes `all` and `any` so."""

from typing import Any

from nd._core.declaration import changed_attributes

from ..structure import Builder, Graph, Node
from .offers import outside_platform


def count_in_floats(graph: Graph) -> Graph:
    producers = graph.producers()
    changed: dict[Node, list[Node]] = {}
    for node in graph.nodes:
        cast: Any = node.kind == "ReduceSum" and producers.get(node.inputs[0])  # type: ignore[arg-type]
        if not cast or cast.kind != "Cast" or not cast.call or outside_platform(node) or outside_platform(cast):
            continue
        if cast.inputs[0].spec.dtype == bool and cast.op.to in ("int32", "int64"):
            build = Builder(node.name)
            ones = build.apply("Cast", cast.inputs[0], to="float64")
            total = build.apply("ReduceSum", ones, *node.inputs[1:], **changed_attributes(node.op))
            build.add("Cast", [total], node.outputs, to=cast.op.to)
            changed[node] = build.nodes
    nodes = [each for node in graph.nodes for each in changed.get(node, [node])]
    return Graph(graph.inputs, nodes, graph.outputs) if changed else graph
