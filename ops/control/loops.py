"""Running a graph again and again. `traits.Iterating` has the order of the inputs and outputs."""

import itertools
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from nd._core.declaration import attributes
from nd._core.traits import Body, Iterating, Walk
from nd.call import MOST_VALUES
from nd.constants import Array
from nd.errors import Error, ShapeError, blaming
from nd.shapes import Size, Spec, fresh, provably_at_least, provably_differ
from nd.shapes.symint import maximum

from ..tensor.rules import axis_in
from .base import ControlOp, most_growth

Specs = Sequence[Spec | None]

_TRIP = Spec("int64", ())
_BOOL = np.dtype(bool)
_FIRST_CAPACITY = 16
_BOUNDED_GROWTH = 4  # times the limit, for a scan output whose trip count shows that it will stop there


@attributes
class _Iteration(Iterating, ControlOp):
    states: int = attrs.field(validator=attrs.validators.ge(0))
    scanned: tuple[Walk, ...] = ()
    stacked: tuple[Walk, ...] = ()
    subgraph_names = ("body",)
    optional_inputs = (0,)

    @property
    def own_inputs(self) -> int:
        return 2 + self.states + len(self.scanned)

    def subgraph_inputs(self, *inputs: Spec | None) -> Specs:
        states = [spec and Spec(spec.dtype, spec.shape) for spec in inputs[2 : 2 + self.states]]
        slices: list[Spec | None] = []
        for spec, walk in zip(inputs[2 + self.states :], self.scanned, strict=True):
            axis = self._axis(spec.ndim, walk) if spec else 0
            slices.append(spec and Spec(spec.dtype, spec.shape[:axis] + spec.shape[axis + 1 :]))
        return [_TRIP, *states, *slices]

    def makes_no_trip(self, *inputs: Spec | None) -> bool:
        return self._trips(inputs, Spec(bool, (), [True])) == 0

    def widened(self, inputs: Specs, taken: Specs, given: Specs) -> Specs | None:
        states = taken[1 : 1 + self.states]
        wider = list(map(_admitting, inputs[2:], states, given[1:]))
        is_settled = all(new is old for new, old in zip(wider, states, strict=True))
        return None if is_settled else [taken[0], *wider, *taken[1 + self.states :]]

    def outputs(self, inputs: Specs, results: Sequence[Specs]) -> Specs:
        if not results:
            return [None] * (self.states + len(self.stacked))
        goes_on, *given = results[0]
        for name, spec, kinds in [("the trip count", inputs[0], "i"), ("the condition", inputs[1], "b")]:
            if spec:
                self.check_single(name, spec, kinds)
        if goes_on:
            self.check_single("the body's condition", goes_on, "b")
        trips = self._trips(inputs, goes_on)
        states = [_admitting(first, first, last) for first, last in zip(inputs[2:], given[: self.states], strict=False)]
        stacked: list[Spec | None] = []
        for spec, walk in zip(given[self.states :], self.stacked, strict=True):
            axis = self._axis(spec.ndim + 1, walk) if spec else 0
            stacked.append(spec and Spec(spec.dtype, (*spec.shape[:axis], trips, *spec.shape[axis:])))
        return [*(spec and Spec(spec.dtype, spec.shape) for spec in states), *stacked]

    def run(self, bodies: Sequence[Body], *inputs: Any) -> Sequence[Any]:
        (body,), count, most = bodies, self.states, most_growth()
        states: Sequence[Any] = inputs[2 : 2 + count]
        outer = inputs[self.own_inputs :]
        scanned = list(map(self._in_trip_order, inputs[2 + count :], self.scanned))
        limit = self._length([len(each) for each in scanned]) if scanned else None
        if inputs[0] is not None:
            limit = self.single("the trip count", inputs[0], "i")
        if not self.single("the condition", inputs[1], "b"):
            limit = 0
        if limit is not None and limit <= 0:
            return [*states, *self._empty_stacks(body, states, scanned, outer)]
        stacks = [_Stack(self, at, limit) for at in range(len(self.stacked))]
        largest = max([most, *(state.nbytes for state in states)])
        planned, array, after = body.planned(), np.array, 1 + count
        for trip in itertools.count() if limit is None else range(limit):
            slices = [each[trip, ...] for each in scanned] if scanned else ()
            taken = (array(trip), *states, *slices, *outer)
            try:
                made = planned(taken) or body(*taken)
            except Error:
                with blaming(f"trip {trip}"):
                    raise
            states = made[1:after]
            for state in states:
                if state.nbytes > largest:
                    raise self.overgrown("a state")
            for stack in stacks:
                stack.put(trip, made[stack.place])
            if made[0].dtype is not _BOOL or made[0].size != 1:
                self.check_single("the body's condition", made[0], "b")
            if not made[0]:
                break
        return [*states, *(self._in_place(s.rows[: trip + 1], w) for s, w in zip(stacks, self.stacked, strict=True))]

    def pull_back(self, runs: Sequence[Any], gradients: Sequence[Any], inputs: Sequence[Any]) -> Sequence[Any]:
        count = self.states
        states, pairs = gradients[:count], zip(gradients[count:], self.stacked, strict=True)
        stacked = [None if g is None or not runs else self._in_trip_order(g, walk) for g, walk in pairs]
        totals: list[Any] = [None] * (len(inputs) - 2 - count)
        for trip in reversed(range(len(runs))):
            found = runs[trip](None, *states, *[None if g is None else g[trip, ...] for g in stacked])
            states = found[1 : 1 + count]
            for at, part in enumerate(found[1 + count :]):
                if part is None:
                    continue
                if totals[at] is None:
                    totals[at] = np.zeros(inputs[2 + count + at].shape, part.dtype)
                is_scanned = at < len(self.scanned)
                total = self._in_trip_order(totals[at], self.scanned[at])[trip, ...] if is_scanned else totals[at]
                total += part
        return [None, None, *states, *totals]

    def _trips(self, inputs: Specs, goes_on: Spec | None) -> Size:
        raise NotImplementedError

    def _axis(self, rank: int, walk: Walk) -> int:
        with blaming(self.name):
            return axis_in(rank, walk.axis, "an array with a slice for each trip")

    def _length(self, lengths: Sequence[Any]) -> Any:
        if any(provably_differ(length, lengths[0]) for length in lengths):
            raise ShapeError(f"{self.name}: the scanned inputs have the lengths {list(lengths)}, expected one length")
        return lengths[0]

    def _in_trip_order(self, array: Array, walk: Walk) -> Array:
        rows = np.moveaxis(array, axis, 0) if (axis := self._axis(array.ndim, walk)) else array
        return rows[::-1] if walk.is_reversed else rows

    def _in_place(self, rows: Array, walk: Walk) -> Array:
        rows = rows[::-1] if walk.is_reversed else rows
        return np.moveaxis(rows, 0, self._axis(rows.ndim, walk)) if walk.axis else rows

    def _empty_stacks(self, body: Body, states: Any, scanned: Sequence[Array], outer: Any) -> list[Array]:
        """What no trip gives. A size that only a trip would tell is 0, and so is a rank."""
        if not self.stacked:
            return []
        slices = [Spec(each.dtype, each.shape[1:]) for each in scanned]
        stacks = []
        specs = body.infer(_TRIP, *map(_spec, states), *slices, *map(_spec, outer))[1 + self.states :]
        for spec, walk in zip(specs, self.stacked, strict=True):
            shape = [size if isinstance(size, int) else 0 for size in spec.shape] if spec else []
            stacks.append(self._in_place(np.empty((0, *shape), spec.dtype), walk) if spec else np.empty(0, np.float32))
        return stacks


class Loop(_Iteration):
    """Run the body until it says to stop or the trips are used up."""

    name = "Loop"

    def _trips(self, inputs: Specs, goes_on: Spec | None) -> Size:
        limit, starts = inputs[:2]
        if starts and starts.values == (False,):
            return 0
        if not limit or not limit.values or not all(spec and spec.values == (True,) for spec in (starts, goes_on)):
            return fresh()
        count: Size = limit.values[0]
        if isinstance(count, int):
            return maximum(count, 0) if count < 2**31 - 1 else fresh()
        return count if provably_at_least(count, 0) else fresh()


class Scan(_Iteration):
    """Run the body once for each slice of the scanned arrays."""

    name = "Scan"

    def _trips(self, inputs: Specs, goes_on: Spec | None) -> Size:
        pairs = zip(inputs[2 + self.states :], self.scanned, strict=True)
        length: Size = self._length([spec.shape[walk.axis] for spec, walk in pairs if spec] or [fresh()])
        return length


class _Stack:
    """The slices that the trips give for one output, in an array that doubles when it is full."""

    def __init__(self, op: _Iteration, number: int, limit: int | None) -> None:
        self._op, self._number, self._limit, self.place = op, number, limit, 1 + op.states + number
        self.rows: Array = np.empty(0)
        self._capacity = 0
        self._shape: tuple[int, ...] = ()

    def put(self, trip: int, row: Array) -> None:
        if trip and (row.shape != self._shape or row.dtype != self.rows.dtype):
            raise ShapeError(
                f"{self._op.name}: scan output {self._number} is {Spec(row.dtype, row.shape)} on trip {trip},"
                f" expected {Spec(self.rows.dtype, self._shape)} as on the trips before"
            )
        if trip == self._capacity:
            self._grow(trip, row)
        self.rows[trip] = row

    def _grow(self, trip: int, row: Array) -> None:
        fitting = most_growth() // max(row.nbytes, 1)
        if self._limit and self._limit <= _BOUNDED_GROWTH * fitting:  # memory that is never touched costs nothing
            capacity = self._limit
        elif (capacity := max(min(max(2 * trip, _FIRST_CAPACITY), fitting), 1)) <= trip:
            raise self._op.overgrown(f"scan output {self._number}")
        rows = np.empty((capacity, *row.shape), row.dtype)
        if trip:
            rows[:trip] = self.rows
        self.rows, self._capacity, self._shape = rows, capacity, row.shape


def _admitting(first: Spec | None, taken: Spec | None, given: Spec | None) -> Spec | None:
    """The Spec of a state, with a new name for each size that is still the `first` one and that the body changes."""
    if not first or not taken or not given or (taken.dtype, taken.ndim) != (given.dtype, given.ndim):
        return None
    changes = [a == b and b != c for a, b, c in zip(first.shape, taken.shape, given.shape, strict=True)]
    shape = [fresh() if is_changed else size for is_changed, size in zip(changes, taken.shape, strict=True)]
    return Spec(taken.dtype, shape) if any(changes) else taken


def _spec(array: Array) -> Spec:
    is_small = array.dtype.kind in "iub" and array.size <= MOST_VALUES
    return Spec(array.dtype, array.shape, array.ravel().tolist() if is_small else None)
