"""Ops that reduce axes. No axes, an empty list and the lone axis 2147483647 all mean every axis."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from nd._core.declaration import Example, Op, attributes, op
from nd.errors import DTypeError, ShapeError
from nd.ops.tensor.rules import NUMBER, Outputs, Sizes
from nd.ops.tensor.terms import F, Term
from nd.positional import Convention
from nd.shapes import Spec, show_shape

from .backward import Backward
from .rules import axis_set, cast, numbers, one_hot, reshaped, specs, transposed

_EVERY_AXIS = (2**31 - 1,)


def _listed(axes: Spec | None) -> tuple[int, ...]:
    return () if (listed := numbers("axes", axes)) == _EVERY_AXIS else listed


def _reduced(x: Spec, axes: Spec | None) -> list[int]:
    return axis_set(_listed(axes) or range(x.ndim), x.ndim)


def _rows(x: Term, reduced: list[int]) -> Term:
    """x with the reduced axes merged into one, which comes last."""
    kept = [axis for axis in range(x.ndim) if axis not in reduced]
    shape = (*(x.shape[axis] for axis in kept), math.prod(x.shape[axis] for axis in reduced))
    return reshaped(transposed(x, kept + reduced), shape)


@attributes
class _Reduction(Op):
    keepdims: bool = False
    function: ClassVar[Callable[..., Term]]
    shape_giving = ("axes",)
    convention = Convention(iargs=["*axes"], targs=["keepdims"], bargs=["keepdims"])
    examples = (Example((2, 3, 4), [0, -1]), Example((2, 3), [1.0], keepdims=True), Example((2, 3)))

    def infer(self, x: Spec, axes: Spec | None = None) -> Outputs:
        return {"y": Spec(NUMBER.shared(x=x), self.shape(x, axes))}

    def define(self, x: Term, axes: Term = None) -> Term:
        reduced, keeps = _reduced(*specs(x, axes)), self.keeps(*specs(x, axes))
        return type(self).function(x, reduced, keepdims=keeps) if reduced else x

    def keeps(self, x: Spec, axes: Spec | None) -> bool:
        """Whether the reduced axes stay, with size 1. Without axes a vector still becomes a scalar."""
        return self.keepdims and (x.ndim != 1 or bool(_listed(axes)))

    def shape(self, x: Spec, axes: Spec | None) -> Sizes:
        reduced, keeps = _reduced(x, axes), self.keeps(x, axes)
        return tuple(
            1 if axis in reduced else size for axis, size in enumerate(x.shape) if keeps or axis not in reduced
        )


@op("reduce_sum")
class ReduceSum(_Reduction):
    """The sum over the axes, by default all."""

    function = F.ReduceSum


@op("reduce_mean")
class ReduceMean(_Reduction):
    """The mean over the axes, by default all."""

    function = F.ReduceMean


@op("reduce_max")
class ReduceMax(_Reduction):
    """The maximum over the axes, by default all."""

    function = F.ReduceMax


@op("argmax")
class ArgMax(_Reduction):
    """The index of the first maximum over the axes, by default all, counted through them in C order.

    keepdims has no effect without axes.
    """

    dtype: np.dtype[Any] = np.dtype(np.int64)
    convention = Convention(iargs=["*axes"], bargs=["keepdims"], dargs=["dtype"])

    def infer(self, x: Spec, axes: Spec | None = None) -> Outputs:
        NUMBER.shared(x=x)
        if self.dtype.kind not in "iu":
            raise DTypeError(f"dtype is {self.dtype}, expected an integer dtype")
        if any(x.shape[axis] == 0 for axis in _reduced(x, axes)):
            raise ShapeError(f"x has shape {show_shape(x.shape)}, expected at least one element to choose from")
        return {"y": Spec(self.dtype, self.shape(x, axes))}

    def define(self, x: Term, axes: Term = None) -> Term:
        first = F.ArgMax(_rows(x, _reduced(*specs(x, axes))), axis=-1, keepdims=False)
        return reshaped(cast(first, self.dtype), self.shape(*specs(x, axes)))

    def keeps(self, x: Spec, axes: Spec | None) -> bool:
        return self.keepdims and bool(_listed(axes))


class _ReductionBackward(Backward):
    takes = ("x", "gY", "axes")
    examples = (Example((2, 3, 4), (3,), [0, -1]), Example((2, 3), (2, 1), [1.0], keepdims=True), Example((2, 3), ()))

    def check_gradient(self, gY: Spec, y: Spec) -> None:
        """gY may keep or drop the reduced axes, whatever keepdims says."""
        if [size for size in gY.shape if size != 1] != [size for size in y.shape if size != 1]:
            super().check_gradient(gY, y)


@op("reduce_sum_bp")
class ReduceSumBp(_ReductionBackward):
    """The gradient of reduce_sum."""

    of = ReduceSum


@op("reduce_mean_bp")
class ReduceMeanBp(_ReductionBackward):
    """The gradient of reduce_mean."""

    of = ReduceMean


@op("reduce_max_bp")
class ReduceMaxBp(_ReductionBackward):
    """The gradient of reduce_max. On a tie the first maximum gets all of gY."""

    of = ReduceMax

    def differentiated(self, *inputs: Term) -> Term:
        rows = _rows(inputs[0], _reduced(*specs(*inputs)))
        if rows.shape[-1] != 0:
            rows = F.Where(one_hot(F.ArgMax(rows, axis=-1, keepdims=False), rows.shape[-1], rows.ndim - 1), rows, 0)
        return reshaped(F.ReduceSum(rows, [-1]), self.forward.shape(*specs(*inputs)))
