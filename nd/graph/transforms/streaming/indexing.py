"""Gathers and scatters whose indices count the steps, which is how torch exports `unfold` and assignment to a slice."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from nd._core.timing import Progression, Timed, Unstreamable, increasing, values_of, varies
from nd._core.traits import Reshaping
from nd.constants import Array
from nd.ops.tensor.rules import replaced
from nd.shapes import Spec

from ...structure import Node, Value
from .chunks import ChunkWriter
from .meeting import aligned, stretched

_MOST_FOLLOWED = 2**22  # indices of one step


def progression_of(node: Node, given: Sequence[Any], made: Timed) -> Progression | None:
    """How the integers that a node gives grow from step to step, if its inputs tell."""
    op: Any = node.op
    count = math.prod(size for size in made.spec.shape if isinstance(size, int))
    if made.spec.dtype.kind != "i" or (made.outer, made.inner) != (1, 1) or not 0 < count <= _MOST_FOLLOWED:
        return None
    parts = [_progression(each, made.spec.ndim) for each in given if each]
    if node.kind == "Range":
        return Progression(parts[0].first, parts[2].first)
    if node.kind in ("Add", "Sub"):
        return Progression(*map(np.add if node.kind == "Add" else np.subtract, *parts))
    if node.kind == "Mul" and not all(each.growth.any() for each in parts):
        a, b = parts
        return Progression(a.first * b.first, a.first * b.growth + a.growth * b.first)
    if node.kind == "Expand" or (node.kind == "Cast" and made.spec.dtype.itemsize >= 4):
        return parts[0]
    if node.kind == "Slice" and made.spec.ndim == 1 and made.spec.shape == given[0].spec.shape:  # of all steps
        return parts[0]
    if isinstance(op, Reshaping) and isinstance(x := given[0], Timed) and x.progression and x.rate == made.rate:
        return _with_other_ones(x.progression, x.spec, made.spec)
    if node.kind == "Concat" and op.axis % made.spec.ndim != made.axis:
        sizes = [each.spec.shape[op.axis] for each in given]
        if all(isinstance(size, int) for size in sizes):
            return Progression(*(_joined(arrays, sizes, op.axis) for arrays in zip(*parts, strict=True)))
    return None


def gathered_windows(chunks: ChunkWriter, node: Node, x: Any, indices: Any) -> Timed | None:
    """The output of a Gather along time that takes a window for each step of its indices. None for any other."""
    op: Any = node.op
    if not isinstance(x, Timed) or x.axis != op.axis % x.spec.ndim or (x.outer, x.inner) != (1, 1):
        return None
    if (axis := _counting_axis(indices)) is None:
        return None
    first, growth = _along(indices, axis)
    if not (first >= 0).all() or not (growth >= 1).all() or np.ptp(growth):
        return None
    span, stride = int(first.max()) + 1, int(growth.max())
    count = indices.length if isinstance(indices, Timed) else indices.spec.shape[axis]
    size = x.padded_length if isinstance(indices, Timed) else x.spec.shape[x.axis]
    spare = increasing((size - span) // stride + 1 - count)
    if values_of(spare).min() < 0:
        return None
    if not varies(count) and (values_of(spare).max() >= count or values_of(size).min() < 2 * span):
        return None  # it picks a few steps near one end
    windows = chunks.windows(x, span, stride)
    ends = chunks.apply("Squeeze", chunks.apply("Sub", chunks.count(windows), span - 1), [0])
    starts = chunks.apply("Reshape", chunks.apply("Range", 0, ends, stride), replaced((1,) * first.ndim, axis, -1))
    offsets = chunks.apply("Expand", first.astype(np.int64), chunks.sizes(replaced(indices.spec.shape, axis, 1)))
    [chunk] = chunks.run(op, [windows.chunk, chunks.apply("Add", starts, offsets)])
    spec = Spec(x.spec.dtype, replaced(x.spec.shape, x.axis, *indices.spec.shape))
    made = attrs.evolve(windows.holding(chunk), spec=spec, axis=x.axis + axis)
    return chunks.crop(made, 0, spare) if spare != 0 else made


def scattered_in_place(chunks: ChunkWriter, node: Node, data: Any, indices: Any, updates: Any) -> Timed:
    """The output of a ScatterND that writes each step of its updates into that same step of its data."""
    axis, entry = _step_numbers(data, indices, updates)
    timed = iter(met := aligned(chunks, [each for each in (data, updates) if isinstance(each, Timed)]))
    lead = next((each for each in met if not each.is_uniform), met[0])
    data_chunk, updates_chunk = (
        next(timed).chunk if isinstance(each, Timed) else stretched(chunks, each, along, lead)
        for each, along in ((data, entry), (updates, axis))
    )
    # Any step stands for all. One that had waited in a state would hold the numbers of rows that have left since.
    tuples = chunks.apply("Slice", indices.chunk if isinstance(indices, Timed) else indices, [0], [1], [axis])
    places = chunks.apply("Range", 0, chunks.apply("Squeeze", chunks.count(lead), [0]), 1)
    places = chunks.apply("Reshape", places, replaced((1,) * indices.spec.ndim, axis, -1))
    is_step = np.arange(indices.spec.shape[-1]) == entry
    tuples = chunks.apply("Where", is_step, chunks.apply("Cast", places, to=indices.spec.dtype), tuples)
    [chunk] = chunks.run(node.op, [data_chunk, tuples, updates_chunk])
    return attrs.evolve(lead.holding(chunk), spec=data.spec, axis=entry)


def _step_numbers(data: Any, indices: Any, updates: Any) -> tuple[int, int]:
    """The axis of time of ScatterND's indices, and the entry of each tuple that numbers the steps."""
    timed = [each for each in (data, indices, updates) if isinstance(each, Timed)]
    is_known = (isinstance(indices, Timed) or indices.data is not None) and (data in timed or updates in timed)
    for axis in range(indices.spec.ndim - 1) if is_known and all(x.outer == x.inner == 1 for x in timed) else ():
        if any(isinstance(each, Timed) and each.axis != axis for each in (indices, updates)):
            continue
        first, growth = (_joined([each], indices.spec.shape[-1:], -1) for each in _along(indices, axis))
        for entry, size in enumerate(data.spec.shape[: first.shape[-1]]):
            is_time = data.axis == entry if isinstance(data, Timed) else True
            counts = (first[..., entry] == 0).all() and (growth == (np.arange(first.shape[-1]) == entry)).all()
            if is_time and counts and size == indices.spec.shape[axis]:
                return axis, entry
    raise Unstreamable("it writes to other steps than its own")


def _progression(given: Any, rank: int) -> Progression:
    """Of any value, with this rank or more."""
    if isinstance(given, Timed):
        first, growth = given.progression or (np.nan, np.nan)
    else:
        is_followed = given.data is not None and 0 < given.data.size <= _MOST_FOLLOWED
        first, growth = given.data if is_followed else np.nan, 0
    return Progression(*(np.array(each, np.float64, ndmin=rank) for each in (first, growth)))


def _counting_axis(indices: Any) -> int | None:
    """In a file of a fixed length the indices are constant, and time is taken to be where they reach furthest."""
    if isinstance(indices, Timed):
        return indices.axis
    if not isinstance(indices, Value) or indices.data is None or indices.data.size < 3:
        return None
    axis = int(np.argmax([np.ptp(indices.data, each).max() for each in range(indices.data.ndim)]))
    return axis if indices.data.shape[axis] > 2 else None


def _along(indices: Any, axis: int) -> Progression:
    if isinstance(indices, Timed):
        return _progression(indices, indices.spec.ndim)
    first, steps = indices.data.take([0], axis), np.diff(indices.data, axis=axis)
    growth = steps.take([0], axis) if steps.size else np.nan
    return Progression(first, np.where((steps == growth).all(axis, keepdims=True), growth, np.nan))


def _with_other_ones(known: Progression, old: Spec, new: Spec) -> Progression | None:
    """After a reshape that only adds or drops axes of size 1."""
    before, after = ([axis for axis, size in enumerate(spec.shape) if size != 1] for spec in (old, new))
    if [old.shape[axis] for axis in before] != [new.shape[axis] for axis in after]:
        return None
    source = dict(zip(after, before, strict=True))
    return Progression(
        *(each.reshape([each.shape[source[at]] if at in source else 1 for at in range(new.ndim)]) for each in known)
    )


def _joined(arrays: Sequence[Array], sizes: Sequence[int], axis: int) -> Array:
    """Arrays that broadcast to these sizes on an axis, side by side."""
    shapes: list[Any] = [replaced(each.shape, axis % each.ndim, 1) for each in arrays]
    step = np.zeros(np.broadcast_shapes(*shapes))
    return np.concatenate([each + step.repeat(size, axis) for each, size in zip(arrays, sizes, strict=True)], axis)
