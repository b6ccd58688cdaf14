"""Recording a Scan node: its body is what is recorded between `open_loop` and `close_loop`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nd._core.traced import current_trace
from nd._core.traits import Walk
from nd.errors import DTypeError, ShapeError, blaming
from nd.ops.control import Scan
from nd.ops.tensor.rules import need_rank
from nd.ops.tensor.terms import F, Term
from nd.shapes import Expr, Size, Spec, provably_differ, show_shape

from ..first_states import check_has_rows, check_not_shared
from ..structure import Graph, Node, Value, constant, present
from ..trees import Tree, paths
from .layout import zeros_like
from .operands import number_kind, vector


class Loop(NamedTuple):
    """A loop whose body is being recorded."""

    names: Sequence[str]
    """Those of the states."""
    given: Sequence[Value]
    """The first states, the scanned arrays, and last the mask if there are lengths."""
    taken: Sequence[Term]
    """What stands for each of those in the body."""
    has_mask: bool
    walk: Walk
    nodes: int
    values: int
    """How many of each had been recorded before the body."""


def open_loop(options: tuple[Tree, Tree, bool], lengths: Any, *leaves: Any) -> list[Term]:
    """What the step gets for each leaf of the state and of xs. The options are their trees, and `reverse`."""
    recording: Any = current_trace.get()
    names, scanned_names, reverse = paths(options[0], "state"), paths(options[1], "xs"), options[2]
    with blaming("scan"):
        given = [recording.tracer(name, each) for name, each in zip(names + scanned_names, leaves, strict=True)]
        scanned = dict(zip(scanned_names, given[len(names) :], strict=True))
        _check_steps(scanned)
        if lengths is not None:
            given.append(_mask(recording.tracer("lengths", lengths), dict(zip(names, given, strict=False)), scanned))
    values, walk = [each._value for each in given], Walk(is_reversed=reverse)
    counts = len(recording.nodes), len(recording.values)
    specs = [Spec(each.dtype, each.shape[at >= len(names) :]) for at, each in enumerate(given)]
    taken = _added(recording, [*map(Value, [*names, *scanned_names, "mask"], specs)])
    recording.loops.append(Loop(names, values, taken, lengths is not None, walk, *counts))
    if lengths is None:
        return taken
    # What lies past the end of a row may be NaN, which must not reach a gradient.
    *slices, mask = taken[len(names) :]
    read = [_where(mask, x, 0) if x.dtype.kind not in "biu" and _has_rows(x, mask) else x for x in slices]
    return taken[: len(names)] + read


def close_loop(options: tuple[Tree], *leaves: Any) -> list[Term]:
    """The last states and the stacked outputs, from the leaves of the step's state and y. The option is y's tree."""
    recording: Any = current_trace.get()
    loop: Loop = recording.loops[-1]
    count, names = len(loop.names), paths(options[0], "y")
    with blaming("scan"):
        states = [_next_state(recording, *each) for each in zip(loop.names, loop.taken, leaves[:count], strict=False)]
        check_not_shared(loop.names, [each.shape for each in loop.taken[:count]], [each.shape for each in states])
        states = [_in_shape(recording, *each) for each in zip(loop.names, loop.taken, states, strict=False)]
        ys = [recording.tracer(name, each) for name, each in zip(names, leaves[count:], strict=True)]
        if loop.has_mask:
            mask = loop.taken[-1]
            _need_rows(dict(zip(names, ys, strict=True)), 0, mask.shape[0])
            states = [_where(mask, new, old) for new, old in zip(states, loop.taken, strict=False)]
            ys = [_where(mask, y, False) for y in ys]
    own, nodes = [each._value for each in loop.taken], recording.nodes[loop.nodes :]
    results = [each._value for each in (*states, *ys)]
    within = set(recording.values[loop.values :])
    abandon_loop()
    read = present([*(value for node in nodes for value in node.inputs), *results])
    outer = {value: Value(value.name, value.spec) for value in read if value not in within and value.data is None}
    always = constant("true", np.array(True))
    body = Graph((Value("trip", Spec("int64", ())), *own, *outer.values()), nodes, (always, *results)).replacing(outer)
    op = Scan(states=count, scanned=(loop.walk,) * (len(own) - count), stacked=(loop.walk,) * len(ys))
    name, steps = f"scan_{len(recording.nodes)}", _steps(loop.given[count:])
    specs = [*(each.spec for each in loop.taken[:count]), *(Spec(y.dtype, (steps, *y.shape)) for y in ys)]
    made = tuple(Value(f"{name}.{part}", spec) for part, spec in zip([*loop.names, *names], specs, strict=True))
    recording.nodes.append(Node(name, op, (None, always, *loop.given, *outer), made, None, (body,)))
    return _added(recording, made)


def abandon_loop() -> list[Term]:
    """Take the body of the innermost loop out of the recording. That gives no values."""
    recording: Any = current_trace.get()
    loop: Loop = recording.loops.pop()
    recording.ended.update(recording.values[loop.values :])
    del recording.nodes[loop.nodes :], recording.values[loop.values :]
    return []


def _added(recording: Any, values: Sequence[Value]) -> list[Term]:
    recording.values += values
    return [recording.tracer(value.name, value) for value in values]


def _steps(scanned: Sequence[Any]) -> Size:
    size: Size = scanned[0].spec.shape[0]
    return size


def _check_steps(scanned: dict[str, Term]) -> None:
    (first, model), *_ = scanned.items()
    for name, x in scanned.items():
        if x.ndim == 0:
            raise ShapeError(f"{name} is a single number, expected an array with time on axis 0")
        if provably_differ(x.shape[0], model.shape[0]):
            raise ShapeError(f"{name} has {x.shape[0]} steps on axis 0, expected {model.shape[0]} as {first} has")


def _mask(lengths: Term, states: dict[str, Term], scanned: dict[str, Term]) -> Term:
    need_rank("lengths", lengths.spec, 1, 1)
    (rows,) = lengths.shape
    # An x that all rows share has no axis for them, or one of size 1.
    own = {name: x for name, x in scanned.items() if x.ndim > 1 and (x.shape[1] != 1 or rows == 1)}
    check_has_rows([*states], [each.shape for each in states.values()], rows)
    _need_rows(states, 0, rows)
    _need_rows(own, 1, rows)
    x = next(iter(own.values())) if own else zeros_like(lengths, shape=(_steps([*scanned.values()]), rows))
    return F.SequenceMask(lengths, x)


def _need_rows(arrays: dict[str, Term], axis: int, rows: Size) -> None:
    for name, x in arrays.items():
        if x.ndim <= axis or _differ(x.shape[axis], rows):
            expected = f"{rows} on axis {axis}, one row for each of lengths"
            raise ShapeError(f"{name} has shape {show_shape(x.shape)}, expected {expected}")


def _has_rows(x: Term, mask: Term) -> bool:
    return bool(x.ndim) and (x.shape[0] != 1 or mask.shape[0] == 1)


def _where(mask: Term, x: Term, otherwise: Any) -> Term:
    """x in the rows that have not ended. The mask is [B, 1]."""
    return F.Where(mask[:, 0] if x.ndim == 1 else np.expand_dims(mask, tuple(range(2, x.ndim))), x, otherwise)


def _next_state(recording: Any, name: str, old: Term, given: Any) -> Term:
    new = recording.tracer(name, recording.number(name, given, old.dtype) if number_kind(given) else given)
    if new.dtype != old.dtype:
        raise DTypeError(
            f"the step returns {name} as {new.dtype}, expected {old.dtype} as it was given;"
            " give the first state, xs and the weights one dtype, or cast with astype"
        )
    return new


def _in_shape(recording: Any, name: str, old: Term, new: Term) -> Term:
    if new.ndim != old.ndim or any(map(_differ, old.shape, new.shape)):
        shapes = f"{show_shape(new.shape)}, expected {show_shape(old.shape)}"
        raise ShapeError(f"the step returns {name} with shape {shapes} as it was given")
    if new.shape == old.shape:
        return new
    recording.assumes_sizes = True
    return F.Reshape(new, vector(old.shape), allowzero=True)  # which refuses another size when the model runs


def _differ(first: Size, second: Size) -> bool:
    """Whether two sizes differ but for special cases, such as B and 1, or B and 2*B."""
    if first == second:
        return False
    are_related = isinstance(first, Expr) and isinstance(second, Expr) and first.symbols == second.symbols
    return are_related or 1 in (first, second) or provably_differ(first, second)
