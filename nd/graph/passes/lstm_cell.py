"""Turning an LSTM cell that is written out as products and gates into one step of lstmLayer."""

from __future__ import annotations

from typing import Any

from ..structure import Builder, Graph, Node, Value, present
from .cells import Matcher, shape_of, with_equal_rows


def recognise_lstm_cells(graph: Graph) -> Graph:
    matcher = Matcher(graph)
    place = {value: at for at, node in enumerate(graph.nodes) for value in present(node.outputs)}
    steps: dict[int, list[Node]] = {}
    replaced: dict[Value, Value] = {}
    for node in graph.nodes:
        if (h := node.outputs[0]) and (cell := matcher.lstm(h)) and cell.c and cell.c not in replaced:
            replaced |= {h: Value(h.name), cell.c: Value(cell.c.name)}
            steps[place[cell.c]] = _step(node.name, cell, replaced[h], replaced[cell.c])
    if not steps:
        return graph
    nodes = [each for at, node in enumerate(graph.nodes) for each in (node, *steps.get(at, ()))]
    return Graph(graph.inputs, nodes, graph.outputs).replacing(replaced)


def _step(name: str, cell: Any, h: Value, c: Value) -> list[Node]:
    build = Builder(name)
    x, h0, c0 = cell.x.rows, cell.h0.rows, cell.c0
    if len({shape_of(value)[0] for value in (x, h0, c0)}) > 1:
        x, h0, c0 = with_equal_rows(build, x, h0, c0)
    inputs = [build.apply("Unsqueeze", x, [0]), cell.x.weights, cell.h0.weights, cell.bias, None, h0, c0]
    build.add("lstmLayer", inputs, [None, h, c], **cell.activations)
    return build.nodes
