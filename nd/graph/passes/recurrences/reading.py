"""Writing the nodes of a loop's body as the terms of a step."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nd._core.traits import Reshaping
from nd.errors import UnsupportedError
from nd.ops.cells.numbering import Block
from nd.ops.cells.writing import ELEMENTWISE, Row, elementwise
from nd.ops.recurrent.precision import Precision

from ...structure import Node, Value, present
from ..offers import outside_platform
from .leaves import Leaves, label
from .needs import Masking
from .rows import NoCell, across_the_rows, check_dtype, is_single, shape_of
from .segments import NORMALISATIONS, WINDOWS, Segments, need_last_axis, window_start

Spans = Sequence[tuple[int, int]]

MOST_TERMS = 1000

_POWERS: dict[float, Callable[[Row], Row]] = {
    1: lambda v: v,
    2: lambda v: v * v,
    3: lambda v: v * v * v,
    -1: lambda v: 1.0 / v,
    0.5: lambda v: v.through("Sqrt"),
    -0.5: lambda v: 1.0 / v.through("Sqrt"),
}


class Reader:
    def __init__(self, leaves: Leaves, segments: Segments, masking: Masking) -> None:
        self._leaves, self._segments, self._masking = leaves, segments, masking
        self._rows, self._writer = leaves.rows, leaves.writer
        self.terms: dict[tuple[Value, int], Row] = {}
        """By the column at which each starts. One that is the same in all its columns may have the width `ONE`."""

    def read(self, node: Any) -> None:
        check_readable(node, method := self._method(node))
        for made in present(node.outputs):
            check_dtype(made, self._leaves.dtype)
            spans = self._segments(made)
            self.terms.update(zip([(made, start) for start, _ in spans], method(node, made, spans), strict=True))
        if len(self._writer.terms) > MOST_TERMS:
            raise NoCell(f"its step has more than {MOST_TERMS} terms")

    def operand(self, value: Value, start: int, stop: int, result: Value | None = None) -> Row:
        """These columns of a value, as it broadcasts to `result`."""
        as_column = self._rows.is_column(result or value)
        if value in self._leaves.outside:
            return self._leaves.leaf(value, start, stop, as_column)
        if self._rows.is_column(value) != as_column and not is_single(value):
            raise NoCell(f"{value.name} is broadcast across the rows")
        return self.terms[value, 0 if self._rows.width(value) == 1 or value in self._segments.uniform else start]

    def whole(self, value: Value, spans: Spans | None = None) -> list[Row]:
        """Each segment, at its full width."""
        return [self.operand(value, *span).spread(label(*span)) for span in spans or self._segments(value)]

    def _method(self, node: Node) -> Any:
        kind = node.kind or ""
        families: dict[Any, bool] = {
            self._cast: kind in ("Cast", "CastLike"),
            self._elementwise: kind in ELEMENTWISE,
            self._same: kind == "Expand" or (bool(kind) and isinstance(node.op, Reshaping)),
            self._filled: kind == "ConstantOfShape",
            self._window: kind in WINDOWS,
            self._joined: kind == "Concat",
            self._product: kind in ("MatMul", "Gemm", "LowPrecisionMatMul"),
            self._reduction: kind in REDUCTIONS,
            self._normalisation: kind in NORMALISATIONS,
        }
        return next((method for method, fits in families.items() if fits), None)

    def _elementwise(self, node: Any, made: Value, spans: Spans) -> list[Row]:
        inputs, op = node.inputs, node.op
        if self._masking.is_idle(node):
            return [self.operand(inputs[1], *span, made) for span in spans]
        exponent = inputs[1].data if node.kind == "Pow" else None
        if exponent is not None and exponent.size == 1 and exponent.item() in _POWERS:
            return [_POWERS[exponent.item()](self.operand(inputs[0], *span, made)) for span in spans]
        number = self._leaves.numbers(node)
        try:
            return [elementwise(op, [v and self.operand(v, *span, made) for v in inputs], number) for span in spans]
        except UnsupportedError as error:
            raise NoCell(str(error)) from None

    def _cast(self, node: Any, made: Any, spans: Spans) -> list[Row]:
        rows = [self.operand(node.inputs[0], *span, made) for span in spans]
        return [row != 0.0 for row in rows] if made.spec.dtype == bool != node.inputs[0].spec.dtype else rows

    def _same(self, node: Any, made: Value, spans: Spans) -> list[Row]:
        data, rows = node.inputs[0], self._rows
        if node.kind == "Expand":
            return [self.operand(data, *span, made) for span in spans]
        is_shared = all(size == 1 for each in (data, made) for size in shape_of(each)[:-1])
        has_same_rows = (rows.has_all(data) and rows.has_all(made)) or is_shared
        if rows.width(data) != rows.width(made) or not has_same_rows:
            raise NoCell(f"its {node.op.name} ({node.name}) changes the rows or their width")
        return [self.operand(data, *span) for span in spans]

    def _filled(self, node: Any, made: Value, spans: Spans) -> list[Row]:
        return [self._leaves.numbers(node)(float(np.asarray(node.op.value).item()))] * len(spans)

    def _window(self, node: Any, made: Value, spans: Spans) -> list[Row]:
        first = window_start(node, made, self._rows)
        return [self.operand(node.inputs[0], first + start, first + stop) for start, stop in spans]

    def _joined(self, node: Any, made: Value, spans: Spans) -> list[Row]:
        rows, first = [], 0
        for part in node.inputs:
            last = first + self._rows.width(part)
            rows += [self.operand(part, start - first, stop - first) for start, stop in spans if first <= start < last]
            first = last
        return rows

    def _product(self, node: Any, made: Value, spans: Spans) -> list[Row]:
        (a, w, *added), op, fixed = node.inputs, node.op, self._leaves.outside.fixed
        is_transposed = getattr(op, "trans_b", False)
        if a in fixed and len(shape_of(w)) == 1:  # W @ h
            a, w, is_transposed = w, a, True
        if w not in fixed or len(shape_of(w)) > 2 or getattr(op, "trans_a", False):
            raise NoCell(f"its {op.name} ({node.name}) is not that of the rows with one matrix that stays the same")
        if self._rows.is_column(a) or (self._rows.is_column(made) != (len(shape_of(w)) == 1) and not is_single(made)):
            raise across_the_rows(node)
        precision, number = Precision(getattr(op, "weight_precision", "full")), self._leaves.numbers(node)
        depths = self._segments(a)
        operands = [*zip(self.whole(a), depths, strict=True)]

        def product(span: tuple[int, int]) -> Row:
            parts = [(row, self._leaves.block(w, is_transposed, depth, span)) for row, depth in operands]
            terms = [self._writer.term("Product", [row], label(*span), Block(p, precision, made)) for row, p in parts]
            total = _sum(terms) * number(op.alpha) if getattr(op, "alpha", 1) != 1 else _sum(terms)
            for bias in [self.operand(each, *span, made) for each in present(added)]:
                total += bias * number(op.beta) if getattr(op, "beta", 1) != 1 else bias
            return total

        return [*map(product, spans)]

    def _reduction(self, node: Any, made: Value, spans: Spans) -> list[Row]:
        axes = node.op.reduced_axes(*node.call.inputs)
        need_last_axis(node, axes[0] if axes and len(axes) == 1 else 0, self._rows)
        if axes is None or len(axes) != 1 or self._rows.width(made) != 1:
            raise NoCell(f"its {node.op.name} ({node.name}) is not over the last axis alone")
        data = node.inputs[0]
        return [REDUCTIONS[node.kind](self.whole(data), self._share(node, data))]

    def _share(self, node: Node, data: Value) -> Callable[[], Row]:
        return lambda: self._leaves.numbers(node)(float(self._rows.width(data)), "count")

    def _normalisation(self, node: Any, made: Value, spans: Spans) -> list[Row]:
        (data, *weights), op = node.inputs, node.op
        need_last_axis(node, op.axis, self._rows)
        rows, count = self.whole(data, spans), self._share(node, data)
        if node.kind == "LpNormalization":
            norm = REDUCTIONS[f"ReduceL{op.p}"](rows, count)
            return [(norm == 0.0).where(0.0, row / norm) for row in rows]
        if node.kind in ("Softmax", "LogSoftmax"):
            shifted = [row - _greatest(rows).detached() for row in rows]
            total = _total(powers := [row.through("Exp") for row in shifted])
            return (
                [row / total for row in powers]
                if node.kind == "Softmax"
                else [v - total.through("Log") for v in shifted]
            )
        if node.kind == "LayerNormalization":
            rows = [row - _total(rows) / count() for row in rows]
        scale = 1.0 / (_total([v * v for v in rows]) / count() + self._leaves.numbers(node)(op.epsilon)).through("Sqrt")
        rows = [row * scale for row in rows]
        for combine, weight in zip((operator.mul, operator.add), present(weights), strict=False):
            rows = [combine(row, self.operand(weight, *span, made)) for row, span in zip(rows, spans, strict=True)]
        return rows


def check_readable(node: Node, method: object) -> None:
    """`method` is what would read the node, if anything."""
    if platform := outside_platform(node):
        raise NoCell(f"its {node.op.name} ({node.name}) is to run on {platform}")
    if not method or not node.call:
        raise NoCell(f"its {node.op.name} ({node.name}) has no compiled form within a cell")
    if any(node.outputs[1:]) and node.kind != "Split":
        raise NoCell(f"it uses more than the first output of its {node.op.name} ({node.name})")


def _sum(rows: Sequence[Row]) -> Row:
    return functools.reduce(operator.add, rows)


def _folded(rows: Sequence[Row], op: str, reduction: str) -> Row:
    """Segments of one width are combined first, so that they share one reduction."""

    def combined(each: Sequence[Row]) -> Row:
        return functools.reduce(lambda a, b: a.through(op, b), each)

    widths = dict.fromkeys(row.width for row in rows)
    return combined([combined([row for row in rows if row.width == width]).reduced(reduction) for width in widths])


def _total(rows: Sequence[Row]) -> Row:
    return _folded(rows, "Add", "RowSum")


def _greatest(rows: Sequence[Row]) -> Row:
    return _folded(rows, "Max", "RowMax")


def _norm(rows: Sequence[Row], _: object) -> Row:
    """A row of zeros gets no gradient, where the square root's would be infinite."""
    is_zero = (squares := _total([row * row for row in rows])) == 0.0
    return is_zero.where(0.0, is_zero.where(1.0, squares).through("Sqrt"))


def _log_sum_exp(rows: Sequence[Row], _: object) -> Row:
    top = _greatest(rows).detached()
    shift = (top.through("Abs") < float("inf")).where(top, 0.0)
    return _total([(row - shift).through("Exp") for row in rows]).through("Log") + shift


REDUCTIONS: dict[str, Callable[[Sequence[Row], Callable[[], Row]], Row]] = {
    "ReduceSum": lambda rows, _: _total(rows),
    "ReduceMean": lambda rows, count: _total(rows) / count(),
    "ReduceMax": lambda rows, _: _greatest(rows),
    "ReduceMin": lambda rows, _: -_greatest([-row for row in rows]),
    "ReduceL1": lambda rows, _: _total([row.through("Abs") for row in rows]),
    "ReduceL2": _norm,
    "ReduceSumSquare": lambda rows, _: _total([row * row for row in rows]),
    "ReduceLogSum": lambda rows, _: _total(rows).through("Log"),
    "ReduceLogSumExp": _log_sum_exp,
}
