"""Ops that map each element of one array."""

import operator
from collections.abc import Callable
from typing import Any, ClassVar, Literal

import numpy as np

from nd._core import traits
from nd._core.declaration import Example, Op, attributes, declare, op
from nd.constants import Array
from nd.errors import DTypeError, UnsupportedError
from nd.shapes import Spec

from .rules import ANY, BOOL, FLOAT, NUMBER, DTypes, Outputs, need_broadcast_to, need_scalars
from .values import carried, each, larger, unchanged


class Unary(Op):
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


declare("Abs", _XToY, "The absolute value.", takes=NUMBER, on_sizes=lambda size: larger(size, -size))
declare("Neg", _XToY, "-X.", takes=NUMBER, on_sizes=operator.neg)
declare("Not", _XToY, "Logical not.", takes=BOOL, on_sizes=operator.not_, examples=(Example(Spec(bool, (2, 3))),))
declare("Relu", _XToY, "max(X, 0).", takes=NUMBER)
declare("IsNaN", _XToY, "Whether each element is NaN.", gives="bool")
declare("Sign", _InputToOutput, "-1, 0 or 1, by the sign of each element.", takes=NUMBER)

for _name, _doc in {
    "Ceil": "Round up.",
    "Floor": "Round down.",
    "Round": "Round to the nearest whole number, and halves to the even one.",
    "Reciprocal": "1 / X.",
    "Sqrt": "The square root.",
    "Sigmoid": "1 / (1 + exp(-X)).",
    "Softplus": "log(1 + exp(X)).",
    "HardSwish": "X * clip(X / 6 + 1/2, 0, 1).",
    "Mish": "X * tanh(log(1 + exp(X))).",
}.items():
    declare(_name, _XToY, _doc)

for _name, _doc in {
    "Exp": "The exponential.",
    "Log": "The natural logarithm.",
    "Erf": "The error function.",
    "Softsign": "input / (1 + abs(input)).",
}.items():
    declare(_name, _InputToOutput, _doc)

for _name, _word in {"sin": "sine", "cos": "cosine", "tan": "tangent"}.items():
    declare(_name.title(), _InputToOutput, f"The {_word}.")
    declare(f"{_name.title()}h", _InputToOutput, f"The hyperbolic {_word}.")
    declare(f"A{_name}", _InputToOutput, f"The inverse {_word}.")
    declare(f"A{_name}h", _InputToOutput, f"The inverse hyperbolic {_word}.")


@op("Elu")
class Elu(_XToY):
    """X where it is positive, else alpha * (exp(X) - 1)."""

    alpha: float = 1.0


@op("Celu")
class Celu(_XToY):
    """X where it is positive, else alpha * (exp(X / alpha) - 1)."""

    alpha: float = 1.0


@op("Selu")
class Selu(_XToY):
    """gamma * X where X is positive, else gamma * alpha * (exp(X) - 1)."""

    alpha: float = 1.67326319217681884765625
    gamma: float = 1.05070102214813232421875


@op("LeakyRelu")
class LeakyRelu(_XToY):
    """X where it is positive, else alpha * X."""

    alpha: float = 0.01


@op("ThresholdedRelu")
class ThresholdedRelu(_XToY):
    """X where it is above alpha, else 0."""

    alpha: float = 1.0


@op("HardSigmoid")
class HardSigmoid(_XToY):
    """clip(alpha * X + beta, 0, 1)."""

    alpha: float = 0.2
    beta: float = 0.5


@op("Swish")
class Swish(_XToY):
    """X * sigmoid(alpha * X)."""

    alpha: float = 1.0


@op("Gelu")
class Gelu(_XToY):
    """X times the normal distribution function of X, or times its approximation by tanh."""

    approximate: Literal["none", "tanh"] = "none"


@op("IsInf")
class IsInf(_XToY):
    """Whether each element is an infinity of a sign to detect."""

    detect_negative: bool = True
    detect_positive: bool = True
    gives = "bool"


@op("PRelu")
class PRelu(Op):
    """X where it is positive, else slope * X. The slope broadcasts to X."""

    examples = (Example((2, 3, 4), (3, 1)),)

    def infer(self, X: Spec, slope: Spec) -> Outputs:
        need_broadcast_to("slope", slope, X.shape, "X")
        return {"Y": Spec(NUMBER.shared(X=X, slope=slope), X.shape)}


@op("Clip")
class Clip(Op):
    """Limit each element to min..max. An absent bound is open, and max wins where they cross."""

    examples = (Example((2, 3), (), ()),)

    def infer(self, input: Spec, min: Spec | None = None, max: Spec | None = None) -> Outputs:
        need_scalars(min=min, max=max)
        return {"output": Spec(NUMBER.shared(input=input, min=min, max=max), input.shape)}


@attributes
class _Conversion(Op):
    # ONNX gives these a meaning only for 8-bit floats, which are refused, yet writes them on casts to any dtype.
    saturate: bool = True
    round_mode: Literal["up", "down", "nearest"] = "up"


@op("Cast")
class Cast(traits.MayBeIdle, _Conversion):
    """Convert to the dtype `to`. Floats become integers by dropping the fraction; out of range that is undefined."""

    to: np.dtype[Any]
    examples = (Example((2, 3), to="float64"), Example([3, 0, -1], to="bool"))

    def infer(self, input: Spec) -> Outputs:
        if not ANY.admits(self.to):
            raise DTypeError(f"to is {self.to}, expected {ANY.words}")
        return {"output": carried(self.to, input.shape, unchanged, input)}


@op("CastLike")
class CastLike(_Conversion):
    """Convert to the dtype of target_type, as Cast does."""

    examples = (Example([3, 0, -1], (2,)),)

    def infer(self, input: Spec, target_type: Spec) -> Outputs:
        return {"output": carried(target_type.dtype, input.shape, unchanged, input)}


@op("Dropout")
class Dropout(Op):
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

    def check_values(self, *inputs: Array | None) -> None:
        _, ratio, training_mode = inputs
        if training_mode is not None and training_mode.any() and (ratio is None or ratio.any()):
            raise UnsupportedError("training_mode is True, expected False: only inference is supported")
