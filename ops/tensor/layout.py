"""Ops that give the same elements another shape or order, or repeat them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nd._core import traits
from nd._core.declaration import Example, Op, op
from nd._core.executor.buffers import Buffer
from nd.call import Call
from nd.errors import ArgumentError, ShapeError, UnsupportedError
from nd.shapes import Size, Spec, provably_differ, show_shape

from .gradients import slicing
from .labels import Inserting
from .rules import (
    Outputs,
    Sizes,
    axes_in,
    broadcast,
    entries,
    is_negative,
    length,
    need_shape,
    numbers,
    sizes_in,
    unknown,
)
from .streamed_steps import Expanding, Tiling
from .terms import F, Term, Terms, reshaped
from .values import carried, unchanged


class Reshaping(traits.Differentiable, traits.Reshaping, Op):
    """An op whose output holds the elements of its first input in the same order. It may be a view."""

    def gradient(self, g: Term, y: Term, x: Term, *sizes: Term) -> Terms:
        return reshaped(g, x.shape), *[None] * len(sizes)


def _reshaped(data: Spec, shape: Sizes | list[Size]) -> Spec:
    return carried(data.dtype, shape, unchanged, data)


@op("Identity")
class Identity(Reshaping):
    """The input itself."""

    examples = (Example((2, 3)),)

    def infer(self, input: Spec) -> Outputs:
        return {"output": _reshaped(input, input.shape)}


@op("Reshape")
class Reshape(Reshaping):
    """The same elements in another shape. One size may be -1, for the rest. 0 copies data's size, unless allowzero."""

    allowzero: bool = False
    shape_giving = ("shape",)
    examples = (Example((2, 3, 4), [0, -1]), Example((2, 3), [3, 1, 2], allowzero=True))

    def infer(self, data: Spec, shape: Spec) -> Outputs:
        wanted = entries("shape", shape)
        if wanted is None:
            return {"reshaped": Spec(data.dtype, sizes_in("shape", shape))}
        if wanted.count(-1) > 1 or any(is_negative(size + 1) for size in wanted):
            raise ArgumentError(f"shape is {list(wanted)}, expected sizes of 0 or more and at most one -1")
        if not self.allowzero and 0 in wanted[data.ndim :]:
            raise ShapeError(f"shape is {list(wanted)}, where 0 copies a size of data, which has only rank {data.ndim}")
        sizes = [data.shape[axis] if size == 0 and not self.allowzero else size for axis, size in enumerate(wanted)]
        if -1 in sizes:
            others = math.prod(size for size in sizes if size != -1)
            if others == 0:
                raise ShapeError(f"shape is {list(wanted)}, where -1 could be any size, as another size is 0")
            sizes[sizes.index(-1)] = data.size // others
        if provably_differ(math.prod(sizes), data.size):
            raise ShapeError(
                f"shape is {list(wanted)}, expected one that holds the {data.size} elements of data, "
                f"which has shape {show_shape(data.shape)}"
            )
        return {"reshaped": _reshaped(data, sizes)}


@op("Flatten")
class Flatten(Reshaping):
    """A matrix whose rows run over the axes before `axis`, and whose columns run over the rest."""

    axis: int = 1
    examples = (Example((2, 3, 4)), Example((2, 3, 4), axis=-1))

    def infer(self, input: Spec) -> Outputs:
        if abs(self.axis) > input.ndim:
            raise ArgumentError(f"axis is {self.axis}, expected {-input.ndim} to {input.ndim}, the rank of input")
        return {"output": _reshaped(input, (math.prod(input.shape[: self.axis]), math.prod(input.shape[self.axis :])))}


@op("Squeeze")
class Squeeze(Inserting, Reshaping):
    """Remove these axes of size 1, or all such axes."""

    shape_giving = ("axes",)
    examples = (Example((2, 1, 3, 1), [1, -1]),)

    def infer(self, data: Spec, axes: Spec | None = None) -> Outputs:
        if axes is None:
            if open_sizes := [size for size in data.shape if size != 1 and not provably_differ(size, 1)]:
                raise UnsupportedError(f"the rank of the result depends on whether {open_sizes[0]} is 1; give axes")
            return {"squeezed": _reshaped(data, [size for size in data.shape if size != 1])}
        if (listed := numbers("axes", axes)) is None:
            if length("axes", axes) > data.ndim:
                raise ShapeError(f"axes has {axes.size} entries, expected at most {data.ndim}, the rank of data")
            return {"squeezed": Spec(data.dtype, unknown(data.ndim - length("axes", axes)))}
        removed = axes_in(data.ndim, listed, "data")
        for axis in removed:
            if provably_differ(data.shape[axis], 1):
                raise ShapeError(f"data has shape {show_shape(data.shape)}, expected size 1 on axis {axis}")
        return {"squeezed": _reshaped(data, [size for axis, size in enumerate(data.shape) if axis not in removed])}


@op("Unsqueeze")
class Unsqueeze(Inserting, Reshaping):
    """Insert axes of size 1, at these places in the output."""

    shape_giving = ("axes",)
    examples = (Example((2, 3), [0, -1]),)

    def infer(self, data: Spec, axes: Spec) -> Outputs:
        if axes.ndim == 0:  # outside the standard, but exporters write it
            axes = Spec(axes.dtype, (1,), axes.values)
        listed, rank = numbers("axes", axes), data.ndim + length("axes", axes)
        if listed is None:
            return {"expanded": Spec(data.dtype, unknown(rank))}
        added, sizes = set(axes_in(rank, listed, "the output")), iter(data.shape)
        return {"expanded": _reshaped(data, [1 if axis in added else next(sizes) for axis in range(rank)])}


@op("Transpose")
class Transpose(traits.Differentiable, traits.Permuting, Op):
    """Axis i of the output is axis perm[i] of data. By default the axes are reversed. The output may be a view."""

    perm: tuple[int, ...] | None = None
    examples = (Example((2, 3, 4), perm=(1, 2, 0)), Example((2, 3)))

    def permutation(self, rank: int) -> Sequence[int]:
        return range(rank)[::-1] if self.perm is None else self.perm

    def infer(self, data: Spec) -> Outputs:
        order = self.permutation(data.ndim)
        if sorted(order) != list(range(data.ndim)):
            raise ArgumentError(f"perm is {self.perm}, expected an order of data's axes {tuple(range(data.ndim))}")
        shape = [data.shape[axis] for axis in order]
        return {"transposed": carried(data.dtype, shape, lambda values: values.transpose(order), data)}

    def gradient(self, g: Term, y: Term, x: Term) -> Terms:
        return (F.Transpose(g, perm=np.argsort(self.permutation(x.ndim)).tolist()),)


@op("Expand")
class Expand(traits.Differentiable, Expanding, traits.Viewing, traits.MayBeIdle, traits.Broadcasting, Op):
    """Broadcast the input with a shape."""

    shape_giving = ("shape",)
    examples = (Example((3, 1), [2, 1, 4]),)

    def infer(self, input: Spec, shape: Spec) -> Outputs:
        sizes = broadcast(input=input.shape, shape=sizes_in("shape", shape))
        return {"output": carried(input.dtype, sizes, lambda v: np.broadcast_to(v, Spec(v.dtype, sizes).sizes), input)}

    def broadcast_shapes(self, *inputs: Any) -> Sequence[Sequence[Size]]:
        return inputs[0].shape, inputs[1].values or ()

    def view(self, call: Call, data: Buffer) -> Sequence[Buffer] | None:
        return [data.broadcast_to(call.outputs["output"].shape)]

    def gradient(self, g: Term, y: Term, x: Term, shape: Term) -> Terms:
        return g, None


@op("Tile")
class Tile(traits.Differentiable, Tiling, traits.MayBeIdle, Op):
    """Repeat the whole input along each axis."""

    shape_giving = ("repeats",)
    examples = (Example((2, 3), [4, 2]),)

    def infer(self, input: Spec, repeats: Spec) -> Outputs:
        need_shape("repeats", repeats, (input.ndim,), "one for each axis of input")
        counts = sizes_in("repeats", Spec(repeats.dtype, (input.ndim,), repeats.values))
        return {"output": Spec(input.dtype, [size * count for size, count in zip(input.shape, counts, strict=True)])}

    gradient = slicing.tile
