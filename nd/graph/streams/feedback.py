"""Feeding outputs back as inputs, for a model that exposes all its state."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from nd._core.declaration import input_names
from nd._core.limits import check_fit
from nd.errors import ArgumentError, DTypeError, Error, ShapeError, blaming, suggest
from nd.ops.tensor.rules import replaced
from nd.shapes import Spec, provably_differ, show_shape

from ..structure import Graph, Node
from .rows import Slot, State, lone_row_axis, merged, taken

if TYPE_CHECKING:
    from ..model import Model


def keeping_idle_state(graph: Graph) -> Graph:
    """The graph with layers that leave the state of a row of length 0 alone. Their default would wipe it."""

    def change(node: Node) -> Node:
        op: Any = node.op
        node = node.with_subgraphs(keeping_idle_state)
        return attrs.evolve(node, op=attrs.evolve(op, keep_idle_state=True)) if hasattr(op, "keep_idle_state") else node

    return Graph(graph.inputs, map(change, graph.nodes), graph.outputs)


def may_leave_rows_idle(graph: Graph) -> bool:
    """Whether a layer is given lengths. If none is, `keeping_idle_state` changes no result."""
    layers = (node for node in graph.all_nodes() if hasattr(node.op, "keep_idle_state"))
    named = (dict(itertools.zip_longest(input_names(type(node.op)), node.inputs)) for node in layers)
    return any(inputs.get("seqLen", True) for inputs in named)


class Feedback:
    """A `Stepper`. `sources` has the output for each input that is fed back."""

    delay = 0

    def __init__(self, model: Model, sources: Mapping[str, str], initial: Mapping[str, Any]) -> None:
        self._model, self._sources = model, dict(sources)
        self.slots = {name: fed_back(model, name, output, initial.get(name)) for name, output in sources.items()}
        self.chunk_specs = {name: spec for name, spec in model.inputs.items() if name not in sources}
        self._unbroadcast: set[object] = set()  # which sizes were 1, in the chunks that were found to fit
        self._tried: tuple[object, int] = None, 0  # the shapes of the last first chunk, and its rows
        self._lone: dict[str, int | None] = {}
        """Where the chunk and the outputs have their row, if the model takes just one at a time."""
        self._lone_outputs = {name: lone_row_axis(spec) for name, spec in model.outputs.items()}
        if all(spec and spec.is_concrete for name, spec in model.inputs.items() if name in sources):
            self._take_rows_one_by_one()
        rowless = [f"{name} is {model.inputs[name]}" for name, slot in self.slots.items() if slot.axis is None]
        self.why_no_rows = f"{rowless[0]}, expected one axis of free size for the rows" if rowless else None

    def unstarted(self) -> State:
        is_fixed = self._lone or all(slot.axis is None for slot in self.slots.values())
        return {name: slot.start for name, slot in self.slots.items() if is_fixed}

    def first_rows(self, inputs: Mapping[str, Any]) -> int:
        """Files often leave axes unnamed, so the sizes of the chunk are tried in turn."""
        model = self._model
        if self._lone:
            return self._lone_rows({name: model._read_one(name, inputs[name]) for name in self.chunk_specs})
        if all(slot.axis is None for slot in self.slots.values()):
            return 1
        if model._planner.is_prepared and (found := self._rows_by_trial(inputs)) is not None:
            return found
        known = model._match(inputs)
        named = [spec.shape[s.axis] for n, s in self.slots.items() if s.axis is not None and (spec := known[n])]
        tried = [size for name in self.chunk_specs if (spec := known[name]) for size in spec.sizes]
        refusals: list[Error] = []
        for rows in dict.fromkeys([size for size in named if isinstance(size, int)] or [*tried, 1]):
            state = {name: slot.new_rows(rows) for name, slot in self.slots.items()}
            try:
                self._check_fit(state, model.infer({**inputs, **state}))
            except Error as refusal:
                refusals.append(refusal)
            else:
                return rows
        raise refusals[0]

    def run(self, inputs: Mapping[str, Any], state: State) -> tuple[dict[str, Any], State, None]:
        try:
            name, slot = next(iter(self.slots.items()))
            if self._lone and (rows := state[name].shape[slot.axis or 0]) != 1:
                return *self._one_by_one(inputs, state, rows), None
            return *self._together(inputs, state), None
        except ShapeError as error:
            held = ", ".join(f"{name} {show_shape(array.shape)}" for name, array in state.items())
            raise ShapeError(f"{error}\n  the stream holds {held}; join and leave change its rows") from None

    def flush(self, state: State) -> tuple[dict[str, Any], None]:
        return {}, None

    def prepare(self, inputs: Mapping[str, Any]) -> None:
        given = {name: self._one_row(name, each) for name, each in inputs.items()} if self._lone else inputs
        starts = {name: slot.start for name, slot in self.slots.items() if slot.axis is None}
        self._model.prepare({**given, **starts})

    def checked(self, state: Mapping[str, Any]) -> State:
        arrays = {name: self._model._read_one(name, array).copy() for name, array in state.items()}
        self._model._match({name: self._one_row(name, array) for name, array in arrays.items()})
        return arrays

    def __repr__(self) -> str:
        return ", ".join(f"{output} -> {name}" for name, output in self._sources.items())

    def _take_rows_one_by_one(self) -> None:
        """A model of fixed shapes serves many rows if all that it takes and gives has an axis of size 1 for them."""
        inputs = self._model.inputs
        axes = {name: lone_row_axis(spec) if spec and spec.ndim > 1 else None for name, spec in inputs.items()}
        has_rows = any(axes[name] is not None for name in self.chunk_specs)
        if has_rows and None not in [*self._lone_outputs.values(), *(axes[name] for name in self.slots)]:
            self.slots = {name: Slot(axes[name], slot.start) for name, slot in self.slots.items()}
            self._lone = axes
            self._lone_outputs |= {output: axes[name] for name, output in self._sources.items()}

    def _one_row(self, name: str, given: Any) -> Any:
        """An array or a Spec as the model takes it."""
        given, axis = given if isinstance(given, Spec) else self._model._read_one(name, given), self._lone.get(name)
        if axis is None or axis >= given.ndim:
            return given
        return Spec(given.dtype, replaced(given.shape, axis, 1))

    def _rows_by_trial(self, inputs: Mapping[str, Any]) -> int | None:
        """A run of a plan that is there takes far less time than inference."""
        model, chunk = self._model, {name: self._model._read_one(name, inputs[name]) for name in self.chunk_specs}
        if (shapes := [array.shape for array in chunk.values()]) == self._tried[0]:
            return self._tried[1]
        for rows in dict.fromkeys(size for shape in shapes for size in shape):
            arrays = chunk | {name: slot.new_rows(rows) for name, slot in self.slots.items()}
            if made := model._planner.run_planned(tuple([np.asarray(x, order="C") for x in model._in_order(arrays)])):
                outputs = dict(zip(model._output_names, made, strict=True))
                if all(outputs[output].shape == arrays[name].shape for name, output in self._sources.items()):
                    self._tried = shapes, rows
                    return int(rows)
        return None

    def _lone_rows(self, chunk: State) -> int:
        axes = {name: axis for name in chunk if (axis := self._lone[name]) is not None}
        if any(axis >= chunk[name].ndim for name, axis in axes.items()):
            self._model._match(chunk)
        rows = {name: chunk[name].shape[axis] for name, axis in axes.items()}
        if len(set(rows.values())) > 1:
            raise ShapeError(f"the numbers of rows are {rows}, expected one number")
        return int(max(rows.values()))

    def _one_by_one(self, inputs: Mapping[str, Any], state: State, rows: int) -> tuple[dict[str, Any], State]:
        chunk = {name: self._model._read_one(name, inputs[name]) for name in self.chunk_specs}
        if (given := self._lone_rows(chunk)) != rows or not rows:
            raise ShapeError(f"the chunk has {given} rows, expected {rows or 'at least one'}")
        groups = [[row] for row in range(rows)]
        parts = [self._model.run(taken(chunk | state, self._lone, group)) for group in groups]
        outputs = merged(parts, self._lone_outputs, groups)
        return outputs, {name: outputs[output].copy() for name, output in self._sources.items()}

    def _together(self, inputs: Mapping[str, Any], state: State) -> tuple[dict[str, Any], State]:
        outputs = self._model.run({**inputs, **state})
        after = {}
        for name, output in self._sources.items():
            new, old, axis = np.array(outputs[output]), state[name], self.slots[name].axis
            if new.shape != old.shape or new.dtype != old.dtype:
                raise _misfit(name, Spec(old.dtype, old.shape), output, Spec(new.dtype, new.shape))
            if axis is not None and old.shape[axis] != 1:
                self._refuse_broadcast(inputs, state, old.shape[axis])
            after[name] = new
        return outputs, after

    def _refuse_broadcast(self, inputs: Mapping[str, Any], state: State, rows: int) -> None:
        """A file with unnamed axes would feed a chunk of one row to every row. Alone, that chunk implies one row."""
        shapes = [np.shape(inputs[name]) for name in self.chunk_specs]
        if (ones := tuple([tuple([size == 1 for size in shape]) for shape in shapes])) in self._unbroadcast:
            return
        declared = self._model.inputs
        names = {declared[name].shape[slot.axis] for name, slot in self.slots.items() if slot.axis is not None}  # type: ignore[union-attr]
        for name, shape in zip(self.chunk_specs, shapes, strict=True):
            sizes = list(zip(spec.shape if (spec := declared[name]) else [None] * len(shape), shape, strict=True))
            has_rows = any(own in names and size == rows for own, size in sizes)
            if not has_rows and any(own != 1 and size == 1 for own, size in sizes):
                self._check_fit(state, self._model.infer(inputs))
        self._unbroadcast.add(ones)

    def _check_fit(self, state: State, outputs: Mapping[str, Spec | None]) -> None:
        for name, output in self._sources.items():
            spec = Spec(state[name].dtype, state[name].shape)
            if not _may_fit(spec, outputs[output]):
                raise _misfit(name, spec, output, outputs[output])


def fed_back(model: Model, name: str, output: str, initial: Any) -> Slot:
    """The slot of an input that an output is fed back to. Its rows lie along its one axis of free size."""
    spec, outputs = model.inputs[name], model.outputs
    if not isinstance(output, str) or output not in outputs:
        raise ArgumentError(f"there is no output named {output!r}{suggest(output, outputs)}")
    with blaming("initial"):
        start = None if initial is None else model._read_one(name, initial)
    free = [axis for axis, size in enumerate(spec.shape) if not isinstance(size, int)] if spec else []
    if spec is None or len(free) > 1:  # nothing tells which axis holds the rows
        if start is None:
            raise ShapeError(f"{name} is {spec or 'of any rank'}, expected fixed sizes but for its rows; give initial=")
        model._match({name: start})
        spec, free = Spec(start.dtype, start.shape), []
    if not _may_fit(spec, made := outputs[output]):
        raise _misfit(name, spec, output, made)
    check_fit({name: spec})
    row = np.zeros([size if isinstance(size, int) else 1 for size in spec.shape], spec.dtype)
    if start is not None:
        if start.dtype != spec.dtype:
            raise DTypeError(f"the initial {name} is {start.dtype}, expected {spec.dtype}")
        if start.shape != row.shape:
            raise ShapeError(
                f"the initial {name} has shape {start.shape}, expected that of one row, {row.shape};"
                " assign to stream.state to give each row its own"
            )
        row[...] = start
    return Slot(free[0] if free else None, row)


def _may_fit(state: Spec, made: Spec | None) -> bool:
    if made is None:
        return True
    return (made.dtype, made.ndim) == (state.dtype, state.ndim) and not any(
        map(provably_differ, made.shape, state.shape)
    )


def _misfit(name: str, state: Spec, output: str, made: Spec | None) -> Error:
    kind = DTypeError if made and made.dtype != state.dtype else ShapeError
    return kind(f"the output {output} is {made}, expected {state} like {name}, which it is fed back to")
