"""Making the models that run one chunk of a sequence, and finding where their arrays have their rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import attrs

from nd.errors import Error, UnsupportedError
from nd.shapes import Expr, Size, Spec, substitute, symbol

from ..structure import Builder, Graph, Value
from ..transforms.batching import batched
from ..transforms.streaming import Chunked, chunked
from .rows import Axes, lone_row_axis

if TYPE_CHECKING:
    from ..model import Model

ROWS, STEPS = symbol("rows"), symbol("steps")
_MOST_LAYOUTS = 8


@attrs.frozen(eq=False)
class Layout:
    """All that streams of one model, with the same `time` and `state`, can share."""

    chunked: Chunked
    steady: Model
    at_edges: Model
    specs: Mapping[str, Spec | None]
    """Of the model's inputs and then the states, for a chunk of any number of rows."""
    axes: Axes
    output_axes: Axes
    is_one_by_one: bool = False
    """Whether the steady model takes a single row at a time."""
    edges_one_by_one: bool = False
    why_no_rows: str | None = None


def layout_of(model: Model, time: Mapping[str, int], sources: Mapping[str, str]) -> Layout:
    """Streams that are made alike share their models, and so their plans."""
    key = *time.items(), None, *sources.items()
    layout: Layout = model._layouts.get(key) or _lay_out(model, time, sources)
    model._layouts = dict([*model._layouts.items(), (key, layout)][-_MOST_LAYOUTS:])
    return layout


def _lay_out(model: Model, time: Mapping[str, int], sources: Mapping[str, str]) -> Layout:
    """Unless the model and every state have an axis for rows, graphs are made for one, and batched if they can be."""
    axes = _row_axes(model.inputs, time, sources)
    maker = _Maker(model, time, sources, axes)
    if rowless := [name for name in (*time, *sources) if axes[name] is None]:
        name, expected = rowless[0], "expected an axis for the rows, of free size or of size 1"
        return maker.without_rows(f"{name} is {model.inputs[name]}, {expected}")
    declared: Any = model.inputs
    if any(declared[name].shape[axes[name]] == 1 for name in (*time, *sources)):
        return maker.from_one_row(None)
    try:
        made = maker.chunked(ROWS)
    except UnsupportedError as refusal:  # as for a node that must know whether there is just one row
        try:
            return maker.from_one_row(None)
        except UnsupportedError:
            raise refusal from None
    outputs = [_axis_of_rows(spec) for spec in made.outputs]
    if made.mixes_rows or any(timing and axis is None for timing, axis in zip(made.timings, outputs, strict=True)):
        return maker.without_rows("the model mixes its rows, so they cannot come and go")
    states = [_axis_of_rows(state.spec) for state in made.states]
    return maker.from_one_row(outputs) if None in states else maker.layout(made, states, outputs)


def _axis_of_rows(spec: Spec | None) -> int | None:
    sizes = spec.shape if spec else ()
    axes = [axis for axis, size in enumerate(sizes) if isinstance(size, Expr) and ROWS.symbols <= size.symbols]
    return axes[0] if len(axes) == 1 and sizes[axes[0]] == ROWS else None


def _row_axes(declared: Mapping[str, Any], time: Mapping[str, int], sources: Mapping[str, str]) -> Axes:
    """In an input with time, the rows are the first other axis. Other inputs follow by name, or else by place."""
    axes: dict[str, int | None] = {}
    for name, axis in time.items():
        first, shape = int(axis == 0), declared[name].shape
        axes[name] = first if first < len(shape) and (shape[first] == 1 or isinstance(shape[first], Expr)) else None
    sizes = {declared[name].shape[axis] for name, axis in axes.items() if axis is not None}
    for name, spec in declared.items():
        if name not in time:
            free = [axis for axis, size in enumerate(spec.shape if spec else ()) if isinstance(size, Expr)]
            named = [axis for axis in free if spec.shape[axis] in sizes]
            found = named or (free if len(free) == 1 else [] if name in sources else [a for a in free if not a])
            axes[name] = found[0] if found else lone_row_axis(spec) if 1 in sizes else None
    return {name: axes[name] for name in declared}


@attrs.frozen
class _Maker:
    model: Model
    time: Mapping[str, int]
    sources: Mapping[str, str]
    axes: Axes

    def specs(self, rows: Size) -> dict[str, Spec | None]:
        def renamed(name: str, axis: int, size: Size) -> Size | str:
            if axis == self.time.get(name):
                return STEPS
            return rows if axis == self.axes[name] else f"{name}_{axis}" if size in (ROWS, STEPS) else size

        return {
            name: spec and Spec(spec.dtype, [renamed(name, axis, size) for axis, size in enumerate(spec.shape)])
            for name, spec in self.model.inputs.items()
        }

    def chunked(self, rows: Size) -> Chunked:
        inputs, outputs = list(self.model.inputs), list(self.model.outputs)
        time = {inputs.index(name): axis for name, axis in self.time.items()}
        fed_back = {inputs.index(name): outputs.index(output) for name, output in self.sources.items()}
        return chunked(self.model._graph, list(self.specs(rows).values()), time, fed_back, rows)

    def without_rows(self, reason: str) -> Layout:
        maker = attrs.evolve(self, axes=dict.fromkeys(self.axes))
        made = maker.chunked(1)
        layout = maker.layout(made, [None] * len(made.states), [None] * len(made.outputs))
        return attrs.evolve(layout, why_no_rows=reason)

    def from_one_row(self, outputs: list[int | None] | None) -> Layout:
        made, wanted = self.chunked(1), outputs
        if outputs is None:
            pairs = zip(self.model.outputs, made.outputs, made.timings, strict=True)
            found = {name: lone_row_axis(spec, timing.axis if timing else None) for name, spec, timing in pairs}
            found |= {output: self.axes[name] for name, output in self.sources.items()}
            if rowless := [name for name, axis in found.items() if axis is None]:
                return self.without_rows(f"the output {rowless[0]} has no axis of size 1 for the rows")
            outputs = list(found.values())
        first, count = len(self.axes), len(made.states)
        steady, at_edges = (_with_row_axis(graph, first, count) for graph in (made.steady, made.at_edges))
        made = attrs.evolve(made, steady=steady, at_edges=at_edges, states=steady.inputs[first : first + count])
        try:
            made, outputs = self.batched(made, wanted)
        except Error:
            return attrs.evolve(self.layout(made, [0] * count, outputs), is_one_by_one=True, edges_one_by_one=True)
        return attrs.evolve(self.layout(made, [0] * count, outputs), edges_one_by_one=True)

    def batched(self, made: Chunked, outputs: list[int | None] | None) -> tuple[Chunked, list[int | None]]:
        """With a steady graph for any number of rows, and the axes that its outputs have them on."""
        fed_back = {output: self.axes[name] for name, output in self.sources.items()}
        wanted = outputs or [fed_back.get(name) for name in self.model.outputs]
        steps = {str(STEPS): made.period * (symbol("periods") + 1)}  # so that inference can tell every size
        declared: Any = [value.spec for value in made.steady.inputs]
        specs = [Spec(spec.dtype, [substitute(size, steps) for size in spec.shape]) for spec in declared]
        states = [0] * len(made.states)
        axes = [*self.axes.values(), *states, *[None] * made.counts_steps]
        steady, found = batched(made.steady, specs, axes, [*wanted, *states], ROWS)
        return attrs.evolve(made, steady=steady), [*found[: len(wanted)]]

    def layout(self, made: Chunked, states: list[int | None], outputs: list[int | None]) -> Layout:
        model, specs, axes = self.model, self.specs(ROWS), dict(self.axes)
        for state, axis in zip(made.states, states, strict=True):
            spec: Any = state.spec
            specs[state.name] = Spec(spec.dtype, [ROWS if at == axis else size for at, size in enumerate(spec.shape)])
            axes[state.name] = axis
        names = [*model.outputs, *(f"next {state.name}" for state in made.states)]
        steady, at_edges = (type(model)(graph, names) for graph in (made.steady, made.at_edges))
        return Layout(made, steady, at_edges, specs, axes, dict(zip(model.outputs, outputs, strict=True)))


def _with_row_axis(graph: Graph, first: int, count: int) -> Graph:
    """The graph with a leading axis of size 1 on each state, along which the stream stacks its rows."""
    before, after, split = Builder("rows"), Builder("rows"), len(graph.outputs) - count
    inputs: list[Any] = list(graph.inputs)
    for at, state in enumerate(inputs[first : first + count], first):
        inputs[at] = Value(state.name, Spec(state.spec.dtype, (1, *state.spec.shape)))
        before.add("Squeeze", [inputs[at], [0]], [state])
    outputs = *graph.outputs[:split], *(after.apply("Unsqueeze", state, [0]) for state in graph.outputs[split:])
    return Graph(tuple(inputs), [*before.nodes, *graph.nodes, *after.nodes], outputs)
