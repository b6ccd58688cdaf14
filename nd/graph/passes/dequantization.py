"""Fusing into an integer product the nodes that turn its sums into floats: an offset, a Cast, a scale and a bias."""

from collections import defaultdict
from typing import Any

import numpy as np

from nd._core.declaration import changed_attributes

from ..structure import Builder, Graph, Node, Value, present
from .offers import may_fuse

_CHANNEL_AXES = {"ConvInteger": 1, "MatMulInteger": -1}


def fuse_dequantization(graph: Graph) -> Graph:
    products = [node for node in graph.nodes if node.kind in _CHANNEL_AXES and node.call]
    readers: dict[Value, list[Node | None]] = defaultdict(list, {value: [None] for value in graph.outputs})
    for node in graph.nodes if products else ():
        for value in present(node.inputs):
            readers[value].append(node)
    fused = dict(filter(None, (_fused(node, readers) for node in products)))
    nodes = [each for node in graph.nodes for each in fused.get(node, [node])]
    return Graph(graph.inputs, nodes, graph.outputs) if fused else graph


def _fused(product: Any, readers: dict[Value, list[Any]]) -> tuple[Node, list[Node]] | None:
    """The last node of the chain, and what takes its place."""
    kind, shape = f"Scaled{product.kind}", product.outputs[0].spec.shape
    if not may_fuse(product, kind) or product.inputs[1].spec.ndim < 2:
        return None
    chain, build = [product], Builder(product.name)

    def follower(name: str) -> Any:
        node, *others = readers[chain[-1].outputs[0]] or [None]
        return node if node and not others and node.kind == name and node.call and may_fuse(node, kind) else None

    def operand(name: str) -> Value | None:
        """Extend the chain by a node of this op whose other operand varies at most by channel, and return that."""
        if node := follower(name):
            (other,) = (value for value in node.inputs if value is not chain[-1].outputs[0])
            if _is_per_channel(other.spec, shape, _CHANNEL_AXES[product.kind]):
                chain.append(node)
                return build.apply("Reshape", other, [-1])
        return None

    offset = operand("Add")
    if not (cast := follower("Cast")) or cast.op.to != np.float32:
        return None
    chain.append(cast)
    if not (scale := operand("Mul")):
        return None
    x, weights, x_zero, w_zero = [*product.inputs, None, None][:4]
    inputs = [x, weights, scale, x_zero, w_zero, offset, operand("Add")]
    build.add(kind, inputs, chain[-1].outputs, **changed_attributes(product.op))
    return chain[-1], build.nodes


def _is_per_channel(spec: Any, shape: Any, axis: int) -> bool:
    sizes = [*[1] * (len(shape) - spec.ndim), *spec.shape]
    return spec.ndim <= len(shape) and sizes.pop(axis) in (1, shape[axis]) and all(size == 1 for size in sizes)
