"""Undoing a broadcast: the gradient of an array that was stretched is the sum over the stretched axes."""

from typing import Any

from nd._core import traits
from nd._core.declaration import Op, attributes
from nd._core.own_ops import execute
from nd.shapes import Spec

from ..rules import FLOAT, Outputs, Sizes, need_broadcast_to, sizes_in
from ..terms import F, Term, reshaped


@attributes
class SumToShape(traits.MayBeIdle, Op):
    """Sum data over each axis on which the shape has 1. It serves where only a call can tell which sizes are 1."""

    name = "SumToShape"
    shape_giving = ("shape",)

    def infer(self, data: Spec, shape: Spec) -> Outputs:
        result = Spec(FLOAT.shared(data=data), sizes_in("shape", shape))
        need_broadcast_to("the result", result, data.shape, "data")
        return {"reduced": result}

    def reduced_axes(self, data: Spec, shape: Any) -> tuple[int, ...]:
        return tuple(axis for axis, size in enumerate(shape.values) if size == 1)


def summed_to(g: Term, shape: Sizes) -> Term:
    """The gradient of an array of this shape, from that of what it was broadcast to."""
    if g.ndim < len(shape):  # a single value of shape (1,) beside a scalar
        g = F.Unsqueeze(g, [*range(len(shape) - g.ndim)])
    extra = g.ndim - len(shape)
    kept = (*[1] * extra, *shape)
    differing = [axis for axis, size in enumerate(kept) if size != g.shape[axis]]
    if not all(isinstance(kept[axis], int) for axis in differing):
        g = execute(SumToShape, [g, [*kept]])[0]
    elif axes := [axis for axis in differing if kept[axis] == 1]:
        g = F.ReduceSum(g, axes)
    return reshaped(g, shape) if extra else g
