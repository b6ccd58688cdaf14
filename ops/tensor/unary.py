"""Ops that map each element of one array."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

import numpy as np

from nd._core import traits
from nd._core.declaration import Example, Op, attributes, declare, op
from nd._core.executor.buffers import Buffer
from nd.call import Call
from nd.constants import Array
from nd.errors import DTypeError, UnsupportedError
from nd.shapes import Spec

from .rules import ANY, BOOL, FLOAT, NUMBER, DTypes, Outputs, need_broadcast_to, need_scalars
from .streamed_steps import Converting, ConvertingAlike
from .terms import F, Term, Terms
from .values import carried, each, larger, unchanged


class Unary(traits.Separable, Op):
    takes: ClassVar[DTypes] = FLOAT
    gives: ClassVar[str | None] = None
    """The output's dtype, where it is not the input's."""
    on_sizes: ClassVar[Callable[[Any], Any] | None] = None
    examples = (Example((2, 3)),)

    def _mapped(self, name: str, x: Spec) -> Spec:
        dtype, on_sizes = self.takes.shared(**{name: x}), type(self).on_sizes
        return carried(dtype, x.shape, each(on_sizes, 1), x) if on_sizes else Spec(self.gives or dtype, x.shape)


# ONNX names the input and output of these ops in two ways.
class _XToY(Unary):
    def infer(self, X: Spec) -> Outputs:
        return {"Y": self._mapped("X", X)}


class _InputToOutput(Unary):
    def infer(self, input: Spec) -> Outputs:
        return {"output": self._mapped("input", input)}


def _rule(derivative: Callable[[Term, Term, Term], Term]) -> Callable[..., Terms]:
    """A gradient method from a function of g, y and x."""
    return lambda _, g, y, x: (derivative(g, y, x),)


def _mish_gradient(g: Term, _: Term, x: Term) -> Term:
    t = F.Tanh(F.Softplus(x))
    return g * (t + x * F.Sigmoid(x) * (1 - t * t))


_FLAT = _rule(lambda g, y, x: None)

declare(
    "Abs",
    _XToY,
    "The absolute value.",
    takes=NUMBER,
    on_sizes=lambda size: larger(size, -size),
    gradient=_rule(lambda g, y, x: F.Where(x > 0, g, F.Where(x < 0, -g, 0))),
)
declare("Neg", _XToY, "-X.", takes=NUMBER, on_sizes=operator.neg, gradient=_rule(lambda g, y, x: -g))
declare("Not", _XToY, "Logical not.", takes=BOOL, on_sizes=operator.not_, examples=(Example(Spec(bool, (2, 3))),))
declare("Relu", _XToY, "max(X, 0).", takes=NUMBER, gradient=_rule(lambda g, y, x: F.Where(y <= 0, 0, g)))
declare("IsNaN", _XToY, "Whether each element is NaN.", gives="bool")
declare("Sign", _InputToOutput, "-1, 0 or 1, by the sign of each element.", takes=NUMBER, gradient=_FLAT)
declare("Ceil", _XToY, "Round up.", gradient=_FLAT)
declare("Floor", _XToY, "Round down.", gradient=_FLAT)
declare("Round", _XToY, "Round to the nearest whole number, and halves to the even one.", gradient=_FLAT)

for _name, _base, _doc, _derivative in (
    ("Reciprocal", _XToY, "1 / X.", lambda g, y, x: -g * (y * y)),
    ("Sqrt", _XToY, "The square root.", lambda g, y, x: 0.5 * g / y),
    ("Sigmoid", _XToY, "1 / (1 + exp(-X)).", lambda g, y, x: g * (y * (1 - y))),
    ("Softplus", _XToY, "log(1 + exp(X)).", lambda g, y, x: g * F.Sigmoid(x)),
    (
        "HardSwish",
        _XToY,
        "X * clip(X / 6 + 1/2, 0, 1).",
        lambda g, y, x: F.Where(x <= -3, 0, F.Where(x < 3, g * (x * (1 / 3) + 0.5), g)),
    ),
    ("Mish", _XToY, "X * tanh(log(1 + exp(X))).", _mish_gradient),
    ("Exp", _InputToOutput, "The exponential.", lambda g, y, x: g * y),
    ("Log", _InputToOutput, "The natural logarithm.", lambda g, y, x: g / x),
    ("Erf", _InputToOutput, "The error function.", lambda g, y, x: g * (2 / math.sqrt(math.pi)) * F.Exp(-(x * x))),
    ("Softsign", _InputToOutput, "input / (1 + abs(input)).", lambda g, y, x: g * (rest := 1 - F.Abs(y)) * rest),
    ("Sin", _InputToOutput, "The sine.", lambda g, y, x: g * F.Cos(x)),
    ("Cos", _InputToOutput, "The cosine.", lambda g, y, x: -g * F.Sin(x)),
    ("Tan", _InputToOutput, "The tangent.", lambda g, y, x: g * (1 + y * y)),
    ("Sinh", _InputToOutput, "The hyperbolic sine.", lambda g, y, x: g * F.Cosh(x)),
    ("Cosh", _InputToOutput, "The hyperbolic cosine.", lambda g, y, x: g * F.Sinh(x)),
    ("Tanh", _InputToOutput, "The hyperbolic tangent.", lambda g, y, x: g * (1 - y * y)),
    ("Asin", _InputToOutput, "The inverse sine.", lambda g, y, x: g / F.Sqrt(1 - x * x)),
    ("Acos", _InputToOutput, "The inverse cosine.", lambda g, y, x: -g / F.Sqrt(1 - x * x)),
    ("Atan", _InputToOutput, "The inverse tangent.", lambda g, y, x: g / (1 + x * x)),
    ("Asinh", _InputToOutput, "The inverse hyperbolic sine.", lambda g, y, x: g / F.Sqrt(x * x + 1)),
    ("Acosh", _InputToOutput, "The inverse hyperbolic cosine.", lambda g, y, x: g / F.Sqrt(x * x - 1)),
    ("Atanh", _InputToOutput, "The inverse hyperbolic tangent.", lambda g, y, x: g / (1 - x * x)),
):
    declare(_name, _base, _doc, gradient=_rule(_derivative))


@op("StopGradient")
class StopGradient(traits.Differentiable, traits.Viewing, _InputToOutput):
    """The input itself, as a value through which no gradient passes. It may be a view."""

    takes = ANY
    gradient = _FLAT

    def view(self, call: Call, data: Buffer) -> Sequence[Buffer]:
        return [data]

    def define(self, input: Term) -> Term:
        return F.Identity(input)


@op("Elu")
class Elu(traits.Differentiable, _XToY):
    """X where it is positive, else alpha * (exp(X) - 1)."""

    alpha: float = 1.0

    def gradient(self, g: Term, y: Term, x: Term) -> Terms:
        return (F.Where((y if self.alpha >= 0 else x) > 0, g, g * (y + self.alpha)),)


@op("Celu")
class Celu(traits.Differentiable, _XToY):
    """X where it is positive, else alpha * (exp(X / alpha) - 1)."""

    alpha: float = 1.0

    def gradient(self, g: Term, y: Term, x: Term) -> Terms:
        return (F.Where(y > 0, g, g * (y / self.alpha + 1)),)


@op("Selu")
class Selu(traits.Differentiable, _XToY):
    """gamma * X where X is positive, else gamma * alpha * (exp(X) - 1)."""

    alpha: float = 1.67326319217681884765625
    gamma: float = 1.05070102214813232421875

    def gradient(self, g: Term, y: Term, x: Term) -> Terms:
        is_positive = (y if self.alpha >= 0 and self.gamma > 0 else x) > 0
        return (F.Where(is_positive, g * self.gamma, g * (y + self.gamma * self.alpha)),)


@op("LeakyRelu")
class LeakyRelu(traits.Differentiable, _XToY):
    """X where it is positive, else alpha * X."""

    alpha: float = 0.01

    def gradient(self, g: Term, y: Term, x: Term) -> Terms:
        return (F.Where((y if self.alpha >= 0 else x) > 0, g, g * self.alpha),)


@op("ThresholdedRelu")
class ThresholdedRelu(traits.Differentiable, _XToY):
    """X where it is above alpha, else 0."""

    alpha: float = 1.0

    def gradient(self, g: Term, y: Term, x: Term) -> Terms:
        return (F.Where((y if self.alpha >= 0 else x) > self.alpha, g, 0),)


@op("HardSigmoid")
class HardSigmoid(traits.Differentiable, _XToY):
    """clip(alpha * X + beta, 0, 1)."""

    alpha: float = 0.2
    beta: float = 0.5

    def gradient(self, g: Term, y: Term, x: Term) -> Terms:
        return (F.Where(y > 0, F.Where(y < 1, g * self.alpha, 0), 0),)


@op("Swish")
class Swish(traits.Differentiable, _XToY):
    """X * sigmoid(alpha * X)."""

    alpha: float = 1.0

    def gradient(self, g: Term, y: Term, x: Term) -> Terms:
        scaled = x if self.alpha == 1 else x * self.alpha
        gate = F.Sigmoid(scaled)
        return (g * gate * (1 + scaled * (1 - gate)),)


@op("Gelu")
class Gelu(traits.Differentiable, _XToY):
    """X times the normal distribution function of X, or times its approximation by tanh."""

    approximate: Literal["none", "tanh"] = "none"

    def gradient(self, g: Term, y: Term, x: Term) -> Terms:
        square = x * x
        if self.approximate == "none":
            density = F.Exp(square * -0.5) * (1 / math.sqrt(2 * math.pi))
            return (g * (F.Erf(x * math.sqrt(0.5)) * 0.5 + 0.5 + x * density),)
        linear = 2 * math.sqrt(2 / math.pi)  # (1 + tanh(u)) / 2 is sigmoid(2u)
        cubic = 0.044715 * linear
        gate = F.Sigmoid(x * (square * cubic + linear))
        return (g * gate * (1 + (1 - gate) * x * (square * (3 * cubic) + linear)),)


@op("IsInf")
class IsInf(_XToY):
    """Whether each element is an infinity of a sign to detect."""

    detect_negative: bool = True
    detect_positive: bool = True
    gives = "bool"


@op("PRelu")
class PRelu(traits.Separable, traits.Differentiable, Op):
    """X where it is positive, else slope * X. The slope broadcasts to X."""

    examples = (Example((2, 3, 4), (3, 1)),)

    def infer(self, X: Spec, slope: Spec) -> Outputs:
        need_broadcast_to("slope", slope, X.shape, "X")
        return {"Y": Spec(NUMBER.shared(X=X, slope=slope), X.shape)}

    def gradient(self, g: Term, y: Term, x: Term, slope: Term) -> Terms:
        is_positive = x > 0
        return F.Where(is_positive, g, g * slope), F.Where(is_positive, 0, g * x)


@op("Clip")
class Clip(traits.Separable, traits.Differentiable, Op):
    """Limit each element to min..max. An absent bound is open, and max wins where they cross."""

    examples = (Example((2, 3), (), ()),)

    def infer(self, input: Spec, min: Spec | None = None, max: Spec | None = None) -> Outputs:
        need_scalars(min=min, max=max)
        return {"output": Spec(NUMBER.shared(input=input, min=min, max=max), input.shape)}

    def gradient(self, g: Term, y: Term, x: Term, low: Term = None, high: Term = None) -> Terms:
        is_inside = F.Equal(y, x)
        passed, stopped = F.Where(is_inside, g, 0), F.Where(is_inside, 0, g)
        if low is None or high is None:
            return passed, None if low is None else stopped, None if high is None else stopped
        is_high = F.Equal(y, high)
        return passed, F.Where(is_high, 0, stopped), F.Where(is_high, stopped, 0)


@attributes
class _Conversion(traits.Differentiable, Op):
    # ONNX gives these a meaning only for 8-bit floats, which are refused, yet writes them on casts to any dtype.
    saturate: bool = True
    round_mode: Literal["up", "down", "nearest"] = "up"

    def gradient(self, g: Term, y: Term, x: Term, *like: Term) -> Terms:
        return g, *[None] * len(like)


@op("Cast")
class Cast(Converting, traits.MayBeIdle, _Conversion):
    """Convert to the dtype `to`. Floats become integers by dropping the fraction; out of range that is undefined."""

    to: np.dtype[Any]
    examples = (Example((2, 3), to="float64"), Example([3, 0, -1], to="bool"))

    def infer(self, input: Spec) -> Outputs:
        if not ANY.admits(self.to):
            raise DTypeError(f"to is {self.to}, expected {ANY.words}")
        return {"output": carried(self.to, input.shape, unchanged, input)}


@op("CastLike")
class CastLike(ConvertingAlike, _Conversion):
    """Convert to the dtype of target_type, as Cast does."""

    examples = (Example([3, 0, -1], (2,)),)

    def infer(self, input: Spec, target_type: Spec) -> Outputs:
        return {"output": carried(target_type.dtype, input.shape, unchanged, input)}


@op("Dropout")
class Dropout(traits.Separable, traits.Differentiable, Op):
    """Dropout at inference: a copy of data, and a mask that is all True. A call that would drop anything is refused."""

    seed: int | None = None
    opt_in = ("mask",)
    examples = (Example((2, 3), ()),)

    def infer(self, data: Spec, ratio: Spec | None = None, training_mode: Spec | None = None) -> Outputs:
        need_scalars(ratio=ratio, training_mode=training_mode)
        if ratio is not None:
            FLOAT.shared(ratio=ratio)
        if training_mode is not None:
            BOOL.shared(training_mode=training_mode)
        return {"output": Spec(FLOAT.shared(data=data), data.shape), "mask": Spec(bool, data.shape)}

    def gradient(self, g: Terms, y: Terms, *inputs: Term) -> Terms:
        return g[0], None, None

    def check_values(self, *inputs: Array | None) -> None:
        _, ratio, training_mode = inputs
        if training_mode is not None and training_mode.any() and (ratio is None or ratio.any()):
            raise UnsupportedError("training_mode is True, expected False: only inference is supported")
