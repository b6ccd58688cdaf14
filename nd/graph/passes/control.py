"""Folding a graph whose loops and sequences are simplified on the way."""

from __future__ import annotations

from collections.abc import Sequence

from nd._core.traits import Control
from nd.shapes import Spec

from ..limits import FOLDED_COPIES
from ..structure import Graph
from .dead import drop_dead_nodes
from .folding import fold

_MOST_ROUNDS = 16


def fold_with_control(graph: Graph, specs: Sequence[Spec | None] | None = None) -> Graph:
    """The graph for inputs of these Specs, without dead nodes. Each change tells inference more, and it the next."""
    graph = drop_dead_nodes(fold(graph, specs, copies=FOLDED_COPIES))
    if all(node.op.is_selection for node in graph.all_nodes() if isinstance(node.op, Control)):
        return graph
    from .loops import simplify_loops  # a model with no loop and no sequence starts sooner without them
    from .sequences import read_arrays_for_sequences

    for _ in range(_MOST_ROUNDS):
        if (changed := read_arrays_for_sequences(graph)) is graph and (changed := simplify_loops(graph)) is graph:
            break
        graph = drop_dead_nodes(fold(changed, copies=FOLDED_COPIES))
    return graph
