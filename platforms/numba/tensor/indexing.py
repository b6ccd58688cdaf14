"""Ops that read or write slices by index. Constant indices that are evenly spaced are just a view of the array."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nd._core.executor.buffers import Buffer
from nd._core.executor.table import Table
from nd.call import Call

from ..language import Bool, Int, Pointer, context, each, either, select
from ..machine import lowers
from ..machine.copying import Slices, lower_copy
from ..runtime.loader import compiled
from ..runtime.thread_pool import ANY_DTYPE
from .launching import declines_dtype, output_of

_INDEX_COST = 32  # in multiply-adds of the same time


def index_offsets(
    offsets: Pointer, adds: Bool, indices: Pointer, count: Int, step: Int, itemsize: Int, size: Int, stride: Int
) -> None:
    """Write, or add to what is there, how many bytes each index is along an axis of this size and stride."""
    for is_long in either(itemsize.equals(8)):
        for number in each(0, count):
            index = (indices + number * step).integer(8 if is_long else itemsize)
            offset = select(index < 0, index + size, index) * stride + select(adds, offsets.word(number), 0)
            (offsets + 8 * number).write(offset.code)


def add_rows(target: Pointer, offsets: Pointer, rows: Pointer, count: Int, length: Int) -> None:
    """Add each of the rows, in order, to the one at its offset from the target."""
    for number in each(0, count):
        ours, theirs = target + offsets.word(number), rows.elements(number * length)
        for at in each(0, length, context().lanes):
            total = ours.elements(at).load_first(length - at) + theirs.elements(at).load_first(length - at)
            ours.elements(at).store_first(length - at, total)


def _offsets(table: Table, tuples: Buffer, array: Buffer, first: int) -> Buffer:
    """Of the slices of an array that tuples of indices address, from the axis `first` on."""
    rows = table.reshape(tuples, (math.prod(tuples.shape[:-1]), tuples.shape[-1]))
    offsets = table.allocate(np.dtype(np.int64), rows.shape[:1])
    for at in range(rows.shape[1]):
        indices = [table.address(rows[:, at]), offsets.size, rows.strides[0], rows.dtype.itemsize]
        words = [table.address(offsets), at > 0, *indices, array.shape[first + at], array.strides[first + at]]
        table.launch(compiled(index_offsets, ANY_DTYPE).address, words, _INDEX_COST * offsets.size)
    return offsets


def _addressed(array: Buffer, first: int, tuples: Any) -> Buffer | None:
    """The slices that constant tuples address from the axis `first` on, if they make a view. Their range is checked."""
    # A wild index is refused only when the plan runs, and meanwhile its stride must fit a word.
    if tuples is None or tuples.size == 0 or max(-int(tuples.min()), int(tuples.max())) >= 2**31:
        return None
    *grid, depth = tuples.shape
    tuples = tuples.astype(np.int64)
    corner = tuples[(0,) * len(grid)]
    steps: list[Sequence[int]] = []
    for axis, size in enumerate(grid):
        step = tuples[tuple(int(other == axis and size > 1) for other in range(len(grid)))] - corner
        if (np.diff(tuples, axis=axis) != step).any():
            return None
        steps.append(step.tolist())
    if ((tuples < 0) != (corner < 0)).any():
        return None
    start = array[(*[slice(None)] * first, *corner.tolist())]
    strides = [sum(n * stride for n, stride in zip(step, array.strides[first:], strict=False)) for step in steps]
    return start.strided(
        (*array.shape[:first], *grid, *array.shape[first + depth :]),
        (*array.strides[:first], *strides, *array.strides[first + depth :]),
    )


def _read(table: Table, call: Call, data: Buffer, first: int, tuples: Buffer, known: Any) -> list[Buffer]:
    if view := _addressed(data, first, known):
        return [view]
    out, depth = table.allocate(data.dtype, output_of(call).shape), tuples.shape[-1]
    if out.size != 0:
        offsets, before = _offsets(table, tuples, data, first), [slice(None)] * first
        rows: Any = out.reshape((*data.shape[:first], offsets.size, *data.shape[first + depth :]))
        slices = Slices(offsets, rows.strides[first], stride=data.strides[first])
        lower_copy(table, data[(*before, *[0] * depth)], rows[(*before, 0)], slices)
    return [out]


def _declines_ids(call: Call) -> str | None:
    ids: Any = call.inputs[1]
    return None if ids.dtype.kind == "i" else f"it takes signed integers as ids, not {ids.dtype}"


@lowers("Gather")
@lowers("Embedding", _declines_ids)
def _gather(table: Table, call: Call, data: Buffer, indices: Buffer) -> list[Buffer]:
    known = None if indices.data is None else indices.data[..., None]
    return _read(table, call, data, getattr(call.op, "axis", 0) % data.ndim, indices[..., None], known)


def _declines_batches(call: Call) -> str | None:
    op: Any = call.op
    return "it takes no batch_dims" if op.batch_dims else None


@lowers("GatherND", _declines_batches)
def _gather_nd(table: Table, call: Call, data: Buffer, indices: Buffer) -> list[Buffer]:
    return _read(table, call, data, 0, indices, indices.data)


def _declines_reduction(call: Call) -> str | None:
    op: Any = call.op
    if op.reduction == "add":
        return declines_dtype(call)
    return None if op.reduction == "none" else "it takes no reduction but add"


@lowers("ScatterND", _declines_reduction)
def _scatter_nd(table: Table, call: Call, data: Buffer, indices: Buffer, updates: Buffer) -> list[Buffer]:
    """Data that nothing reads afterwards is updated where it lies."""
    op: Any = call.op
    out = table.allocate(data.dtype, data.shape, None if op.reduction == "add" else data.order)
    table.may_overwrite(out, [data])
    table.copy(data, out)
    if updates.size == 0:
        return [out]
    if op.reduction == "add":
        offsets, rows = _offsets(table, indices, out, 0), table.dense(updates)
        words = [*map(table.address, (out, offsets, rows)), offsets.size, math.prod(data.shape[indices.shape[-1] :])]
        table.launch(compiled(add_rows, out.dtype).address, words, _INDEX_COST * offsets.size + 4 * rows.size)
        return [out]
    if (view := _addressed(out, 0, indices.data)) and _are_distinct(indices.data):
        table.copy(updates, view)
        return [out]
    offsets, depth = _offsets(table, indices, out, 0), indices.shape[-1]
    rows = table.reshape(updates, (offsets.size, *data.shape[depth:]))
    lower_copy(table, rows[0], out[(0,) * depth], Slices(offsets, rows.strides[0], scatters=True))
    return [out]


def _are_distinct(tuples: Any) -> bool:
    rows = tuples.reshape(-1, tuples.shape[-1])
    return bool(np.diff(rows[np.lexsort(rows.T)], axis=0).any(1).all())
