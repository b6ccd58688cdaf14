"""`nd.scan`: a loop over time, from a function for one step."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from nd._core.declaration import is_random
from nd._core.limits import out_of_memory
from nd._core.operands import holds_traced
from nd._core.scalars import as_scalar
from nd._core.traced import current_trace
from nd.constants import constant_ids
from nd.errors import ArgumentError, Error, ShapeError, blaming
from nd.ndarray import NDArray, as_array
from nd.ops.tensor.terms import F
from nd.shapes import Expr, is_float, provably_differ

from .first_states import SharedStates, broadcasting
from .memo import Fixed, Slot, Tape, Trie
from .planning import Planner
from .structure import Graph, present
from .traced import Recording
from .traced.loops import abandon_loop, close_loop, open_loop
from .traced.operands import FUNCTIONS, whole
from .trees import LEAF, Tree, flatten, flatten_like, paths, rebuild

Step = Callable[[Any, Any], tuple[Any, Any]]

_ROW_BY_ROW = {FUNCTIONS[f] for f in FUNCTIONS if isinstance(f, np.ufunc) and not f.signature}
_ROW_BY_ROW |= {np.where, np.clip, np.concatenate, np.stack, np.hstack}
"""A matrix that meets the state in one of these has a row for each of the state's, unlike one in a product."""


def scan(
    step: Step, state: Any, xs: Any = None, lengths: Any = None, reverse: bool = False, *, length: int | None = None
) -> tuple[Any, Any]:
    """Run `state, y = step(state, x)` for each x along axis 0 of `xs`, and return the last state and the stacked ys.

    `state`, `xs` and `y` are arrays, None, or tuples, lists and dicts of them. The step is called once, on traced
    values, and may use any other arrays. With `lengths`, a row that has ended keeps its state and gives zeros.
    `reverse` starts from the last x, and leaves each y at the place of its x. Without `xs` there are `length` steps.
    """
    loop = _Loop(step, state, xs, lengths, reverse, length)
    if trace := current_trace.get():
        return broadcasting(lambda: loop.record(trace), loop.leaves, loop.count, lambda x, shape: F.Expand(x, [*shape]))
    try:
        return broadcasting(loop.run, loop.leaves, loop.count, np.broadcast_to)
    except MemoryError as error:
        raise out_of_memory("scan", error) from None


class _Loop:
    """The arguments of one call, flattened."""

    __slots__ = ("count", "gives", "leaves", "lengths", "scanned", "state", "step", "walk", "wraps", "xs")

    def __init__(self, step: Step, state: Any, xs: Any, lengths: Any, reverse: bool, length: int | None) -> None:
        if not callable(step):
            raise ArgumentError(f"scan: step is a {type(step).__name__}, expected a function of the state and x")
        if reverse is not False and not isinstance(reverse, bool | np.bool_):
            raise ArgumentError(f"scan: reverse is {reverse!r}, expected True or False")
        self.step, self.walk, self.lengths, self.wraps = step, bool(reverse), lengths, False
        self.leaves: list[Any] = []
        self.state, self.count = flatten(state, self.leaves), len(self.leaves)
        self.xs = self.scanned = flatten(xs, self.leaves)
        self.gives: Tree = None
        for each in self.leaves if lengths is None else (*self.leaves, lengths):
            if type(each) is not ndarray or id(each) in constant_ids:
                with blaming("scan"):
                    self._read()
                break
        if length is not None or len(self.leaves) == self.count:
            with blaming("scan"):
                self._count_steps(length)

    def run(self) -> tuple[Any, Any]:
        try:
            variant, inputs = self._walk(Tape())
            made = variant.planner.run(*inputs)
        except SharedStates:
            raise
        except Error as error:
            late = error
        else:
            return self._rebuild(map(NDArray, made) if self.wraps else iter(made))
        # On a known path, sizes that do not fit show only at its end. A new path finds the step's line.
        self._walk(Tape(Trie()))
        raise late

    def record(self, trace: Any) -> tuple[Any, Any]:
        start, taken = len(trace.nodes) if isinstance(trace, Recording) else None, self._open(trace)
        try:
            results = self._call_step(taken)
            made = trace.apply_to_data(close_loop, Fixed((self.gives,)), *results)
        except Exception:  # the caller may catch it and go on
            trace.apply_to_data(abandon_loop)
            raise
        if start is None:
            return self._rebuild(iter(made))
        # As with an op, a call in which nothing is traced gives arrays.
        alone = Graph((), trace.nodes[start:], tuple(each._value for each in made))
        read = {value for node in alone.nodes for value in present(node.inputs) if value.data is None}
        if read <= alone.producers().keys() and not any(is_random(node.op) for node in alone.all_nodes()):
            return self._rebuild(iter(Planner(alone).run()))
        return self._rebuild(iter(made))

    def _walk(self, tape: Tape) -> Any:
        token = current_trace.set(tape)
        try:
            results = self._call_step(self._open(tape))
            return tape.finish(self._guess, close_loop, Fixed((self.gives,)), *results)
        finally:
            tape.close()
            current_trace.reset(token)

    def _open(self, trace: Any) -> Iterator[Any]:
        options = Fixed((self.state, self.scanned, self.walk))
        taken: list[Any] = trace.apply_to_data(open_loop, options, self.lengths, *self.leaves)
        return iter(taken)

    def _call_step(self, taken: Iterator[Any]) -> list[Any]:
        """The leaves of its state and its y."""
        returned = self.step(rebuild(self.state, taken), rebuild(self.xs, taken))
        if not isinstance(returned, (tuple, list)) or len(returned) != 2:
            found = f"{len(returned)} values" if isinstance(returned, tuple | list) else repr(returned)
            raise ArgumentError(f"scan: the step returns {found}, expected a pair: the next state, and y or None")
        results = flatten_like(self.state, returned[0], "state")
        self.gives = flatten(returned[1], results)
        if not results:
            raise ArgumentError("scan: the step returns no array, expected a state or a y")
        return results

    def _rebuild(self, made: Iterator[Any]) -> tuple[Any, Any]:
        return rebuild(self.state, made), rebuild(self.gives, made)

    def _read(self) -> None:
        """Make arrays of the leaves that are not traced. A Python float takes the dtype of the floats beside it."""

        def read(given: Any, name: str) -> Any:
            if holds_traced(given) or type(given) is float:
                return given
            self.wraps |= isinstance(given, NDArray) and not given.is_constant
            array = as_array(given, name)
            return array if current_trace.get() else array.view()  # no constant, which would fix the sizes

        names = paths(self.state, "state") + paths(self.xs, "xs")
        leaves = [*map(read, self.leaves, names)]
        floats = (x.dtype for x in leaves if type(x) not in (float, Expr) and is_float(x.dtype))
        dtype = next(floats, np.dtype(float))
        self.leaves = [as_scalar(x, dtype, "state") if type(x) is float else x for x in leaves]
        if self.lengths is not None:
            self.lengths = read(self.lengths, "lengths")

    def _count_steps(self, length: Any) -> None:
        if length is None:
            raise ArgumentError("xs holds no array, expected one with time on axis 0, or a number of steps as length=")
        if isinstance(length := whole(length, "length"), int) and length < 0:
            raise ArgumentError(f"length is {length}, expected 0 or more")
        if len(self.leaves) == self.count:  # the loop scans an array that the step does not get
            self.leaves.append(F.Expand(np.False_, [length]) if isinstance(length, Expr) else np.zeros(length, bool))
            self.scanned = LEAF
        elif (shape := self.leaves[self.count].shape) and provably_differ(shape[0], length):
            raise ShapeError(f"length is {length}, expected {shape[0]}, the steps on axis 0 of xs")

    def _guess(self, sizes: Sequence[int], slots: Sequence[Slot]) -> Iterator[dict[int, str]]:
        """Names for time and for the batch, which is the first axis of the states and the second of xs."""
        first = self.lengths is not None
        states, scanned = slots[first : first + self.count], slots[first + self.count : first + len(self.leaves)]
        time = {slot.start: "T" for slot in scanned}
        leading = [slot.start for slot in (*slots[:first], *states) if slot.rank]
        leading += [slot.start + 1 for slot in scanned if (slot.rank or 0) > (1 if leading else 2)]
        if leading:
            rows = sizes[leading[0]]
            batch = time | {at: "B" for at in leading if sizes[at] == rows}
            others = {
                slot.start: "B"
                for slot in slots[first + len(self.leaves) :]
                if slot.rank is None or (rows != 1 and slot.rank > (1 if slot.function in _ROW_BY_ROW else 2))
                if sizes[slot.start] == rows
            }
            yield from [batch | others, batch] if others else [batch]
        yield time
