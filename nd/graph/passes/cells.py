"""Finding the LSTM cells that a graph writes out as products and gates.

    c = gate(f) * c₀ + gate(i) * tanh(g)      h = gate(o) * tanh(c)

Each of i, f, g and o is x @ Wx + h₀ @ Wr + b: any sum of Gemm, MatMul and constants, with one product of Concat(x, h₀)
standing for two. It may be some columns of a wider sum, by Split or Slice. A gate is a sigmoid or a hard sigmoid.
If all the products have one low precision, the layer gets it. In int8 that gives x and h₀ a scale each, even if joined.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nd.constants import Array
from nd.shapes import Size, is_float

from ..structure import Builder, Graph, Value, present
from .offers import may_fuse

_MOST_DEPTH = 8


class Product(NamedTuple):
    rows: Value
    weights: Array
    precision: str = "full"


class Cell(NamedTuple):
    x: Product
    h0: Product
    bias: Array
    activations: dict[str, Any]
    """As attributes of the layer."""
    c0: Value | None = None
    c: Value | None = None


class _Sum(NamedTuple):
    products: list[Product]
    bias: Array

    def columns(self, part: slice) -> _Sum:
        return _Sum([each._replace(weights=each.weights[:, part]) for each in self.products], self.bias[part])


def shape_of(value: Value) -> tuple[Size, ...]:
    return value.spec.shape if value.spec else ()


def with_equal_rows(build: Builder, x: Value, *states: Value) -> list[Value]:
    """A written cell broadcasts a single row, and a layer does not. Where none is, these nodes drop out of the plan."""

    def with_rows_of(value: Value, other: Value) -> Value:
        rows = build.apply("Shape", other, start=-2, end=-1)
        return build.apply("Expand", value, build.apply("Concat", rows, [1], axis=0))

    x = functools.reduce(with_rows_of, states, x)
    return [x, *(with_rows_of(state, x) for state in states)]


class Matcher:
    """Finds the cells of a graph that may become lstmLayer."""

    def __init__(self, graph: Graph) -> None:
        self._producers = graph.producers()

    def lstm(self, h: Value) -> Cell | None:
        return next(self._lstms(h), None)

    def _lstms(self, h: Value) -> Iterator[Cell]:
        for opened, squashed in self._operands(h, "Mul"):
            if not (output := self._made_by(squashed, "Tanh")):
                continue
            for kept, added in self._operands(c := output.inputs[0], "Add"):
                for (f, c0), (i, g) in itertools.product(self._operands(kept, "Mul"), self._operands(added, "Mul")):
                    (i, gate), (f, second), (o, third) = map(self._gate, (i, f, opened))
                    candidate = gate and gate == second == third and self._made_by(g, "Tanh")
                    if candidate and (cell := self._cell([i, f, candidate.inputs[0], o], c0, gate)):
                        yield cell._replace(c0=c0, c=c)

    def _cell(self, arguments: Sequence[Value], state: Value, activations: dict[str, Any]) -> Cell | None:
        """The cell whose activations have these arguments, each of the width of `state`."""
        if not state.spec or not is_float(state.spec.dtype) or state.spec.ndim != 2:
            return None
        H = state.spec.shape[1]
        if not isinstance(H, int) or not H or not all(shape_of(each)[1:] == (H,) for each in arguments):
            return None
        sums: list[Any] = [self._apart(self._sum(each, H)) for each in arguments]
        if not all(sums) or not all(len(each.products) == 2 for each in sums):
            return None
        first = sorted(sums[0].products, key=lambda product: len(product.weights) == H)
        blocks = [{product.rows: product.weights for product in each.products} for each in sums]
        if len(first[1].weights) != H or any(len(each) != 2 or each.keys() != blocks[0].keys() for each in blocks):
            return None
        x, h0 = (Product(rows, np.concatenate([each[rows] for each in blocks], axis=1)) for rows, *_ in first)
        precision, *others = {product.precision for each in sums for product in each.products}
        if others:
            return None
        activations = activations | dict(weight_precision=precision)
        return Cell(x, h0, np.concatenate([each.bias for each in sums]).astype(state.spec.dtype), activations)

    def _made_by(self, value: Value | None, *kinds: str) -> Any:
        """The node that makes `value`, if it is of one of these kinds."""
        node = value and self._producers.get(value)
        return node if node and node.kind in kinds and may_fuse(node, "lstmLayer") else None

    def _operands(self, value: Value | None, kind: str) -> Iterator[tuple[Any, Any]]:
        """The two operands, in both orders."""
        if node := self._made_by(value, kind):
            yield from (node.inputs, node.inputs[::-1])

    def _gate(self, value: Value) -> tuple[Value, dict[str, Any]]:
        """The argument of a gate, and its function. That is empty if `value` is no gate."""
        if node := self._made_by(value, "Sigmoid"):
            return node.inputs[0], {"gate_activation": "sigmoid"}
        # The value is (alpha * argument + beta) limited to low..high. Each turn takes one more node into that.
        alpha, beta, low, high = 1.0, 0.0, -math.inf, math.inf
        for _ in range(_MOST_DEPTH):
            if (step := self._ramp(value)) is None:
                break
            value, slope, offset, least, most = step
            low, high = (min(max(alpha * bound + beta, low), high) for bound in (least, most))
            alpha, beta = alpha * slope, alpha * offset + beta
        is_gate = low == 0 and math.isclose(high, 1, rel_tol=1e-7)
        return value, dict(gate_activation="hard_sigmoid", gate_alpha=alpha, gate_beta=beta) if is_gate else {}

    def _ramp(self, value: Value) -> tuple[Value, float, float, float, float] | None:
        """`value` as another, times a slope above 0, plus an offset, and then limited to a range."""
        if not (node := self._made_by(value, "Add", "Mul", "Div", "Min", "Max", "Clip", "Relu", "HardSigmoid")):
            return None
        x, *others = present(node.inputs)
        if node.kind in ("Add", "Mul", "Min", "Max") and x.data is not None and len(others) == 1:
            x, others = others[0], [x]
        numbers = [float(each.data) for each in others if each.data is not None and each.data.shape == ()]
        if len(numbers) != len(others) or not all(map(math.isfinite, numbers)):
            return None
        match node.kind, numbers:
            case "Add", [number]:
                return x, 1, number, -math.inf, math.inf
            case "Mul" | "Div", [number] if number > 0:
                return x, number if node.kind == "Mul" else 1 / number, 0, -math.inf, math.inf
            case "Min", [number]:
                return x, 1, 0, -math.inf, number
            case ("Max", [_]) | ("Relu", []):
                return x, 1, 0, sum(numbers), math.inf
            case "Clip", [least, most] if least < most:
                return x, 1, 0, least, most
            case "HardSigmoid", [] if node.op.alpha > 0:
                return x, node.op.alpha, node.op.beta, 0, 1
        return None

    def _sum(self, value: Value, width: int, depth: int = 0) -> _Sum | None:
        """The products and the bias that add up to a value of this many columns."""
        if value.data is not None:
            return _Sum([], value.data.ravel().astype(float)) if value.data.shape in ((width,), (1, width)) else None
        node = self._made_by(value, "Add", "Gemm", "MatMul", "LowPrecisionMatMul", "Split", "Slice")
        if not node or depth > _MOST_DEPTH or shape_of(value)[1:] != (width,):
            return None
        if node.kind in ("Split", "Slice"):
            whole, part = shape_of(node.inputs[0]), _columns(node, value)
            wider = part and isinstance(whole[1], int) and self._sum(node.inputs[0], whole[1], depth + 1)
            return wider.columns(part) if wider and part else None
        products = [] if node.kind == "Add" else self._products(node)
        terms: list[Any] = [self._sum(x, width, depth + 1) for x in present(node.inputs[2 * (node.kind != "Add") :])]
        if not all(terms) or (node.kind != "Add" and not products):
            return None
        bias = functools.reduce(np.add, [term.bias for term in terms], np.zeros(width))
        return _Sum([*products, *(each for term in terms for each in term.products)], bias)

    def _products(self, node: Any) -> list[Product]:
        rows, weights = node.inputs[0], node.inputs[1].data
        if weights is None or weights.ndim != 2 or len(shape_of(rows)) != 2:
            return []
        if node.kind == "Gemm":
            if node.op.trans_a or node.op.alpha != 1 or node.op.beta != 1:
                return []
            weights = weights.T if node.op.trans_b else weights
        return [Product(rows, weights, getattr(node.op, "weight_precision", "full"))]

    def _apart(self, total: _Sum | None) -> _Sum | None:
        """A sum with one product of Concat(x, h₀), as one with two."""
        if not total or len(total.products) != 1:
            return total
        ((rows, weights, precision),) = total.products
        joined = self._made_by(rows, "Concat")
        if not joined or joined.op.axis not in (1, -1) or len(joined.inputs) != 2:
            return None
        first, second = joined.inputs
        if not isinstance(cut := shape_of(first)[1], int):
            return None
        return _Sum([Product(first, weights[:cut], precision), Product(second, weights[cut:], precision)], total.bias)


def _columns(node: Any, part: Value) -> slice | None:
    """Which columns of a matrix this output of a Split or a Slice is. None unless it is whole columns, in order."""
    whole = shape_of(node.inputs[0])
    if not node.call or whole[0] != shape_of(part)[0] or any(each.data is None for each in present(node.inputs[1:])):
        return None
    if node.kind == "Split":
        if node.op.axis not in (1, -1):
            return None
        widths = [spec.shape[1] for spec in node.op.infer(*node.call.inputs)]
        start = sum(widths[: node.outputs.index(part)])
        return slice(start, start + shape_of(part)[1])
    if any(np.any(steps.data != 1) for steps in present(node.inputs[4:])):
        return None
    columns: slice = node.op.index(*node.call.inputs)[1]
    return columns
