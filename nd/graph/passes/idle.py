"""Bypassing the nodes whose output is their input."""

from ..structure import Graph, If, Node, Value

_IDLE_IF_ALIKE = {"Cast", "Expand", "Flatten", "Identity", "Reshape", "Squeeze", "Tile", "Unsqueeze"}
"""Ops that change nothing unless they change the dtype or the shape."""


def drop_idle_nodes(graph: Graph) -> Graph:
    sources: dict[Value, Value] = {}
    for node in graph.nodes:
        if (source := node.inputs and node.inputs[0]) and (made := node.outputs[0]) and _is_idle(node, source, made):
            sources[made] = sources.get(source, source)
    return graph.replacing(sources) if sources else graph


def _is_idle(node: Node | If, source: Value, made: Value) -> bool:
    if isinstance(node, If) or not source.spec or not made.spec:
        return False
    if (source.spec.dtype, source.spec.shape) != (made.spec.dtype, made.spec.shape):
        return False
    # A node that reads a shape from the data may yet refuse it.
    fixed = all(value is None or value.data is not None for value in node.inputs[1:])
    return fixed and (node.kind in _IDLE_IF_ALIKE or (node.kind == "Concat" and len(node.inputs) == 1))
