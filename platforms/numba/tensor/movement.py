"""Ops that only move elements, as strided copies."""

import math
from typing import Any

import numpy as np

from nd._core.executor.buffers import Buffer
from nd._core.executor.table import Table
from nd.call import Call
from nd.shapes.symint import hint, maximum

from ..machine import lowers
from .launching import output_of

_THIN_PIECE = 64  # elements, from which a second launch pays


def along(axis: int, start: Any, stop: Any, step: int = 1) -> tuple[slice, ...]:
    """The index of a slice on one axis."""
    return (*[slice(None)] * axis, slice(start, stop, step))


@lowers("Concat")
def _concat(table: Table, call: Call, *inputs: Buffer) -> list[Buffer]:
    op: Any = call.op
    spec, largest = output_of(call), max(inputs, key=lambda each: hint(each.size))
    axis, start, order = op.axis % spec.ndim, 0, largest.order
    # Many thin pieces would each be written an element at a time. They are stacked, and then transposed as one.
    run = math.prod(hint(largest.shape[inner]) for inner in order[order.index(axis) :])
    is_thin = run < 4 <= len(inputs) and hint(largest.size) >= _THIN_PIECE
    out = table.allocate(spec.dtype, spec.shape, sorted(order, key=lambda other: other != axis) if is_thin else order)
    for each in inputs:
        table.copy(each, out.strided(each.shape, out.strides, start * out.strides[axis]))
        start += each.shape[axis]
    return [table.copy(out, table.allocate(spec.dtype, spec.shape, order)) if is_thin else out]


@lowers("ConstantOfShape")
def _constant_of_shape(table: Table, call: Call, _: None) -> list[Buffer]:
    op: Any = call.op
    with np.errstate(all="ignore"):
        value = np.array(op.value if op.dtype.kind in "iub" else float(op.value)).astype(op.dtype)
    return [table.constant(value).broadcast_to(output_of(call).shape)]


@lowers("Tile")
def _tile(table: Table, call: Call, data: Buffer, _: None) -> list[Buffer]:
    repeats: Any = call.inputs[1]
    out = table.allocate(data.dtype, output_of(call).shape, data.order)
    if out.size == 0:
        return [out]
    # Each axis is seen as two: the repeat, and the place within it.
    shape = [size for pair in zip(repeats.values or (), data.shape, strict=True) for size in pair]
    target = [step for size, stride in zip(data.shape, out.strides, strict=True) for step in (size * stride, stride)]
    source = [step for stride in data.strides for step in (0, stride)]
    table.copy(data.strided(shape, source), out.strided(shape, target))
    return [out]


def _declines_pad(call: Call) -> str | None:
    op: Any = call.op
    inputs: Any = call.inputs
    data, pads, _, axes = inputs
    if op.mode in ("reflect", "wrap") and data and data.is_concrete:
        for size, pair in zip(data.shape, op.amounts(data, pads, axes) or (), strict=False):
            if all(isinstance(each, int) for each in pair) and max(pair) > max(size + min(*pair, 0) - 1, 0):
                return f"the mode {op.mode!r} pads by less than an axis holds"
    return None


@lowers("Pad", _declines_pad)
def _pad(table: Table, call: Call, data: Buffer, _pads: None, value: Buffer | None, _axes: None) -> list[Buffer]:
    op: Any = call.op
    spec, amounts = output_of(call), op.amounts(call.inputs[0], call.inputs[1], call.inputs[3])
    out = table.allocate(spec.dtype, spec.shape, data.order)
    if out.size == 0:
        return [out]
    constant = table.constant(np.zeros((), spec.dtype)) if value is None else value.strided((), ())
    kept = data[
        tuple(_inside(size, -before, -after) for size, (before, after) in zip(data.shape, amounts, strict=True))
    ]
    if kept.size == 0:
        return [table.copy(constant, out)]
    inner = [_inside(size, *pair) for size, pair in zip(out.shape, amounts, strict=True)]
    table.copy(kept, out[tuple(inner)])
    # Each axis in turn is padded over the whole of those before it, which fills the corners.
    for axis, (part, size) in enumerate(zip(inner, kept.shape, strict=True)):
        slab = out[(*[slice(None)] * (axis + 1), *inner[axis + 1 :])]
        filled, before, after = slab[(*[slice(None)] * axis, part)], part.start, out.shape[axis] - part.stop
        borders = slab[along(axis, 0, before)], slab[along(axis, part.stop, None)]
        sources = {
            "edge": (along(axis, 0, 1), along(axis, size - 1, size)),
            "wrap": (along(axis, size - before, size), along(axis, 0, after)),
            "reflect": (along(axis, before, 0, -1), along(axis, -2, -2 - after, -1)),
        }.get(op.mode)
        for side, border in enumerate(borders):
            if border.shape[axis] != 0:
                table.copy(filled[sources[side]] if sources else constant, border)
    return [out]


def _inside(size: Any, before: Any, after: Any) -> slice:
    """What is left of an axis without these amounts at its ends, where they are positive."""
    return slice(maximum(before, 0), maximum(size - maximum(after, 0), 0))
