"""The time loop of the reference platform, for any step, direction and lengths."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nd.constants import Array
from nd.ops.cells.recurrence import Recurrence
from nd.ops.cells.step import Step
from nd.ops.recurrent.backward import Saved
from nd.ops.recurrent.recurrence import Order
from nd.ops.recurrent.views import Arrays, View
from nd.platforms.working import working_dtype

from .terms import evaluate
from .weights import gates_of


class Visit(NamedTuple):
    """The rows that take one step, and the time that each reads."""

    times: Array
    rows: Array

    def within(self, array: Array) -> tuple[Any, Array]:
        """The index into a sequence, which may hold one slice for all times. It copies, and never touches padding."""
        return self.times if len(array) > 1 else 0, self.rows


def visits(order: Order, lengths: Array, T: int) -> Iterator[Visit]:
    """The Visit of each step, in the order in which the steps are taken."""
    for taken in range(lengths.max(initial=0)):
        (rows,) = np.nonzero(lengths > taken)
        ends = lengths[rows] if order is Order.REVERSE else np.full_like(rows, T)
        yield Visit(np.full_like(rows, taken) if order is Order.FORWARD else ends - 1 - taken, rows)


class NumpyEngine:
    """Runs the recurrences of a call, each as a `Pass`."""

    def __init__(self, recurrences: Sequence[Recurrence], dtype: np.dtype[Any]) -> None:
        self._recurrences, self._dtype = recurrences, working_dtype(dtype)

    def run(self, arrays: Arrays) -> None:
        for each in self._recurrences:
            Pass(each, arrays, self._dtype, records=False)

    def record(self, arrays: Arrays) -> Sequence["Pass"]:
        return [Pass(each, arrays, self._dtype, records=True) for each in self._recurrences]


class Pass:
    """One recurrence, run over one call's arrays. If it `records`, it is then the tape."""

    @np.errstate(all="ignore")
    def __init__(self, recurrence: Recurrence, arrays: Arrays, dtype: np.dtype[Any], records: bool) -> None:
        self._recurrence, self._dtype, step = recurrence, dtype, recurrence.step
        lengths = recurrence.row_lengths(arrays)
        lengths = np.full(recurrence.rows, recurrence.steps) if lengths is None else lengths
        self._zeroed = (lengths == 0) & (not recurrence.keeps_idle_state)
        self._matrices = [gates_of(matrix, arrays, dtype) for matrix in recurrence.matrices]
        self._vectors = [
            sum(np.array(each.of(arrays) if isinstance(each, View) else each, dtype) for each in terms if each)
            for terms in recurrence.vectors
        ]
        self._steps: list[tuple[Visit, list[Any], dict[int, Array]]] = []
        states = self._states(recurrence.firsts, arrays)
        sequences = [self._decoded(view.of(arrays)) for view in recurrence.inputs]
        outputs = [view.of(arrays) for view in recurrence.outputs]
        for at in visits(recurrence.order, lengths, recurrence.steps):
            values = self._take(step, at, states, inputs := _slices(sequences, at), {})
            for number, (output, term) in enumerate(zip(outputs, step.outputs, strict=True)):
                is_added = recurrence.adds_to_output and number == 0 and output is not None
                self._store(output, at, values[term] + output[at] if is_added else values[term])
            if records:
                self._steps.append((at, inputs, {term: values[term] for term in recurrence.backward.saved}))
        for view, state in zip(recurrence.lasts, states, strict=True):
            self._store(view.of(arrays), ..., state)

    @np.errstate(all="ignore")
    def backward(self, gradients: Arrays, cell_gradient: Array | None = None) -> None:
        recurrence, (step, _, differentiated) = self._recurrence, self._recurrence.backward
        states, given = self._states(recurrence.lasts, gradients), [view.of(gradients) for view in recurrence.outputs]
        targets = recurrence.input_gradients(gradients, cell_gradient)
        for at, inputs, saved in reversed(self._steps):
            values = self._take(step, at, states, inputs + _slices(given, at), saved)
            for number, term in zip(differentiated, step.outputs, strict=True):
                if (target := targets[number]) is not None:
                    target[at.within(target)] += values[term]
            for vector, term in step.vector_gradients:
                for view in recurrence.vectors[vector]:
                    _add(view, gradients, values[term].sum(axis=0))
            for matrix, a, deltas in step.matrix_gradients:
                for view, delta in zip(recurrence.matrices[matrix].gates, deltas, strict=True):
                    _add(view, gradients, values[a].T @ values[delta])
        for view, state in zip(recurrence.firsts, states, strict=True):
            _add(view, gradients, state)

    def overwrite(self, saved: Saved, values: Array) -> None:
        term, entering = self._recurrence.step.handed(saved)
        earlier = None
        for at, _, kept in self._steps:
            kept[term] = values[at]
            if entering is not None and earlier is not None:
                kept[entering] = values[earlier][np.isin(earlier.rows, at.rows)]
            earlier = at

    def _take(self, step: Step, at: Visit, states: list[Array], inputs: list[Any], saved: Any) -> list[Array]:
        """The values of the step's terms. The states of its rows move on."""
        leaves = dict(State=[state[at.rows] for state in states], Input=inputs, Vector=self._vectors, Saved=saved)
        shapes = [(len(at.rows), width) for width in self._recurrence.widths]
        values = evaluate(step, leaves, self._matrices, shapes.__getitem__, self._dtype)
        for state, term in zip(states, step.states, strict=True):
            state[at.rows] = values[term]
        return values

    def _states(self, views: Sequence[View], arrays: Arrays) -> list[Array]:
        """Copies of the states, or of their gradients, with zeros for an absent one and for rows that end in zeros."""
        recurrence, step = self._recurrence, self._recurrence.step
        states = [
            np.zeros((recurrence.rows, recurrence.widths[step.terms[at].width]), self._dtype) for at in step.states
        ]
        for state, view in zip(states, views, strict=True):
            if (array := view.of(arrays)) is not None:
                state[...] = self._decoded(array)
                state[self._zeroed] = 0
        return states

    def _decoded(self, array: Any) -> Any:
        coding = self._recurrence.coding
        return coding.decode(array) if coding and array is not None and array.dtype == np.uint8 else array

    def _store(self, array: Array | None, at: Any, value: Array) -> None:
        if array is not None:
            coding = self._recurrence.coding
            array[at] = coding.encode(value) if coding and array.dtype == np.uint8 else value


def _slices(sequences: Sequence[Array | None], at: Visit) -> list[Any]:
    return [0 if each is None else np.ascontiguousarray(each[at.within(each)]) for each in sequences]


def _add(view: View | float, gradients: Arrays, amount: Array) -> None:
    if isinstance(view, View) and (gradient := view.of(gradients)) is not None:
        gradient += amount
