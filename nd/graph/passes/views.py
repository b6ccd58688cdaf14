"""Turning nodes that need move no element into Slice and Reshape, whose outputs are views."""

from typing import Any

import numpy as np

from ..structure import Builder, Graph, If, Node

_LONE_ELEMENT_IS_RESULT = {"ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"}


def prefer_views(graph: Graph) -> Graph:
    views = {node: found for node in graph.nodes if isinstance(node, Node) and node.call and (found := _as_view(node))}
    nodes = [each for node in graph.nodes for each in (views.get(node, [node]) if isinstance(node, Node) else [node])]
    return Graph(graph.inputs, nodes, graph.outputs) if views else graph


def _as_view(node: Any) -> list[Node | If]:
    if node.platform or (node.kind != "Gather" and node.kind not in _LONE_ELEMENT_IS_RESULT):
        return []
    (source, *others), (result,) = node.inputs, node.outputs
    if not (source.spec.is_concrete and result.spec.is_concrete and result.spec.size):
        return []
    build = Builder(node.name)
    if node.kind == "Gather":
        indices, size = others[0].data, source.spec.shape[node.op.axis]
        if indices is None or indices.size != 1 or not -size <= indices.item() < size:
            return []
        start = indices.item() % size
        source = build.apply("Slice", source, [start], [start + 1], [node.op.axis])
    elif source.spec.size != result.spec.size or any(axes and axes.data is None for axes in others):
        return []
    build.add("Reshape", [source, np.array(result.spec.shape, np.int64)], [result])
    return build.nodes
