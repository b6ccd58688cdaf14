"""The rows of a stream: where they lie in each array, and how some of them run apart from the others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import attrs
import numpy as np

from nd._core.limits import check_fit
from nd.constants import Array
from nd.shapes import Spec

State: TypeAlias = dict[str, Array]
"""Neither it nor its arrays ever change, so a call that fails has nothing to undo."""

Axes: TypeAlias = Mapping[str, int | None]
"""Where the rows lie in each array. None for one that all rows share."""


@attrs.frozen
class Slot:
    """One array of the state."""

    axis: int | None
    """Where its rows lie, if it has any."""
    start: Array
    """The state of a new row. A size that only a chunk will tell is 1."""

    def new_rows(self, count: int, like: Array | None = None) -> Array:
        if self.axis is None:
            return self.start
        shape = list((self.start if like is None else like).shape)
        shape[self.axis] = count
        check_fit({"the state": Spec(self.start.dtype, shape)})
        return np.broadcast_to(self.start, shape).copy()

    def put(self, state: Array, rows: list[int], values: Array) -> Array:
        axis = self.axis or 0
        changed = np.broadcast_to(state, (*values.shape[:axis], state.shape[axis], *values.shape[axis + 1 :])).copy()
        changed.swapaxes(0, axis)[rows] = values.swapaxes(0, axis)
        return changed


class Stepper(Protocol):
    """Takes all the rows of a state through a chunk."""

    chunk_specs: dict[str, Spec | None]
    """The inputs that a chunk holds."""
    why_no_rows: str | None
    delay: int

    @property
    def slots(self) -> Mapping[str, Slot]: ...

    def unstarted(self) -> State:
        """What `Stream.state` shows before the rows are known."""

    def first_rows(self, inputs: Mapping[str, Any]) -> int:
        """The number of rows that a first chunk has."""

    def run(self, inputs: Mapping[str, Any], state: State) -> tuple[dict[str, Any], State, Any]:
        """The outputs, the next state, and the `Stream.padding` if there is any."""

    def flush(self, state: State) -> tuple[dict[str, Any], Any]:
        """The rest of the outputs, and their padding."""

    def prepare(self, inputs: Mapping[str, Any]) -> None:
        """See `Stream.prepare`."""

    def checked(self, state: Mapping[str, Any]) -> State:
        """A copy of a state that a caller gives."""


def taken(arrays: Mapping[str, Array], axes: Axes, rows: Sequence[int]) -> State:
    """These rows of each array, in C order."""
    index = np.array(rows, np.intp)
    return {name: array if (axis := axes[name]) is None else array.take(index, axis) for name, array in arrays.items()}


def merged(parts: Sequence[Mapping[str, Array]], axes: Axes, groups: Sequence[Sequence[int]]) -> State:
    """The arrays whose rows have been `taken` apart into these groups."""
    arrays = {
        name: first if (axis := axes[name]) is None else np.concatenate([part[name] for part in parts], axis)
        for name, first in parts[0].items()
    }
    order = [row for group in groups for row in group]
    return arrays if order == sorted(order) else taken(arrays, axes, np.argsort(order).tolist())


def lone_row_axis(spec: Spec | None, time: int | None = None) -> int | None:
    """Where a model that was made for one row has it: on the first axis of size 1 that is not that of time."""
    return next((axis for axis, size in enumerate(spec.shape if spec else ()) if size == 1 and axis != time), None)
