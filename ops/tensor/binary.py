"""Elementwise ops of several arrays, which broadcast as in NumPy."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from nd._core import traits
from nd._core.declaration import Example, Op, declare, op
from nd.call import need_values
from nd.constants import Array
from nd.errors import ArgumentError
from nd.shapes import Spec

from .rules import ANY, BOOL, FLOAT, NUMBER, DTypes, Outputs, broadcast
from .terms import F, Term, Terms
from .values import at_least, carried, each, equal, floored, larger, smaller, truncated


class Binary(traits.Broadcasting, Op):
    takes: ClassVar[DTypes] = NUMBER
    gives: ClassVar[str | None] = None
    """The output's dtype, where it is not the inputs'."""
    on_sizes: ClassVar[Callable[..., Any]]
    examples: ClassVar[tuple[Example, ...]] = (Example((2, 1, 4), (3, 4)), Example([7, -7, 4], [2]))

    def infer(self, A: Spec, B: Spec) -> Outputs:
        dtype, shape = self.takes.shared(A=A, B=B), broadcast(A=A.shape, B=B.shape)
        return {"C": carried(self.gives or dtype, shape, each(self.on_sizes, 2), A, B)}


class _Division(traits.RangeChecked, Binary):
    def value_ranges(self, *inputs: Any) -> Sequence[traits.Range] | None:
        return None if inputs[1].dtype.kind in "iu" else ()

    def check_values(self, *inputs: Array) -> None:
        if (B := inputs[1]).dtype.kind in "iu":
            need_values("B", B, B != 0, "an integer divisor other than 0")


for _name, _base, _doc, _on_sizes, _gradient in (
    ("Add", Binary, "A + B.", operator.add, lambda _, g, y, a, b: (g, g)),
    ("Sub", Binary, "A - B.", operator.sub, lambda _, g, y, a, b: (g, -g)),
    ("Mul", Binary, "A * B.", operator.mul, lambda _, g, y, a, b: (g * b, g * a)),
    ("Div", _Division, "A / B. Integers round toward zero.", truncated, lambda _, g, y, a, b: (da := g / b, -da * y)),
):
    declare(_name, _base, _doc, on_sizes=staticmethod(_on_sizes), gradient=_gradient)

for _name, _doc, _takes, _on_sizes in (
    ("Equal", "A == B.", ANY, equal),
    ("Less", "A < B.", NUMBER, lambda a, b: at_least(b, a + 1)),
    ("Greater", "A > B.", NUMBER, lambda a, b: at_least(a, b + 1)),
    ("LessOrEqual", "A <= B.", NUMBER, lambda a, b: at_least(b, a)),
    ("GreaterOrEqual", "A >= B.", NUMBER, at_least),
):
    declare(_name, Binary, _doc, takes=_takes, gives="bool", on_sizes=staticmethod(_on_sizes))

_FLAGS = (Example(Spec(bool, (2, 1, 4)), Spec(bool, (3, 4))),)
for _name, _on_sizes in {"And": operator.and_, "Or": operator.or_, "Xor": operator.xor}.items():
    declare(_name, Binary, f"Logical {_name.lower()}.", takes=BOOL, on_sizes=staticmethod(_on_sizes), examples=_FLAGS)


@op("Mod")
class Mod(traits.Differentiable, _Division):
    """The remainder of A / B. It has the sign of B, or with fmod that of A."""

    fmod: bool = False

    def on_sizes(self, a: Any, b: Any) -> Any:
        return a - b * (truncated if self.fmod else floored)(a, b)

    def gradient(self, g: Term, y: Term, a: Term, b: Term) -> Terms:
        return g, g * F.Round((y - a) / b)


@op("Pow")
class Pow(traits.Differentiable, traits.Broadcasting, traits.RangeChecked, Op):
    """X to the power Y, in the dtype of X."""

    _numbers_follow_floats = True
    examples = (Example((2, 3), [2, 3, 1]), Example([2, -3], [3]))

    def infer(self, X: Spec, Y: Spec) -> Outputs:
        NUMBER.shared(Y=Y)
        return {"Z": Spec(NUMBER.shared(X=X), broadcast(X=X.shape, Y=Y.shape))}

    def gradient(self, g: Term, y: Term, x: Term, power: Term) -> Terms:
        # x ** 0 and 0 ** power are flat, although the formulas give 0 * inf there.
        by_base = F.Where(F.Equal(power, 0), 0, g * power * F.Pow(x, power - 1))
        return by_base, g * y * F.Log(F.Where(F.Equal(x, 0), 1, x))

    def value_ranges(self, *inputs: Any) -> Sequence[traits.Range] | None:
        return None if inputs[0].dtype.kind in "iu" else ()

    def check_values(self, *inputs: Array) -> None:
        X, Y = inputs
        if X.dtype.kind in "iu" and Y.dtype.kind == "i":
            need_values("Y", Y, Y >= 0, "0 or more, as X holds integers")


class Variadic(traits.Broadcasting, Op):
    takes: ClassVar[DTypes] = NUMBER
    on_sizes: ClassVar[Callable[..., Any] | None] = None
    examples = (Example((2, 1, 4), (3, 4), (4,)), Example((2, 3)))

    def infer(self, *data: Spec) -> Outputs:
        if not data:
            raise ArgumentError("no input is given, expected at least one")
        named = {f"data[{index}]": spec for index, spec in enumerate(data)}
        dtype, shape = self.takes.shared(**named), broadcast(**{name: spec.shape for name, spec in named.items()})
        if (on_sizes := type(self).on_sizes) is None:
            return {self.name.lower(): Spec(dtype, shape)}
        return {self.name.lower(): carried(dtype, shape, lambda *v: functools.reduce(each(on_sizes, 2), v), *data)}


def _extreme_gradient(op: Op, g: Term, y: Term, *data: Term) -> Terms:
    """That of Min or Max, as a chain of pairs, each of which halves a tie."""
    if len(data) == 1:
        return (g,)
    *earlier, b = data
    a = earlier[0] if len(earlier) == 1 else getattr(F, op.name)(*earlier)
    loses = operator.lt if op.name == "Max" else operator.gt
    share = F.Where(F.Equal(a, b), g * 0.5, g)
    return *_extreme_gradient(op, F.Where(loses(a, b), 0, share), a, *earlier), F.Where(loses(b, a), 0, share)


def _sum_gradient(op: Op, g: Term, y: Term, *data: Term) -> Terms:
    return (g / len(data) if op.name == "Mean" else g,) * len(data)


declare("Min", Variadic, "The elementwise minimum of the inputs.", on_sizes=smaller, gradient=_extreme_gradient)
declare("Max", Variadic, "The elementwise maximum of the inputs.", on_sizes=larger, gradient=_extreme_gradient)
declare("Sum", Variadic, "The elementwise sum of the inputs.", on_sizes=operator.add, gradient=_sum_gradient)
declare("Mean", Variadic, "The elementwise mean of the inputs.", takes=FLOAT, gradient=_sum_gradient)


@op("Where")
class Where(traits.Differentiable, traits.Broadcasting, Op):
    """X where the condition holds, else Y."""

    examples = (Example(Spec(bool, (3, 1)), (2, 1, 4), (4,)),)

    def infer(self, condition: Spec, X: Spec, Y: Spec) -> Outputs:
        BOOL.shared(condition=condition)
        shape = broadcast(condition=condition.shape, X=X.shape, Y=Y.shape)
        return {"output": carried(ANY.shared(X=X, Y=Y), shape, np.where, condition, X, Y)}

    def gradient(self, g: Term, y: Term, condition: Term, *_: Term) -> Terms:
        return None, F.Where(condition, g, 0), F.Where(condition, 0, g)
