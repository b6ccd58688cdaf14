"""Ops that cut a block out of an array."""

from typing import Any, NamedTuple

import attrs

from nd._core.declaration import Example, Op, op, synonyms
from nd.errors import ArgumentError, ShapeError
from nd.ops.tensor import slicing
from nd.ops.tensor.rules import Outputs, is_negative
from nd.ops.tensor.terms import F, Term, fixed
from nd.positional import Convention, required
from nd.shapes import Size, Spec, provably_at_least, show_shape

from .backward import Backward, if_count
from .rules import numbers, reshaped, sizes, specs

_END = 2**62
"""A bound past the end of any axis."""


@op("slice")
class Slice(Op):
    """The block of x at `begin` that has `size`, with an entry for each axis. A size of -1 runs to the end."""

    shape_giving = ("begin", "size")
    convention = Convention(iargs=["*begin", "*size"])
    examples = (Example((5, 6), [1, 0], [2, -1]), Example((7,), [2.0], [3.0]))

    def infer(self, x: Spec, begin: Spec, size: Spec) -> Outputs:
        starts, counts, shape = sizes("begin", begin), sizes("size", size), []
        for name, entries in dict(begin=starts, size=counts).items():
            if len(entries) != x.ndim:
                raise ShapeError(f"{name} is {list(entries)}, expected {x.ndim} entries: one for each axis of x")
        for axis, (whole, start, count) in enumerate(zip(x.shape, starts, counts, strict=True)):
            shape.append(whole - start if count == -1 else count)
            if any(map(is_negative, (start, shape[-1], whole - start - shape[-1]))):
                raise ShapeError(
                    f"begin[{axis}] is {start} and size[{axis}] is {count}, expected a block within the {whole} "
                    f"elements of that axis of x, which has shape {show_shape(x.shape)}"
                )
        return {"y": Spec(x.dtype, shape)}

    def define(self, x: Term, begin: Term, size: Term) -> Term:
        starts, counts = sizes("begin", begin.spec), sizes("size", size.spec)
        ends = [_END if count == -1 else start + count for start, count in zip(starts, counts, strict=True)]
        (y,) = self.infer(*specs(x, begin, size)).values()
        return reshaped(F.Slice(x, list(starts), ends), y.shape) if ends else x  # Slice alone would clamp an overrun


@op("slice_bp")
class SliceBp(Backward):
    """The gradient of slice, which must have no size of 0. Of two inputs, the last is gY."""

    of = Slice
    convention = attrs.evolve(Slice.convention, by_shapes=if_count(("x", "gY")))
    examples = (Example((5, 6), [1, 0], [2, -1], (2, 6)), Example((7, 4), [2.0, 0.0], [3.0, -1.0], ()))

    def infer(self, *inputs: Spec) -> Outputs:
        outputs = super().infer(*inputs)
        if 0 in (counts := sizes("size", inputs[2])):
            raise ArgumentError(f"size is {list(counts)}, expected no 0")
        return outputs


class _Index(NamedTuple):
    """A Python index as three steps: Slice, Squeeze and Unsqueeze."""

    cuts: list[tuple[Size, Size, int, int]]
    """The start, the end, the axis and the step of each axis that is cut."""
    dropped: list[int]
    added: list[int]


@synonyms("stridedslice")
@op("strided_slice")
class StridedSlice(Op):
    """x[index], as in Python, where entry k of the index is the first of these whose mask has bit k set.

    ellipsis_mask  ...
    new_axis_mask  None
    shrink_mask    begin[k]
    otherwise      begin[k]:end[k]:strides[k], with a bound left open by begin_mask or end_mask
    """

    begin_mask: int = 0
    ellipsis_mask: int = 0
    end_mask: int = 0
    new_axis_mask: int = 0
    shrink_mask: int = 0

    shape_giving = ("begin", "end", "strides")
    convention = Convention(
        iargs=[
            *required("begin_mask", "ellipsis_mask", "end_mask", "new_axis_mask", "shrink_mask"),
            *("*begin", "*end", "*strides"),
        ]
    )
    examples = (Example((5, 6), [1, -1], [4, 0], [1, -2]), Example((3, 4, 5), [0, 2], [0, 3], [1, 1], ellipsis_mask=1))

    def infer(self, x: Spec, begin: Spec, end: Spec, strides: Spec) -> Outputs:
        cuts, dropped, added = self._index(x, begin, end, strides)
        columns = [Spec("int64", [len(cuts)], column) for column in zip(*cuts, strict=True)]
        cut = slicing.Slice().infer(x, *columns)["output"] if cuts else x
        shape = [size for axis, size in enumerate(cut.shape) if axis not in dropped]
        for axis in added:
            shape.insert(axis, 1)
        return {"y": Spec(x.dtype, shape)}

    def define(self, x: Term, begin: Term, end: Term, strides: Term) -> Term:
        cuts, dropped, added = self._index(*specs(x, begin, end, strides))
        # Whether a backward start lies before its axis depends on the size.
        fixed(*(x.shape[axis] for start, _, axis, step in cuts if step < 0 and not provably_at_least(start, -1)))
        x = F.Slice(x, *map(list, zip(*cuts, strict=True))) if cuts else x
        x = F.Squeeze(x, dropped) if dropped else x
        return F.Unsqueeze(x, added) if added else x

    def _index(self, x: Spec, begin: Spec, end: Spec, strides: Spec) -> _Index:
        starts, ends, steps = sizes("begin", begin), sizes("end", end), numbers("strides", strides)
        if not len(starts) == len(ends) == len(steps):
            counts = f"{len(starts)}, {len(ends)} and {len(steps)}"
            raise ShapeError(f"begin, end and strides have {counts} entries, expected the same number")
        masks = dict(ellipsis=self.ellipsis_mask, new=self.new_axis_mask, shrink=self.shrink_mask, slice=-1)
        kinds = [next(kind for kind, mask in masks.items() if mask >> k & 1) for k in range(len(steps))]
        if kinds.count("ellipsis") > 1:
            raise ArgumentError(f"ellipsis_mask is {self.ellipsis_mask}, expected at most one bit set")
        if (skipped := x.ndim - kinds.count("shrink") - kinds.count("slice")) < 0:
            raise ShapeError(f"begin has entries for {x.ndim - skipped} axes, but x has shape {show_shape(x.shape)}")
        index, axis = _Index([], [], []), 0
        for k, kind in enumerate(kinds):
            if kind == "new":
                index.added.append(axis - len(index.dropped) + len(index.added))
            elif kind == "ellipsis":
                axis += skipped
            elif steps[k] == 0:
                raise ArgumentError(f"strides is {list(steps)}, expected no 0")
            elif kind == "shrink":
                index.cuts.append((*_element(k, starts[k], x.shape[axis]), axis, 1))
                index.dropped.append(axis)
            else:
                start, stop = (
                    None if mask >> k & 1 else each[k]
                    for mask, each in ((self.begin_mask, starts), (self.end_mask, ends))
                )
                index.cuts.append((*_bounds(start, stop, steps[k], x.shape[axis]), axis, _near(steps[k])))
            axis += kind in ("shrink", "slice")
        return index


def _element(k: int, at: Size, size: Size) -> tuple[Size, Size]:
    if is_negative(at + size) or is_negative(size - 1 - at):
        raise ArgumentError(
            f"begin[{k}] is {at}, expected an index into an axis of size {size}, as shrink_mask picks it"
        )
    return at, _END if at == -1 else at + 1


def _bounds(start: Size | None, end: Size | None, step: int, size: Size) -> tuple[Size, Size]:
    """Python's bounds as Slice takes them."""
    if step < 0 and start is not None and is_negative(start + size):  # Slice would move it to the first element
        return 0, 0
    first, last = (0, _END) if step > 0 else (_END, -_END)
    return first if start is None else _near(start), last if end is None else _near(end)


def _near(bound: Any) -> Any:
    """A bound that fits int64, as a float's may not."""
    return max(-_END, min(bound, _END)) if type(bound) is int else bound


@op("strided_slice_bp")
class StridedSliceBp(Backward):
    """The gradient of strided_slice."""

    of = StridedSlice
    takes = ("x", "gY", "begin", "end", "strides")
    examples = (
        Example((5, 6), (3, 6), [1], [4], [1]),
        Example((3, 4, 5), (), [0, -1], [0, 0], [1, -2], ellipsis_mask=1),
    )
