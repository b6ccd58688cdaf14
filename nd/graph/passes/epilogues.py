"""Finding what a product can do to each block of its output while that is in cache: a chain, and then a pool."""

from collections import Counter
from typing import Any, NamedTuple

from nd._core.traits import TakesEpilogue
from nd.shapes.symint import hint

from ..structure import Graph, Node, present


class Fused(NamedTuple):
    """Nodes that one kernel can run. Each is the only reader of the one before."""

    product: Node
    chain: Node | None
    pool: Node | None

    @property
    def nodes(self) -> list[Node]:
        return [node for node in self if node]


def place_epilogues(graph: Graph) -> Graph:
    """Put each product and its epilogue side by side, where the chain's other inputs are ready."""
    groups = {(fused.chain or fused.product): fused.nodes for fused in _fusible(graph)}
    moved = {node for nodes in groups.values() for node in nodes}
    nodes = [each for node in graph.nodes for each in groups.get(node, [] if node in moved else [node])]
    return graph if nodes == list(graph.nodes) else Graph(graph.inputs, nodes, graph.outputs)


def epilogues(graph: Graph) -> list[Fused]:
    """Those whose nodes are side by side."""
    place = {node: at for at, node in enumerate(graph.nodes)}
    return [each for each in _fusible(graph) if place[each.nodes[-1]] - place[each.product] < len(each.nodes)]


def _fusible(graph: Graph) -> list[Fused]:
    """A chain that reads several products goes to the last of them."""
    uses = Counter([*graph.outputs, *(value for node in graph.nodes for value in set(present(node.inputs)))])
    readers = {value: node for node in graph.nodes for value in present(node.inputs) if uses[value] == 1 and node.call}
    found: dict[Node, Fused] = {}
    for product in graph.nodes:
        if not isinstance(product.op, TakesEpilogue) or not product.call or not (made := product.outputs[0]):
            continue
        chain = readers.get(made) if _keeps_shape(readers.get(made), made) else None
        pool = readers.get(present(chain.outputs)[0] if chain else made) if product.kind == "Conv" else None
        fused = Fused(product, chain, pool if _has_separate_windows(pool) else None)
        if len(fused.nodes) > 1:
            found[chain or product] = fused
    return list(found.values())


def _keeps_shape(chain: Any, made: Any) -> bool:
    """Whether the node is a chain whose result can take the place of this input in memory."""
    if not (chain and chain.kind == "Elementwise" and made.spec and (result := chain.outputs[0].spec)):
        return False
    return [*map(hint, made.spec.shape)] == [*map(hint, result.shape)] and made.spec.shape == result.shape


def _has_separate_windows(pool: Any) -> bool:
    return bool(pool and pool.kind == "MaxPool" and pool.op.kernel_shape == pool.op.strides)
