"""Finding the elementwise chain that a product can run on each block of its output, while that is in cache."""

from collections import Counter
from itertools import pairwise
from typing import Any

from nd._core.traits import TakesEpilogue
from nd.shapes.symint import hint

from ..structure import Graph, Node, Value, present


def place_epilogues(graph: Graph) -> Graph:
    """Move each such product to just before its chain, where all the chain's other inputs are ready."""
    uses, producers = _uses(graph), graph.producers()
    place = {node: at for at, node in enumerate(graph.nodes)}
    products: dict[Node, Node] = {}
    for chain in graph.nodes:
        makers = [producers[value] for value in present(chain.inputs) if value in producers]
        if found := [node for node in makers if _can_finish(node, chain, uses)]:
            products[chain] = max(found, key=place.__getitem__)
    if all(place[product] + 1 == place[chain] for chain, product in products.items()):
        return graph
    moved = set(products.values())
    nodes = [each for node in graph.nodes if node not in moved for each in (products.get(node), node) if each]
    return Graph(graph.inputs, nodes, graph.outputs)


def epilogues(graph: Graph) -> dict[Node, Node]:
    """For each product that has one, the chain that follows it."""
    uses = _uses(graph)
    return {product: chain for product, chain in pairwise(graph.nodes) if _can_finish(product, chain, uses)}


def _uses(graph: Graph) -> Counter[Value]:
    return Counter([*graph.outputs, *(value for node in graph.nodes for value in set(present(node.inputs)))])


def _can_finish(product: Any, chain: Any, uses: Counter[Value]) -> bool:
    """Whether the chain alone reads the product, and gives a result that can take its place in memory."""
    if not (isinstance(product.op, TakesEpilogue) and product.call and chain.kind == "Elementwise" and chain.call):
        return False
    made, result = product.outputs[0], chain.outputs[0]
    if made not in chain.inputs or uses[made] != 1 or not (made.spec and result.spec):
        return False
    return [*map(hint, made.spec.shape)] == [*map(hint, result.spec.shape)] and made.spec.shape == result.spec.shape
