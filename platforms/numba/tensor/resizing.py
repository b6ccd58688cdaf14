"""Resize by nearest neighbour or linear interpolation, one axis at a time. And the ops that move blocks of pixels."""

import math
from typing import Any

import numpy as np

from nd._core.executor.buffers import Buffer
from nd._core.executor.table import Table
from nd.call import Call
from nd.ops.tensor.resizing import Scaling
from nd.shapes.symint import equal, hint, surely

from ..language import (
    Arrays,
    Bool,
    Int,
    Operand,
    Pointer,
    Record,
    Vector,
    context,
    each,
    either,
    elementary,
    least,
    on_stack,
    splat,
    to_int32,
    where,
)
from ..machine import lowers
from ..runtime.loader import compiled
from .launching import Extent, launch, output_of

_FLOAT32 = np.dtype(np.float32)
_CHUNK = 512  # outputs along the axis whose taps are worked out at a time
_ELEMENT_COST = 12  # in multiply-adds of the same time

# What is added to an output's index before it is scaled, and what is taken off after.
_SHIFTS = dict(
    half_pixel=(0.5, 0.5),
    pytorch_half_pixel=(0.5, 0.5),
    tf_half_pixel_for_nn=(0.5, 0.0),
    asymmetric=(0.0, 0.0),
    align_corners=(0.0, 0.0),
)
# The least fraction that rounds up.
_ROUNDS_UP = dict(
    floor=1.0, ceil=1e-30, round_prefer_ceil=0.5, round_prefer_floor=float(np.nextafter(np.float32(0.5), 1))
)


class _Axis(Record):
    is_linear: Bool
    keeps_size: Bool
    """Whether the whole array does, and so is only copied."""
    aligns_corners: Bool
    starts_at_zero: Bool
    """Whether a lone output lies on the first input."""
    scale: Vector
    """0 stands for the ratio of the sizes."""
    before: Vector
    after: Vector
    rounds_up: Vector
    rounds_up_if_shrinking: Vector


class _Operands(Arrays):
    x: Operand
    out: Operand


def resize_axis(c: _Axis, arrays: _Operands, first: Int, last: Int, start: Int, stop: Int) -> None:
    """Compute `out[first:last, start:stop]` from x. Both are [outer, axis, inner], without gaps."""
    x, out, lanes = arrays.x, arrays.out, context().lanes
    size, inner, pitch = x.size(1), x.size(2), x.size(2) * 4
    indices, weights = on_stack(4 * _CHUNK), on_stack(4 * _CHUNK)
    taps = on_stack(16 * _CHUNK)
    for chunk in each(start, stop, _CHUNK):
        count = least(stop - chunk, _CHUNK)
        for at in each(0, (count + lanes - 1) // lanes * lanes):
            indices.elements(at).store(splat(chunk + at, lanes=1))
        for at in each(0, count, lanes):
            below, weight = _taps(c, indices.elements(at).load(), size, out.size(1))
            indices.elements(at).store(to_int32(below))
            weights.elements(at).store(weight)
        for at in each(0, count):
            index = indices.elements(at).integer(4)
            for side in (0, 1):
                (taps + 16 * at + 8 * side).write((least(index + side, size - 1) * pitch).code)
        for is_linear in either(c.is_linear):
            for is_single in either(inner.equals(1)):
                for outer in each(first, last):
                    source, target = x.at(outer), out.at(outer) + chunk * pitch
                    for at in each(0, count):
                        sides = [source + taps.word(2 * at + side) for side in range(1 + is_linear)]
                        _blend(sides, weights.elements(at), target + at * pitch, None if is_single else inner)


def _taps(c: _Axis, at: Vector, size: Int, count: Int) -> tuple[Vector, Vector]:
    """The index of the input to take, or of the first of two to blend with the weight of the second."""
    scale = where(c.scale.equals(0.0), splat(count) / splat(size), c.scale)
    aligned = at * splat(size - 1) / splat(count - 1).at_least(1.0)
    place = where(c.aligns_corners, aligned, (at + c.before) / scale - c.after)
    place = where(c.starts_at_zero & count.equals(1), 0.0, place)
    place = where(c.keeps_size, at, where(scale.equals(1.0), at, place))
    place = place.at_least(0.0).at_most(splat(least(size - 1, 2**31 - 128)))
    below = elementary.floor(place)
    rounds_up = place - below >= where(scale < 1.0, c.rounds_up_if_shrinking, c.rounds_up)
    return where(c.is_linear, below, where(rounds_up, below + 1.0, below)), place - below


def _blend(sides: list[Pointer], weight: Pointer, target: Pointer, width: Int | None) -> None:
    """Write `width` elements, or just one, from one source or from two."""

    def blended(first: Vector, second: Vector | None = None) -> Vector:
        share = weight.broadcast(first.lanes)
        return first if second is None else first * (1.0 - share) + second * share

    if width is None:
        target.store(blended(*(side.load(lanes=1) for side in sides)))
        return
    whole = width - width % context().lanes
    for at in each(0, whole, context().lanes):
        target.elements(at).store(blended(*(side.elements(at).load() for side in sides)))
    for at in each(whole, width, context().lanes):
        target.elements(at).store_first(
            width - at, blended(*(side.elements(at).load_first(width - at) for side in sides))
        )


def _declines(call: Call) -> str | None:
    op: Any = call.op
    if op.mode == "cubic" or (op.antialias and op.mode == "linear"):
        return "it takes the nearest element, or blends two"
    if op.coordinate_transformation_mode not in _SHIFTS:
        return f"it has no coordinate_transformation_mode {op.coordinate_transformation_mode!r}"
    return None if output_of(call).dtype == _FLOAT32 else f"it computes in float32, not {output_of(call).dtype}"


@lowers("Resize", _declines)
def _lower(table: Table, call: Call, x: Buffer, *_: Buffer | None) -> list[Buffer]:
    """The output's axes lie in memory as those of x do."""
    op: Any = call.op
    spec, order = output_of(call), x.order
    scalings: list[Scaling] = [
        each
        for each in op.scalings(*call.inputs)
        if each.scale != 1 and not (each.scale is None and surely(equal(each.input, each.output)))
    ]
    if spec.size == 0 or not scalings:
        return [table.copy(x, out) if (out := table.allocate(spec.dtype, spec.shape, order)).size != 0 else out]
    keeps_size = math.prod(equal(each.input, each.output) for each in scalings)

    def turn(each: Scaling) -> tuple[bool, int]:
        """The innermost axis is the slowest to resize, so it is done while the array is smallest."""
        grows = hint(each.output) > hint(each.input)
        return grows, order.index(each.axis) * (-1 if grows else 1)

    x = table.dense(x, order)
    for axis, size, count, scale in sorted(scalings, key=turn):
        out = table.allocate(spec.dtype, (*x.shape[:axis], count, *x.shape[axis + 1 :]), order)
        sizes, place = [x.shape[each] for each in order], order.index(axis)
        outer, inner = math.prod(sizes[:place]), math.prod(sizes[place + 1 :])
        operands = [
            each.strided((outer, n, inner), (4 * n * inner, 4 * inner, 4)) for each, n in ((x, size), (out, count))
        ]
        settings, extents = [table.record(_describe(op, scale, keeps_size))], [Extent(outer), Extent(count)]
        launch(table, compiled(resize_axis, _FLOAT32), settings, operands, extents, out.size * _ELEMENT_COST)
        x = out
    return [x]


def _describe(op: Any, scale: float | None, keeps_size: Any) -> list[Any]:
    transform = op.coordinate_transformation_mode
    growing, shrinking = ("floor", "ceil") if op.nearest_mode == "simple" else [op.nearest_mode] * 2
    return _Axis.words(
        is_linear=op.mode == "linear",
        keeps_size=keeps_size,
        aligns_corners=transform == "align_corners",
        starts_at_zero=transform == "pytorch_half_pixel",
        scale=scale or 0.0,
        before=_SHIFTS[transform][0],
        after=_SHIFTS[transform][1],
        rounds_up=_ROUNDS_UP[growing],
        rounds_up_if_shrinking=_ROUNDS_UP[shrinking],
    )


@lowers("DepthToSpace")
@lowers("SpaceToDepth")
def _lower_blocks(table: Table, call: Call, x: Buffer) -> list[Buffer]:
    """One strided copy. The output's axes lie in memory as those of x do."""
    op: Any = call.op
    out = table.allocate(x.dtype, output_of(call).shape, x.order)
    if out.size != 0:
        deep, wide, order = op.split((x if op.to_space else out).shape)
        if op.to_space:
            table.copy(table.reshape(x, deep).transpose(order), table.reshape(out, wide))
        else:
            table.copy(table.reshape(x, wide), table.reshape(out, deep).transpose(order))
    return [out]
