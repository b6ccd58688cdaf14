"""Ops that give the same elements another shape, order or dtype."""

import math
from typing import Any

import numpy as np

from nd._core.declaration import Example, Op, op
from nd.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError
from nd.ops.tensor.rules import ANY, NUMBER, Outputs, axes_in, is_negative, length, need_rank, unknown
from nd.ops.tensor.terms import F, Term
from nd.positional import Arg, Convention
from nd.shapes import Spec, provably_differ, show_shape

from .rules import axis_from, axis_set, cast, numbers, reshaped, sizes, specs, transposed

_ORDER_MARKERS = (-ord("c"), -ord("f"))


def _without_marker(iargs: tuple[int, ...]) -> tuple[int, ...]:
    return iargs[1:] if iargs[0] in _ORDER_MARKERS else iargs


@op("reshape")
class Reshape(Op):
    """The elements of x, in C order, in another shape. One size may be -1, for the rest.

    0 is a size, and beside it the -1 follows from the sizes that are not 0. The iArgs may start with -99 or -102, which
    ask libnd4j for C or Fortran layout in memory and change no element.
    """

    shape_giving = ("shape",)
    convention = Convention(iargs=[Arg("*shape", convert=_without_marker)])
    examples = (Example((2, 3, 4), [4, -1]), Example((2, 3), [3.0, 1.0, 2.0]), Example((0, 6), [2, 0, -1]))

    def infer(self, x: Spec, shape: Spec | None = None) -> Outputs:
        if shape is not None and shape.values is None:
            NUMBER.shared(shape=shape)
            need_rank("shape", shape, 1, 1)
            return {"y": Spec(x.dtype, unknown(length("shape", shape)))}
        wanted = sizes("shape", shape)
        if wanted.count(-1) > 1 or any(is_negative(size + 1) for size in wanted):
            raise ArgumentError(f"shape is {list(wanted)}, expected sizes of 0 or more and at most one -1")
        whole = math.prod(size for size in x.shape if size != 0) if 0 in wanted else x.size
        rest = whole // math.prod(size for size in wanted if size not in (0, -1))
        result = Spec(x.dtype, [rest if size == -1 else size for size in wanted])
        if provably_differ(result.size, x.size):
            raise ShapeError(
                f"shape is {list(wanted)}, expected one that holds the {x.size} elements of x, "
                f"which has shape {show_shape(x.shape)}"
            )
        return {"y": result}

    def define(self, x: Term, shape: Term = None) -> Term:
        if shape is not None and shape.spec.values is None:
            return F.Reshape(x, cast(shape, "int64"), allowzero=True)
        wanted = sizes("shape", *specs(shape))
        return reshaped(x, self.infer(*specs(x, shape))["y"].shape if 0 in wanted else wanted)


class _Permutation(Op):
    shape_giving = ("axes",)
    convention = Convention(iargs=["*axes"])
    examples = (Example((2, 3, 4), [1, -1, 0]), Example((2, 3)))

    def infer(self, x: Spec, axes: Spec | None = None) -> Outputs:
        return {"y": Spec(x.dtype, [x.shape[axis] for axis in self._order(x, axes)])}

    def define(self, x: Term, axes: Term = None) -> Term:
        return transposed(x, self._order(*specs(x, axes)))

    def _order(self, x: Spec, axes: Spec | None) -> tuple[int, ...]:
        listed = numbers("axes", axes) or tuple(reversed(range(x.ndim)))
        if len(listed) != x.ndim:
            raise ArgumentError(f"axes is {list(listed)}, expected an order of the {x.ndim} axes of x")
        return axes_in(x.ndim, listed, "x")


@op("permute")
class Permute(_Permutation):
    """Axis k of the result is axis axes[k] of x. Without axes they are reversed."""


@op("transpose")
class Transpose(_Permutation):
    """x with its axes reversed, or in the order `axes`, as in permute."""


@op("expand_dims")
class ExpandDims(Op):
    """Insert an axis of size 1, at this place in the result. The iArg wins over the input."""

    shape_giving = ("axis",)
    convention = Convention(iargs=[Arg("axis", wins=True)])
    examples = (Example((2, 3), np.array(1)), Example((2, 3), [-1.0]))

    def infer(self, x: Spec, axis: Spec) -> Outputs:
        at = axis_from(axis, x.ndim + 1, "the result")
        return {"y": Spec(x.dtype, (*x.shape[:at], 1, *x.shape[at:]))}

    def define(self, x: Term, axis: Term) -> Term:
        return F.Unsqueeze(x, [axis_from(axis.spec, x.ndim + 1)])


@op("squeeze")
class Squeeze(Op):
    """Remove those of the axes, by default all, that have size 1. The iArgs win over the input."""

    shape_giving = ("axes",)
    convention = Convention(iargs=[Arg("*axes", wins=True)])
    examples = (Example((2, 1, 3, 1), [1, 2]), Example((1, 3, 1)))

    def infer(self, x: Spec, axes: Spec | None = None) -> Outputs:
        removed = self._removed(x, axes)
        return {"y": Spec(x.dtype, [size for axis, size in enumerate(x.shape) if axis not in removed])}

    def define(self, x: Term, axes: Term = None) -> Term:
        removed = self._removed(*specs(x, axes))
        return F.Squeeze(x, removed) if removed else x

    def _removed(self, x: Spec, axes: Spec | None) -> list[int]:
        listed = axis_set(numbers("axes", axes) or range(x.ndim), x.ndim)
        removed = [axis for axis in listed if not provably_differ(x.shape[axis], 1)]
        if open_sizes := [x.shape[axis] for axis in removed if x.shape[axis] != 1]:
            raise UnsupportedError(f"the rank of the result depends on whether {open_sizes[0]} is 1")
        return removed


@op("cast")
class Cast(Op):
    """x in another dtype, converted as by Cast."""

    dtype: np.dtype[Any]
    convention = Convention(iargs=["dtype"], dargs=["dtype"])
    examples = (Example((2, 3), dtype="float16"),)

    def infer(self, x: Spec) -> Outputs:
        if not ANY.admits(self.dtype):
            raise DTypeError(f"dtype is {self.dtype}, expected {ANY.words}")
        return {"y": Spec(self.dtype, x.shape)}

    def define(self, x: Term) -> Term:
        return cast(x, self.dtype)
