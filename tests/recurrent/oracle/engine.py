"""The time loop of the reference platform, for any cell, direction and lengths."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nd.constants import Array
from nd.ops.recurrent.recurrence import Order, Sweep
from nd.ops.recurrent.views import Arrays, View
from nd.platforms.sweeping import Saved
from nd.platforms.working import working_dtype

from .cells import BACKWARD, FORWARD, Step
from .weights import Weights


class Visit(NamedTuple):
    """An index into a [T, B, ...] array for one step: the active rows, and the time that each reads.

    Indexing with it makes a copy, and never touches padding.
    """

    times: Array
    rows: Array


def visits(order: Order, lengths: Array, T: int) -> Iterator[Visit]:
    """The Visit of each step, in the order in which the steps are taken."""
    for taken in range(lengths.max(initial=0)):
        (rows,) = np.nonzero(lengths > taken)
        ends = lengths[rows] if order is Order.REVERSE else np.full_like(rows, T)
        yield Visit(np.full_like(rows, taken) if order is Order.FORWARD else ends - 1 - taken, rows)


class NumpyEngine:
    """Runs the sweeps of a call, each as a `Pass`."""

    def __init__(self, sweeps: Sequence[Sweep], dtype: np.dtype[Any]) -> None:
        self.sweeps, self.dtype = sweeps, working_dtype(dtype)

    def run(self, arrays: Arrays) -> None:
        for sweep in self.sweeps:
            Pass(sweep, arrays, self.dtype).forward(arrays, record=False)

    def record(self, arrays: Arrays) -> Sequence["Pass"]:
        passes = [Pass(sweep, arrays, self.dtype) for sweep in self.sweeps]
        for each in passes:
            each.forward(arrays, record=True)
        return passes


class Pass:
    """One sweep over one call's arrays. Once it has recorded its steps, it is their tape."""

    @np.errstate(all="ignore")
    def __init__(self, sweep: Sweep, arrays: Arrays, dtype: np.dtype[Any]) -> None:
        T, B, _ = sweep.x.shape
        lengths = sweep.row_lengths(arrays)
        self.sweep, self.dtype = sweep, dtype
        self.lengths = np.full(B, T) if lengths is None else lengths
        self.zeroed = (self.lengths == 0) & (not sweep.keeps_idle_state)
        self.weights = Weights(sweep, arrays, dtype)
        self.steps: list[tuple[Visit, Step]] = []

    @np.errstate(all="ignore")
    def forward(self, arrays: Arrays, record: bool) -> None:
        sweep = self.sweep
        T, B, I = sweep.x.shape
        x = self._read(sweep.x.of(arrays))
        mask = sweep.mask.of(arrays).astype(self.dtype) if sweep.mask else np.ones((B, I), self.dtype)
        h, c = self._state(sweep.h0, sweep.c0, arrays)
        h_out, c_out, squashed_out, gates_out = self._sequences(arrays)
        for at in visits(sweep.order, self.lengths, T):
            step = Step(x=x[at].astype(self.dtype, order="C"), mask=mask[at.rows], h0=h[at.rows], c0=c[at.rows])
            FORWARD[type(sweep.cell)](sweep.cell, self.weights, step)
            if sweep.coding:
                step.h = sweep.coding.decode(sweep.coding.encode(step.h))
            h[at.rows], c[at.rows] = step.h, step.c
            self._store_h(h_out, at, step.h + h_out[at] if sweep.adds_to_h and sweep.h else step.h)
            _store(c_out, at, step.c)
            _store(squashed_out, at, step.squashed)
            for gate, out in gates_out.items():
                _store(out, at, step.gates[gate])
            if record:
                self.steps.append((at, step))
        self._store_h(sweep.h_last.of(arrays), ..., h)
        _store(sweep.c_last.of(arrays), ..., c)

    @np.errstate(all="ignore")
    def backward(self, gradients: Arrays, cell_gradient: Array | None = None) -> None:
        sweep = self.sweep
        dx, dmask = sweep.x.of(gradients), sweep.mask.of(gradients)
        dh, dc = self._state(sweep.h_last, sweep.c_last, gradients)
        gh, gc, gsquashed, ggates = self._sequences(gradients)
        for at, step in reversed(self.steps):
            d = Step(
                h=dh[at.rows] + _load(gh, at),
                c=dc[at.rows] + _load(gc, at),
                squashed=_load(gsquashed, at),
                gates=dict.fromkeys(sweep.cell.gates, 0) | {gate: _load(g, at) for gate, g in ggates.items()},
            )
            BACKWARD[type(sweep.cell)](sweep.cell, self.weights, step, d, gradients)
            dh[at.rows], dc[at.rows] = d.h0, d.c0
            _add(dx, at, d.x)
            _add(dmask, at.rows, d.mask)
            _store(cell_gradient, at, d.c)
        _add(sweep.h0.of(gradients), ..., dh)
        _add(sweep.c0.of(gradients), ..., dc)

    def overwrite(self, saved: Saved, values: Array) -> None:
        earlier = None
        for at, step in self.steps:
            value = values[at].astype(self.dtype, order="C")
            if isinstance(saved, int):
                step.gates[self.sweep.cell.gates[saved]] = value
            else:
                setattr(step, saved, value)
            if saved == "c" and earlier is not None:
                step.c0 = values[earlier][np.isin(earlier.rows, at.rows)].astype(self.dtype, order="C")
            earlier = at

    def _state(self, h: View, c: View, arrays: Arrays) -> list[Array]:
        """Copies of h and c, or of their gradients, with zeros for an absent one and for the rows in `zeroed`."""
        states = [np.zeros((len(self.lengths), n), self.dtype) for n in (self.sweep.h_width, self.sweep.units)]
        for state, view in zip(states, (h, c), strict=True):
            state[...] = _load(self._read(view.of(arrays)), ...)
            state[self.zeroed] = 0
        return states

    def _read(self, array: Any) -> Any:
        """An input's values: dequantised if it holds uint8 codes, and otherwise as it is."""
        coding = self.sweep.coding
        return coding.decode(array) if coding and array is not None and array.dtype == np.uint8 else array

    def _store_h(self, array: Array | None, at: Any, h: Array) -> None:
        coding = self.sweep.coding
        _store(array, at, coding.encode(h) if coding and array is not None and array.dtype == np.uint8 else h)

    def _sequences(self, arrays: Arrays) -> tuple[Any, Any, Any, dict[str, Any]]:
        sweep = self.sweep
        gates = {gate: view.of(arrays) for gate, view in zip(sweep.cell.gates, sweep.gates, strict=False)}
        return sweep.h.of(arrays), sweep.c.of(arrays), sweep.squashed.of(arrays), gates


def _load(array: Array | None, at: Any) -> Any:
    return 0 if array is None else array[at]


def _store(array: Array | None, at: Any, value: Array) -> None:
    if array is not None:
        array[at] = value


def _add(array: Array | None, at: Any, value: Array) -> None:
    if array is not None:
        array[at] += value
