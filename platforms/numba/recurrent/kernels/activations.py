"""Activations as passes over an area. The function is chosen outside the loop, so options multiply no compiles."""

from collections.abc import Callable
from typing import NamedTuple

from nd.ops.recurrent.activations import SIGMOID, TANH, Activation, Function
from nd.ops.recurrent.cells import Cell

from ...language import Area, Bool, Int, Matrix, Real, Record, Vector, cases, functions, subroutine, when, where


class Setting(Record):
    """One activation, chosen at run time: its place in `_RULES`, its parameters and its clipping."""

    function: Int
    alpha: Vector
    beta: Vector
    clips: Bool
    bound: Vector
    """If `clips`, the argument is first limited to this magnitude."""

    default = staticmethod(functions.tanh)


class GateSetting(Setting):
    """The Setting of the gates, whose default is the sigmoid."""

    default = staticmethod(functions.sigmoid)


_DEFAULTS = dict(gate=SIGMOID, candidate=TANH, output=TANH)


class _Rule(NamedTuple):
    """An activation function and its derivative."""

    value: Callable[[Vector, Setting], Vector]
    slope: Callable[[Vector, Setting], Real]
    by_value: bool = False
    """Whether `slope` takes the function's value. Otherwise it takes the argument, which must then be saved."""


def _affine(v: Vector, s: Setting) -> Vector:
    return s.alpha * v + s.beta


def _square(v: Vector) -> Vector:
    return v * v


_RULES = {
    Function.TANH: _Rule(lambda v, s: functions.tanh(v), lambda y, s: 1.0 - y * y, by_value=True),
    Function.SIGMOID: _Rule(lambda v, s: functions.sigmoid(v), lambda y, s: y * (1.0 - y), by_value=True),
    Function.CLAMPED_SIGMOID: _Rule(
        lambda v, s: functions.sigmoid(v.at_least(-40.0).at_most(13.0)), lambda y, s: y * (1.0 - y), by_value=True
    ),
    Function.RELU: _Rule(lambda v, s: v.at_least(0.0), lambda y, s: where(y > 0.0, 1.0, 0.0), by_value=True),
    Function.IDENTITY: _Rule(lambda v, s: v, lambda y, s: 1.0, by_value=True),
    Function.AFFINE: _Rule(_affine, lambda y, s: s.alpha, by_value=True),
    Function.LEAKY_RELU: _Rule(lambda v, s: where(v < 0.0, s.alpha * v, v), lambda v, s: where(v < 0.0, s.alpha, 1.0)),
    Function.THRESHOLDED_RELU: _Rule(
        lambda v, s: where(v <= s.alpha, 0.0, v), lambda v, s: where(v > s.alpha, 1.0, 0.0)
    ),
    Function.SCALED_TANH: _Rule(
        lambda v, s: s.alpha * functions.tanh(s.beta * v),
        lambda v, s: s.alpha * s.beta * (1.0 - _square(functions.tanh(s.beta * v))),
    ),
    Function.HARD_SIGMOID: _Rule(
        lambda v, s: _affine(v, s).at_least(0.0).at_most(1.0),
        lambda v, s: where((_affine(v, s) >= 0.0) & (_affine(v, s) <= 1.0), s.alpha, 0.0),
    ),
    Function.ELU: _Rule(
        lambda v, s: functions.elu(v, s.alpha), lambda v, s: where(v < 0.0, s.alpha * functions.exp(v), 1.0)
    ),
    Function.SOFTSIGN: _Rule(lambda v, s: functions.softsign(v), lambda v, s: 1.0 / _square(1.0 + abs(v))),
    Function.SOFTPLUS: _Rule(lambda v, s: functions.softplus(v), lambda v, s: functions.sigmoid(v)),
}


def settings(cell: Cell) -> bytes:
    """Pack a Setting each for the cell's gates, candidate and output, in that order."""
    clips = [getattr(cell, "gate_clip", 0.0)] * 2 + [0.0]
    return b"".join(
        Setting.pack(function=list(_RULES).index(f.function), alpha=f.alpha, beta=f.beta, clips=clip > 0, bound=clip)
        for f, clip in zip(_activations(cell), clips, strict=True)
    )


def needs_arguments(cell: Cell) -> bool:
    """Whether the backward pass reads the sums of the gates, and not only their values."""
    return getattr(cell, "gate_clip", 0) > 0 or not all(_RULES[f.function].by_value for f in _activations(cell)[:2])


def are_default(cell: Cell) -> bool:
    """Whether the cell has sigmoid gates, tanh elsewhere, and no clipping of their arguments."""
    return not getattr(cell, "gate_clip", 0) > 0 and _activations(cell) == list(_DEFAULTS.values())


def _activations(cell: Cell) -> list[Activation]:
    return [getattr(cell, role, default) for role, default in _DEFAULTS.items()]


@subroutine
def activate(s: Setting, value: Matrix, argument: Matrix, area: Area) -> None:
    """value = f(argument). The two may be the same. A clipped argument is stored back."""
    with when(s.clips):
        for at in area.places():
            argument[at] = argument[at].clip(s.bound)
    for rule in cases(s.function, _RULES.values()):
        for at in area.places():
            value[at] = rule.value(argument[at], s)


@subroutine
def backpropagate(s: Setting, gradient: Matrix, value: Matrix, argument: Matrix, area: Area) -> None:
    """Turn the gradient of the value into that of the argument, in place."""
    for rule in cases(s.function, _RULES.values()):
        for at in area.places():
            gradient[at] *= rule.slope((value if rule.by_value else argument)[at], s)
    with when(s.clips):
        for at in area.places():
            gradient[at] = zero_if_clipped(gradient[at], argument[at], s.bound)


def zero_if_clipped(gradient: Vector, value: Vector, bound: Vector) -> Vector:
    """The gradient through a clip: zero where the clipped value sits on its bound."""
    return where(abs(value) >= bound, 0.0, gradient)
