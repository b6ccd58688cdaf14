"""Turning an LSTM cell that is written out as products and gates into one step of lstmLayer.

gates = x @ Wx + h₀ @ Wr + b        as any sum of Gemm, MatMul and constants, or one product of Concat(x, h₀)
i, f, g, o = the quarters of gates, in any order, by Split or Slice
c = σ(f) * c₀ + σ(i) * tanh(g)
h = σ(o) * tanh(c)
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nd.constants import Array
from nd.shapes import Size, is_float

from ..structure import Builder, Graph, Node, Value, present
from .offers import may_fuse

_MOST_TERMS = 8


class _Product(NamedTuple):
    rows: Value
    weights: Array


class _Cell(NamedTuple):
    x: _Product
    h0: _Product
    bias: Array
    c0: Value
    c: Value
    order: list[int]
    """The quarter that holds each of i, f, g and o."""


def recognise_lstm_cells(graph: Graph) -> Graph:
    matcher = _Matcher(graph)
    place = {value: at for at, node in enumerate(graph.nodes) for value in present(node.outputs)}
    steps: dict[int, list[Node]] = {}
    replaced: dict[Value, Value] = {}
    for node in graph.nodes:
        if (h := node.outputs[0]) and (cell := matcher.cell(h)) and cell.c not in replaced:
            replaced |= {h: Value(h.name), cell.c: Value(cell.c.name)}
            steps[place[cell.c]] = _step(node.name, cell, replaced[h], replaced[cell.c])
    if not steps:
        return graph
    nodes = [each for at, node in enumerate(graph.nodes) for each in (node, *steps.get(at, ()))]
    return Graph(graph.inputs, nodes, graph.outputs).replacing(replaced)


def _step(name: str, cell: _Cell, h: Value, c: Value) -> list[Node]:
    def in_order(array: Array) -> Array:
        quarters = np.split(array, 4, axis=-1)
        return np.concatenate([quarters[at] for at in cell.order], axis=-1)

    build = Builder(name)
    x, h0, c0 = cell.x.rows, cell.h0.rows, cell.c0
    if len({_shape(value)[0] for value in (x, h0, c0)}) > 1:
        # The written cell would broadcast a single row. Where none does, these nodes drop out of the plan.
        def with_rows_of(value: Value, other: Value) -> Value:
            return build.apply("Expand", value, build.apply("Concat", build.apply("Shape", other, end=1), [1], axis=0))

        x = with_rows_of(with_rows_of(x, h0), c0)
        h0, c0 = with_rows_of(h0, x), with_rows_of(c0, x)
    weights = map(in_order, (cell.x.weights, cell.h0.weights, cell.bias))
    build.add("lstmLayer", [build.apply("Unsqueeze", x, [0]), *weights, None, h0, c0], [None, h, c])
    return build.nodes


def _shape(value: Value) -> tuple[Size, ...]:
    return value.spec.shape if value.spec else ()


class _Matcher:
    def __init__(self, graph: Graph) -> None:
        self.producers = graph.producers()

    def made_by(self, value: Value | None, *kinds: str) -> Any:
        """The node that makes `value`, if it is of one of these kinds."""
        node = value and self.producers.get(value)
        return node if node and node.kind in kinds and may_fuse(node, "lstmLayer") else None

    def argument(self, value: Value | None, function: str) -> Any:
        node = self.made_by(value, function)
        return node and node.inputs[0]

    def operands(self, value: Value | None, kind: str) -> Iterator[tuple[Any, Any]]:
        """The two operands, in both orders."""
        if node := self.made_by(value, kind):
            yield from (node.inputs, node.inputs[::-1])

    def cell(self, h: Value) -> _Cell | None:
        matches = (
            self.cell_of([self.argument(i, "Sigmoid"), self.argument(f, "Sigmoid"), self.argument(g, "Tanh"), o], c0, c)
            for opened, squashed in self.operands(h, "Mul")
            if (o := self.argument(opened, "Sigmoid")) and (c := self.argument(squashed, "Tanh"))
            for kept, added in self.operands(c, "Add")
            for f, c0 in self.operands(kept, "Mul")
            for i, g in self.operands(added, "Mul")
        )
        return next(filter(None, matches), None)

    def cell_of(self, gates: list[Any], c0: Value, c: Value) -> _Cell | None:
        if not all(gates) or not c0.spec or not is_float(c0.spec.dtype) or c0.spec.ndim != 2:
            return None
        H = c0.spec.shape[1] if isinstance(c0.spec.shape[1], int) else None
        if not H or not all(_shape(gate)[1:] == (H,) for gate in gates):
            return None
        quarters = [quarter for gate in gates if (quarter := self.quarter(gate, H))]
        order = [position for _, position in quarters]
        if sorted(order) != [0, 1, 2, 3] or len({whole for whole, _ in quarters}) != 1:
            return None
        products, bias = self.sum_of(quarters[0][0], 4 * H)
        products.sort(key=lambda product: len(product.weights) == H)
        if len(products) != 2 or len(products[1].weights) != H:
            return None
        return _Cell(products[0], products[1], bias.astype(c0.spec.dtype), c0, c, order)

    def quarter(self, gate: Value, H: int) -> tuple[Value, int] | None:
        """The matrix of which `gate` is a quarter of the columns, and which quarter."""
        node = self.made_by(gate, "Split", "Slice")
        if not node or _shape(whole := node.inputs[0]) != (_shape(gate)[0], 4 * H):
            return None
        if node.kind == "Split":
            four = len(node.outputs) == 4 and all(value and _shape(value) == _shape(gate) for value in node.outputs)
            return (whole, node.outputs.index(gate)) if four else None
        match [value and (value.data is not None and value.data.tolist()) for value in (*node.inputs, None)[1:5]]:
            case [[start], _, [1 | -1], None | [1]] if start % H == 0 and -4 * H <= start < 4 * H:
                return whole, start // H % 4
        return None

    def sum_of(self, gates: Value, width: int) -> tuple[list[_Product], Array]:
        """The products and the bias that add up to `gates`. No products, if it holds anything else."""
        products: list[_Product] = []
        bias = np.zeros(width)
        terms = [gates]
        for term in terms:
            if len(terms) > _MOST_TERMS:
                return [], bias
            if term.data is not None and term.data.shape in ((width,), (1, width)):
                bias += term.data.ravel().astype(np.float64)
            elif node := self.made_by(term, "Add"):
                terms += node.inputs
            elif (node := self.made_by(term, "Gemm", "MatMul")) and (found := self.product(node, width)):
                products.append(found)
                terms += present(node.inputs[2:])
            else:
                return [], bias
        return self.apart(products[0]) if len(products) == 1 else products, bias

    def product(self, node: Any, width: int) -> _Product | None:
        rows, weights = node.inputs[0], node.inputs[1].data
        if weights is None or len(_shape(rows)) != 2:
            return None
        if node.kind == "Gemm":
            if node.op.trans_a or node.op.alpha != 1 or node.op.beta != 1:
                return None
            weights = weights.T if node.op.trans_b else weights
        return _Product(rows, weights) if weights.shape[1:] == (width,) else None

    def apart(self, product: _Product) -> list[_Product]:
        """A product of Concat(x, h₀) as two."""
        joined = self.made_by(product.rows, "Concat")
        if not joined or joined.op.axis not in (1, -1) or len(joined.inputs) != 2:
            return []
        first, second = joined.inputs
        cut = _shape(first)[1]
        if not isinstance(cut, int):
            return []
        return [_Product(first, product.weights[:cut]), _Product(second, product.weights[cut:])]
