"""Cutting the values of a cell into segments, so that every Split, Slice and Concat falls between two.

Each segment then becomes a term of its own, and those ops cost nothing.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from nd._core.traits import Reshaping
from nd.ops.cells.writing import ELEMENTWISE

from ...structure import Node, Value, present
from .rows import NoCell, Rows, across_the_rows, shape_of

MOST_SEGMENTS = 64

WINDOWS = ("Split", "Slice", "Gather")
NORMALISATIONS = ("Softmax", "LogSoftmax", "LayerNormalization", "RMSNormalization", "LpNormalization")


class Segments:
    def __init__(self, nodes: Sequence[Node], rows: Rows, states: Iterable[tuple[Value, Value]], outside: Any) -> None:
        """A value that is `outside` is cut anew for each use, so it passes no cut on."""
        self._rows, self._cuts = rows, defaultdict[Value, set[int]](set)
        self.uniform = {node.outputs[0] for node in nodes if node.kind == "Expand" and _is_one_column(node.inputs[0])}
        """The values that repeat one column. They stay whole, and pass no cut on either."""
        links = [(a, b, 0) for a, b in states] + [link for node in nodes for link in self._links(node)]
        waiting, neighbours = [], defaultdict(list)
        for part, whole, start in links:
            if whole in outside or whole in self.uniform:
                continue
            waiting += [(whole, start), (whole, start + rows.width(part))]
            if part not in outside and part not in self.uniform:
                neighbours[part].append((whole, start))
                neighbours[whole].append((part, -start))
        while waiting:
            value, cut = waiting.pop()
            if 0 < cut < rows.width(value) and cut not in self._cuts[value]:
                self._cuts[value].add(cut)
                if len(self._cuts[value]) >= MOST_SEGMENTS:
                    raise NoCell(f"{value.name} is cut into more than {MOST_SEGMENTS} parts, as by a shift of units")
                waiting += [(other, cut + shift) for other, shift in neighbours[value]]

    def __call__(self, value: Value) -> list[tuple[int, int]]:
        """The start and the stop of each."""
        return list(itertools.pairwise([0, *sorted(self._cuts[value]), self._rows.width(value)]))

    def _links(self, node: Any) -> Iterator[tuple[Value, Value, int]]:
        """Each says that one value lines up with the columns of another from some start on."""
        made = present(node.outputs)
        if node.kind in WINDOWS:
            yield from ((part, node.inputs[0], window_start(node, part, self._rows)) for part in made)
        elif node.kind == "Concat":
            need_last_axis(node, node.op.axis, self._rows)
            starts = itertools.accumulate(map(self._rows.width, node.inputs), initial=0)
            yield from ((part, made[0], start) for part, start in zip(node.inputs, starts, strict=False))
        elif node.kind in (*ELEMENTWISE, *NORMALISATIONS, "Cast", "Expand", "Gemm") or isinstance(node.op, Reshaping):
            operands = present(node.inputs[2:] if node.kind == "Gemm" else data_of(node))
            is_wide = self._rows.width(made[0]) > 1
            yield from (
                (each, made[0], 0) for each in operands if is_wide and _has_features_of(each, made[0], self._rows)
            )


def _is_one_column(value: Any) -> bool:
    return shape_of(value)[-1:] in ((), (1,))


def _has_features_of(operand: Value, result: Value, rows: Rows) -> bool:
    return shape_of(operand)[-1:] == shape_of(result)[-1:] and not rows.is_column(operand)


def data_of(node: Node) -> list[Value | None]:
    """The inputs whose elements the node computes with."""
    if node.kind == "ConstantOfShape":
        return []
    is_unary = node.kind in (*WINDOWS, "Expand", "CastLike") or isinstance(node.op, Reshaping)
    return list(node.inputs[:1] if is_unary or (node.kind or "").startswith("Reduce") else node.inputs)


def need_last_axis(node: Any, axis: int, rows: Rows) -> None:
    data = node.inputs[0]
    if not (rank := len(shape_of(data))) or axis % rank != rank - 1 or (rows.is_column(data) and rows.shape):
        raise across_the_rows(node)


def check_constant_window(node: Node) -> None:
    if any(each.data is None for each in present(node.inputs[1:])):
        raise NoCell(f"its {node.op.name} ({node.name}) picks by a value that is computed")


def window_start(node: Any, part: Value, rows: Rows) -> int:
    """The column of its input at which an output of a Split, a Slice or a Gather starts."""
    data, *others = node.inputs
    check_constant_window(node)
    if node.kind == "Slice":
        *leading, columns, _ = node.op.index(*node.call.inputs)
        need_last_axis(node, -1 if shape_of(part)[:-1] == shape_of(data)[:-1] else 0, rows)
        if any(each.step not in (None, 1) for each in (*leading, columns)):
            raise NoCell(f"its Slice ({node.name}) has a step other than 1")
        start: int = columns.indices(rows.width(data))[0]
        return start
    need_last_axis(node, node.op.axis, rows)
    if node.kind == "Split":
        return sum(int(spec.shape[-1]) for spec in node.op.infer(*node.call.inputs)[: node.outputs.index(part)])
    indices, width = others[0].data, rows.width(data)
    if indices.shape not in ((), (1,)) or not -width <= indices.item() < width:
        raise NoCell(f"its Gather ({node.name}) picks more than one column, or one that is not there")
    return int(indices.item() % width)
