"""Holding the constant weights of a graph's recurrent layers and matrix products at another precision.

In a source graph the weights may be computed from constants, or reach a subgraph as outer values or as states that
never change. So folding tells which nodes have constant weights, and the source's own nodes are then rewritten.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from nd import attributes
from nd.constants import Array
from nd.errors import DTypeError, blaming
from nd.ops.recurrent.layers import FloatLayer
from nd.ops.recurrent.precision import Precision, check_fits_float16
from nd.settings import seed
from nd.shapes import is_float

from ..definitions import expand_definitions
from ..passes.control import fold_with_control
from ..passes.definitions import runs_whole
from ..structure import Builder, Graph, Node, Value

if TYPE_CHECKING:
    from ..model import Model

_PRODUCTS = ("MatMul", "LowPrecisionMatMul", "Gemm", "Einsum")


def read_precision(given: object) -> Precision:
    precision: Precision = attributes.read("weight_precision", Precision, given)
    return precision


def with_weight_precision(source: Graph, precision: Precision) -> Graph:
    """The graph with its weights at this precision. Those in float64 stay as they are, unless there are no others."""
    if precision is not Precision.FULL:  # the products within a defined op are the model's too
        source = expand_definitions(source, runs_whole, keeps_undecided=True)
    graph = _rewritten(source, _at_full_precision)
    if precision is Precision.FULL:
        return graph
    rewriter = _Rewriter(precision)
    while rewriter.has_more:
        graph = rewriter.round(graph)
    if rewriter.too_wide and not rewriter.count:
        expected = f"float32 or narrower with weight_precision={precision.value!r}"
        raise DTypeError(f"{rewriter.too_wide.label}: the weights are float64, expected {expected}")
    return graph


@np.errstate(all="ignore")
def errors_between(model: Model, exact: Model, inputs: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """See `Model.precision_errors`. An error is infinite where the shapes differ, or where just one side has NaN."""

    def flat_outputs(each: Model) -> dict[str, Any]:
        with seed(0):  # so that both draw the same numbers
            outputs = each.run(inputs)
        parts = {name: made if isinstance(made, list) else [made] for name, made in outputs.items()}
        return {name: np.concatenate([[], *map(np.ravel, arrays)]) for name, arrays in parts.items()}

    def errors(found: Array, expected: Array) -> dict[str, float]:
        if found.shape != expected.shape:
            return dict(largest=math.inf, relative=math.inf)
        is_same = (found == expected) | ((found != found) & (expected != expected))
        if is_same.all():
            return dict(largest=0.0, relative=0.0)
        gaps = np.nan_to_num(np.where(is_same, 0, abs(found - expected)), nan=np.inf, posinf=np.inf)
        scale = np.linalg.norm(expected[np.isfinite(expected)])
        return dict(largest=float(gaps.max()), relative=float(np.linalg.norm(gaps) / scale))

    expected = flat_outputs(exact)
    return {name: errors(found, expected[name]) for name, found in flat_outputs(model).items()}


def _rewritten(graph: Graph, change: Callable[[Node], Sequence[Node]]) -> Graph:
    nodes = (node.with_subgraphs(lambda subgraph: _rewritten(subgraph, change)) for node in graph.nodes)
    return Graph(graph.inputs, [each for node in nodes for each in change(node)], graph.outputs)


def _at_full_precision(node: Any) -> list[Node]:
    """A node that could be changed also gets an op object of its own, by which it is found after folding."""
    if node.kind == "LowPrecisionMatMul":
        build = Builder(node.name)
        build.add("MatMul", node.inputs, node.outputs)
        return [attrs.evolve(build.nodes[0], platform=node.platform)]
    if _is_layer(node):
        return [attrs.evolve(node, op=attrs.evolve(node.op, weight_precision=Precision.FULL))]
    return [attrs.evolve(node, op=attrs.evolve(node.op)) if node.kind in _PRODUCTS else node]


def _is_layer(node: Node) -> bool:
    return isinstance(node.op, FloatLayer)


def _is_at_full_precision(node: Any) -> bool:
    is_candidate = node.kind in _PRODUCTS or _is_layer(node)
    return is_candidate and getattr(node.op, "weight_precision", Precision.FULL) is Precision.FULL


class _Rewriter:
    def __init__(self, precision: Precision) -> None:
        self._precision, self.count, self.has_more = precision, 0, True
        self.too_wide: Node | None = None

    def round(self, graph: Graph) -> Graph:
        """Folding keeps one of several equal nodes, so the others may have to wait for another round."""
        folded = {id(node.op): node for node in fold_with_control(graph).all_nodes()}
        count, unseen = self.count, []

        def change(node: Node) -> Sequence[Node]:
            if not _is_at_full_precision(node):
                return [node]
            if (known := folded.get(id(node.op))) is None:
                unseen.append(node)
                return [node]
            with blaming(node.label):
                nodes = self._layer(node, known) if _is_layer(node) else self._product(node, known)
            self.count += bool(nodes)
            return nodes or [node]

        graph = _rewritten(graph, change)
        self.has_more = bool(unseen) and self.count > count
        return graph

    def _are_weights(self, node: Node, **values: Any) -> bool:
        if not all(v.data is not None and v.data.ndim > 1 and is_float(v.data.dtype) for v in values.values()):
            return False
        if any(value.data.dtype == np.float64 for value in values.values()):
            self.too_wide = node
            return False
        for name, value in values.items() if self._precision is Precision.FLOAT16 else ():
            check_fits_float16(name, value.data)
        return True

    def _layer(self, node: Any, known: Node) -> list[Node]:
        if not self._are_weights(node, Wx=known.inputs[1], Wr=known.inputs[2]):
            return []
        return [attrs.evolve(node, op=attrs.evolve(node.op, weight_precision=self._precision))]

    def _product(self, node: Any, known: Any) -> list[Node]:
        if node.kind == "Einsum" and len(node.inputs) != 2:
            return []
        side = next((at for at in (1, 0) if self._are_weights(node, **{"AB"[at]: known.inputs[at]})), None)
        is_plain = side == 1 and node.kind != "Einsum" and not getattr(node.op, "trans_a", False)
        if side is None or not (is_plain or known.call):  # any other form needs the ranks
            return []
        build = _Products(node.name, self._precision)
        result = build.einsum(node, known, side) if node.kind == "Einsum" else build.gemm(node, known, side)
        if result is None:
            return []
        build.nodes[-1] = attrs.evolve(build.nodes[-1], outputs=node.outputs)
        return [attrs.evolve(n, platform=node.platform) if n.kind == "LowPrecisionMatMul" else n for n in build.nodes]


class _Products(Builder):
    """Writes a product whose input `side` has the weights. `known` is its node after folding. The result comes last."""

    def __init__(self, name: str, precision: Precision) -> None:
        super().__init__(name)
        self._precision = precision

    def gemm(self, node: Any, known: Any, side: int) -> Value:
        """A MatMul is a Gemm without options."""
        ranks = [value.spec and value.spec.ndim for value in known.inputs[:2]]
        a, b = (
            self._swapped(value, rank) if getattr(node.op, option, False) else value
            for value, rank, option in zip(node.inputs, ranks, ("trans_a", "trans_b"), strict=False)
        )
        if side:
            y = self._multiply(a, b)
        else:
            y = self._multiply(self._swapped(b, ranks[1]), self._swapped(a, ranks[0]))
            y = self._swapped(y, max(ranks)) if ranks[1] > 1 else y
        alpha, beta, dtype = getattr(node.op, "alpha", 1), getattr(node.op, "beta", 0), known.inputs[side].data.dtype
        y = y if alpha == 1 else self.apply("Mul", y, np.array(alpha, dtype))
        if not beta or not (c := (*node.inputs, None)[2]):
            return y
        return self.apply("Add", y, c if beta == 1 else self.apply("Mul", c, np.array(beta, dtype)))

    def einsum(self, node: Any, known: Any, side: int) -> Value | None:
        """None unless it is a dense layer, or a group of them: each axis of the weights is summed, kept or shared."""
        terms, output, sizes = node.op.subscripts(known.call.inputs)
        own, data, shape = terms[side], terms[1 - side], known.inputs[side].data.shape
        groups, depth, columns = (
            [letter for letter in own if (letter in data, letter in output) == role]
            for role in ((True, True), (True, False), (False, True))
        )
        rows = [letter for letter in data if letter not in own]
        is_dense = depth and columns and len({*groups, *depth, *columns}) == len(own) and set(rows) <= set(output)
        if not is_dense or len(set(data)) < len(data) or 0 in shape:
            return None
        data_sizes = dict(zip(data, known.call.inputs[1 - side].shape, strict=True))
        if shape != tuple(sizes[x] for x in own) or any(data_sizes[x] == 1 != sizes[x] for x in depth):  # a broadcast
            return None
        count, width = (math.prod(sizes[letter] for letter in part) for part in (depth, columns))
        a = self._arranged(node.inputs[1 - side], data, [*groups, *rows, *depth])
        a = self.apply("Reshape", a, [*[0] * (len(groups) + len(rows)), *([] if rows else [1]), count])
        w = self._arranged(node.inputs[side], own, [*groups, *depth, *columns])
        w = self.apply("Reshape", w, [*[sizes[x] for x in groups], *[1] * (len(rows[1:]) * bool(groups)), count, width])
        kept = [*[0] * (len(groups) + len(rows)), *[sizes[letter] for letter in columns]]
        return self._arranged(self.apply("Reshape", self._multiply(a, w), kept), [*groups, *rows, *columns], output)

    def _multiply(self, a: Value, w: Value) -> Value:
        return self.apply("LowPrecisionMatMul", a, w, weight_precision=self._precision)

    def _swapped(self, array: Value, rank: int) -> Value:
        """With the last two axes exchanged. A vector stays as it is."""
        return self.apply("Transpose", array, perm=[*range(rank - 2), rank - 1, rank - 2]) if rank > 1 else array

    def _arranged(self, array: Value, letters: Sequence[str], order: Sequence[str]) -> Value:
        return self.apply("Transpose", array, perm=[letters.index(letter) for letter in order])
