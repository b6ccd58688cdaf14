"""Bypassing the nodes whose output is their input, or only undoes what the nodes before them did."""

from collections.abc import Iterator
from typing import Any

from nd._core.traits import MayBeIdle, Permuting, Reshaping
from nd.shapes.symint import hint

from ..structure import Graph, Node, Value
from .offers import outside_platform

_LONGEST_CHAIN = 8


def drop_idle_nodes(graph: Graph) -> Graph:
    producers = {
        value: node
        for value, node in graph.producers().items()
        if isinstance(node.op, MayBeIdle | Permuting) and not outside_platform(node)
    }
    sources: dict[Value, Value] = {}

    def maker(value: Value, trait: type) -> Any:
        node = producers.get(sources.get(value, value))
        return node if node and isinstance(node.op, trait) else None

    def equals(node: Any) -> Iterator[Value]:
        """Values that hold the same as the node's output, provided that they have its dtype and shape."""
        source = node.inputs[0]
        if isinstance(node.op, Reshaping):
            chain = [source]
            while len(chain) < _LONGEST_CHAIN and (before := maker(chain[-1], Reshaping)):
                chain.append(before.inputs[0])
            yield from reversed(chain)
        elif isinstance(node.op, Permuting):
            before, order = maker(source, Permuting), node.op.permutation(rank := source.spec.ndim)
            if before and _is_sorted([before.op.permutation(rank)[axis] for axis in order]):
                yield before.inputs[0]
            if _is_sorted(list(order)):
                yield source
        elif node.op.is_idle_if_alike(*node.call.inputs):
            yield source

    for made, node in producers.items():
        if made is node.outputs[0] and _is_settled(node):
            source = next((value for value in equals(node) if _are_alike(value, made)), None)
            if source:
                sources[made] = sources.get(source, source)
    return graph.replacing(sources) if sources else graph


def _is_settled(node: Node) -> bool:
    """Whether inference has vouched for the node. One that reads its shape from the data may yet refuse it."""
    if not node.call or not node.inputs:
        return False
    return all(value is None or (value.spec and value.spec.values is not None) for value in node.inputs[1:])


def _are_alike(first: Value, second: Value) -> bool:
    a, b = first.spec, second.spec
    # Sizes that differ in the call at hand are not compared, as that would leave a needless guard.
    return bool(
        a and b and a.dtype == b.dtype and [*map(hint, a.shape)] == [*map(hint, b.shape)] and a.shape == b.shape
    )


def _is_sorted(order: list[int]) -> bool:
    return order == sorted(order)
