"""Ops that read, write or find elements by index. A negative index counts from the end, except in Embedding."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np

from nd._core import own_ops, traits
from nd._core.declaration import Example, Op, op
from nd._core.executor.buffers import Buffer
from nd.call import Call, need_values
from nd.constants import Array
from nd.errors import ArgumentError, ShapeError, UnsupportedError
from nd.shapes import Expr, Spec, fresh, show_shape

from .gradients import indexing
from .labels import Addressing, AlongAxis, Gathering
from .rules import (
    ANY,
    INDEX,
    NUMBER,
    Outputs,
    Sizes,
    axis_in,
    is_negative,
    need_rank,
    need_scalars,
    need_shape,
    replaced,
)
from .streamed_steps import Masking, Picking
from .terms import F, Term, Terms, filled
from .values import Undecided, carried

Combination: TypeAlias = Literal["none", "add", "mul", "max", "min", "mean"]

_FEW_INDICES = 128  # Python checks so many sooner than NumPy does


def _check_along(axis: int, data: Array, indices: Array) -> None:
    size = data.shape[axis]
    if 0 < indices.size <= _FEW_INDICES:
        listed = indices.ravel().tolist()
        if -size <= min(listed) and max(listed) < size:
            return
    expected = f"{-size} to {size - 1}" if size else "no index"
    need_values(
        "indices", indices, (indices >= -size) & (indices < size), f"{expected}, as axis {axis} of data is {size}"
    )


def _check_tuples(first: int, data: Array, indices: Array) -> None:
    sizes = data.shape[first : first + indices.shape[-1]]
    limits = np.array(sizes)
    need_values("indices", indices, (indices >= -limits) & (indices < limits), f"an index within data's sizes {sizes}")


def _tuple_ranges(first: int, data: Spec, indices: Any) -> list[traits.Range]:
    sizes = [data.shape[first + column] for column in range(indices.shape[-1])]
    return [traits.Range(1, -size, size - 1, column) for column, size in enumerate(sizes)]


def _need_elements(axis: int, data: Spec, indices: Spec) -> None:
    INDEX.shared(indices=indices)
    axis = axis_in(data.ndim, axis, "data")
    need_rank("indices", indices, data.ndim, data.ndim)
    if any(is_negative(data.shape[other] - indices.shape[other]) for other in range(data.ndim) if other != axis):
        raise ShapeError(
            f"indices has shape {show_shape(indices.shape)}, expected at most {show_shape(data.shape)} of data "
            f"on every axis but {axis}"
        )


def _updated(data: Spec, updates: Spec, reduction: Combination) -> Spec:
    return Spec((NUMBER if reduction == "mean" else ANY).shared(data=data, updates=updates), data.shape)


def _addressed(data: Spec, indices: Spec, batch_dims: int = 0) -> Sizes:
    """The shape of all that the index tuples address."""
    INDEX.shared(indices=indices)
    need_rank("data", data, batch_dims + 1)
    need_rank("indices", indices, batch_dims + 1)
    need_shape("indices", indices, data.shape[:batch_dims] + indices.shape[batch_dims:], "the batch axes are data's")
    depth, most = indices.shape[-1], data.ndim - batch_dims
    if not isinstance(depth, int):
        raise UnsupportedError(f"the rank of the result depends on {depth}, the last size of indices")
    if not 1 <= depth <= most:
        raise ShapeError(f"indices has shape {show_shape(indices.shape)}, expected a last size from 1 to {most}")
    return indices.shape[:-1] + data.shape[batch_dims + depth :]


@op("Gather")
class Gather(traits.Differentiable, Picking, traits.Viewing, traits.RangeChecked, Op):
    """The slices of data at these indices along an axis."""

    axis: int = 0
    always_views = False
    examples = (Example((2, 5, 3), [[4, 0], [-1, 2]], axis=1), Example([5, 6, 7], np.array(1)))

    def infer(self, data: Spec, indices: Spec) -> Outputs:
        INDEX.shared(indices=indices)
        axis = axis_in(data.ndim, self.axis, "data")

        def take(values: Array, at: Array) -> Any:
            if not all(
                isinstance(index, int) and -values.shape[axis] <= index < values.shape[axis] for index in at.flat
            ):
                raise Undecided
            return values.take(at.astype(np.intp), axis)

        return {"output": carried(data.dtype, replaced(data.shape, axis, *indices.shape), take, data, indices)}

    def view(self, call: Call, data: Buffer) -> Sequence[Buffer] | None:
        indices: Any = call.inputs[1]
        axis = self.axis % data.ndim
        if len(indices.values or ()) != 1 or not -data.shape[axis] <= indices.values[0] < data.shape[axis]:
            return None
        return [data[(*[slice(None)] * axis, indices.values[0], *[None] * indices.ndim)]]

    def value_ranges(self, *inputs: Any) -> Sequence[traits.Range] | None:
        size = inputs[0].shape[self.axis]
        return [traits.Range(1, -size, size - 1)]

    def check_values(self, *inputs: Array) -> None:
        _check_along(self.axis, *inputs)

    def gradient(self, g: Term, y: Term, data: Term, indices: Term) -> Terms:
        return indexing.added_along(self.axis % data.ndim, g, indices, data), None


@op("Embedding")
class Embedding(traits.Differentiable, Gathering, traits.RangeChecked, Op):
    """The row of weights for each id. Unlike in Gather a negative id is refused, and a float drops its fraction.

    `table` is what an error calls the weights, such as the name of their layer.
    """

    table: str = "weights"
    examples = (Example((5, 3), [[4, 0], [1, 2]]), Example((4, 2), [3.5, 0.0, 1.0]))

    def infer(self, weights: Spec, ids: Spec) -> Outputs:
        need_rank("weights", weights, 2, 2)
        ANY.shared(ids=ids)
        return {"output": Spec(ANY.shared(weights=weights), (*ids.shape, weights.shape[1]))}

    def value_ranges(self, *inputs: Any) -> Sequence[traits.Range] | None:
        return [traits.Range(1, 0, inputs[0].shape[0] - 1)]

    def check_values(self, *inputs: Array) -> None:
        rows, ids = len(inputs[0]), inputs[1]
        if 0 < ids.size <= _FEW_INDICES and all(-1 < each < rows for each in ids.ravel().tolist()):
            return
        exact = ids if ids.dtype.kind in "iu" else ids.astype(np.float64)  # a narrow float would round `rows`
        expected = f"0 to {rows - 1}" if rows else "no id"
        need_values("ids", ids, (exact > -1) & (exact < rows), f"{expected}, as {self.table} has {rows} rows")

    def gradient(self, g: Term, y: Term, weights: Term, ids: Term) -> Terms:
        return indexing.added_along(0, g, F.Cast(ids, to="int64"), weights), None


@op("GatherElements")
class GatherElements(traits.Differentiable, traits.Separable, Op):
    """For each place in indices, the element of data at that place but with the index along `axis`."""

    axis: int = 0
    examples = (Example((3, 4), [[3, 0], [-1, 2]], axis=1),)

    def infer(self, data: Spec, indices: Spec) -> Outputs:
        _need_elements(self.axis, data, indices)
        return {"output": Spec(data.dtype, indices.shape)}

    def check_values(self, *inputs: Array) -> None:
        _check_along(self.axis, *inputs)

    def axis_labels(self, call: Call) -> traits.AxisLabels:
        (data, indices), outputs = super().axis_labels(call)
        return traits.AxisLabels(
            [[None if at == self.axis % len(data) else x for at, x in enumerate(data)], indices], outputs
        )

    def gradient(self, g: Term, y: Term, data: Term, indices: Term) -> Terms:
        return F.ScatterElements(filled(data), indices, g, axis=self.axis, reduction="add"), None


@op("ScatterElements")
class ScatterElements(traits.Differentiable, traits.Separable, Op):
    """A copy of data with updates written, or combined by `reduction`, where GatherElements would read."""

    axis: int = 0
    reduction: Combination = "none"
    examples = (Example((3, 4), [[3, 0], [-1, 2]], (2, 2), axis=1),)

    def infer(self, data: Spec, indices: Spec, updates: Spec) -> Outputs:
        _need_elements(self.axis, data, indices)
        need_shape("updates", updates, indices.shape, "one for each of indices")
        return {"output": _updated(data, updates, self.reduction)}

    def check_values(self, *inputs: Array) -> None:
        _check_along(self.axis, *inputs[:2])

    def mixed_axes(self, *inputs: Any) -> Iterable[int]:
        sizes = zip(inputs[0].shape, inputs[1].shape, strict=True)
        return [self.axis, *(axis for axis, (whole, part) in enumerate(sizes) if whole != part)]

    gradient = indexing.scatter_elements


@op("GatherND")
class GatherND(traits.Differentiable, Addressing, traits.RangeChecked, Op):
    """The slices of data that the tuples along the last axis of indices address, after batch_dims shared axes."""

    batch_dims: int = attrs.field(default=0, validator=attrs.validators.ge(0))
    examples = (Example((3, 4, 5), [[2, 3], [0, -1]]), Example((2, 4, 5), [[3], [0]], batch_dims=1))

    def infer(self, data: Spec, indices: Spec) -> Outputs:
        return {"output": Spec(data.dtype, _addressed(data, indices, self.batch_dims))}

    def value_ranges(self, *inputs: Any) -> Sequence[traits.Range] | None:
        return _tuple_ranges(self.batch_dims, *inputs)

    def check_values(self, *inputs: Array) -> None:
        _check_tuples(self.batch_dims, *inputs)

    gradient = indexing.gather_nd


@op("ScatterND")
class ScatterND(traits.Differentiable, Addressing, traits.RangeChecked, Op):
    """A copy of data with updates written, or combined by `reduction`, where GatherND would read."""

    reduction: Combination = "none"
    examples = (Example((3, 4, 5), [[2, 3], [0, -1]], (2, 5)),)

    def infer(self, data: Spec, indices: Spec, updates: Spec) -> Outputs:
        need_shape("updates", updates, _addressed(data, indices), "a slice of data for each tuple of indices")
        return {"output": _updated(data, updates, self.reduction)}

    def value_ranges(self, *inputs: Any) -> Sequence[traits.Range] | None:
        return _tuple_ranges(0, *inputs[:2])

    def check_values(self, *inputs: Array) -> None:
        _check_tuples(0, *inputs[:2])

    gradient = indexing.scatter_nd


@op("ReverseSequence")
class ReverseSequence(traits.Differentiable, Op):
    """The input with the first sequence_lens steps of each row in reverse, and the others where they were."""

    batch_axis: Literal[0, 1] = 1
    time_axis: Literal[0, 1] = 0
    examples = (Example((4, 3, 2), [4, 0, 2]), Example((2, 5), [3, 1], batch_axis=0, time_axis=1))

    def infer(self, input: Spec, sequence_lens: Spec) -> Outputs:
        if self.batch_axis == self.time_axis:
            raise ArgumentError(f"batch_axis and time_axis are both {self.time_axis}, expected one of 0 and one of 1")
        INDEX.shared(sequence_lens=sequence_lens)
        need_rank("input", input, 2)
        need_shape("sequence_lens", sequence_lens, [input.shape[self.batch_axis]], "one for each row of input")
        return {"Y": Spec(ANY.shared(input=input), input.shape)}

    def check_values(self, *inputs: Array) -> None:
        steps, lengths = inputs[0].shape[self.time_axis], inputs[1]
        need_values("sequence_lens", lengths, (lengths >= 0) & (lengths <= steps), f"0 to {steps}, the steps of input")

    def gradient(self, g: Term, y: Term, x: Term, lengths: Term) -> Terms:
        return F.ReverseSequence(g, lengths, batch_axis=self.batch_axis, time_axis=self.time_axis), None


@op("SequenceMask")
class SequenceMask(Masking, Op):
    """The bool [T, B, 1] that says whether step t lies within the length of row b. Only the shape of x is read."""

    examples = (Example([4, 0, 2], (4, 3, 2)), Example([3.0, 1.0], (5, 2)))

    def infer(self, lengths: Spec, x: Spec) -> Outputs:
        NUMBER.shared(lengths=lengths)
        need_rank("x", x, 2)
        need_shape("lengths", lengths, x.shape[1:2], "one for each row, on axis 1 of x")
        return {"mask": Spec(bool, (*x.shape[:2], 1))}

    def check_values(self, *inputs: Array) -> None:
        lengths, steps = inputs[0], len(inputs[1])
        are_few = lengths.dtype.kind in "iu" and 0 < lengths.size <= _FEW_INDICES
        if are_few and min(listed := lengths.tolist()) >= 0 and max(listed) <= steps:
            return
        exact = lengths.astype(np.float64)
        allowed = (exact >= 0) & (exact <= steps) & (exact == np.floor(exact))
        need_values("lengths", lengths, allowed, f"a whole number from 0 to {steps}, the number of steps")

    def define(self, lengths: Any, x: Any) -> Any:
        steps = F.Range(0, F.Gather(F.Shape(x), 0), 1)
        return steps[:, None, None] < lengths.astype(np.int64)[:, None]


@op("OneHot")
class OneHot(traits.Separable, Op):
    """A new axis of size `depth`, with values[1] at each index and values[0] elsewhere.

    An index out of range marks nothing. Floats as indices or as the depth drop their fraction.
    """

    axis: int = -1
    shape_giving = ("depth",)
    examples = (Example([[3, 0, -1], [9, 1, 2]], np.array(4), (2,)), Example([1, 0], [3], [0, 1], axis=0))

    def infer(self, indices: Spec, depth: Spec, values: Spec) -> Outputs:
        NUMBER.shared(indices=indices)
        NUMBER.shared(depth=depth)
        need_scalars(depth=depth)
        need_shape("values", values, (2,), "the value for off, and that for on")
        axis = axis_in(indices.ndim + 1, self.axis, "the output")
        size: Any = depth.values[0] if depth.values else fresh()
        if not isinstance(size, Expr):
            if not 1 <= size < math.inf:
                raise ArgumentError(f"depth is {size}, expected a finite number of at least 1")
            size = int(size)
        return {"output": Spec(ANY.shared(values=values), (*indices.shape[:axis], size, *indices.shape[axis:]))}

    def axis_labels(self, call: Call) -> traits.AxisLabels:
        every = range(call.outputs["output"].ndim)
        return traits.AxisLabels([[axis for axis in every if axis != self.axis % len(every)], (), ()], [every])


@op("NonZero")
class NonZero(Op):
    """The indices of the elements that are not 0, in C order: a row for each axis, and a column for each element."""

    examples = (Example([[3, 0, -1], [0, 0, 2]]),)

    def infer(self, X: Spec) -> Outputs:
        ANY.shared(X=X)
        return {"Y": Spec("int64", (X.ndim, fresh()))}


@op("TopK")
class TopK(traits.Differentiable, AlongAxis, Op):
    """The K largest or smallest elements along an axis, and their indices. Of equal ones the earlier comes first.

    The result is in order even where `sorted` does not ask for that. NaN counts as the largest.
    """

    axis: int = -1
    largest: bool = True
    sorted: bool = True
    shape_giving = ("K",)
    examples = (Example((3, 5), [2]),)

    def infer(self, X: Spec, K: Spec) -> Outputs:
        INDEX.shared(K=K)
        need_scalars(K=K)
        axis, count = axis_in(X.ndim, self.axis, "X"), K.values[0] if K.values else fresh()
        if is_negative(count) or is_negative(X.shape[axis] - count):
            raise ArgumentError(f"K is {count}, expected 0 to {X.shape[axis]}, the size of axis {axis} of X")
        shape = replaced(X.shape, axis, count)
        return {"Values": Spec(NUMBER.shared(X=X), shape), "Indices": Spec("int64", shape)}

    def gradient(self, g: Terms, y: Terms, x: Term, K: Term) -> Terms:
        places = own_ops.TopK(x, K, axis=self.axis, largest=self.largest)[1] if y[1] is None else y[1]
        return F.ScatterElements(filled(x), places, g[0], axis=self.axis), None
