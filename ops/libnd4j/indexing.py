"""Ops that take indices or lengths, which may come as whole numbers of any dtype."""

from typing import Any

import numpy as np

from nd._core.declaration import Example, Op, op
from nd.call import spec_of
from nd.errors import ArgumentError, DTypeError
from nd.ops.tensor.rules import ANY, NUMBER, Outputs, axis_in, is_negative, need_rank, need_shape, replaced
from nd.ops.tensor.terms import F, Term
from nd.positional import Arg, Convention, required
from nd.shapes import Size, Spec

from .joining import Stack, stacked
from .rules import Indexed, axis_from, cast, need_single, one_hot, reshaped, scalar, sizes, specs, transposed


def _scalar_if_alone(indices: tuple[int, ...]) -> Any:
    return indices[0] if len(indices) == 1 else indices


@op("gather")
class Gather(Indexed, Op):
    """The slices of x at these indices along an axis, by default the first, as NumPy's take.

    A single index among the iArgs drops the axis. The indices are always checked, whatever the bArg says.
    """

    shape_giving = ("axis",)
    convention = Convention(iargs=["axis", Arg("*indices", convert=_scalar_if_alone)])
    examples = (Example((2, 5, 3), [[4, 0], [-1, 2]], np.array(1)), Example((4, 2), [3.0, 0.0]))

    def infer(self, x: Spec, indices: Spec, axis: Spec | None = None) -> Outputs:
        NUMBER.shared(indices=indices)
        return {"y": Spec(x.dtype, replaced(x.shape, axis_from(axis, x.ndim), *indices.shape))}

    def define(self, x: Term, indices: Term, axis: Term = None) -> Term:
        return F.Gather(x, cast(indices, "int64"), axis=axis_from(specs(axis)[0], x.ndim))

    def bounds(self, *inputs: Any) -> tuple[int, str, Any, Any, str]:
        x, _, axis = inputs
        at = axis_from(axis if isinstance(axis, Spec | None) else spec_of(axis, shape_giving=True), x.ndim)
        return 1, "indices", -x.shape[at], x.shape[at] - 1, f"axis {at} of x is {x.shape[at]}"


@op("embedding_lookup")
class EmbeddingLookup(Indexed, Op):
    """table[indices] for two inputs: a table, and a vector of indices.

    With more, the last holds the indices in any shape, and the result stacks the other inputs that they choose.
    As in libnd4j, partition_mode has no effect.
    """

    partition_mode: int = 0
    convention = Convention(iargs=required("partition_mode"))
    examples = (Example((5, 3), [4, 0, 1]), Example((2, 3), (2, 3), [[1], [0]]))

    def infer(self, *inputs: Spec) -> Outputs:
        if len(inputs) < 2:
            raise ArgumentError(f"{len(inputs)} inputs are given, expected a table and indices")
        *rows, indices = inputs
        NUMBER.shared(indices=indices)
        if len(rows) == 1:
            need_rank("table", rows[0], 1)
            need_shape("indices", indices, [indices.size], "a vector; gather takes any rank")
        table = rows[0] if len(rows) == 1 else stacked(rows, 0)
        return {"y": Spec(table.dtype, (indices.size, *table.shape[1:]))}

    def define(self, *inputs: Term) -> Term:
        *rows, indices = inputs
        table = rows[0] if len(rows) == 1 else Stack().define(*rows)
        return F.Gather(table, cast(reshaped(indices, [indices.spec.size]), "int64"))

    def bounds(self, *inputs: Any) -> tuple[int, str, Any, Any, str]:
        count = inputs[0].shape[0] if len(inputs) == 2 else len(inputs) - 1
        return len(inputs) - 1, "indices", -count, count - 1, f"there are {count} to choose from"


@op("reverse_sequence")
class ReverseSequence(Indexed, Op):
    """x with the first lengths[b] steps of each row b in reverse, and the others where they were."""

    time_axis: int = 0
    batch_axis: int = 1
    convention = Convention(iargs=required("time_axis", "batch_axis"))
    examples = (Example((4, 3, 2), [4, 0, 2]), Example((6, 2, 5), [3, 1], time_axis=2))

    def infer(self, x: Spec, lengths: Spec) -> Outputs:
        NUMBER.shared(lengths=lengths)
        need_rank("x", x, 2)
        _, batch, *_ = self._order(x.ndim)
        need_shape("lengths", lengths, [x.shape[batch]], f"one for each row, axis {batch} of x")
        return {"y": Spec(x.dtype, x.shape)}

    def define(self, x: Term, lengths: Term) -> Term:
        order = self._order(x.ndim)
        y = F.ReverseSequence(transposed(x, order), cast(lengths, "int64"))
        return transposed(y, [order.index(axis) for axis in range(x.ndim)])

    def bounds(self, *inputs: Any) -> tuple[int, str, Any, Any, str]:
        steps = inputs[0].shape[self.time_axis]
        return 1, "lengths", 0, steps, f"x has {steps} steps"

    def _order(self, rank: int) -> list[int]:
        time, batch = (
            axis_in(rank, self.time_axis, "x", "time_axis is"),
            axis_in(rank, self.batch_axis, "x", "batch_axis is"),
        )
        if time == batch:
            raise ArgumentError(f"time_axis and batch_axis are both axis {time}, expected two different axes")
        return [time, batch, *(axis for axis in range(rank) if axis not in (time, batch))]


@op("onehot")
class OneHot(Op):
    """A new axis of size `depth`, with `on` (1) at each index and `off` (0) elsewhere.

    An index outside 0 to depth - 1 marks nothing, and a float drops its fraction. The iArg for the depth wins over the
    input, but the inputs on and off win over the tArgs.
    """

    axis: int = -1
    dtype: np.dtype[Any] = np.dtype(np.float32)

    shape_giving = ("depth",)
    convention = Convention(iargs=["axis", Arg("depth", wins=True)], targs=["on", "off"], dargs=["dtype"])
    examples = (Example([[3, 0, -1], [9, 1, 2]], np.array(4)), Example([1.5, 0.5], [3], (), (1,), axis=0))

    def infer(self, indices: Spec, depth: Spec, on: Spec | None = None, off: Spec | None = None) -> Outputs:
        NUMBER.shared(indices=indices)
        need_single(on=on, off=off)
        if not ANY.admits(self.dtype):
            raise DTypeError(f"dtype is {self.dtype}, expected {ANY.words}")
        at = axis_in(indices.ndim + 1, self.axis, "the result")
        return {"y": Spec(self.dtype, (*indices.shape[:at], self._depth(depth), *indices.shape[at:]))}

    def define(self, indices: Term, depth: Term, on: Term = None, off: Term = None) -> Term:
        on, off = (
            np.array(usual, self.dtype) if x is None else scalar(x, self.dtype) for x, usual in ((on, 1), (off, 0))
        )
        return F.Where(one_hot(indices, self._depth(depth.spec), self.axis % (indices.ndim + 1)), on, off)

    def _depth(self, depth: Spec) -> Size:
        need_single(depth=depth)
        (size,) = sizes("depth", depth)
        if is_negative(size):
            raise ArgumentError(f"depth is {size}, expected 0 or more")
        return size
