"""Dropping the nodes, and the outputs of nodes, that no result needs."""

from typing import Any

import attrs

from nd._core.traits import Control

from ..structure import Graph, Node, Value, present


def drop_dead_nodes(graph: Graph) -> Graph:
    needed = set(graph.outputs)
    kept: list[Node] = []
    for node in reversed(graph.nodes):
        if needed.isdisjoint(node.outputs):
            continue
        if isinstance(node.op, Control):
            node = _trim_subgraphs(node, needed)
        elif len(node.outputs) > 1 and not needed.issuperset(present(node.outputs)):
            node = _trim_outputs(node, needed)
        needed.update(present(node.inputs))
        kept.append(node)
    return Graph(graph.inputs, kept[::-1], graph.outputs)


def _trim_outputs(node: Node, needed: set[Value]) -> Node:
    call = node.call
    if call:
        made = zip(present(node.outputs), call.outputs.items(), strict=True)
        call = attrs.evolve(call, outputs=dict(output for value, output in made if value in needed))
    return attrs.evolve(node, outputs=tuple(value if value in needed else None for value in node.outputs), call=call)


def _trim_subgraphs(node: Node, needed: set[Value]) -> Node:
    op: Any = node.op
    if op.passes_outputs_on:
        wanted = [position for position, value in enumerate(node.outputs) if value in needed]
        node = node.with_subgraphs(lambda graph: Graph(graph.inputs, graph.nodes, _pick(graph.outputs, wanted)))
        node = attrs.evolve(node, outputs=_pick(node.outputs, wanted))
    node = _trim_outputs(node, needed).with_subgraphs(drop_dead_nodes)
    outer = len(node.inputs) - op.own_inputs
    read = sorted({at for graph in node.subgraphs for at in _inputs_read(graph) if at >= -outer})

    def without_unread(values: tuple[Any, ...]) -> tuple[Any, ...]:
        return values[: len(values) - outer] + _pick(values, read)

    node = node.with_subgraphs(lambda graph: Graph(without_unread(graph.inputs), graph.nodes, graph.outputs))
    return attrs.evolve(node, inputs=without_unread(node.inputs))


def _pick(values: tuple[Any, ...], positions: list[int]) -> tuple[Any, ...]:
    return tuple(values[at] for at in positions)


def _inputs_read(graph: Graph) -> set[int]:
    """Their positions, counted from the end."""
    read = {value for node in graph.nodes for value in node.inputs}.union(graph.outputs)
    return {position for position, value in enumerate(graph.inputs, -len(graph.inputs)) if value in read}
