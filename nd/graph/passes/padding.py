"""Folding a Pad with zeros into the pads of the Conv that reads it, so that the padded array is never made."""

from typing import Any

import attrs
import numpy as np

from nd._core.traits import Permuting

from ..structure import Graph, Node, Value
from .offers import may_fuse, outside_platform

_MOST_PADDING = 2**31 - 1  # that Conv takes


def fold_pads(graph: Graph) -> Graph:
    producers = graph.producers()
    folded = {node: found for node in graph.nodes if node.kind == "Conv" and (found := _with_pad(node, producers))}
    nodes = [each for node in graph.nodes for each in folded.get(node, [node])]
    return Graph(graph.inputs, nodes, graph.outputs) if folded else graph


def _with_pad(conv: Any, producers: dict[Value, Any]) -> list[Node]:
    """The nodes that replace the Conv, if any. A file whose channels are last has a Transpose between the two."""
    turn: Any = producers.get(conv.inputs[0])
    is_turned = turn and isinstance(turn.op, Permuting) and not outside_platform(turn)
    pad: Any = producers.get(turn.inputs[0]) if is_turned else turn
    if not conv.call or conv.op.auto_pad.startswith("same") or not (amounts := _zeros_added(pad)):
        return []
    if is_turned:
        amounts = [amounts[axis] for axis in turn.op.permutation(len(amounts))]
    added = [pair[end] for end in (0, 1) for pair in amounts[2:]]
    pads = tuple(own + more for own, more in zip(conv.op.pads or [0] * len(added), added, strict=True))
    if amounts[:2] != [(0, 0)] * 2 or max(pads) > _MOST_PADDING:
        return []
    source, nodes = pad.inputs[0], []
    if is_turned:
        nodes.append(Node(turn.name, turn.op, (source,), (source := Value(turn.name),)))
    op = attrs.evolve(conv.op, pads=pads, auto_pad="notset")
    return [*nodes, Node(conv.name, op, (source, *conv.inputs[1:]), conv.outputs, conv.platform)]


def _zeros_added(pad: Any) -> list[tuple[int, int]] | None:
    """Before and after each axis, if the node does nothing else."""
    if not pad or pad.kind != "Pad" or not pad.call or pad.op.mode != "constant" or not may_fuse(pad, "Conv"):
        return None
    _, pads, value, axes = (*pad.inputs, None, None)[:4]
    if any(each and each.data is None for each in (pads, value, axes)) or (value and np.any(value.data)):
        return None
    amounts = pad.op.amounts(pad.call.inputs[0], pad.call.inputs[1], pad.call.inputs[3])
    return amounts if amounts and min(map(min, amounts)) >= 0 else None
