"""What a graph's sequences hold. ONNX declares their dtypes, while in nd each has that of whatever it is given."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from nd._core.traits import Iterating
from nd.graph.structure import Graph, Node, Value, present
from nd.ops.control.sequences import SEQUENCE, SequenceOp
from nd.ops.tensor.rules import unknown
from nd.shapes import Spec


def sequence_items(graph: Graph) -> dict[Value, Spec]:
    """For each sequence, the Spec of some tensor that goes into it or that it is cut from, if there is one."""
    linked: dict[Value, list[Value]] = defaultdict(list)
    for node in graph.all_nodes():
        for first, second in _links(node):
            if first and second:
                linked[first].append(second)
                linked[second].append(first)
    found = {value: value.spec for value in linked if value.spec and value.spec != SEQUENCE}
    pending = list(found)
    while pending:
        for other in linked[value := pending.pop()]:
            if other not in found:
                found[other] = found[value]
                pending.append(other)
    return found


def _links(node: Node) -> Iterator[tuple[Value | None, Value | None]]:
    """Pairs of a sequence and another, or a tensor, that has items like its own."""
    op: Any = node.op
    if node.kind == "SplitToSequence" and (whole := present(node.inputs)[0].spec):
        loses_axis = op.unstacked_axis(*(value.spec for value in present(node.inputs))) is not None
        yield node.outputs[0], Value("item", Spec(whole.dtype, unknown(whole.ndim - loses_axis)))
    elif isinstance(op, SequenceOp) and node.kind != "SequenceLength":
        count = {"SequenceConstruct": len(node.inputs), "SequenceInsert": 2}.get(op.name, 1)
        yield from ((node.outputs[0], value) for value in present(node.inputs[:count]))
    for graph in node.subgraphs:
        yield from zip(reversed(node.inputs[op.own_inputs :]), reversed(graph.inputs), strict=False)
        if isinstance(op, Iterating):
            for others in (graph.inputs[1:], graph.outputs[1:], node.outputs):
                yield from zip(node.inputs[2 : 2 + op.states], others, strict=False)
        else:
            yield from zip(node.outputs, graph.outputs, strict=True)
