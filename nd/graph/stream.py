"""Running a model chunk by chunk, with its recurrent state carried from each call to the next."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from nd._core.limits import check_fit
from nd._core.results import sole_output
from nd.constants import Array
from nd.errors import ArgumentError, DTypeError, Error, ShapeError, blaming, suggest
from nd.ndarray import as_array
from nd.shapes import Spec, provably_differ, show_shape

from .feeds import check_names
from .structure import Graph, Node

if TYPE_CHECKING:
    from .model import Model


def keeping_idle_state(graph: Graph) -> Graph:
    """The graph with layers that leave the state of a row of length 0 alone. Their default would wipe it."""

    def change(node: Node) -> Node:
        op: Any = node.op
        node = node.with_subgraphs(keeping_idle_state)
        return attrs.evolve(node, op=attrs.evolve(op, keep_idle_state=True)) if hasattr(op, "keep_idle_state") else node

    return Graph(graph.inputs, map(change, graph.nodes), graph.outputs)


@attrs.frozen
class _Slot:
    """One input that an output is fed back to."""

    output: str
    axis: int | None
    """Where its rows lie: along the one axis whose size is a name. None unless there is just one."""
    start: Array
    """The state of a new row."""

    def new_rows(self, count: int) -> Array:
        if self.axis is None:
            return self.start
        check_fit({"the state": Spec(self.start.dtype, (count, *self.start.shape))})
        return self.start.repeat(count, self.axis)

    def take(self, state: Array, rows: list[int]) -> Array:
        return state.take(np.array(rows, np.intp), self.axis)

    def put(self, state: Array, rows: list[int], values: Array) -> Array:
        changed = state.copy()
        np.moveaxis(changed, self.axis or 0, 0)[rows] = np.moveaxis(values, self.axis or 0, 0)
        return changed


class Stream:
    """The state of one run of a model over a sequence of chunks. `Model.stream` makes it.

    Each row of the batch is a sequence of its own. A call that fails leaves the stream as it was.
    One thread at a time may use a stream; a model can serve any number of them.
    """

    def __init__(self, model: Model, state: Mapping[str, str], initial: Mapping[str, Any], rows: int | None) -> None:
        self._model = model
        self._state: dict[str, Array] = {}  # empty until the rows are known; replaced whole, never changed
        with blaming("stream"):
            check_names(state, model.inputs, (), "state")
            if not state:
                raise ArgumentError("state is empty, expected the output to feed back for at least one input")
            check_names(initial, state, (), "initial")
            self._slots = {name: _slot(model, name, output, initial.get(name)) for name, output in state.items()}
            self._chunk_names = dict.fromkeys(name for name in model.inputs if name not in state)
            self._unbroadcast: object = None  # the rows and shapes that were last found to fit
            self._first_rows = None if rows is None else _count("rows", rows)
            if rows is not None:
                self._require_rows()
            self.reset()

    @property
    def rows(self) -> int | None:
        """How many rows there are. None before the first chunk tells, and for a state of fixed shape."""
        counts = (
            state.shape[axis] for name, state in self._state.items() if (axis := self._slots[name].axis) is not None
        )
        return next(counts, None)

    @property
    def state(self) -> dict[str, Array]:
        """A copy of the state by input name. Assign such a dict to go back to it."""
        return {name: state.copy() for name, state in self._state.items()}

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        with blaming("stream"):
            check_names(state, self._slots, self._slots if isinstance(state, Mapping) and state else (), "state")
            arrays = {name: self._model._read_one(name, array).copy() for name, array in state.items()}
            self._model._match(arrays)
            rows = {
                name: arrays[name].shape[s.axis] for name, s in self._slots.items() if arrays and s.axis is not None
            }
            if len(set(rows.values())) > 1:
                raise ShapeError(f"the numbers of rows are {rows}, expected one number")
        self._state = arrays

    def run(self, inputs: Mapping[str, Any], rows: Iterable[int] | None = None) -> dict[str, Any]:
        """The model's outputs for the next chunk. With `rows` the chunk holds just those rows, and the others wait."""
        if type(inputs) is not dict or inputs.keys() != self._chunk_names.keys():
            self._check_chunk(inputs)
        if rows is None:
            outputs, self._state = self._advance(inputs, self._state or self._first_state(inputs))
            return outputs
        chosen = self._choose(rows)
        outputs, after = self._advance(
            inputs, {n: slot.take(self._state[n], chosen) for n, slot in self._slots.items()}
        )
        self._state = {name: slot.put(self._state[name], chosen, after[name]) for name, slot in self._slots.items()}
        return outputs

    def reset(self, rows: Iterable[int] | None = None) -> None:
        """Start these rows afresh while the others run on. With no rows, go back to how the stream was made."""
        if rows is not None:
            chosen = self._choose(rows)
            self._state = {n: s.put(self._state[n], chosen, s.new_rows(len(chosen))) for n, s in self._slots.items()}
        elif self._first_rows is not None or all(slot.axis is None for slot in self._slots.values()):
            self._state = self._new_state(self._first_rows or 0)
        else:
            self._state = {}

    def join(self, count: int = 1) -> range:
        """Add new rows after the last, and return their numbers."""
        with blaming("stream"):
            self._require_rows()
            first, new = self.rows or 0, self._new_state(_count("count", count))
        old = self._state or self._new_state(0)
        self._state = {name: np.concatenate([old[name], new[name]], slot.axis) for name, slot in self._slots.items()}
        return range(first, first + count)

    def leave(self, rows: Iterable[int]) -> None:
        """Remove these rows. The others keep their order, and close up."""
        staying = sorted(set(range(self.rows or 0)).difference(self._choose(rows)))
        self._state = {name: slot.take(self._state[name], staying) for name, slot in self._slots.items()}

    def __repr__(self) -> str:
        return (
            f"Stream({', '.join(f'{slot.output} -> {name}' for name, slot in self._slots.items())}; rows={self.rows})"
        )

    def _advance(self, inputs: Mapping[str, Any], state: dict[str, Array]) -> tuple[dict[str, Any], dict[str, Array]]:
        try:
            outputs = self._model.run({**inputs, **state})
            after = {}
            for name, slot in self._slots.items():
                new, old = np.array(outputs[slot.output]), state[name]
                if new.shape != old.shape or new.dtype != old.dtype:
                    raise _misfit(name, Spec(old.dtype, old.shape), slot.output, Spec(new.dtype, new.shape))
                if slot.axis is not None and old.shape[slot.axis] != 1:
                    self._refuse_broadcast(inputs, state, old.shape[slot.axis])
                after[name] = new
        except ShapeError as error:
            held = ", ".join(f"{name} {show_shape(array.shape)}" for name, array in state.items())
            raise ShapeError(f"{error}\n  the stream holds {held}; join and leave change its rows") from None
        return outputs, after

    def _refuse_broadcast(self, inputs: Mapping[str, Any], state: dict[str, Array], rows: int) -> None:
        """A file with unnamed axes would feed a chunk of one row to every row. Alone, that chunk implies one row."""
        shapes = [np.shape(inputs[name]) for name in self._chunk_names]
        if (rows, shapes) == self._unbroadcast:
            return
        declared = self._model.inputs
        for name, shape in zip(self._chunk_names, shapes, strict=True):
            if 1 in shape and shape.count(1) > (spec.shape.count(1) if (spec := declared[name]) else 0):
                _check_fit(self._slots, state, self._model.infer(inputs))
        self._unbroadcast = rows, shapes

    def _new_state(self, rows: int) -> dict[str, Array]:
        return {name: slot.new_rows(rows) for name, slot in self._slots.items()}

    def _first_state(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        """The state for the first chunk. Files often leave axes unnamed, so its sizes are tried in turn as the rows."""
        model = self._model
        known = model._match(inputs)
        named = [spec.shape[s.axis] for n, s in self._slots.items() if s.axis is not None and (spec := known[n])]
        tried = [size for name in self._chunk_names if (spec := known[name]) for size in spec.sizes]
        refusals: list[Error] = []
        for rows in dict.fromkeys([size for size in named if isinstance(size, int)] or [*tried, 1]):
            state = self._new_state(rows)
            try:
                _check_fit(self._slots, state, model.infer({**inputs, **state}))
            except Error as refusal:
                refusals.append(refusal)
            else:
                return state
        raise refusals[0]

    def _check_chunk(self, inputs: Mapping[str, Any]) -> None:
        with blaming("stream"):
            if isinstance(inputs, Mapping) and (owned := [name for name in self._slots if name in inputs]):
                raise ArgumentError(f"{owned[0]} is given, but the stream holds it; assign to stream.state to set it")
            check_names(inputs, self._chunk_names, self._chunk_names)

    def _require_rows(self) -> None:
        for name, slot in self._slots.items():
            if slot.axis is None:
                raise ShapeError(f"{name} is {self._model.inputs[name]}, expected one axis of free size for the rows")

    def _choose(self, rows: Iterable[int]) -> list[int]:
        with blaming("stream"):
            self._require_rows()
            if self.rows is None:
                raise ArgumentError("it has no rows yet; give rows= when making it, call join, or run a whole chunk")
            chosen = as_array(list(rows) if np.iterable(rows := sole_output(rows, "rows")) else [rows], "rows")
            listed: list[int] = chosen.tolist()
            whole = chosen.ndim == 1 and (chosen.dtype.kind in "iu" or not listed)
            if not whole or len(set(listed)) != len(listed) or not all(0 <= row < self.rows for row in listed):
                raise ArgumentError(f"rows is {listed}, expected different whole numbers below {self.rows}, from 0")
        return listed


def _slot(model: Model, name: str, output: str, initial: Any) -> _Slot:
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
    return _Slot(output, free[0] if free else None, row)


def _check_fit(slots: Mapping[str, _Slot], state: Mapping[str, Array], outputs: Mapping[str, Spec | None]) -> None:
    for name, slot in slots.items():
        spec = Spec(state[name].dtype, state[name].shape)
        if not _may_fit(spec, outputs[slot.output]):
            raise _misfit(name, spec, slot.output, outputs[slot.output])


def _may_fit(state: Spec, made: Spec | None) -> bool:
    if made is None:
        return True
    return (made.dtype, made.ndim) == (state.dtype, state.ndim) and not any(
        map(provably_differ, made.shape, state.shape)
    )


def _misfit(name: str, state: Spec, output: str, made: Spec | None) -> Error:
    kind = DTypeError if made and made.dtype != state.dtype else ShapeError
    return kind(f"the output {output} is {made}, expected {state} like {name}, which it is fed back to")


def _count(name: str, count: object) -> int:
    if not isinstance(count, int | np.integer) or count < 0:
        raise ArgumentError(f"{name} is {count!r}, expected a whole number of at least 0")
    return int(count)
