"""Turning a loop whose body is a cell into one CellScan, which a platform runs as a single kernel with its gradient.

A cell treats each row of the batch apart. It is made of elementwise ops, products with matrices that stay the same,
reductions and normalisations of the last axis, and cuts and joins of that axis. A body whose rows have more axes
than that is flattened first.
"""

from __future__ import annotations

from nd._core.traits import Iterating

from ...structure import Graph, Node, Value
from .rows import NoCell


def fuse_recurrences(graph: Graph) -> Graph:
    nodes: list[Node] = []
    replaced: dict[Value, Value] = {}
    for node in graph.nodes:
        try:
            nodes += _as_cell_scan(node, graph, replaced) if isinstance(node.op, Iterating) else [node]
        except NoCell:
            nodes.append(node)
    return Graph(graph.inputs, nodes, graph.outputs).replacing(replaced) if replaced else graph


def why_not_fused(node: Node, graph: Graph) -> str | None:
    """What keeps a loop of this graph from being one kernel. None for any other node."""
    try:
        if isinstance(node.op, Iterating):
            _as_cell_scan(node, graph, {})
    except NoCell as reason:
        return f"it runs step by step, because {reason}"
    return None


def _as_cell_scan(node: Node, graph: Graph, replaced: dict[Value, Value]) -> list[Node]:
    from .assembly import as_cell_scan  # a model without a loop starts sooner without it

    return as_cell_scan(node, graph, replaced)
