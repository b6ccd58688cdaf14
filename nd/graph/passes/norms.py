"""Recognising a layer or instance normalisation that an exporter has written out as means, a square and a root.

LayerNormalization gives its statistics. Applying them stays elementwise, so that it fuses with whatever follows.
"""

from typing import Any

import numpy as np

from ..structure import Builder, Graph, Node, Value
from .offers import may_fuse


def recognise_norms(graph: Graph) -> Graph:
    producers = {value: node for value, node in graph.producers().items() if node.call}
    found = {node: made for node in graph.nodes if node.kind == "Div" and (made := _as_norm(node, producers))}
    nodes = [each for node in graph.nodes for each in found.get(node, [node])]
    return Graph(graph.inputs, nodes, graph.outputs) if found else graph


def _as_norm(division: Node, producers: dict[Value, Node]) -> list[Node] | None:
    """The nodes for (x - mean(x)) / sqrt(mean((x - mean(x))²) + epsilon), if the division is that."""

    def maker(value: Any, *kinds: str) -> Any:
        node = producers.get(value)
        return node if node and node.kind in kinds and may_fuse(node, "LayerNormalization") else None

    centred, deviation = division.inputs
    if not (maker(division.outputs[0], "Div") and (difference := maker(centred, "Sub"))):
        return None
    if not ((root := maker(deviation, "Sqrt")) and (guarded := maker(root.inputs[0], "Add"))):
        return None
    variance, epsilon = sorted(guarded.inputs, key=lambda value: value.data is not None)
    x, means = difference.inputs[0], [maker(value, "ReduceMean") for value in (difference.inputs[1], variance)]
    if not (all(means) and means[0].inputs[0] is x and (square := maker(means[1].inputs[0], "Pow", "Mul"))):
        return None
    base, other = square.inputs
    is_square = base is centred and (other is centred if square.kind == "Mul" else _number(other, x) == 2)
    axis, small = _first_axis(means[0]), _number(epsilon, x)
    if not is_square or axis is None or axis != _first_axis(means[1]) or small is None or x.spec.dtype != np.float32:
        return None
    build, mean, inverse = Builder(division.name), Value(f"{division.name}/mean"), Value(f"{division.name}/inverse")
    build.add("LayerNormalization", [x, np.float32(1)], [None, mean, inverse], axis=axis, epsilon=small)
    build.add("Mul", [build.apply("Sub", x, mean), inverse], division.outputs)
    return build.nodes


def _number(value: Value, x: Any) -> float | None:
    """The one finite number that a constant holds, if it adds no axis to x."""
    data = value.data
    is_number = data is not None and data.size == 1 and data.ndim <= x.spec.ndim and np.isfinite(data).all()
    return float(data.item()) if data is not None and is_number else None


def _first_axis(mean: Any) -> int | None:
    """The axis from which on a mean reduces all, if it does so and keeps them."""
    axes, rank = mean.op.reduced_axes(*mean.call.inputs), mean.inputs[0].spec.ndim
    return min(axes) if mean.op.keepdims and axes and len(axes) == rank - min(axes) else None
