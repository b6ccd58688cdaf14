"""Writing one call of an op into a table, whichever form its kernel has."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import attrs
import numpy as np

from nd.call import Call, solve
from nd.constants import is_constant
from nd.errors import blaming
from nd.kernels import Bound, Kernel, Runner
from nd.shapes import Spec
from nd.shapes.symint import SymInt

from .. import dispatch, startup
from ..traits import CheckingWeights, Range, RangeChecked
from .buffers import Buffer
from .frame import Run
from .inputs import Sizes
from .plan import MOST_SHAPES
from .pool import Pool
from .table import Held, Table

Argument = Callable[[int], Any]
"""Gives the Buffer or Held of the input at a position, or None. It is asked only for those that a kernel reads."""


def lower_call(
    table: Table, call: Call, platform: str | None, kernel: Kernel | None, argument: Argument, giving: Collection[int]
) -> Sequence[Buffer | Held]:
    """The outputs of a call. `kernel` is its compiled one, if it has one. `giving` are the inputs that give shapes."""
    positions = range(len(call.inputs))
    if kernel is None:
        prepare = _for_each_size(call, functools.partial(_prepare, platform))
        return table.python(prepare, [*map(argument, positions)], [*call.outputs.values()])
    assert kernel.lower
    buffers = [None if at in giving or (given := argument(at)) is None else table.buffer(given) for at in positions]
    if call.checks_values:
        _check_values(table, call, buffers)
    with blaming(call.op.name):
        outputs = kernel.lower(table, call, *buffers)
    table.end_call()
    return outputs


def _for_each_size(call: Call, make: Callable[[Call], Runner]) -> Callable[[Sizes], Runner]:
    """Makes a runner only when the sizes of this very call are new, which those of most nodes seldom are."""
    specs = [spec for spec in (*call.inputs, *call.outputs.values()) if spec]
    varying = [size for spec in specs for size in spec.shape + (spec.values or ()) if type(size) is SymInt]
    made: dict[tuple[int, ...], Runner] = {}

    def runner(sizes: Sizes) -> Runner:
        if (run := made.get(key := tuple(map(sizes, varying)))) is None:
            if len(made) >= MOST_SHAPES:
                made.clear()
            run = made[key] = make(_at_sizes(call, sizes))
        return run

    return runner


def _at_sizes(call: Call, sizes: Sizes) -> Call:
    """The call with numbers in place of its SymInts."""
    inputs = tuple([spec and sizes.spec(spec) for spec in call.inputs])
    if call.rules:  # their bounds and messages hold sizes too
        return solve(call.op, inputs, tuple(call.outputs))
    return attrs.evolve(call, inputs=inputs, outputs={name: sizes.spec(spec) for name, spec in call.outputs.items()})


def _prepare(platform: str | None, call: Call) -> Runner:
    run = dispatch.prepare(call, platform)
    return _Binding(run) if hasattr(run, "bind") else run


class _Binding:
    """The adapter for a runner that offers `bind`. From its third call it runs on copies that stay in place."""

    def __init__(self, run: Any) -> None:
        self._run, self._calls, self._idle = run, 0, Pool[_Tied]()

    def __call__(self, *inputs: Any) -> Any:
        if (tied := self._idle.take()) is None or any(inputs[at] is not tied.inputs[at] for at in tied.constants):
            self._calls += 1
            if self._calls % 3 or (tied := self._tie(inputs)) is None:
                return self._run(*inputs)
        for place, array in zip(tied.inputs, inputs, strict=True):
            if place is not array:
                place[...] = array
        for step in tied.bound.steps:
            step()
        outputs = [output.copy() for output in tied.bound.outputs]
        self._idle.append(tied)
        return outputs

    def _tie(self, inputs: Sequence[Any]) -> Any:
        places = [array if array is None or is_constant(array) else array.copy() for array in inputs]
        if not (bound := self._run.bind(*places)):
            return None
        nbytes = sum(array.nbytes for array in (*places, *bound.outputs) if array is not None)
        self._idle.make_room(nbytes)
        return _Tied(places, [at for at, array in enumerate(places) if is_constant(array)], bound, nbytes)


@startup.frozen
class _Tied:
    inputs: Sequence[Any]
    constants: Sequence[int]
    """Their positions. A model's input may be a constant in one call, and anything in the next."""
    bound: Bound
    nbytes: int


def _check_values(table: Table, call: Call, buffers: Sequence[Buffer | None]) -> None:
    """Ranges of signed integers are checked by the machine, and any other rule by Python."""
    op, ranges = call.op, _as_ranges(call)
    if op.checks_values and isinstance(op, CheckingWeights):
        weights = [buffer if at in op.checked_inputs else None for at, buffer in enumerate(buffers)]
        table.derive(functools.partial(_check_weights, op), *weights)
    if ranges is None or any(buffers[each.position].dtype.kind != "i" for each in ranges):  # type: ignore[union-attr]
        table.python(_for_each_size(call, _checker), buffers, [])
        return
    for position, low, high, column in ranges:
        values: Any = buffers[position]
        known = values.data
        if column is not None:
            values, known = values[..., column], None if known is None else known[..., column]
        if known is not None and (not known.size or (low <= int(known.min()) and int(known.max()) <= high)):
            continue
        places = [buffer and table.place(buffer) for buffer in buffers]
        table.check_range(values, low, high, functools.partial(_refuse, call.op, places), buffers)


def _as_ranges(call: Call) -> list[Range] | None:
    own: Sequence[Range] | None = ()
    if call.op.checks_values and isinstance(call.op, RangeChecked):
        own = call.op.value_ranges(*call.inputs)
    elif call.op.checks_values and not isinstance(call.op, CheckingWeights):
        own = None
    word = np.iinfo(np.int64)
    declared = [Range(rule.position, _bound(rule.low, word.min), _bound(rule.high, word.max)) for rule in call.rules]
    return None if own is None else [*declared, *own]


def _check_weights(op: Any, *arrays: Any) -> tuple[int, None]:
    with blaming(op.name):
        op.check_values(*arrays)
    return 0, None


def _bound(bound: Any, default: int) -> Any:
    return bound if type(bound) in (int, SymInt) else default


def _checker(call: Call) -> Runner:
    check = call.check_values
    return lambda *inputs: check(inputs) or ()


def _refuse(op: Any, places: Sequence[Any], run: Run) -> None:
    arrays = [place and run.array(place) for place in places]
    solve(op, [None if array is None else Spec(array.dtype, array.shape) for array in arrays]).check_values(arrays)
    raise RuntimeError(f"{op.name}: an input changed while it was being checked")
