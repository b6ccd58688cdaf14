"""Rewrites of a graph that keep its results. A pass is a function from a graph to a graph, in a file of its own.

A pass finds `spec` and `data` on every value, as far as they are known. It may leave its new values without Specs,
and the nodes that it has made needless in place: those are inferred, and these dropped, after each pass.
"""

from collections.abc import Callable, Iterable

from ..structure import Graph
from .bias import fuse_biases
from .counting import count_in_floats
from .dead import drop_dead_nodes
from .definitions import inline_definitions
from .dequantization import fuse_dequantization
from .epilogues import place_epilogues
from .folding import fold_new_nodes
from .fusion import fuse_elementwise
from .idle import drop_idle_nodes
from .lstm_cell import recognise_lstm_cells
from .norms import recognise_norms
from .padding import fold_pads
from .recurrences import fuse_recurrences
from .scaling import fold_scales

Pass = Callable[[Graph], Graph]

MODEL_PASSES: tuple[Pass, ...] = (
    inline_definitions,
    fuse_recurrences,
    drop_idle_nodes,
    recognise_lstm_cells,
    recognise_norms,
    count_in_floats,
    fuse_biases,
    fuse_dequantization,
    fold_pads,
    fold_scales,
)
"""Run once for a model, and once more for each way through its Ifs. Weights that they derive serve every plan."""

PLAN_PASSES: tuple[Pass, ...] = (fuse_recurrences, drop_idle_nodes, fuse_elementwise, place_epilogues)
"""Run for each plan, when it is known which sizes are 1 and which are equal."""


def simplify(folded: Graph, passes: Iterable[Pass]) -> Graph:
    """A folded graph after these passes."""
    graph = drop_dead_nodes(folded)
    for rewrite in passes:
        if (changed := rewrite(graph)) is not graph:
            graph = drop_dead_nodes(fold_new_nodes(changed))
    return graph
