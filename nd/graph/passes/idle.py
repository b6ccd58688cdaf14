"""Bypassing the nodes whose output is their input, or only undoes what the nodes before them did."""

from collections.abc import Iterator
from typing import Any

from nd.shapes import Size

from ..structure import Graph, If, Node, Value

_RESHAPING = {"Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"}
_IDLE_IF_ALIKE = {*_RESHAPING, "Cast", "Expand", "Split", "Tile"}
"""Ops that change nothing unless they change the dtype or the shape."""

_LONGEST_CHAIN = 8


def drop_idle_nodes(graph: Graph) -> Graph:
    producers = graph.producers()
    sources: dict[Value, Value] = {}

    def maker(value: Value) -> Any:
        return producers.get(sources.get(value, value))

    def equals(node: Any) -> Iterator[Value]:
        """Values that hold the same as the node's output, provided that they have its dtype and shape."""
        source = node.inputs[0]
        if node.kind in _RESHAPING:
            chain = [source]
            while len(chain) < _LONGEST_CHAIN and (before := maker(chain[-1])) and before.kind in _RESHAPING:
                chain.append(before.inputs[0])
            yield from reversed(chain)
        elif node.kind == "Transpose":
            before, order = maker(source), _order(node)
            if before and before.kind == "Transpose" and _is_sorted([_order(before)[axis] for axis in order]):
                yield before.inputs[0]
            if _is_sorted(order):
                yield source
        elif node.kind in _IDLE_IF_ALIKE or _is_forward_slice(node) or (node.kind, len(node.inputs)) == ("Concat", 1):
            yield source

    for node in graph.nodes:
        if (made := node.outputs[0]) and _is_settled(node):
            source = next((value for value in equals(node) if _form(value) == _form(made)), None)
            if source:
                sources[made] = sources.get(source, source)
    return graph.replacing(sources) if sources else graph


def _is_settled(node: Node | If) -> bool:
    """Whether inference has vouched for the node. One that reads its shape from the data may yet refuse it."""
    if isinstance(node, If) or not node.call or not node.inputs:
        return False
    return all(value is None or (value.spec and value.spec.values is not None) for value in node.inputs[1:])


def _form(value: Value) -> tuple[object, tuple[Size, ...]] | None:
    return (value.spec.dtype, value.spec.shape) if value.spec else None


def _order(transpose: Any) -> list[int]:
    return list(transpose.op.perm or range(transpose.inputs[0].spec.ndim)[::-1])


def _is_sorted(order: list[int]) -> bool:
    return order == sorted(order)


def _is_forward_slice(node: Any) -> bool:
    if node.kind != "Slice":
        return False
    steps = node.inputs[4] if len(node.inputs) > 4 else None
    return steps is None or set(steps.spec.values) <= {1}
