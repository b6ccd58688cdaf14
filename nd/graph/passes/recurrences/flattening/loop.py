"""The flat loop that stands for another, and the choice of the axis that counts rows."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from nd._core.traits import Walk
from nd.ops.control import Scan
from nd.shapes import Expr, Spec

from ....structure import Builder, Graph, Node, Value, constant
from ...folding import fold_new_nodes
from ...loops import Parts
from ..needs import Masking, needed_nodes, results_of
from ..outside import Outside
from ..rows import NoCell, check_dtype, shape_of
from .columns import Columns, Table
from .edges import Edges
from .nodes import Flattener


class FlatLoop(NamedTuple):
    before: list[Node]
    node: Node
    after: list[Node]
    outputs: dict[Value, Value]
    """What stands for each output of the original loop."""


def flattened(name: str, loop: Parts, masking: Masking) -> FlatLoop:
    floats = [state for state in loop.states if state.taken.spec and state.taken.spec.dtype.kind == "f"]
    model = max(floats or loop.states, key=lambda state: len(shape_of(state.taken)))
    shapes = [tuple([size for size in shape_of(state.taken) if size != 1]) for state in loop.states]
    reasons = []
    for axis in _axes_of_rows(loop, shape_of(model.taken), masking):
        found = []
        for swapped in dict.fromkeys([(), _matrices(shapes, None if axis is None else shape_of(model.taken)[axis])]):
            try:
                found.append(_flattened(name, loop, masking, model.first, axis, swapped))
            except NoCell as reason:
                reasons.append(reason)
        if found:
            return min(found, key=lambda each: len(each.node.subgraphs[0].nodes))
    raise reasons[0]


def _axes_of_rows(loop: Parts, shape: tuple[Any, ...], masking: Masking) -> list[int | None]:
    """The axes of the widest state that may count rows, the likeliest first. None stands for a single row."""
    slices = [shape_of(each.slice) for each in loop.scanned]
    axes = [axis for axis, size in enumerate(shape) if any(size in each for each in slices)]
    axes.sort(key=lambda axis: not any(each[:1] == (shape[axis],) for each in slices))
    axes = [0] if shape and (masking.lengths or not axes) else axes
    found: list[int | None] = [None if shape[axis] == 1 else axis for axis in axes]
    has_no_batch = not masking.lengths and all(len(each) < 2 for each in slices)
    return [*dict.fromkeys([*found, None] if has_no_batch or not found else found)]


def _matrices(shapes: list[tuple[Any, ...]], rows: Any) -> tuple[tuple[int, ...], ...]:
    """One row's part of each state that has more axes than one."""
    parts = [(*each[: each.index(rows)], *each[each.index(rows) + 1 :]) if rows in each else each for each in shapes]
    return tuple([tuple(map(int, each)) for each in parts if len(each) > 1 and Expr not in map(type, each)])


def _flattened(
    name: str, loop: Parts, masking: Masking, model: Any, axis: int | None, swapped: Collection[tuple[int, ...]]
) -> FlatLoop:
    outside, table, after = Outside(loop, Builder(name)), Table(name, swapped), Builder(name)
    edges, dtype = Edges(outside, table, model, axis), model.spec.dtype
    flattener, firsts, taken = Flattener(table, edges, masking), [], []
    for state in loop.states:
        check_dtype(state.taken, dtype)
        shape = edges.row_shape(state.taken, own := edges.likely_axis(state.taken))
        first = edges.flat(_cast(outside.build, state.first, state.taken, dtype), shape, own)
        firsts.append(edges.for_all_rows(first) if own is None else first)
        taken.append(matrix := Value(state.taken.name))
        matrix = table.build.apply("Cast", matrix, to=bool) if _is_bool(state.taken) else matrix
        flattener.values[state.taken] = Columns(table.add(matrix, shape, table.stored_order(shape)), own)
    for node in needed_nodes(loop, outside, masking):
        flattener.write(node)

    stacked, count = [each for each in loop.stacked if each.whole], len(loop.states)
    wanted: list[Any] = [*(state.last for state in loop.states), *(each.whole for each in stacked)]
    results, made, outputs = [], [old and Value(old.name) for old in wanted], {}
    for at, (result, old, new) in enumerate(zip(results_of(loop), wanted, made, strict=True)):
        check_dtype(result, dtype)
        numbers, own = columns = flattener.of(result)
        entering = flattener.values[loop.states[at].taken] if at < count else columns
        if (numbers.shape, own) != (entering.numbers.shape, entering.axis) or (masking.lengths and own != axis):
            raise NoCell(f"{result.name} has its rows on another axis than the state")
        order = table.stored_order(numbers.shape) if at < count else table.best_order([numbers])
        results.append(_cast(table.build, table.take(numbers.transpose(order)), result, dtype))
        if old:
            new = edges.whole(after, new, columns, order, has_time=at >= count)
            new = after.apply("Cast", new, to=bool) if _is_bool(result) else new
            outputs[old] = new if at < count else outside.as_stacked(after, new, stacked[at - count])

    scanned, walk = edges.scanned or {Value("trip"): outside.every(loop.trip)}, Walk(0, outside.is_reversed)
    before = fold_new_nodes(Graph((), outside.build.nodes, (*firsts, *scanned.values(), *edges.outer.values())))
    inner, always = (*taken, *scanned, *edges.outer), constant("true", np.array(True))
    outer = [*zip(inner, before.outputs, strict=True)][count + len(scanned) :]
    body = Graph((Value("trip", Spec("int64", ())), *inner), table.build.nodes, (always, *results))
    body = body.replacing({value: array for value, array in outer if array.data is not None})
    op = Scan(states=count, scanned=(walk,) * len(scanned), stacked=(walk,) * len(stacked))
    node = Node(name, op, (None, always, *before.outputs), tuple(made), None, (body,))
    return FlatLoop([*before.nodes], node, after.nodes, outputs)


def _is_bool(value: Any) -> bool:
    return bool(value.spec.dtype == bool)


def _cast(build: Builder, array: Value, like: Value, dtype: np.dtype[Any]) -> Value:
    """A cell carries truth values as floats."""
    return build.apply("Cast", array, to=dtype) if _is_bool(like) else array
