"""Putting its definition in the place of a defined op, so that the other passes see through it."""

from nd._core import dispatch
from nd._core.declaration import is_defined

from ..inference import input_specs, solve_node
from ..structure import Graph, Node
from .control import fold_with_control


def inline_definitions(graph: Graph) -> Graph:
    if not any(is_defined(type(node.op)) for node in graph.all_nodes()):
        return graph
    from ..definitions import expand_definitions  # which records graphs, and folds those of the models that they call

    expanded = expand_definitions(graph, runs_whole, keeps_undecided=True)
    return graph if expanded is graph else fold_with_control(expanded)


def runs_whole(node: Node) -> bool:
    """Whether the node has a kernel of its own, is for another platform, or has values to check."""
    if node.platform not in (None, "numba") or dispatch.own_platforms(type(node.op), "kernel"):
        return True
    if not all(value.spec for value in (*node.inputs, *node.outputs) if value):
        return True
    return (node.call or solve_node(node, input_specs(node.op, node.inputs))).checks_values
