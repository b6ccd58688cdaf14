"""Ops that cut arrays, join them or pad them."""

import itertools
from collections.abc import Sequence
from typing import Any, Literal

import attrs
import numpy as np

from nd._core import own_ops, traits
from nd._core.declaration import Example, Op, op
from nd._core.executor.buffers import Buffer
from nd._core.limits import MOST_ITEMS
from nd.call import Call
from nd.errors import ArgumentError, ShapeError
from nd.shapes import Size, Spec, fresh, provably_differ, show_shape

from .gradients import slicing
from .labels import AlongAxis
from .rules import (
    ANY,
    INDEX,
    Outputs,
    axes_in,
    axis_in,
    entries,
    is_negative,
    length,
    need_rank,
    need_scalars,
    need_shape,
    numbers,
    replaced,
    sizes_in,
    unknown,
)
from .streamed_steps import Cutting, Joining, Padding
from .terms import F, Term, Terms
from .values import Undecided, at_least, carried, larger, smaller

_FAR = 2**31 - 1
"""Exporters write "to the end" as the largest int32 or int64."""

_LONGEST_AXIS = 2**48
"""No array that fits in memory has a longer one. Bounds are cut to it, so that a plan can add them in 64 bits."""


@op("Concat")
class Concat(traits.Differentiable, Joining, traits.MayBeIdle, Op):
    """Join the inputs along an axis."""

    axis: int
    examples = (Example((2, 3), (2, 4), (2, 1), axis=-1), Example([2, 3], [4], axis=0))

    def infer(self, *inputs: Spec) -> Outputs:
        if not inputs:
            raise ArgumentError("no input is given, expected at least one")
        named = {f"inputs[{index}]": spec for index, spec in enumerate(inputs)}
        dtype, shape = ANY.shared(**named), inputs[0].shape
        axis = axis_in(len(shape), self.axis, "inputs[0]")
        for name, spec in named.items():
            need_rank(name, spec, len(shape), len(shape))
            need_shape(name, spec, replaced(shape, axis, spec.shape[axis]), f"the inputs differ only on axis {axis}")
            shape = tuple(new if isinstance(new, int) else old for old, new in zip(shape, spec.shape, strict=True))
        shape = replaced(shape, axis, sum(spec.shape[axis] for spec in inputs))
        return {"concat_result": carried(dtype, shape, lambda *values: np.concatenate(values, axis), *inputs)}

    def is_idle_if_alike(self, *inputs: Any) -> bool:
        return len(inputs) == 1

    def gradient(self, g: Term, y: Term, *inputs: Term) -> Terms:
        return tuple(own_ops.Split(g, [each.shape[self.axis] for each in inputs], axis=self.axis))


@op("Split")
class Split(traits.Differentiable, AlongAxis, traits.Viewing, traits.MayBeIdle, Op):
    """Cut an axis into parts of the sizes `split`, or into num_outputs equal parts of which the last may be smaller.

    The outputs may be views.
    """

    axis: int = 0
    num_outputs: int | None = attrs.field(
        default=None, validator=attrs.validators.optional([attrs.validators.ge(1), attrs.validators.le(MOST_ITEMS)])
    )
    shape_giving = ("split",)
    examples = (Example((2, 7), [3, 4], axis=1), Example((8, 2), num_outputs=3))

    def infer(self, input: Spec, split: Spec | None = None) -> list[Spec]:
        axis = axis_in(input.ndim, self.axis, "input")
        whole = input.shape[axis]
        if split is not None and self.num_outputs is None:
            parts = unknown(length("split", split)) if entries("split", split) is None else sizes_in("split", split)
            if not parts or provably_differ(sum(parts), whole):
                raise ShapeError(f"split is {list(parts)}, expected sizes that add up to {whole}, axis {axis} of input")
        elif split is None and (count := self.num_outputs):
            part = (whole + count - 1) // count
            parts = (*[part] * (count - 1), whole - part * (count - 1))
            if is_negative(parts[-1]):
                raise ShapeError(
                    f"num_outputs is {count}, but axis {axis} of input is {whole}: too few for parts of {part}"
                )
        else:
            raise ArgumentError("expected either the input split or the attribute num_outputs, and not both")
        return [Spec(input.dtype, replaced(input.shape, axis, part)) for part in parts]

    def indices(self, call: Call) -> list[tuple[slice, ...]]:
        """The NumPy index of each output of a concrete call."""
        inputs: Any = call.inputs
        axis = self.axis % inputs[0].ndim
        edges = itertools.accumulate((part.shape[axis] for part in self.infer(*inputs)), initial=0)
        parts = zip(call.declared_outputs, itertools.pairwise(edges), strict=True)
        return [(*[slice(None)] * axis, slice(*ends)) for name, ends in parts if name in call.outputs]

    def view(self, call: Call, data: Buffer) -> Sequence[Buffer] | None:
        return [data[index] for index in self.indices(call)]

    def is_idle_if_alike(self, *inputs: Any) -> bool:
        return len(self.infer(*inputs)) == 1

    gradient = slicing.split


@op("Slice")
class Slice(traits.Differentiable, Cutting, traits.Viewing, traits.MayBeIdle, Op):
    """data[start:end:step] on each of the axes, which are by default the first ones. The output may be a view."""

    shape_giving = ("starts", "ends", "axes", "steps")
    examples = (Example((5, 6), [1], [4]), Example((5, 2, 6), [-1, 1], [-9, 9], [2, 0], [-2, 3]))

    def infer(
        self, data: Spec, starts: Spec, ends: Spec, axes: Spec | None = None, steps: Spec | None = None
    ) -> Outputs:
        cuts = _cuts(data, starts, ends, axes, steps)
        if cuts is None:
            return {"output": Spec(data.dtype, unknown(data.ndim))}
        shape = [_extent(size, cuts[axis]) if axis in cuts else size for axis, size in enumerate(data.shape)]
        if not all(isinstance(bound, int) for cut in cuts.values() for bound in cut):
            return {"output": Spec(data.dtype, shape)}
        return {"output": carried(data.dtype, shape, lambda v: v[self.index(data, starts, ends, axes, steps)], data)}

    def index(self, *inputs: Any) -> tuple[Any, ...]:
        """The NumPy index for concrete Specs of the inputs."""
        cuts, index = _cuts(*inputs) or {}, [slice(None)] * inputs[0].ndim
        for axis, (start, end, step) in cuts.items():
            # Unlike in Python, a backward start clamps to the first element.
            index[axis] = slice(start if step > 0 else max(start, -inputs[0].shape[axis]), end, step)
        return (*index, ...)

    def view(self, call: Call, data: Buffer) -> Sequence[Buffer] | None:
        return [data[self.index(*call.inputs)]]

    def is_idle_if_alike(self, *inputs: Any) -> bool:
        return inputs[4] is None or all(step == 1 for step in inputs[4].values)

    def cuts(self, *inputs: Any) -> dict[int, Any] | None:
        """The start, end and step of each axis that is cut, as far as these Specs of the inputs tell."""
        return _cuts(*inputs)

    gradient = slicing.slice_


def _cuts(data: Spec, starts: Spec, ends: Spec, axes: Spec | None, steps: Spec | None) -> dict[int, Any] | None:
    """The start, end and step of each axis that is cut, with None for what is unknown."""
    firsts, lasts = entries("starts", starts), entries("ends", ends)
    for name, spec in dict(ends=ends, axes=axes, steps=steps).items():
        need_shape(name, spec, starts.shape, "one for each of starts")
    if not isinstance(count := starts.size, int):
        return None
    if count > data.ndim:
        raise ShapeError(f"starts has {count} entries, expected at most {data.ndim}, the rank of data")
    strides = (1,) * count if steps is None else numbers("steps", steps)
    if strides and 0 in strides:
        raise ArgumentError(f"steps is {list(strides)}, expected no 0")
    listed = range(count) if axes is None else numbers("axes", axes)
    if listed is None:
        return None
    columns = (map(_within_reach, column or [None] * count) for column in (firsts, lasts, strides))
    return dict(zip(axes_in(data.ndim, listed, "data"), zip(*columns, strict=True), strict=True))


def _within_reach(bound: Any) -> Any:
    return min(max(bound, -_LONGEST_AXIS), _LONGEST_AXIS) if type(bound) is int else bound


def _extent(size: Size, cut: tuple[Any, Any, Any]) -> Size:
    if None in cut:
        return fresh()
    start, end, step = cut
    try:
        if step > 0:
            span = _position(end, size, 0, size) - _position(start, size, 0, size)
        else:
            span = _position(start, size, 0, size - 1) - _position(end, size, -1, size - 1)
        extent: Size = (larger(span, 0) + abs(step) - 1) // abs(step)
    except Undecided:
        return fresh()
    return extent


def _position(bound: Size, size: Size, low: Size, high: Size) -> Size:
    if isinstance(bound, int) and not isinstance(size, int):
        if bound >= _FAR or (bound == -1 and low == 0 and high != size):
            return high
        if bound <= -_FAR:
            return smaller(low, high)
    return smaller(larger(bound if at_least(bound, 0) else bound + size, low), high)


@op("Pad")
class Pad(traits.Differentiable, Padding, Op):
    """Pad the axes, by default all. pads has the amounts before each, then those after. Negative amounts cut."""

    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant"
    shape_giving = ("pads", "axes")
    examples = (Example((3, 4), [1, 0, 2, -1], ()), Example((3, 4), [2, 1], None, [-1], mode="reflect"))

    def infer(self, data: Spec, pads: Spec, constant_value: Spec | None = None, axes: Spec | None = None) -> Outputs:
        dtype = ANY.shared(data=data, constant_value=constant_value)
        need_scalars(constant_value=constant_value)
        amounts = self.amounts(data, pads, axes)
        if amounts is None:
            return {"output": Spec(dtype, unknown(data.ndim))}
        shape = []
        for axis, (size, pair) in enumerate(zip(data.shape, amounts, strict=True)):
            kept = size + sum(filter(is_negative, pair))
            shape.append(size + sum(pair))
            overcut = is_negative(shape[-1])
            if overcut or (self.mode != "constant" and is_negative(kept - 1) and provably_differ(shape[-1], 0)):
                problem = "cuts more than there is" if overcut else f"leaves nothing for the mode {self.mode!r} to copy"
                raise ShapeError(f"pads has {pair} for axis {axis} of data {show_shape(data.shape)}, which {problem}")
        return {"output": Spec(dtype, shape)}

    def amounts(self, data: Spec, pads: Spec, axes: Spec | None) -> list[tuple[Any, Any]] | None:
        """What is added before and after each axis of data, where that is known."""
        values, listed = entries("pads", pads), range(data.ndim) if axes is None else numbers("axes", axes)
        need_shape("pads", pads, (2 * (data.ndim if axes is None else axes.size),), "two for each axis to pad")
        if values is None or listed is None:
            return None
        pairs = {axis: values[at :: len(listed)] for at, axis in enumerate(axes_in(data.ndim, listed, "data"))}
        return [(before, after) for before, after in (pairs.get(axis, (0, 0)) for axis in range(data.ndim))]

    gradient = slicing.pad


@op("Trilu")
class Trilu(traits.Differentiable, Op):
    """Keep the upper or lower triangle of each matrix, from the diagonal k, and zero the rest."""

    upper: bool = True
    examples = (Example((2, 3, 4), np.array(1)),)

    def infer(self, input: Spec, k: Spec | None = None) -> Outputs:
        need_rank("input", input, 2)
        need_scalars(k=k)
        if k is not None:
            INDEX.shared(k=k)
        return {"output": Spec(input.dtype, input.shape)}

    def gradient(self, g: Term, y: Term, x: Term, k: Term = None) -> Terms:
        return F.Trilu(g, k, upper=self.upper), None
