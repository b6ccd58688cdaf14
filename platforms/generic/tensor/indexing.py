"""Kernels that read, write or find elements by index."""

from typing import Any

import numpy as np

from nd.call import Call
from nd.constants import Array
from nd.kernels import Runner

from .preparing import computes, given, made, moves

_COMBINE: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _elements(indices: Array, axis: int) -> tuple[Array, ...]:
    places: list[Array] = list(np.indices(indices.shape, sparse=True))
    places[axis] = indices
    return tuple(places)


def _tuples(indices: Array, batch_dims: int = 0) -> tuple[Array, ...]:
    return (*np.indices(indices.shape[:-1], sparse=True)[:batch_dims], *np.moveaxis(indices, -1, 0))


def _scattered(data: Array, places: tuple[Array, ...], updates: Array, reduction: str) -> Array:
    if reduction == "mean":
        counts = _scattered(np.ones(data.shape, np.int64), places, np.ones(updates.shape, np.int64), "add")
        wide = object if data.dtype.kind in "iu" else np.float64  # the sum may not fit where the mean does
        sums = _scattered(data.astype(wide), places, updates.astype(wide), "add")
        return sums // counts if wide is object else sums / counts
    result = data.copy()
    if reduction == "none":
        result[places] = updates
    else:
        _COMBINE[reduction].at(result, places, updates)
    return result


@moves("Gather")
def _gather(op: Any, call: Call) -> Runner:
    return lambda data, indices: (np.asarray(data.take(indices, op.axis)),)


@moves("Embedding")
def _embedding(op: Any, call: Call) -> Runner:
    return lambda weights, ids: (weights.take(ids.astype(np.intp, copy=False), 0),)


@moves("GatherElements")
def _gather_elements(op: Any, call: Call) -> Runner:
    return lambda data, indices: (data[_elements(indices, op.axis)],)


@moves("GatherND")
def _gather_nd(op: Any, call: Call) -> Runner:
    # A lone tuple gets an axis, since plain numbers as indices would give a view.
    shape = made(call).sizes
    return lambda data, indices: (data[_tuples(np.atleast_2d(indices), op.batch_dims)].reshape(shape),)


@computes("ScatterElements")
def _scatter_elements(op: Any, call: Call) -> Runner:
    return lambda data, indices, updates: _scattered(data, _elements(indices, op.axis), updates, op.reduction)


@computes("ScatterND")
def _scatter_nd(op: Any, call: Call) -> Runner:
    return lambda data, indices, updates: _scattered(data, _tuples(indices), updates, op.reduction)


@moves("ReverseSequence")
def _reverse_sequence(op: Any, call: Call) -> Runner:
    places = np.indices(given(call).sizes[:2], sparse=True)
    rows, times = places[op.batch_axis], places[op.time_axis]

    def run(x: Array, lengths: Array) -> tuple[Array]:
        sources = np.where(times < lengths[rows], lengths[rows] - 1 - times, times)
        return (x[rows, sources] if op.time_axis else x[sources, rows],)

    return run


@moves("SequenceMask")
def _sequence_mask(op: Any, call: Call) -> Runner:
    return lambda lengths, x: (np.arange(len(x))[:, None, None] < lengths.astype(np.int64, copy=False)[:, None],)


@computes("OneHot")
def _one_hot(op: Any, call: Call) -> Runner:
    axis = op.axis % made(call).ndim
    depth = made(call).sizes[axis]
    places = np.arange(depth).reshape(depth, *[1] * (given(call).ndim - axis))

    def run(indices: Array, _: Array, values: Array) -> Any:
        whole = np.expand_dims(np.trunc(indices), axis)
        return np.where((whole == places) | (whole == places - depth), values[1], values[0])

    return run


@computes("NonZero")
def _non_zero(op: Any, call: Call) -> Runner:
    return lambda x: np.argwhere(x).T


@computes("TopK")
def _top_k(op: Any, call: Call) -> Runner:
    axis = op.axis % given(call).ndim
    last, first_k = given(call).sizes[axis] - 1, (*[slice(None)] * axis, slice(made(call).sizes[axis]))

    def run(x: Array, _: Array) -> tuple[Array, Array]:
        if op.largest:  # reversed twice, so that ties keep their order; negating would fail on unsigned integers
            order = last - np.flip(np.flip(x, axis).argsort(axis, kind="stable"), axis)[first_k]
        else:
            order = x.argsort(axis, kind="stable")[first_k]
        return np.take_along_axis(x, order, axis), order

    return run
