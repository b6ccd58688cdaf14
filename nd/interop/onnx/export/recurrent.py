"""The Sweeps of a recurrent op as ONNX's LSTM, GRU and RNN where those can hold them, and otherwise as Scans."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from nd import shapes
from nd._core.declaration import Op, attributes, input_names, inputs_of, patterns
from nd.call import Call
from nd.errors import UnsupportedError
from nd.graph.inference import solve_node
from nd.graph.structure import Builder, Node, Value
from nd.interop.weights.layouts import gate_order
from nd.ops.recurrent.activations import Activation, Function
from nd.ops.recurrent.cells import Gru, Lstm, Rnn
from nd.ops.recurrent.recurrence import Order, Sweep, sweeps_of
from nd.ops.recurrent.views import Gates
from nd.shapes import Spec

from ..recurrent import ACTIVATIONS
from .products import rounded
from .steps import SweepScan
from .views import Arrays, flipped

_STAND_INS = {"T": 2, "B": 3}
"""Views never cut time or rows, so those of any size serve for all."""

_HELD = frozenset(
    [
        *("cell", "order", "x", "h0", "c0", "lengths", "keep_idle_state", "Wx", "Wr", "b", "br", "peepholes"),
        *("weight_precision", "h", "adds_to_h", "h_last", "c_last"),
        *("gate", "candidate", "output", "gate_clip", "forget_bias", "coupled", "reset_after", "norm_epsilon"),
    ]
)
"""The fields of a Sweep and of its cell that ONNX's layers can hold. Any other must be unused."""

_FUNCTIONS = {Function(ours): (name, parameters) for name, (ours, parameters) in ACTIVATIONS.items()}


@attributes
class _Layer(Op):
    """One of ONNX's three layers, with just enough of a declaration for inference to pass through it."""

    hidden_size: int
    direction: str = "forward"
    activations: tuple[str, ...] | None = None
    activation_alpha: tuple[float, ...] = ()
    activation_beta: tuple[float, ...] = ()
    clip: float = 0.0
    input_forget: bool = False
    linear_before_reset: bool = False

    def infer(
        self, X: Any, W: Any, R: Any, B: Any = None, lengths: Any = None, h: Any = None, c: Any = None, P: Any = None
    ) -> dict[str, Spec]:
        state = Spec(X.dtype, (W.shape[0], X.shape[1], self.hidden_size))
        return dict(Y=Spec(X.dtype, (X.shape[0], *state.shape)), Y_h=state, Y_c=state)


_LAYERS: dict[type, Any] = {
    cell: type(name, (_Layer,), dict(name=name, __module__=__name__))
    for cell, name in [(Lstm, "LSTM"), (Gru, "GRU"), (Rnn, "RNN")]
}


def as_recurrences(node: Node, build: Builder) -> Sequence[Value | None]:
    """The outputs of the nodes that stand for a recurrent op."""
    call = _call_of(node)
    arrays, sweeps = Arrays(build, call, node.inputs), sweeps_of(call)
    if arrays.dtype == np.float32 and all(map(_fits_layer, sweeps)):  # onnxruntime has no layers in float64
        for sides in [sweeps] if _is_bidirectional(sweeps) else [[each] for each in sweeps]:
            _layer(arrays, sides)
    else:
        for sweep in sweeps:
            SweepScan(arrays, sweep).write()
    optional = {each.name for each in inputs_of(type(node.op)) if each.optional}
    if unread := optional.intersection(call.input_names[at] for at in arrays.unread):
        raise UnsupportedError(f"its input {min(unread)} would be lost")
    sources = iter(range(len(call.inputs), len(call.inputs) + len(call.outputs)))
    return [value and arrays.output(next(sources)) for value in node.outputs]


def _call_of(node: Node) -> Call:
    """The node's call with a number for every size. The weights tell the widths, even where x has no Spec."""
    names = input_names(type(node.op))
    given = {name: value.spec for name, value in zip(names, node.inputs, strict=False) if value}
    wanted, _ = patterns(node.op, {name: spec.ndim if spec else 2 for name, spec in given.items()})
    solution = shapes.solve(wanted, {name: spec for name, spec in given.items() if spec})

    def spec_of(name: str) -> Spec:
        pattern, own = wanted[name], given[name]
        shape = pattern.shape_of_rank(own.ndim) if own else next(iter(pattern.shapes), ())
        sizes = [shapes.substitute(size, solution.sizes | _STAND_INS) for size in shape or ()]
        spec = Spec(own.dtype if own else solution.spec(pattern).dtype, sizes)
        if not spec.is_concrete:
            raise UnsupportedError(f"{name} is {own or 'of unknown rank'}, and ONNX needs its widths as numbers")
        return spec

    return solve_node(node, [spec_of(name) if name in given else None for name in names])


def _is_bidirectional(sweeps: Sequence[Sweep]) -> bool:
    """Whether one node of ONNX can run both."""
    forms = [(s.cell, s.x, s.lengths, s.units, set(_used(s)) - {"order", "adds_to_h"}) for s in sweeps]
    return [each.order for each in sweeps] == [Order.FORWARD, Order.REVERSE] and forms[0] == forms[1]


def _used(holder: Any) -> Iterator[str]:
    for field in attrs.fields(type(holder)):
        value = getattr(holder, field.name)
        if any(value) if isinstance(value, tuple) else value != field.default:
            yield field.name


def _fits_layer(sweep: Sweep) -> bool:
    """Whether onnxruntime's layers have a place for all that the sweep uses."""
    return (
        type(sweep.cell) in _LAYERS
        and all(gates and all(gates) for gates in (sweep.Wx, sweep.Wr))
        and _HELD.issuperset([*_used(sweep), *_used(sweep.cell)])
        and all(each.function in _FUNCTIONS for each in _activations(sweep))
        and not sweep.weight_precision.is_integer
    )


def _activations(sweep: Sweep) -> list[Activation]:
    found = [getattr(sweep.cell, role) for role in ("gate", "candidate", "output") if hasattr(sweep.cell, role)]
    return [Activation(Function.AFFINE, 1.0) if each.function is Function.IDENTITY else each for each in found]


def _layer(arrays: Arrays, sides: Sequence[Sweep]) -> None:
    build, first = arrays.build, sides[0]
    apply, declared = build.apply, _LAYERS[type(first.cell)]

    def stacked(values: Sequence[Any]) -> Value | None:
        return apply("Concat", *(apply("Unsqueeze", each, [0]) for each in values), axis=0) if values[0] else None

    W, R, B, P = map(stacked, zip(*(_weights(arrays, side, declared.name.lower()) for side in sides), strict=True))
    firsts = [[view and arrays.read(view) for view in (side.h0, side.c0)] for side in sides]
    x = arrays.read(first.x)
    lengths = arrays.lengths(first, x) if first.lengths else None
    # Rows that end at the last step are those of the flipped sequence that start at the first.
    is_flipped = first.order is Order.FROM_END and lengths is not None
    direction = "bidirectional" if sides[1:] else "forward" if first.order is Order.FORWARD or is_flipped else "reverse"
    op = declared(hidden_size=first.units, direction=direction, **_options(sides))
    inputs = [flipped(build, x) if is_flipped else x, W, R, B, lengths and apply("Cast", lengths, to="int32")]
    inputs += [*map(stacked, zip(*firsts, strict=True)), P]
    Y, *lasts = made = [Value(f"{build.name}/{name}") for name in ("Y", "Y_h", "Y_c")[: 2 + (declared.name == "LSTM")]]
    build.nodes.append(Node(build.name, op, tuple(inputs), tuple(made)))

    def of_side(value: Value, at: int, axis: int) -> Value:
        return apply("Gather", value, at, axis=axis) if sides[1:] else apply("Squeeze", value, [axis])

    for at, side in enumerate(sides):
        arrays.write(side.h, of_side(flipped(build, Y) if is_flipped else Y, at, 1))
        for view, both, initial in zip((side.h_last, side.c_last), lasts, firsts[at], strict=False):
            last = of_side(both, at, 0)
            if lengths and initial and side.keep_idle_state:  # onnxruntime gives zeros for a row of no steps
                last = apply("Where", apply("Unsqueeze", apply("Equal", lengths, 0), [1]), initial, last)
            arrays.write(view, last)


def _weights(arrays: Arrays, sweep: Sweep, kind: str) -> list[Any]:
    """W, R, B and P of one direction."""
    apply, zeros = arrays.build.apply, np.zeros(sweep.units, arrays.dtype)

    def blocks(gates: Gates, kind: str = kind) -> list[Any]:
        return [arrays.read(gates[at]) if gates and gates[at] else zeros for at in gate_order(kind, "nd", "onnx")]

    def matrix(gates: Gates) -> Value:
        return apply(
            "Transpose", rounded(arrays.build, apply("Concat", *blocks(gates), axis=1), sweep.weight_precision)
        )

    biases = [*blocks(sweep.b), *blocks(sweep.br)]
    if forget_bias := getattr(sweep.cell, "forget_bias", 0):  # in the second bias, which an LSTM leaves free
        biases[4 + gate_order(kind, "nd", "onnx").index(Lstm.gates.index("f"))] = np.full_like(zeros, forget_bias)
    peepholes = apply("Concat", *blocks(sweep.peepholes, "peepholes"), axis=0) if any(sweep.peepholes) else None
    return [matrix(sweep.Wx), matrix(sweep.Wr), apply("Concat", *biases, axis=0), peepholes]


def _options(sides: Sequence[Sweep]) -> dict[str, Any]:
    """The lists of α and β have an entry only for a function that takes one."""
    cell: Any = sides[0].cell
    activations = [each for side in sides for each in _activations(side)]
    options: dict[str, Any] = dict(
        activations=[_FUNCTIONS[each.function][0] for each in activations],
        clip=max(cell.gate_clip, 0),
        input_forget=getattr(cell, "coupled", False),
        linear_before_reset=getattr(cell, "reset_after", False),
    )
    for name in ("alpha", "beta"):
        taking = [each for each in activations if name in _FUNCTIONS[each.function][1]]
        options[f"activation_{name}"] = [getattr(each, name) for each in taking]
    return options
