"""The state of a stream, and the coming and going of its rows."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from nd._core.results import sole_output
from nd.constants import Array
from nd.errors import ArgumentError, Error, ShapeError, blaming
from nd.ndarray import as_array
from nd.settings import seed
from nd.shapes import Spec

from ..feeds import check_names
from .rows import State, Stepper, taken


class Stream:
    """The state of one run of a model over a sequence of chunks. `Model.stream` makes it.

    Each row of the batch is a sequence of its own. A call that fails leaves the stream as it was.
    One thread at a time may use a stream; a model can serve any number of them.
    """

    def __init__(self, stepper: Stepper, rows: int | None) -> None:
        self._stepper = stepper
        self._state: State = {}  # empty until the rows are known
        self._padding: Any = None
        self._first_rows = None if rows is None else _count("rows", rows)
        if rows is not None:
            self._require_rows()
        self.reset()

    @property
    def rows(self) -> int | None:
        """How many rows there are. None before the first chunk tells, and for a state that has no axis for them."""
        return next(iter(self._rows_of(self._state).values()), None)

    @property
    def delay(self) -> int:
        """The most steps of input by which an output comes late. It is 0 unless the model looks ahead."""
        return self._stepper.delay

    @property
    def padding(self) -> dict[str, list[int]]:
        """For each output of the last call that has any, the steps of zeros that start each of its rows.

        A row that has started later than the others has fewer steps to give until its `delay` has passed.
        """
        return dict(self._padding or {})

    @property
    def state(self) -> dict[str, Array]:
        """A copy of the state by name. Assign such a dict to go back to it."""
        return {name: state.copy() for name, state in (self._state or self._stepper.unstarted()).items()}

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        with blaming("stream"):
            names = self._stepper.slots
            check_names(state, names, names if isinstance(state, Mapping) and state else (), "state")
            arrays = self._stepper.checked(state) if state else {}
            if len(set((rows := self._rows_of(arrays)).values())) > 1:
                raise ShapeError(f"the numbers of rows are {rows}, expected one number")
        self._state = arrays

    def run(self, inputs: Mapping[str, Any], rows: Iterable[int] | None = None) -> dict[str, Any]:
        """The model's outputs for the next chunk. With `rows` the chunk holds just those rows, and the others wait."""
        stepper = self._stepper
        if type(inputs) is not dict or inputs.keys() != stepper.chunk_specs.keys():
            self._check_chunk(inputs)
        if rows is None:
            state = self._state or self._new_state(stepper.first_rows(inputs))
            outputs, self._state, self._padding = stepper.run(inputs, state)
            return outputs
        chosen = self._choose(rows)
        outputs, after, padding = stepper.run(inputs, self._take(chosen))
        self._state, self._padding = self._put(chosen, after), padding
        return outputs

    def flush(self, rows: Iterable[int] | None = None) -> dict[str, Any]:
        """The rest of the outputs of these rows, by default all. Their sequences end, and they start afresh."""
        if rows is None:
            state = self._state or self._new_state(1)
            outputs, self._padding = self._stepper.flush(state)
            self._state = self._state and self._new_state(self.rows or 0)
            return outputs
        chosen = self._choose(rows)
        outputs, self._padding = self._stepper.flush(self._take(chosen))
        self.reset(chosen)
        return outputs

    def prepare(self, inputs: Mapping[str, Any] | None = None) -> None:
        """Do now all the compiling, planning and packing for chunks like this, of any length and any number of rows.

        It takes what `Model.prepare` takes, without the state, and leaves the state as it is.
        """
        with blaming("stream"):
            check_names(inputs := {} if inputs is None else inputs, self._stepper.chunk_specs, ())
        self._stepper.prepare(inputs)
        # A rehearsal brings the stream's own code into the caches too. Made-up inputs may well be refused.
        with contextlib.suppress(Error), seed(0):
            chunk = {name: _example(inputs.get(name, spec)) for name, spec in self._stepper.chunk_specs.items()}
            scratch = Stream(self._stepper, None)
            scratch.run(chunk)
            if not self._stepper.why_no_rows:
                scratch.leave(scratch.join())
            scratch.run(chunk)

    def reset(self, rows: Iterable[int] | None = None) -> None:
        """Start these rows afresh while the others run on. With no rows, go back to how the stream was made."""
        if rows is not None:
            chosen = self._choose(rows)
            self._state = self._put(chosen, self._new_state(len(chosen), self._state))
        else:
            self._state = {} if self._first_rows is None else self._new_state(self._first_rows)

    def join(self, count: int = 1) -> range:
        """Add new rows after the last, and return their numbers."""
        with blaming("stream"):
            self._require_rows()
            first, new = self.rows or 0, self._new_state(_count("count", count), self._state)
        old, slots = self._state or self._new_state(0), self._stepper.slots
        self._state = {name: np.concatenate([old[name], new[name]], slot.axis) for name, slot in slots.items()}
        return range(first, first + count)

    def leave(self, rows: Iterable[int]) -> None:
        """Remove these rows. The others keep their order, and close up."""
        self._state = self._take(sorted(set(range(self.rows or 0)).difference(self._choose(rows))))

    def __repr__(self) -> str:
        return f"Stream({self._stepper}; rows={self.rows})"

    def _rows_of(self, state: State) -> dict[str, int]:
        slots = self._stepper.slots if state else {}
        return {name: state[name].shape[slot.axis] for name, slot in slots.items() if slot.axis is not None}

    def _new_state(self, rows: int, like: State | None = None) -> State:
        return {name: slot.new_rows(rows, like[name] if like else None) for name, slot in self._stepper.slots.items()}

    def _take(self, rows: list[int]) -> State:
        return taken(self._state, {name: slot.axis for name, slot in self._stepper.slots.items()}, rows)

    def _put(self, rows: list[int], values: State) -> State:
        return {name: slot.put(self._state[name], rows, values[name]) for name, slot in self._stepper.slots.items()}

    def _check_chunk(self, inputs: Mapping[str, Any]) -> None:
        with blaming("stream"):
            names = self._stepper.chunk_specs
            if isinstance(inputs, Mapping) and (owned := [name for name in self._stepper.slots if name in inputs]):
                raise ArgumentError(f"{owned[0]} is given, but the stream holds it; assign to stream.state to set it")
            check_names(inputs, names, names)

    def _require_rows(self) -> None:
        if reason := self._stepper.why_no_rows:
            raise ShapeError(reason)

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


def _example(given: Any) -> Any:
    if not isinstance(given, Spec):
        return given
    return np.zeros([size if isinstance(size, int) else 1 for size in given.shape], given.dtype)


def _count(name: str, count: object) -> int:
    if not isinstance(count, int | np.integer) or count < 0:
        raise ArgumentError(f"{name} is {count!r}, expected a whole number of at least 0")
    return int(count)
