"""Replacing the sizes and indices that a graph computes, where no input can change them, with their values."""

import numpy as np

from ..limits import MOST_STORED_INDICES
from ..structure import Graph, Value, present
from .dead import drop_dead_nodes
from .folding import fold


def fold_shape_arithmetic(graph: Graph, widest: Graph) -> Graph:
    """Unlike `fold` it leaves all that is done to weights, from which gradients and precisions start.

    `widest` has the same nodes and the loosest inputs that the graph may be given.
    """
    made = [value for node in widest.nodes for value in present(node.outputs)]
    folded = fold(Graph(widest.inputs, widest.nodes, tuple(made))).outputs
    known = {
        old: Value(old.name, new.spec, new.data)
        for old, new in zip(made, folded, strict=True)
        if new.data is not None and new.data.dtype == np.int64 and new.data.size <= MOST_STORED_INDICES
    }
    return drop_dead_nodes(graph.replacing(known)) if known else graph
