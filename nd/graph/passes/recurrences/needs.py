"""What the results of a loop's body need: which of its nodes, and whether its mask only stands for lengths."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

import attrs

from nd._core.traits import Reshaping

from ...structure import Graph, Node, Value, present
from ..loops import Parts
from .outside import Outside, is_reversed
from .rows import shape_of
from .segments import data_of


class Masking(NamedTuple):
    lengths: Value | None = None
    always: Collection[Value] = ()
    """The values of the body that hold on every step within the lengths."""

    def is_idle(self, node: Node) -> bool:
        """Whether the node gives its second input on all those steps."""
        return node.kind == "Where" and node.inputs[0] in self.always


def results_of(loop: Parts) -> list[Any]:
    """The next states, and then the outputs that are read."""
    return [*(each.given for each in loop.states), *(each.slice for each in loop.stacked if each.whole)]


def needed_nodes(loop: Parts, outside: Outside, masking: Masking) -> list[Node]:
    """The nodes that must run within the loop, with None for each output that is not read."""
    needed, nodes = set(results_of(loop)), []
    for node in reversed(loop.nodes):
        if any(value in needed and value not in outside for value in node.outputs):
            needed.update(node.inputs[1:2] if masking.is_idle(node) else present(data_of(node)))
            nodes.append(attrs.evolve(node, outputs=tuple([v if v in needed else None for v in node.outputs])))
    return nodes[::-1]


def find_masking(loop: Parts, graph: Graph) -> Masking:
    """There are lengths if a mask made from them keeps every state and zeroes every output, by their first axes."""
    masking: Any = loop.scanned and graph.producers().get(loop.scanned[-1].whole)
    if not masking or masking.kind != "SequenceMask" or masking.inputs[0].spec.dtype.kind not in "iu":
        return Masking()
    if loop.scanned[-1].walk != (0, is_reversed(loop)):
        return Masking()
    always = {mask := loop.scanned[-1].slice}
    for node in loop.nodes:
        is_view = isinstance(node.op, Reshaping) or node.kind == "Gather"
        if is_view and node.inputs[0] in always and _holds_rows_of(node, mask):
            always.update(present(node.outputs))
    for at, result in enumerate(results_of(loop)):
        where: Any = loop.producers.get(result)
        if not where or where.kind != "Where" or where.inputs[0] not in always:
            return Masking()
        condition, _, otherwise = where.inputs
        is_zero = otherwise.data is not None and not otherwise.data.any()
        is_kept = otherwise is loop.states[at].taken if at < len(loop.states) else is_zero
        if not is_kept or len(shape_of(condition)) != len(shape_of(result)):
            return Masking()
    return Masking(masking.inputs[0], always)


def _holds_rows_of(node: Any, mask: Value) -> bool:
    if node.kind == "Gather" and (node.op.axis not in (1, -1) or node.inputs[0] is not mask):
        return False
    shape = shape_of(node.outputs[0])
    return shape[:1] == shape_of(mask)[:1] and all(size == 1 for size in shape[1:])
