"""One time step of each cell, forward and backward, on the rows of the batch that take that step."""

from collections.abc import Callable
from typing import Any

import attrs

from nd.constants import Array
from nd.ops.recurrent.activations import SIGMOID, TANH, Activation
from nd.ops.recurrent.cells import Gru, Lstm, Rnn, Sru
from nd.ops.recurrent.views import Arrays

from .functions import Standardised, activate, activate_back, clip, clip_back, standardise
from .weights import Weights


@attrs.define(kw_only=True)
class Step:
    """The values of one step, or their gradients, a row each.

    Going forward, the driver sets the first group and the cell the rest. Going backward, the driver sets the
    gradients of the second group, and the cell adds to those and sets the first.
    """

    x: Any = 0
    mask: Any = 1
    h0: Any = 0
    c0: Any = 0

    h: Any = 0
    c: Any = 0
    squashed: Any = 0
    gates: dict[str, Any] = attrs.Factory(dict)

    arguments: dict[str, Array] = attrs.Factory(dict)  # of each activation
    norms: dict[str, Standardised] = attrs.Factory(dict)
    recurrent: Any = 0  # what the GRU's reset gate multiplies

    def activate(self, gate: str, activation: Activation, total: Array, bound: float = 0) -> Any:
        """Clip and activate a gate's sum, and keep what `backpropagate` needs."""
        self.arguments[gate] = clip(total, bound)
        self.gates[gate] = activate(activation, self.arguments[gate])
        return self.gates[gate]

    def backpropagate(self, gate: str, activation: Activation, dy: Array, bound: float = 0) -> Any:
        """The gradient of a gate's sum, from the gradient `dy` of the activated gate."""
        argument = self.arguments[gate]
        return clip_back(argument, bound, activate_back(activation, argument, self.gates[gate], dy))


def lstm(cell: Lstm, w: Weights, s: Step) -> None:
    def gate(k: str, activation: Activation, peep: Any = 0, bias: float = 0) -> Any:
        total = w.Wx[k](s.x) + w.Wr[k](s.h0) + peep
        if w.gate_gain[k]:
            s.norms[k] = standardise(total, cell.norm_epsilon)
            total = w.gate_gain[k](s.norms[k].value)
        return s.activate(k, activation, total + w.b[k]() + bias, cell.gate_clip)

    i = gate("i", cell.gate, w.peepholes["i"](s.c0))
    f = s.gates["f"] = 1 - i if cell.coupled else gate("f", cell.gate, w.peepholes["f"](s.c0), cell.forget_bias)
    g = gate("g", cell.candidate)
    s.c = s.arguments["c"] = clip(f * s.c0 + i * g, cell.cell_clip)
    o = gate("o", cell.gate, w.peepholes["o"](s.c))
    if w.cell_gain:
        s.norms["c"] = standardise(s.c, cell.norm_epsilon)
        s.arguments["c"] = w.cell_gain(s.norms["c"].value) + w.cell_bias()
    s.squashed = activate(cell.output, s.arguments["c"])
    s.h = o * s.squashed
    if w.projection:
        s.h = clip(w.projection(s.h), cell.projection_clip)


def lstm_back(cell: Lstm, w: Weights, s: Step, d: Step, into: Arrays) -> None:
    def gate(k: str, activation: Activation, dy: Array) -> Any:
        total = s.backpropagate(k, activation, dy + d.gates[k], cell.gate_clip)
        w.b[k].back(total, into)
        if w.gate_gain[k]:
            total = s.norms[k].back(w.gate_gain[k].back(s.norms[k].value, total, into))
        d.x += w.Wx[k].back(s.x, total, into)
        d.h0 += w.Wr[k].back(s.h0, total, into)
        return total

    i, f, g, o = (s.gates[k] for k in "ifgo")
    dh = d.h
    if w.projection:
        dh = w.projection.back(o * s.squashed, clip_back(s.h, cell.projection_clip, dh), into)
    dc = activate_back(cell.output, s.arguments["c"], s.squashed, d.squashed + dh * o)
    if w.cell_gain:
        w.cell_bias.back(dc, into)
        dc = s.norms["c"].back(w.cell_gain.back(s.norms["c"].value, dc, into))
    d.c = d.c + dc + w.peepholes["o"].back(s.c, gate("o", cell.gate, dh * s.squashed), into)
    e = clip_back(s.c, cell.cell_clip, d.c)
    gate("g", cell.candidate, e * i)
    di, df, d.c0 = e * g, e * s.c0, e * f
    if cell.coupled:
        di -= df + d.gates["f"]
    else:
        d.c0 += w.peepholes["f"].back(s.c0, gate("f", cell.gate, df), into)
    d.c0 += w.peepholes["i"].back(s.c0, gate("i", cell.gate, di), into)


def _plain_gate(k: str, activation: Activation, bound: float, w: Weights, s: Step, h0: Array) -> Any:
    return s.activate(k, activation, w.Wx[k](s.x) + w.b[k]() + w.Wr[k](h0) + w.br[k](), bound)


def _input_back(k: str, total: Array, w: Weights, s: Step, d: Step, into: Arrays) -> None:
    w.b[k].back(total, into)
    d.x += w.Wx[k].back(s.x, total, into)


def _recurrent_back(k: str, total: Array, w: Weights, h0: Array, into: Arrays) -> Any:
    w.br[k].back(total, into)
    return w.Wr[k].back(h0, total, into)


def gru(cell: Gru, w: Weights, s: Step) -> None:
    r, u = (_plain_gate(k, cell.gate, cell.gate_clip, w, s, s.h0) for k in "ru")
    if cell.reset_after:
        s.recurrent = w.Wr["n"](s.h0) + w.br["n"]()
        n = s.activate("n", cell.candidate, w.Wx["n"](s.x) + w.b["n"]() + r * s.recurrent, cell.gate_clip)
    else:
        s.recurrent = s.h0
        n = _plain_gate("n", cell.candidate, cell.gate_clip, w, s, r * s.recurrent)
    s.h = u * s.h0 + (1 - u) * n


def gru_back(cell: Gru, w: Weights, s: Step, d: Step, into: Arrays) -> None:
    r, u, n = (s.gates[k] for k in "run")
    total = s.backpropagate("n", cell.candidate, d.gates["n"] + d.h * (1 - u), cell.gate_clip)
    _input_back("n", total, w, s, d, into)
    if cell.reset_after:
        product = total
        d.h0 = d.h * u + _recurrent_back("n", product * r, w, s.h0, into)
    else:
        product = _recurrent_back("n", total, w, r * s.h0, into)
        d.h0 = d.h * u + product * r
    for k, dy in (("r", product * s.recurrent), ("u", d.h * (s.h0 - n))):
        total = s.backpropagate(k, cell.gate, d.gates[k] + dy, cell.gate_clip)
        _input_back(k, total, w, s, d, into)
        d.h0 += _recurrent_back(k, total, w, s.h0, into)


def rnn(cell: Rnn, w: Weights, s: Step) -> None:
    s.h = _plain_gate("h", cell.candidate, cell.gate_clip, w, s, s.h0)


def rnn_back(cell: Rnn, w: Weights, s: Step, d: Step, into: Arrays) -> None:
    total = s.backpropagate("h", cell.candidate, d.gates["h"] + d.h, cell.gate_clip)
    _input_back("h", total, w, s, d, into)
    d.h0 = _recurrent_back("h", total, w, s.h0, into)


def _highway(cell: Sru, s: Step) -> tuple[slice, Any]:
    """The slice of x's features that the SRU's highway connection carries, and the mask on the cell's output."""
    own = slice(cell.highway_start, cell.highway_start + s.c0.shape[1])
    return own, s.mask[:, own] if cell.masks_output else 1


def sru(cell: Sru, w: Weights, s: Step) -> None:
    own, output_mask = _highway(cell, s)
    x = s.x * s.mask
    z = s.gates["z"] = w.Wx["z"](x)
    f, r = (s.activate(k, SIGMOID, w.Wx[k](x) + w.b[k]()) for k in "fr")
    s.c = f * s.c0 + (1 - f) * z
    s.squashed = activate(TANH, s.c)
    s.h = r * output_mask * s.squashed + (1 - r) * x[:, own]


def sru_back(cell: Sru, w: Weights, s: Step, d: Step, into: Arrays) -> None:
    own, output_mask = _highway(cell, s)
    x = s.x * s.mask
    z, f, r = (s.gates[k] for k in "zfr")
    d.c = d.c + activate_back(TANH, s.c, s.squashed, d.squashed + d.h * r * output_mask)
    d.c0 = d.c * f
    dx = w.Wx["z"].back(x, d.gates["z"] + d.c * (1 - f), into)
    for k, dy in (("f", d.c * (s.c0 - z)), ("r", d.h * (output_mask * s.squashed - x[:, own]))):
        total = s.backpropagate(k, SIGMOID, d.gates[k] + dy)
        w.b[k].back(total, into)
        dx += w.Wx[k].back(x, total, into)
    dx[:, own] += d.h * (1 - r)
    d.x, d.mask = dx * s.mask, dx * s.x
    if cell.masks_output:
        d.mask[:, own] += d.h * r * s.squashed


FORWARD: dict[type, Callable[[Any, Weights, Step], None]] = {Lstm: lstm, Gru: gru, Rnn: rnn, Sru: sru}
BACKWARD: dict[type, Callable[[Any, Weights, Step, Step, Arrays], None]] = {
    Lstm: lstm_back,
    Gru: gru_back,
    Rnn: rnn_back,
    Sru: sru_back,
}
