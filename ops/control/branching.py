"""Running one of two graphs."""

from collections.abc import Sequence
from typing import Any

from nd._core.declaration import attributes
from nd._core.traits import Body
from nd.shapes import Expr, Spec, fresh

from .base import ControlOp


@attributes
class If(ControlOp):
    """The results of the first subgraph if the condition holds, and otherwise those of the second."""

    name = "If"
    own_inputs = 1
    subgraph_names = ("then", "else")
    passes_outputs_on = is_selection = True

    def chosen(self, *inputs: Spec | None) -> int | None:
        if (condition := inputs[0]) is None:
            return None
        self.check_single("the condition", condition, "b")
        is_known = condition.values and not isinstance(condition.values[0], Expr)
        return int(not condition.values[0]) if condition.values and is_known else None

    def outputs(self, inputs: Sequence[Spec | None], results: Sequence[Sequence[Spec | None]]) -> Sequence[Spec | None]:
        return list(map(either, results[0], results[-1]))

    def run(self, bodies: Sequence[Body], *inputs: Any) -> Sequence[Any]:
        condition, *outer = inputs
        return bodies[not self.single("the condition", condition, "b")](*outer)

    def pull_back(self, runs: Sequence[Any], gradients: Sequence[Any], inputs: Sequence[Any]) -> Sequence[Any]:
        return [None, *runs[0](*gradients)]


def either(first: Spec | None, second: Spec | None) -> Spec | None:
    """What holds of an array that has one of two Specs."""
    if not first or not second or first.dtype != second.dtype or first.ndim != second.ndim:
        return None
    return Spec(first.dtype, [a if a == b else fresh() for a, b in zip(first.shape, second.shape, strict=True)])
