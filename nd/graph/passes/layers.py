"""Turning a loop whose body is just an LSTM or RNN cell, over the slices of an array, into one layer."""

from __future__ import annotations

from typing import Any

import numpy as np

from nd._core.traits import Iterating, Walk

from ..structure import Builder, Graph, Node, Value
from .cells import Cell, Matcher, shape_of, with_equal_rows
from .loops import Parts, State, is_true

_TO_THE_START = -(2**63)


def recognise_layers(graph: Graph) -> Graph:
    nodes: list[Node] = []
    replaced: dict[Value, Value] = {}
    for node in graph.nodes:
        nodes += (isinstance(node.op, Iterating) and _as_layer(node, replaced)) or [node]
    return Graph(graph.inputs, nodes, graph.outputs).replacing(replaced) if replaced else graph


def _as_layer(node: Node, replaced: dict[Value, Value]) -> list[Node] | None:
    loop = Parts(node)
    if not is_true(loop.starts) or not is_true(loop.goes_on) or not (found := _find_cell(loop, node.subgraphs[0])):
        return None
    layer, cell, states = found
    h, build = states[0], loop.before
    is_stackable = all(each.slice in [state.given for state in states] for each in loop.stacked)
    if not is_stackable or not (x := _time_major(loop, cell.x.rows)):
        return None
    firsts = [state.first for state in states]
    if len({shape_of(value)[0] for value in (cell.x.rows, *firsts)}) > 1:
        x, *firsts = with_equal_rows(build, x, *firsts)
    every = {state.given: Value(f"{node.name}/{state.given.name}") for state in states}
    lasts = [Value(f"{node.name}/last {state.taken.name}") for state in states]
    inputs = [x, cell.x.weights, cell.h0.weights, cell.bias, None, *firsts]
    outputs = [every[h.given], *lasts, *(every[state.given] for state in states[1:])]
    build.add(layer, inputs, outputs, keep_idle_state=True, **cell.activations)
    replaced |= {state.last: last for state, last in zip(states, lasts, strict=True) if state.last}
    for stacked in loop.stacked:
        order = [1, 2]
        order.insert(stacked.walk.axis % 3, 0)
        replaced[stacked.whole] = build.apply(
            "Transpose", _walked(build, every[stacked.slice], stacked.walk), perm=order
        )
    return build.nodes


def _find_cell(loop: Parts, body: Graph) -> tuple[str, Cell, list[State]] | None:
    """The op, the cell and its states, h first. The loop has no others."""
    for h in loop.states if len(loop.states) <= 2 else ():
        others = [state for state in loop.states if state is not h]
        layer = "lstmLayer" if others else "rnnLayer"
        matcher = Matcher(body, layer, ("Tanh", "Relu"))
        cell = matcher.lstm(h.given) if others else matcher.rnn(h.given)
        if cell and cell.x.rows is h.taken:  # nothing else tells x from h₀ if they are equally wide
            cell = cell._replace(x=cell.h0, h0=cell.x)
        if cell and cell.h0.rows is h.taken and all((c.taken, c.given) == (cell.c0, cell.c) for c in others):
            return layer, cell, [h, *others]
    return None


def _time_major(loop: Parts, x: Value) -> Value | None:
    """What `x` is on each trip, along axis 0."""
    build = loop.before
    for scanned in loop.scanned:
        if scanned.slice is x and len({shape_of(s.whole)[s.walk.axis :][:1] for s in loop.scanned}) == 1:
            return _walked(build, _to_front(build, scanned.whole, scanned.walk.axis), scanned.walk)
    gather: Any = loop.producers.get(x)
    if not loop.limit or not gather or gather.kind != "Gather" or gather.inputs[1] is not loop.trip:
        return None
    if not (whole := loop.outside(gather.inputs[0])):
        return None
    rows = _to_front(build, whole, gather.op.axis)
    if loop.limit.spec and loop.limit.spec.values == (shape_of(gather.inputs[0])[gather.op.axis],):
        return rows
    count = build.apply("Cast", build.apply("Reshape", loop.limit, np.zeros(0, np.int64)), to="int64")
    return build.apply("Gather", rows, build.apply("Range", 0, count, 1))


def _to_front(build: Builder, array: Value, axis: int) -> Value:
    return build.apply("Transpose", array, perm=sorted(range(3), key=lambda each: each != axis % 3))


def _walked(build: Builder, rows: Value, walk: Walk) -> Value:
    return build.apply("Slice", rows, [-1], [_TO_THE_START], [0], [-1]) if walk.is_reversed else rows
