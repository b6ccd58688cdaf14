"""Folding a constant scale and shift for each channel, such as BatchNormalization, into the layer before it."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from nd.constants import Array

from ..structure import Graph, Node, Value, constant, present
from .offers import may_fuse


class _Affine(NamedTuple):
    """x * scale + shift, with an entry for each channel, in float64."""

    scale: Array
    shift: Array


def fold_scales(graph: Graph) -> Graph:
    uses = Counter([*graph.outputs, *(value for node in graph.nodes for value in present(node.inputs))])
    readers = {value: node for node in graph.nodes for value in present(node.inputs) if uses[value] == 1}
    folded: dict[Node, list[Node]] = {}
    with np.errstate(all="ignore"):
        for layer in filter(_has_constant_weights, graph.nodes):
            folded |= _fold(layer, readers)
    nodes = [each for node in graph.nodes for each in folded.get(node, [node])]
    return Graph(graph.inputs, nodes, graph.outputs) if folded else graph


def _inputs(layer: Node) -> Any:
    """The data, the weights, and the bias or None."""
    return (*layer.inputs, None)[:3]


def _has_constant_weights(node: Any) -> bool:
    if node.kind not in ("Conv", "ConvTranspose", "Gemm") or not node.call:
        return False
    _, weights, bias = _inputs(node)
    if weights.data is None or weights.data.dtype not in (np.float32, np.float64) or not weights.data.size:
        return False
    return bias is None or (bias.data is not None and bias.data.ndim < 2 and getattr(node.op, "beta", 1) == 1)


def _fold(layer: Any, readers: dict[Value, Node]) -> dict[Node, list[Node]]:
    """The layer with all that it absorbs, as what replaces each of those nodes."""
    x, weights, bias = _inputs(layer)
    made, dtype = layer.outputs[0], weights.data.dtype
    axis = made.spec.ndim - 1 if layer.kind == "Gemm" else 1
    channels = made.spec.shape[axis]
    total = _Affine(np.ones(channels), np.zeros(channels) + (bias.data if bias else 0))
    absorbed: dict[Node, list[Node]] = {}
    while (node := readers.get(made)) and may_fuse(node, layer.kind) and (then := _as_affine(node, made, axis)):
        if layer.kind == "Gemm" and node.kind != "BatchNormalization":  # its epilogue does that with the same bits
            break
        total = _Affine(total.scale * then.scale, total.shift * then.scale + then.shift)
        absorbed[node], made = [], node.outputs[0]
    if not absorbed:
        return {}
    is_scaled = (total.scale != 1).any()
    scaled = _scaled(layer, weights.data, total.scale).astype(dtype) if is_scaled else weights.data
    shift = total.shift.astype(dtype)
    if not (np.isfinite(scaled).all() and np.isfinite(shift).all()):  # a sum of such products would be NaN
        return {}
    inputs = (x, constant(weights.name, scaled) if is_scaled else weights, constant(layer.name, shift))
    return absorbed | {layer: [Node(layer.name, layer.op, inputs, (made,), layer.platform)]}


def _as_affine(node: Any, x: Any, axis: int) -> _Affine | None:
    """What the node does to x, if that is a constant scale and shift along this axis."""
    others: list[Any] = [value.data for value in present(node.inputs) if value is not x]
    if not node.call or any(each is None for each in others):
        return None
    if node.kind == "BatchNormalization" and axis == 1 and node.inputs[0] is x and not node.op.training_mode:
        gain, bias, mean, variance = (each.astype(np.float64) for each in others)
        scale = gain / np.sqrt(variance + node.op.epsilon)
        return _Affine(scale, bias - mean * scale)
    if node.kind not in ("Add", "Sub", "Mul", "Div") or (node.kind in ("Sub", "Div") and node.inputs[0] is not x):
        return None
    (other,), rank = others, x.spec.ndim
    if other.ndim > rank or any(size != 1 for at, size in enumerate(other.shape, rank - other.ndim) if at != axis):
        return None
    if other.size not in (1, x.spec.shape[axis]):
        return None
    numbers, one, zero = other.ravel().astype(np.float64), np.ones(1), np.zeros(1)
    forms = dict(Add=(one, numbers), Sub=(one, -numbers), Mul=(numbers, zero), Div=(1 / numbers, zero))
    return _Affine(*forms[node.kind])


def _scaled(layer: Any, weights: Array, scale: Array) -> Any:
    """The weights, with those of each output channel times its scale."""
    if layer.kind == "ConvTranspose":
        groups, filters = layer.op.group, weights.shape[1]
        grouped = weights.reshape(groups, len(weights) // groups, filters, -1)
        return (grouped * scale.reshape(groups, 1, filters, 1)).reshape(weights.shape)
    is_by_rows = layer.kind == "Conv" or layer.op.trans_b
    return weights * (scale.reshape(-1, *[1] * (weights.ndim - 1)) if is_by_rows else scale)
