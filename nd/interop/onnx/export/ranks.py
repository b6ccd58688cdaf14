"""A dtype and a rank for each output, which ONNX requires even where inference can tell none that always holds.

As other exporters do, we then state those of one case: here, the first way through the graph that has no error.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from nd._core.traits import Iterating, ReadingSequence
from nd.errors import Error
from nd.graph.passes.dead import drop_dead_nodes
from nd.graph.passes.folding import fold
from nd.graph.structure import Graph, Node, Value, present
from nd.ops.control.sequences import SEQUENCE, SequenceConstruct
from nd.ops.tensor.rules import unknown
from nd.shapes import Spec

from .sequences import sequence_items

Case = Sequence[Any]
"""For each of some values a Spec, or for a sequence a list that holds the Spec of an item."""

_MOST_FOLDS = 200


def example_outputs(graph: Graph) -> list[Spec | None]:
    """The Specs of the outputs that are tensors in one case, without sizes. None for each if no case is found."""
    found = next(_cases(graph, itertools.count()), [None] * len(graph.outputs))
    return [Spec(spec.dtype, unknown(spec.ndim)) if isinstance(spec, Spec) else None for spec in found]


def _cases(graph: Graph, folds: Iterator[int]) -> Iterator[Case]:
    if next(folds) > _MOST_FOLDS:
        return
    with suppress(Error):
        graph = drop_dead_nodes(fold(graph))
        items = sequence_items(graph)
        node = next((node for node in graph.nodes if not all(value.spec for value in present(node.outputs))), None)
        if node is None:
            yield [_form(value, items) for value in graph.outputs]
            return
        rest = Graph(graph.inputs, [each for each in graph.nodes if each is not node], graph.outputs)
        for case in _alternatives(node, [value and _form(value, items) for value in node.inputs], folds):
            yield from _cases(_taking(rest, node.outputs, case), folds)


def _form(value: Value, items: Mapping[Value, Spec]) -> Any:
    return [items[value]] if value.spec == SEQUENCE and value in items else value.spec


def _taking(graph: Graph, values: Sequence[Value | None], case: Case) -> Graph:
    """The graph with new inputs, of the forms in this case, in place of these values."""
    inputs, first, replaced = [], [], {}
    for value, form in zip(values, case, strict=False):
        if value:
            inputs.append(Value(value.name, form[0] if isinstance(form, list) else form))
            replaced[value] = Value(value.name) if isinstance(form, list) else inputs[-1]
            if isinstance(form, list):
                first.append(Node(value.name, SequenceConstruct(count=1), (inputs[-1],), (replaced[value],)))
    kept = [value for value in graph.inputs if value not in replaced]
    return Graph((*kept, *inputs), [*first, *graph.nodes], graph.outputs).replacing(replaced)


def _alternatives(node: Node, given: Case, folds: Iterator[int]) -> Iterator[Case]:
    """What the outputs of the first node that hides a rank can be."""
    op: Any = node.op
    if isinstance(op, Iterating):  # as after one trip
        own, after = [value.spec if value else None for value in node.inputs[: op.own_inputs]], 1 + op.states
        trip, *taken = op.subgraph_inputs(*own)
        taken = [trip, *given[2 : 1 + after], *taken[op.states :], *given[op.own_inputs :]]
        for made in _cases(_taking(node.subgraphs[0], node.subgraphs[0].inputs, taken), folds):
            stacks = op.outputs(own, [[made[0], *[None] * op.states, *made[after:]]])[op.states :]
            yield [*made[1:after], *stacks]
    elif node.subgraphs:
        for branch in node.subgraphs:
            yield from _cases(_taking(branch, branch.inputs, given[op.own_inputs :]), folds)
    elif isinstance(op, ReadingSequence) and isinstance(given[0], list):
        yield [Spec(given[0][0].dtype, unknown(given[0][0].ndim + getattr(op, "new_axis", 0)))]
    elif node.kind == "Squeeze" and given[0]:  # whose free sizes may be 1, or not
        yield [Spec(given[0].dtype, [size for size in given[0].shape if size != 1 and isinstance(size, int)])]
        yield [Spec(given[0].dtype, [size for size in given[0].shape if size != 1])]
