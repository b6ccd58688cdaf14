"""Dropping the nodes, and the outputs of nodes, that no result needs."""

import attrs

from ..structure import Graph, If, Node, Value, present


def drop_dead_nodes(graph: Graph) -> Graph:
    needed = set(graph.outputs)
    kept: list[Node | If] = []
    for node in reversed(graph.nodes):
        if needed.isdisjoint(node.outputs):
            continue
        if isinstance(node, If):
            node = _trim_branches(node, needed)
        elif not needed.issuperset(present(node.outputs)):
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


def _trim_branches(node: If, needed: set[Value]) -> If:
    wanted = [position for position, value in enumerate(node.outputs) if value in needed]
    node = node.with_branches(
        lambda b: drop_dead_nodes(Graph(b.inputs, b.nodes, tuple(b.outputs[at] for at in wanted)))
    )
    read = sorted(_inputs_read(node.then) | _inputs_read(node.otherwise))
    node = node.with_branches(lambda b: Graph(tuple(b.inputs[at] for at in read), b.nodes, b.outputs))
    condition, *passed = node.inputs
    inputs = (condition, *(passed[at] for at in read))
    return attrs.evolve(node, inputs=inputs, outputs=tuple(node.outputs[at] for at in wanted))


def _inputs_read(graph: Graph) -> set[int]:
    read = {value for node in graph.nodes for value in node.inputs}.union(graph.outputs)
    return {position for position, value in enumerate(graph.inputs) if value in read}
