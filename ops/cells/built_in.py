"""The four built-in cells as steps. `recurrent/cells.py` has the same equations in words."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..recurrent.activations import SIGMOID, TANH, Function
from ..recurrent.cells import Gru, Lstm, Rnn, Sru
from ..recurrent.precision import LARGEST_CODE, Precision
from ..recurrent.recurrence import Sweep
from ..recurrent.views import ABSENT, Gates, View
from .derivation import Leaves
from .numbering import Block, Numbered, numbered
from .recurrence import Recurrence, Weights
from .step import ONE, Step
from .writing import Row, Writer, elu, hard_sigmoid

Source = Callable[[Any], Any]
"""Finds a leaf's View, or its numbers, in a Sweep."""


class Option(enum.Flag):
    """What a step is written to do. A sweep that does not use an option turns it off by the step's numbers."""

    MASKS = enum.auto()
    PEEPHOLES = enum.auto()
    CLIPS = enum.auto()  # of c and of the projection
    ACTIVATIONS = enum.auto()  # any but the default ones, and the clip of their arguments
    COUPLED = enum.auto()
    NORMS = enum.auto()
    OUTPUTS = enum.auto()  # the gates and squashed, and the LSTM's c


class Variant(NamedTuple):
    """All that decides the terms of a sweep's step."""

    cell: type
    options: Option
    Wx: tuple[bool, ...]
    """Whether each gate has the matrix. Empty if x holds the gates' sums."""
    Wr: tuple[bool, ...]
    projects: bool = False
    reset_after: bool = False
    rounds_h: bool = False


def variant_of(sweep: Sweep) -> Variant:
    """The variant with just the options that the sweep uses."""
    cell = sweep.cell
    has_rare = any(getattr(cell, role, usual) != usual for role, usual in _USUAL.items())
    used = {
        Option.MASKS: sweep.mask or sweep.resets or sweep.recurrent_mask,
        Option.PEEPHOLES: any(sweep.peepholes),
        Option.CLIPS: isinstance(cell, Lstm) and max(cell.cell_clip, cell.projection_clip) > 0,
        Option.ACTIVATIONS: has_rare or getattr(cell, "gate_clip", 0) > 0,
        Option.COUPLED: getattr(cell, "coupled", False),
        Option.NORMS: any(sweep.gate_gain) or sweep.cell_gain,
        Option.OUTPUTS: any(sweep.gates) or sweep.squashed or (sweep.c and isinstance(cell, Lstm)),
    }
    return Variant(
        type(cell),
        functools.reduce(Option.__or__, [option for option, is_used in used.items() if is_used], Option(0)),
        tuple(map(bool, sweep.Wx)) if any(sweep.Wx) else (),
        tuple([bool(_of(sweep.Wr, gate)) for gate in range(len(cell.gates))]),
        bool(sweep.projection),
        getattr(cell, "reset_after", False),
        bool(sweep.coding),
    )


def recurrence_of(sweep: Sweep, variant: Variant) -> Recurrence:
    """The sweep as the step of a variant that has at least its options."""
    (step, labels, inputs, vectors, matrices), states, outputs, fixed = written(variant)
    steps, rows, features = sweep.x.shape
    sizes = {ONE: 1, "I": features, "H": sweep.units, "P": sweep.h_width}
    return Recurrence(
        step=step,
        widths=tuple([sizes[label] for label in labels]),
        steps=steps,
        rows=rows,
        order=sweep.order,
        lengths=sweep.lengths,
        elapsed=sweep.elapsed,
        keep_idle_state=sweep.keep_idle_state,
        inputs=tuple([find(sweep) for find in inputs]),
        firsts=tuple([getattr(sweep, f"{name}0") for name in states]),
        outputs=tuple([_of(sweep.gates, n) if isinstance(n, int) else getattr(sweep, n) for n in outputs]),
        lasts=tuple([getattr(sweep, f"{name}_last") for name in states]),
        adds_to_output=sweep.adds_to_h,
        vectors=[find(sweep) for find, _ in vectors],
        matrices=[_weights(sweep, blocks) for blocks in matrices],
        coding=sweep.coding,
        fixed=fixed,
    )


def _weights(sweep: Sweep, blocks: Sequence[Block]) -> Weights:
    if (name := str(blocks[0].kind)) == "projection":
        return Weights((sweep.projection,))
    gates: list[Any] = [block.source for block in blocks]
    coding, count = getattr(sweep, f"{name}_coding"), len(sweep.cell.gates)
    return Weights(
        tuple([getattr(sweep, name)[gate] for gate in gates]),
        Precision(sweep.weight_precision),
        tuple([sweep.weight_scales[gate] for gate in gates]) if sweep.coding else (),
        tuple([coding[start + gate] for start in (0, count) for gate in gates]) if coding else (),
    )


def _of(gates: Gates, gate: int) -> View:
    return gates[gate] if gates else ABSENT


def _resets(sweep: Sweep) -> View:
    return sweep.resets[..., None]


class Written(NamedTuple):
    numbered: Numbered
    states: tuple[str, ...]
    outputs: tuple[str | int, ...]
    """A number names a gate."""
    fixed: Leaves


@functools.cache
def written(variant: Variant) -> Written:
    cell = _Cell(variant)
    states, values = _EQUATIONS[variant.cell](cell)
    always = ("h", "c") if variant.cell is Sru else ("h",)
    outputs = tuple([name for name in values if name in always or cell.has(Option.OUTPUTS)])
    names = {name: row for name, row in (values | cell.names).items() if name != "h"}
    made = numbered(cell.writer, [values[name] for name in states], [values[name] for name in outputs], names)
    settings = [("Vector", at) for at, (_, is_setting) in enumerate(made.vectors) if is_setting]
    resets = [("Input", at) for at, find in enumerate(made.inputs) if find is _resets]
    return Written(made, states, outputs, frozenset([*settings, *resets]))


class _Cell:
    """What the equations are written with."""

    def __init__(self, variant: Variant) -> None:
        self.variant, self.writer, self.has = variant, Writer(), variant.options.__contains__
        self.names: dict[str | int, Row] = {}
        self.x = self.input(lambda s: s.x, "I")
        self.h_width = "P" if variant.projects else "H"
        if variant.cell is Sru and self.has(Option.MASKS):
            self.x = self.masked(self.x, lambda s: s.mask)

    def input(self, find: Source, width: Any = "H") -> Row:
        return self.writer.leaf("Input", find, width)

    def vector(self, find: Source) -> Row:
        """The sum of the Views and numbers that `find` gives."""
        return self.writer.leaf("Vector", (find, False), "H")

    def setting(self, find: Source) -> Row:
        return self.writer.leaf("Vector", (lambda s: [float(find(s))], True), ONE)

    def state(self, number: int, width: str = "H") -> Row:
        state = self.writer.leaf("State", number, width)
        has_resets = self.has(Option.MASKS) and self.variant.cell is not Sru
        return self.input(_resets, ONE).where(0.0, state) if has_resets else state

    def masked(self, v: Row, find: Source) -> Row:
        """v times a mask that holds for all steps, if the sweep has it."""
        mask = self.input(lambda s: find(s)[None], v.width)
        return self.setting(lambda s: bool(find(s))).where(v * mask, v)

    def dropped(self, h: Row) -> Row:
        return self.masked(h, lambda s: s.recurrent_mask) if self.has(Option.MASKS) else h

    def from_x(self, gate: int) -> Row:
        if self.variant.Wx:
            return self.product(self.x, "Wx", gate)
        letters = self.variant.cell.gates  # type: ignore[attr-defined]
        return self.input(lambda s: s.x.gates(s.x_gates or letters, letters)[gate])

    def product(self, a: Row, name: str, gate: int) -> Row:
        if not getattr(self.variant, name)[gate]:
            return self.writer.row(0.0).spread("H")
        return self.writer.term("Product", [a], "H", Block(gate, name, name))

    def plus_recurrent(self, total: Row, h: Row, gate: int) -> Row:
        return total + self.product(h, "Wr", gate) if self.variant.Wr[gate] else total

    def clipped(self, v: Row, name: str) -> Row:
        return v.through("Limit", self.setting(lambda s: bound if (bound := getattr(s.cell, name)) > 0 else math.nan))

    def activated(self, role: str, v: Row) -> Row:
        if not self.has(Option.ACTIVATIONS):
            return _FUNCTIONS[_USUAL[role].function](v, None, None)
        settings = [
            self.setting(lambda s: list(_FUNCTIONS).index(getattr(s.cell, role).function)),
            v if role == "output" else self.clipped(v, "gate_clip"),
            self.setting(lambda s: getattr(s.cell, role).alpha),
            self.setting(lambda s: getattr(s.cell, role).beta),
        ]
        return self.writer.apply("Switch", *settings, index=_branches())

    def normalised(self, v: Row, gain: Source, bias: Source | None = None) -> Row:
        """v, or if the sweep has this gain, v standardised over the units and times the gain."""
        if not self.has(Option.NORMS):
            return v
        share = self.setting(lambda s: 1 / max(s.units, 1))
        centred = v - v.reduced() * share
        variance = (centred * centred).reduced() * share
        scale = 1.0 / (variance + self.setting(lambda s: s.cell.norm_epsilon)).through("Sqrt")
        scaled = centred * scale * self.vector(lambda s: [gain(s)])
        shifted = scaled + self.vector(lambda s: [bias(s)]) if bias else scaled
        return self.setting(lambda s: bool(gain(s))).where(shifted, v)


_Equations = tuple[tuple[str, ...], dict[str | int, Row]]
"""The names of the states, and the values that a step can give."""


def _lstm(cell: _Cell) -> _Equations:
    h0, c0 = cell.dropped(cell.state(0, cell.h_width)), cell.state(1)

    def gate(k: int, role: str, seen: Row | None = None, peephole: int = 0) -> Row:
        bias = cell.vector(lambda s: [_of(s.b, k), s.cell.forget_bias if k == 1 else 0.0])
        is_bias_last = cell.has(Option.NORMS)
        total = cell.plus_recurrent(cell.from_x(k) if is_bias_last else cell.from_x(k) + bias, h0, k)
        if seen and cell.has(Option.PEEPHOLES):
            peeping = cell.vector(lambda s: [_of(s.peepholes, peephole)]) * seen + total
            total = cell.setting(lambda s: bool(_of(s.peepholes, peephole))).where(peeping, total)
        total = cell.normalised(total, lambda s: _of(s.gate_gain, k))
        return cell.activated(role, total + bias if is_bias_last else total)

    i, f, g = gate(0, "gate", c0, 0), gate(1, "gate", c0, 1), gate(2, "candidate")
    if cell.has(Option.COUPLED):
        f = cell.setting(lambda s: s.cell.coupled).where(1.0 - i, f)
    c = f * c0 + i * g
    if not cell.variant.Wx:  # Paddle's backward op returns all that reaches c, which is the gradient of this zero
        cell.names["c offset"] = cell.input(lambda _: ABSENT)
        c += cell.names["c offset"]
    if cell.has(Option.CLIPS):
        c = cell.clipped(c, "cell_clip")
    o = gate(3, "gate", c, 2)
    squashed = cell.activated("output", cell.normalised(c, lambda s: s.cell_gain, lambda s: s.cell_bias))
    h = o * squashed
    if cell.variant.projects:
        h = cell.writer.term("Product", [h], "P", Block(0, "projection", "projection"))
        h = cell.clipped(h, "projection_clip") if cell.has(Option.CLIPS) else h
    if cell.variant.rounds_h:
        scale, shift = cell.setting(lambda s: s.coding.scale), cell.setting(lambda s: s.coding.shift)
        code = (h * scale).detached() + shift  # the product is rounded before the sum, as `Coding.encode` does
        h = ((code > 0.0).where(code.through("Min", LARGEST_CODE), 0.0).through("Round") - shift) / scale
    return ("h", "c"), {"h": h, "c": c, "squashed": squashed, 0: i, 1: f, 2: g, 3: o}


def _plain_gate(cell: _Cell, k: int, role: str, h: Row) -> Row:
    bias = cell.vector(lambda s: [_of(s.b, k), _of(s.br, k)])
    return cell.activated(role, cell.plus_recurrent(cell.from_x(k) + bias, h, k))


def _gru(cell: _Cell) -> _Equations:
    h0 = cell.state(0)
    seen = cell.dropped(h0)
    r, u = _plain_gate(cell, 0, "gate", seen), _plain_gate(cell, 1, "gate", seen)
    if cell.variant.reset_after:
        recurrent = cell.plus_recurrent(cell.vector(lambda s: [_of(s.br, 2)]), seen, 2)
        n = cell.activated("candidate", r * recurrent + (cell.from_x(2) + cell.vector(lambda s: [_of(s.b, 2)])))
    else:
        n = _plain_gate(cell, 2, "candidate", r * seen)
    return ("h",), {"h": u * h0 + (1.0 - u) * n, 0: r, 1: u, 2: n}


def _rnn(cell: _Cell) -> _Equations:
    h = _plain_gate(cell, 0, "candidate", cell.dropped(cell.state(0)))
    return ("h",), {"h": h, 0: h}


def _sru(cell: _Cell) -> _Equations:
    def own(view: View, sweep: Sweep) -> View:
        start = sweep.cell.highway_start  # type: ignore[union-attr]
        return view[..., start : start + sweep.units]

    def gate(k: int) -> Row:
        return (cell.from_x(k) + cell.vector(lambda s: [_of(s.b, k)])).through("Sigmoid")

    z, f, r, highway = cell.from_x(0), gate(1), gate(2), cell.input(lambda s: own(s.x, s))
    c = f * cell.state(0) + (1.0 - f) * z
    squashed = shown = c.through("Tanh")
    if cell.has(Option.MASKS):
        highway = cell.masked(highway, lambda s: own(s.mask, s))
        shown = cell.masked(squashed, lambda s: own(s.mask, s) if s.cell.masks_output else ABSENT)
    return ("c",), {"h": r * shown + (1.0 - r) * highway, "c": c, "squashed": squashed, 0: z, 1: f, 2: r}


_EQUATIONS: dict[type, Callable[[_Cell], _Equations]] = {Lstm: _lstm, Gru: _gru, Rnn: _rnn, Sru: _sru}

_USUAL = dict(gate=SIGMOID, candidate=TANH, output=TANH)

# Each comparison is written so that a NaN takes the branch that keeps it.
_FUNCTIONS: dict[Function, Callable[[Row, Any, Any], Row]] = {
    Function.TANH: lambda v, a, b: v.through("Tanh"),
    Function.RELU: lambda v, a, b: v.through("Relu"),
    Function.SIGMOID: lambda v, a, b: v.through("Sigmoid"),
    Function.AFFINE: lambda v, a, b: a * v + b,
    Function.LEAKY_RELU: lambda v, a, b: (v < 0.0).where(a * v, v),
    Function.THRESHOLDED_RELU: lambda v, a, b: (v <= a).where(0.0, v),
    Function.SCALED_TANH: lambda v, a, b: a * (b * v).through("Tanh"),
    Function.HARD_SIGMOID: hard_sigmoid,
    Function.ELU: lambda v, a, b: elu(v, a),
    Function.SOFTSIGN: lambda v, a, b: v.through("Clip", -1e30, 1e30).through("Softsign"),  # infinity would give NaN
    Function.SOFTPLUS: lambda v, a, b: v.through("Softplus"),
    Function.IDENTITY: lambda v, a, b: v,
    Function.CLAMPED_SIGMOID: lambda v, a, b: v.through("Through", v.through("Clip", -40.0, 13.0)).through("Sigmoid"),
}


@functools.cache
def _branches() -> tuple[Step, ...]:
    """Each activation as a Step of its argument, α and β."""
    branches = []
    for function in _FUNCTIONS.values():
        writer = Writer()
        y = function(*[writer.leaf("Input", index, ONE) for index in range(3)])
        terms, places = writer.pruned([y])
        branches.append(Step(terms=tuple(terms), outputs=(places[y.place],)))
    return tuple(branches)
