"""The structure of an ONNX graph: what each node reads, and an order in which the nodes can run."""

from __future__ import annotations

import graphlib
from collections.abc import Iterator

from onnx import AttributeProto, GraphProto, NodeProto

from nd.errors import ArgumentError


def name_of(node: NodeProto) -> str:
    return str(node.name or next(filter(None, node.output), node.op_type))


def captured(node: NodeProto) -> list[str]:
    """The outer names that a node's subgraphs read."""
    names: dict[str, None] = {}
    for graph in subgraphs(node):
        own = {each.name for each in (*graph.input, *graph.initializer)}.union(*(inner.output for inner in graph.node))
        read = [name for inner in graph.node for name in _reads(inner)] + [output.name for output in graph.output]
        names.update((name, None) for name in read if name not in own)
    return list(names)


def in_order(graph: GraphProto) -> list[NodeProto]:
    """The nodes as the file lists them if they can run so, or else sorted."""
    nodes = list(graph.node)
    makers = {name: at for at, node in enumerate(nodes) for name in node.output if name}
    needs = {at: [makers[name] for name in _reads(node) if name in makers] for at, node in enumerate(nodes)}
    if all(earlier < at for at, needed in needs.items() for earlier in needed):
        return nodes
    try:
        return [nodes[at] for at in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        cycle = [repr(name_of(nodes[at])) for at in error.args[1]]
        shown = cycle if len(cycle) <= 8 else [*cycle[:7], "..."]
        raise ArgumentError(f"its nodes form a cycle: {' -> '.join(shown)}") from None


def _reads(node: NodeProto) -> list[str]:
    return [*filter(None, node.input), *captured(node)]


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    return (attribute.g for attribute in node.attribute if attribute.type == AttributeProto.GRAPH)
