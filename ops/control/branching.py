"""Running one of two graphs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nd._core.declaration import Op, attributes
from nd._core.traits import Body, Control
from nd.errors import DTypeError, ShapeError
from nd.shapes import Expr, Spec, fresh, provably_differ


@attributes
class If(Control, Op):
    """The results of the first subgraph if the condition holds, and otherwise those of the second."""

    name = "If"
    own_inputs = 1
    subgraph_names = ("then", "else")
    passes_outputs_on = True

    def __reduce__(self) -> tuple[Any, ...]:
        return If, ()

    def chosen(self, *inputs: Spec | None) -> int | None:
        if (condition := inputs[0]) is None:
            return None
        _check_condition(condition)
        is_known = condition.values and not isinstance(condition.values[0], Expr)
        return int(not condition.values[0]) if condition.values and is_known else None

    def outputs(self, inputs: Sequence[Spec | None], results: Sequence[Sequence[Spec | None]]) -> Sequence[Spec | None]:
        return list(map(either, results[0], results[-1]))

    def run(self, bodies: Sequence[Body], *inputs: Any) -> Sequence[Any]:
        condition, *outer = inputs
        if condition.dtype != np.bool_ or condition.size != 1:
            _check_condition(Spec(condition.dtype, condition.shape))
        return bodies[not condition.item()](*outer)


def either(first: Spec | None, second: Spec | None) -> Spec | None:
    """What holds of an array that has one of two Specs."""
    if not first or not second or first.dtype != second.dtype or first.ndim != second.ndim:
        return None
    return Spec(first.dtype, [a if a == b else fresh() for a, b in zip(first.shape, second.shape, strict=True)])


def _check_condition(spec: Spec) -> None:
    if spec.dtype != np.bool_:
        raise DTypeError(f"If: the condition is {spec.dtype}, expected bool")
    if provably_differ(spec.size, 1):
        raise ShapeError(f"If: the condition is {spec}, expected one element")
