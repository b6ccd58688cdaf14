"""The steps of an Elementwise as single ops, which have gradient rules."""

from collections.abc import Callable, Sequence
from typing import Any

from ..rules import Sizes
from ..terms import F, Term


def _clip(x: Term, low: Term, high: Term) -> Term:
    raised = F.Where(x < low, low, x)
    return F.Where(raised > high, high, raised)


_UNLIKE_THEIR_OPS: dict[str, Callable[..., Term]] = {
    "PRelu": lambda x, slope: F.Where(x > 0, x, x * slope),
    "GeluTanh": lambda x: F.Gelu(x, approximate="tanh"),
    "Elu": lambda x, alpha: F.Where(x > 0, x, alpha * F.Elu(x)),
    "Clip": _clip,
    "HardSigmoid": lambda x, alpha, beta: F.HardSigmoid(x * alpha + beta, alpha=1.0, beta=0.0),
    "Where": lambda condition, yes, no: F.Where(F.Equal(condition, 0), no, yes),
}


def as_ops(steps: Sequence[Any], inputs: Sequence[Term], shape: Sizes) -> Term:
    values = list(inputs)
    for name, operands in steps:
        made = (_UNLIKE_THEIR_OPS.get(name) or getattr(F, name))(*[values[at] for at in operands])
        values.append(F.Cast(made, to=inputs[0].dtype))
    return F.Expand(values[-1], [*shape]) if shape else values[-1]
