"""The recurrent layers and their wrappers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nd._core import own_ops as ops
from nd.constants import Array
from nd.errors import ShapeError
from nd.graph.scanning import scan
from nd.shapes import show_shape

from .activations import Activation, activation_of, gate_activation_of
from .configuration import Config
from .kinds import FLAT, NCW, NWC, Flow, Scope, kind, layout_of
from .layers import takes_sequence

_CELLS = ("LSTM", "GravesLSTM", "SimpleRnn")
_JOINS: dict[str, Callable[[Any, Any, int], Any]] = {
    "CONCAT": lambda a, b, axis: np.concatenate([a, b], axis),
    "ADD": lambda a, b, _: a + b,
    "MUL": lambda a, b, _: a * b,
    "AVERAGE": lambda a, b, _: (a + b) / 2,
}
_DIRECTIONS = dict(CONCAT="concat", ADD="sum")
"""The modes in which one op runs both directions, so that a platform may run them side by side."""


class _Cell(NamedTuple):
    """One direction of a layer, under the names and in the gate order of the op that runs it."""

    op: str
    weights: dict[str, Array]
    activations: dict[str, Activation]

    @property
    def attributes(self) -> dict[str, Any] | None:
        """None if the op lacks one of the activations."""
        attributes: dict[str, Any] = {}
        for role, activation in self.activations.items():
            if activation.in_cell is None:
                return None
            attributes |= {f"{role}_{name}": value for name, value in activation.in_cell.items()}
        return attributes

    def is_like(self, other: "_Cell") -> bool:
        shapes = [{name: weight.shape for name, weight in cell.weights.items()} for cell in (self, other)]
        return shapes[0] == shapes[1] and self.attributes == other.attributes


def _read_cell(scope: Scope, layer: Config) -> _Cell:
    I, H, activation = layer.size("nin"), layer.size("nout"), activation_of(layer)
    is_lstm, has_peepholes = layer.kind != "simplernn", layer.kind.startswith("graves")
    width = 4 * H if is_lstm else H
    weights = dict(Wx=scope.take(I, width), Wr=scope.take(H, width))
    peepholes = scope.take(H, 3) if has_peepholes else None  # three more columns of Wr
    if layer.flag("hasBias", True):
        weights["b"] = scope.take(width)
    if not is_lstm:
        return _Cell("rnnLayer", weights, dict(candidate=activation))
    weights = {name: _reordered(weight, "gfoi", "ifgo") for name, weight in weights.items()}
    if peepholes is not None:
        weights["Wp"] = _reordered(peepholes.T.ravel(), "foi", "ifo")
    return _Cell("lstmLayer", weights, dict(gate=gate_activation_of(layer), candidate=activation, output=activation))


def _reordered(weight: Array, stored: str, wanted: str) -> Array:
    gates = dict(zip(stored, np.split(weight, len(stored), axis=-1), strict=True))
    return np.concatenate([gates[gate] for gate in wanted], axis=-1)


def _sweep(cell: _Cell, x: Any, mask: Any, reverse: bool = False) -> Any:
    """h at each step of x, which is [B, T, I]."""
    if mask is not None or (attributes := cell.attributes) is None:
        return _scanned(cell, x, mask, reverse)
    direction = "reverse" if reverse else "forward"
    return ops.execute(cell.op, [x], **cell.weights, **attributes, layout="nts", direction=direction, outputs=["h"]).h


def _scanned(cell: _Cell, x: Any, mask: Any, reverse: bool) -> Any:
    """For what the recurrent ops lack: some activations, and a state that is zeroed at each masked step."""
    weights, activate = cell.weights, {role: each.apply for role, each in cell.activations.items()}

    def gate(z: Any, c: Any, peephole: int) -> Any:
        return activate["gate"](z + c * np.split(weights["Wp"], 3)[peephole] if "Wp" in weights else z)

    def step(state: tuple[Any, ...], given: tuple[Any, ...]) -> tuple[tuple[Any, ...], Any]:
        z = given[0] @ weights["Wx"] + state[0] @ weights["Wr"]
        z = z + weights["b"] if "b" in weights else z
        if cell.op == "rnnLayer":
            state = (activate["candidate"](z),)
        else:
            i, f, g, o = np.split(z, 4, axis=-1)
            c = gate(f, state[1], 1) * state[1] + gate(i, state[1], 0) * activate["candidate"](g)
            state = gate(o, c, 2) * activate["output"](c), c
        if mask is not None:
            state = tuple(np.where(given[1], each, 0.0) for each in state)
        return state, state[0]

    zeros = ops.Expand(np.zeros((), x.dtype), [x.shape[0], len(weights["Wr"])])[0]
    steps = tuple(each.transpose(1, 0, 2) for each in ([x] if mask is None else [x, np.expand_dims(mask, 2)]))
    _, h = scan(step, (zeros,) if cell.op == "rnnLayer" else (zeros, zeros), steps, reverse=reverse)
    return h.transpose(1, 0, 2)


def _both_ways(scope: Scope, layers: Sequence[Config], x: Flow, mode: str) -> Flow:
    axes = layout_of(layers[0])
    value = x.read_as(axes, layers[0].size("nin"))
    forward, backward = (_read_cell(scope, layer) for layer in layers)
    if mode in _DIRECTIONS and x.mask is None and forward.is_like(backward) and (attributes := forward.attributes):
        weights = {name: np.stack([weight, backward.weights[name]]) for name, weight in forward.weights.items()}
        attributes |= dict(layout="nts", direction=_DIRECTIONS[mode], outputs=["h"])
        return x.then(ops.execute(forward.op, [value], **weights, **attributes).h, axes)
    return x.then(_JOINS[mode](_sweep(forward, value, x.mask), _sweep(backward, value, x.mask, reverse=True), 2), axes)


@kind(*_CELLS, takes=takes_sequence)
def recurrent(scope: Scope, layer: Config, x: Flow) -> Flow:
    value = x.read_as(layout_of(layer), layer.size("nin"))
    return x.then(_sweep(_read_cell(scope, layer), value, x.mask), layout_of(layer))


@kind("GravesBidirectionalLSTM", takes=takes_sequence)
def graves_bidirectional(scope: Scope, layer: Config, x: Flow) -> Flow:
    return _both_ways(scope, [layer, layer], x, "ADD")


@kind("Bidirectional", wraps=2)
def bidirectional(scope: Scope, layer: Config, x: Flow) -> Flow:
    mode = layer.choice("mode", _JOINS)
    if all(inner.kind in map(str.lower, _CELLS) for inner in layer.inner):
        return _both_ways(scope, layer.inner, x, mode)
    axes = layout_of(layer)
    forward = scope.apply(layer.inner[0], x)
    backward = scope.apply(layer.inner[1], _reversed(x, axes))
    if backward.axes in (NCW, NWC):
        backward = _reversed(backward, axes)
    return forward._replace(value=_JOINS[mode](forward.value, backward.value, 2 if forward.axes == NWC else 1))


def _reversed(x: Flow, axes: str) -> Flow:
    return x.then(x.read_as(axes)[:, ::-1], axes)._replace(mask=None if x.mask is None else x.mask[:, ::-1])


@kind("LastTimeStep", wraps=1)
def last_time_step(scope: Scope, layer: Config, x: Flow) -> Flow:
    y = scope.apply(layer.inner[0], x)
    if y.axes not in (NCW, NWC):
        raise ShapeError(f"the layer within gives shape {show_shape(y.plain().value.shape)}, expected a sequence")
    return last_step(y.read_as(y.axes), y.mask)


def last_step(x: Any, mask: Any) -> Flow:
    """The last step of each row of x, [B, T, F], that is not masked."""
    if mask is None:
        return Flow(x[:, -1], FLAT)

    def keep(last: Any, given: tuple[Any, Any]) -> tuple[Any, tuple[()]]:
        return np.where(given[1], given[0], last), ()

    # A stream can carry the state of a scan, but cannot look back for an index.
    zeros = ops.Expand(np.zeros((), x.dtype), [x.shape[0], x.shape[2]])[0]
    last, _ = scan(keep, zeros, (x.transpose(1, 0, 2), np.expand_dims(mask, 2).transpose(1, 0, 2)))
    return Flow(last, FLAT)
