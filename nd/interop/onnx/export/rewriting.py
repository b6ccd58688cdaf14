"""Rewriting a graph until each node is an op of ONNX, in a form that onnxruntime runs."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from nd._core.declaration import Op
from nd._core.registry import is_built_in
from nd._core.traits import Iterating
from nd.errors import UnsupportedError, blaming
from nd.graph.definitions import expand_definitions
from nd.graph.passes.control import fold_with_control
from nd.graph.structure import Builder, Graph, Node, Value
from nd.ops.recurrent.recurrence import RecurrentOp

from .elementwise import in_steps
from .forms import in_onnx_form
from .loops import in_onnx_loop
from .nodes import schema_of
from .recurrent import as_recurrences
from .substitutes import SUBSTITUTES


def in_onnx_ops(graph: Graph) -> Graph:
    """A folded graph. Folding tells each round the Specs of what the last one wrote, and rearranges the weights."""
    while True:
        folded = fold_with_control(graph)
        if (graph := expand_definitions(folded, _has_own_form)) is folded and (graph := _rewrite(folded)) is folded:
            return folded


def _is_ours(op: Op) -> bool:
    """Whether this is a built-in op, whatever kernel a user has given it."""
    return is_built_in(getattr(type(op), "_stands_for", type(op)))


def _has_own_form(node: Node) -> bool:
    """Whether the node is better written as itself than by its definition."""
    op = node.op
    return _is_ours(op) and (isinstance(op, RecurrentOp) or op.name in SUBSTITUTES or schema_of(op.name) is not None)


def _rewrite(graph: Graph) -> Graph:
    nodes: list[Node] = []
    replaced: dict[Value, Value] = {}
    for node in graph.nodes:
        build = Builder(node.name)
        with blaming(node.label):
            if (inner := tuple(map(_rewrite, node.subgraphs))) != node.subgraphs:
                nodes.append(attrs.evolve(node, subgraphs=inner))
                continue
            with blaming(node.op.name):
                made = _stand_in(node, build)
        nodes += [node] if made is None else build.nodes
        replaced |= {old: new for old, new in zip(node.outputs, made or (), strict=False) if old and new}
    for old, new in replaced.items():  # in order, so that a chain resolves
        replaced[old] = replaced.get(new, new)
    return graph if tuple(nodes) == graph.nodes else Graph(graph.inputs, nodes, graph.outputs).replacing(replaced)


def _stand_in(node: Node, build: Builder) -> Sequence[Value | None] | None:
    """The outputs of the nodes that are written in this one's place, or None if it can stay."""
    op = node.op
    if isinstance(op, Iterating):
        return in_onnx_loop(node, build)
    if isinstance(op, RecurrentOp):
        return as_recurrences(node, build)
    if not _is_ours(op):
        raise UnsupportedError("it is a user's op, which ONNX can hold only if a `define` method says it in other ops")
    made = SUBSTITUTES[op.name](build, op, *node.inputs) if op.name in SUBSTITUTES else in_steps(node, build)
    if isinstance(made, Op):
        build.nodes.append(Node(node.name, made, node.inputs, node.outputs))
        return ()
    if made:
        return [made]
    if schema_of(op.name) is None:
        raise UnsupportedError("ONNX has no such op")
    return in_onnx_form(node, build)
