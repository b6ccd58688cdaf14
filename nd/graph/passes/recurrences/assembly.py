"""The nodes that take the place of one loop."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from nd.errors import Error
from nd.ops.cells.numbering import numbered
from nd.ops.cells.scanning import CellScan, Form, Part
from nd.ops.cells.step import ONE
from nd.shapes.symint import is_symbolic

from ...structure import Builder, Graph, Node, Value
from ..folding import fold
from ..loops import Parts, is_true
from .leaves import Leaves, label
from .needs import Masking, find_masking, needed_nodes, results_of
from .outside import Outside
from .reading import Reader
from .rows import NoCell, Rows, shape_of
from .segments import Segments


def as_cell_scan(node: Node, graph: Graph, replaced: dict[Value, Value]) -> list[Node]:
    """The nodes. `replaced` gets the value that stands for each of the loop's outputs."""
    loop = Parts(attrs.evolve(node, subgraphs=(_folded_body(node),)))
    if not is_true(loop.starts) or not is_true(loop.goes_on) or not (loop.limit or loop.scanned):
        raise NoCell("the data decides how many steps it takes")
    if not loop.states:
        raise NoCell("it has no state")
    masking = find_masking(loop, graph)
    widest = max(loop.states, key=lambda state: len(shape_of(state.taken)))
    shape = shape_of(widest.taken)
    for rows in dict.fromkeys([len(shape[:-1]), len(shape)]):  # a state may have no axis of features
        with contextlib.suppress(NoCell):
            own = masking if rows == 1 else Masking()
            return _Fusion(node, loop, Rows(shape[:rows]), widest.first, own).nodes(replaced)
    if any(shape_of(state.given) != shape_of(state.taken) for state in loop.states):
        raise NoCell("a state changes its shape")
    return _by_flattening(node, loop, masking, replaced)


def _by_flattening(node: Node, loop: Parts, masking: Masking, replaced: dict[Value, Value]) -> list[Node]:
    from .flattening import flattened  # few cells need it

    flat, made = flattened(node.name, loop, masking), dict[Value, Value]()
    loop = Parts(attrs.evolve(flat.node, subgraphs=(_folded_body(flat.node),)))
    first = loop.states[0].first
    nodes = _Fusion(flat.node, loop, Rows(shape_of(first)[:1]), first, Masking(masking.lengths)).nodes(made)
    replaced |= flat.outputs
    return [*flat.before, *nodes, *Graph((), flat.after, ()).replacing(made).nodes]


def _folded_body(node: Node) -> Graph:
    """A plan leaves a body as it was, so it is inferred here for the Specs that the node has."""
    op: Any = node.op
    specs: Any = [value and value.spec for value in node.inputs]
    taken = [*op.subgraph_inputs(*specs[: op.own_inputs]), *specs[op.own_inputs :]]
    if not all(taken):
        raise NoCell("the rank of one of its inputs is not known")
    try:
        return fold(node.subgraphs[0], taken, for_plan=any(is_symbolic(*spec.shape) for spec in taken))
    except Error as error:
        raise NoCell(f"its body cannot take these inputs: {error}") from None


class _Fusion:
    def __init__(self, node: Node, loop: Parts, rows: Rows, model: Any, masking: Masking) -> None:
        self._name, self._loop, self._rows, self._build = node.name, loop, rows, Builder(node.name)
        if model.spec.dtype not in (np.float32, np.float64):
            raise NoCell(f"its state is {model.spec.dtype}, and not float32 or float64")
        self._outside = Outside(loop, self._build)
        self._leaves = Leaves(self._outside, rows, model, model.spec.dtype)
        self._stacked = [each for each in loop.stacked if each.whole]
        self._results = results_of(loop)
        for value in (*(state.taken for state in loop.states), *self._results):
            if not value.spec or value.spec.dtype != model.spec.dtype or not rows.has_all(value):
                raise NoCell(f"{value.name} is {value.spec}, and not rows like those of the state, {model.spec}")
        if any(shape_of(state.given) != shape_of(state.taken) for state in loop.states):
            raise NoCell("a state changes its shape")
        self._masking = masking

    def nodes(self, replaced: dict[Value, Value]) -> list[Node]:
        loop, leaves, body = self._loop, self._leaves, needed_nodes(self._loop, self._outside, self._masking)
        segments = Segments(body, self._rows, [(state.given, state.taken) for state in loop.states], self._outside)
        reader, firsts = Reader(leaves, segments, self._masking), list[Part]()
        for state in loop.states:
            source = leaves.first(state.first, self._rows.width(state.taken))
            for span in segments(state.taken):
                reader.terms[state.taken, span[0]] = leaves.writer.leaf("State", len(firsts), label(*span))
                firsts.append(Part(source, *span))
        for node in body:
            reader.read(node)
        cuts = [*(segments(state.taken) for state in loop.states), *(segments(each.slice) for each in self._stacked)]
        parts = [Part(at, *span) for at, spans in enumerate(cuts) for span in spans]
        rows = [row for value, spans in zip(self._results, cuts, strict=True) for row in reader.whole(value, spans)]
        step, labels, inputs, vectors, matrices = numbered(leaves.writer, rows[: len(firsts)], rows[len(firsts) :])
        if not any("T" in form.shape for form in leaves.forms):
            leaves.add(self._outside.every(loop.trip), Form("int64", ("T",)))
        shapes = [("B",)] * len(loop.states) + [("T", "B")] * len(self._stacked)
        op = CellScan(
            step=step,
            widths=tuple([1 if each == ONE else each for each in labels]),
            is_reversed=self._outside.is_reversed,
            takes=tuple(leaves.forms),
            gives=tuple([Form(leaves.dtype.name, (*each, own[-1][1])) for each, own in zip(shapes, cuts, strict=True)]),
            inputs=inputs,
            firsts=tuple(firsts),
            vectors=vectors,
            matrices=tuple([(blocks[0].kind, tuple([block.source for block in blocks])) for blocks in matrices]),  # type: ignore[misc]
            lasts=tuple(parts[: len(firsts)]),
            outputs=tuple(parts[len(firsts) :]),
        )
        wanted: list[Any] = [*(state.last for state in loop.states), *(each.whole for each in self._stacked)]
        made = tuple([value and Value(value.name) for value in wanted])
        lengths = self._masking.lengths and self._build.apply("Cast", self._masking.lengths, to="int64")
        self._build.nodes.append(Node(self._name, op, (lengths, *leaves.arrays), made))
        replaced |= {
            old: self._restored(at, new) for at, (old, new) in enumerate(zip(wanted, made, strict=True)) if new
        }
        return self._build.nodes

    def _restored(self, at: int, made: Value) -> Value:
        """An output of the CellScan in the shape that the loop gave it."""
        build, result, count = self._build, self._results[at], len(self._loop.states)
        if len(self._rows.shape) != 1 or self._rows.is_column(result):
            sizes: Sequence[Any] = [
                *([build.apply("Shape", made, end=1)] if at >= count else []),
                self._leaves.sizes_of_rows(),
                *([] if self._rows.is_column(result) else [[self._rows.width(result)]]),
            ]
            made = build.apply("Reshape", made, build.apply("Concat", *sizes, axis=0), allowzero=True)
        return made if at < count else self._outside.as_stacked(build, made, self._stacked[at - count])
