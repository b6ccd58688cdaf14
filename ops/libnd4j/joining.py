"""Ops that join arrays, or cut one into equal parts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nd._core import own_ops
from nd._core.declaration import Example, Op, label_inputs, op, synonyms
from nd.errors import ArgumentError, ShapeError
from nd.ops.tensor import slicing
from nd.ops.tensor.rules import ANY, Outputs, axis_in, need_shape, replaced
from nd.ops.tensor.terms import F, Term
from nd.positional import Arg, Convention, LastInputIs, required
from nd.shapes import Size, Spec, provably_differ

from .backward import Backward
from .rules import axis_from, is_single, need_count, reshaped, specs


@synonyms("concat_v2", "concatv2", "ParallelConcat")
@op("concat")
class Concat(Op):
    """Join the inputs along an axis. One of rank 0 counts as a vector of one element."""

    axis: int
    convention = Convention(iargs=["axis"], bargs=[LastInputIs("axis")])
    examples = (Example((2, 3), (2, 4), (2, 1), axis=-1), Example((), (3,), axis=0))

    def infer(self, *inputs: Spec) -> Outputs:
        (joined,) = slicing.Concat(axis=self.axis).infer(*(Spec(x.dtype, x.shape or (1,)) for x in inputs)).values()
        return {"y": joined}

    def define(self, *inputs: Term) -> Term:
        return F.Concat(*(reshaped(x, x.shape or (1,)) for x in inputs), axis=self.axis)


@op("concat_bp")
class ConcatBp(Backward):
    """The gradients of concat. The inputs are those of concat and then gY, which comes before an input for the axis."""

    of = Concat
    examples = (
        Example((2, 3), (2, 4), (2, 7), axis=-1),
        Example((3, 2), (3, 5), (3, 7), axis=1),
        Example((), (3,), (4,), axis=0),
    )

    def separate(self, inputs: Sequence[Any]) -> tuple[dict[str, Any], Any]:
        if len(inputs) < 2:
            raise ArgumentError(f"{len(inputs)} inputs are given, expected those of concat and then gY")
        return dict(zip(label_inputs(Concat, len(inputs) - 1), inputs[:-1], strict=True)), inputs[-1]

    def gradient_name(self, name: str) -> str:
        return f"dx{name.removeprefix('inputs').strip('[]')}"


def _axis_first(shapes: Sequence[Sequence[Size]]) -> Sequence[str] | None:
    return ("axis", "x") if len(shapes) == 2 and is_single(shapes[0]) else None


@op("split")
class Split(Op):
    """Cut an axis, by default the first, into `count` equal parts.

    Of two listed inputs the one with a single element is the axis, or the first if both have. The iArg wins over it.
    """

    count: int
    shape_giving = ("axis",)
    convention = Convention(iargs=["count", Arg("axis", wins=True)], by_shapes=_axis_first)
    examples = (Example((5, 6), np.array(1), count=3), Example((4, 3), count=2))

    def infer(self, x: Spec, axis: Spec | None = None) -> list[Spec]:
        at, count = axis_from(axis, x.ndim), need_count("count", self.count)
        if provably_differ(x.shape[at] % count, 0):
            raise ShapeError(f"axis {at} of x is {x.shape[at]}, expected a multiple of count = {count}")
        return [Spec(x.dtype, replaced(x.shape, at, x.shape[at] // count))] * count

    def define(self, x: Term, axis: Term = None) -> Sequence[Term]:
        return _parts(x, axis_from(specs(axis)[0], x.ndim), self.count)


def _parts(x: Term, axis: int, count: int) -> list[Term]:
    return list(own_ops.Split(x, axis=axis, num_outputs=count))


@synonyms("pack", "Pack")
@op("stack")
class Stack(Op):
    """Join inputs of one shape along a new axis, at this place in the result."""

    axis: int = 0
    convention = Convention(iargs=["axis"])
    examples = (Example((2, 3), (2, 3), axis=-1), Example((), (), ()))

    def infer(self, *inputs: Spec) -> Outputs:
        return {"y": stacked(inputs, self.axis)}

    def define(self, *inputs: Term) -> Term:
        return F.Concat(*(F.Unsqueeze(x, [self.axis]) for x in inputs), axis=self.axis)


def stacked(inputs: Sequence[Spec], axis: int) -> Spec:
    if not inputs:
        raise ArgumentError("no input is given, expected at least one")
    named, shape = dict(zip(label_inputs(Stack, len(inputs)), inputs, strict=True)), inputs[0].shape
    for name, spec in named.items():
        need_shape(name, spec, shape, "that of inputs[0]")
    at = axis_in(len(shape) + 1, axis, "the result")
    return Spec(ANY.shared(**named), (*shape[:at], len(inputs), *shape[at:]))


@synonyms("unpack")
@op("unstack")
class Unstack(Op):
    """An output for each index along an axis, without that axis."""

    axis: int = 0
    convention = Convention(iargs=required("axis"))
    examples = (Example((2, 3, 4), axis=1),)

    def infer(self, x: Spec) -> list[Spec]:
        at = axis_in(x.ndim, self.axis, "x")
        count = 0 if x.shape[at] == 0 else need_count(f"axis {at} of x", x.shape[at])
        return [Spec(x.dtype, replaced(x.shape, at))] * count

    def define(self, x: Term) -> Sequence[Term]:
        count = len(self.infer(x.spec))
        return [F.Squeeze(part, [self.axis]) for part in _parts(x, self.axis, count)] if count else []
