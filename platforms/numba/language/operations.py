"""The steps of the op Elementwise, on vectors. Chains and cells are both made of these."""

from collections.abc import Callable

from . import Vector, context, elementary, functions, where


def _sigmoid(x: Vector) -> Vector:
    """Exactly 0 far below, where the float64 formula stops at its least value."""
    return where(x < -709.0, 0.0, functions.sigmoid(x)) if context().dtype.itemsize == 8 else functions.sigmoid(x)


OPERATIONS: dict[str, Callable[..., Vector]] = {
    "Abs": abs,
    "Neg": lambda x: -x,
    "Relu": lambda x: x.at_least(0.0),
    "Sigmoid": _sigmoid,
    "Softplus": functions.softplus,
    "Sqrt": Vector.sqrt,
    "Tanh": functions.tanh,
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Div": lambda a, b: a / b,
    "Max": Vector.maximum,
    "Min": Vector.minimum,
    "PRelu": lambda x, slope: where(x > 0.0, x, x * slope),
    "Exp": elementary.exp,
    "Log": elementary.log,
    "Floor": elementary.floor,
    "Ceil": lambda x: -elementary.floor(-x),
    "Round": elementary.round_even,
    "HardSwish": lambda x: x * ((x + 3.0) * (1 / 6)).at_least(0.0).at_most(1.0),
    "Softsign": lambda x: x / (1.0 + abs(x)),
    "Elu": functions.elu,
    "Less": lambda a, b: where(a < b, 1.0, 0.0),
    "LessOrEqual": lambda a, b: where(a <= b, 1.0, 0.0),
    "Equal": lambda a, b: where(a.equals(b), 1.0, 0.0),
    "Clip": lambda x, low, high: x.maximum(low).minimum(high),
    "HardSigmoid": lambda x, alpha, beta: (x * alpha + beta).at_least(0.0).at_most(1.0),
    "Where": lambda condition, yes, no: where(condition.equals(0.0), no, yes),
    # Those that float64 lacks come last.
    "Erf": elementary.erf,
    "Gelu": elementary.gelu,
    "GeluTanh": elementary.gelu_by_tanh,
    "Sin": elementary.sine,
    "Cos": lambda x: elementary.sine(x, is_cosine=True),
    "Pow": elementary.power,
}
