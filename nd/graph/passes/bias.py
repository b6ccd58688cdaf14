"""Turning a MatMul and the Add of a constant row into one Gemm."""

from collections import Counter
from typing import Any

import numpy as np

from ..structure import Builder, Graph, Node, Value, present
from .offers import may_fuse


def fuse_biases(graph: Graph) -> Graph:
    products = {node.outputs[0]: node for node in graph.nodes if _is_dense_layer(node)}
    uses = Counter([*graph.outputs, *(value for node in graph.nodes for value in present(node.inputs))])
    fused: dict[Node, list[Node]] = {}
    for add in graph.nodes:
        if add.kind == "Add" and may_fuse(add, "Gemm"):
            for made, bias in (present(add.inputs), present(add.inputs[::-1])):
                if made in products and uses[made] == 1 and _is_bias_of(made, bias):
                    build = Builder(products[made].name)
                    build.add("Gemm", [*products[made].inputs, bias], add.outputs)
                    fused[add] = build.nodes
    nodes = [each for node in graph.nodes for each in fused.get(node, [node])]
    return Graph(graph.inputs, nodes, graph.outputs) if fused else graph


def _is_dense_layer(node: Any) -> bool:
    if node.kind != "MatMul" or not node.call or not may_fuse(node, "Gemm"):
        return False
    x, weights = (value.spec for value in node.inputs)
    return bool(x.ndim >= 2 and weights.ndim == 2 and x.dtype in (np.float32, np.float64))  # others round in between


def _is_bias_of(product: Value, bias: Value) -> bool:
    return bias.data is not None and product.spec is not None and bias.data.shape == product.spec.shape[-1:]
