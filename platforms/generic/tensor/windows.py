"""Kernels of convolutions and pools. Python loops over a window's taps at most, never over positions."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nd._core import limits as machine
from nd.call import Call
from nd.constants import Array
from nd.errors import blaming
from nd.kernels import Runner
from nd.ops.tensor.geometry import Geometry
from nd.ops.tensor.gradients.windows import FilterGradient, PoolGradient
from nd.platforms.working import working_dtype
from nd.shapes import Spec

from .preparing import computes, given, made
from .reductions import limits


def _reach(geometry: Geometry, counts: tuple[int, ...]) -> list[int]:
    """The extent along each spatial axis that `counts` windows cover."""
    axes = zip(counts, geometry.strides, geometry.kernel, geometry.dilations, strict=True)
    return [(count - 1) * stride + (taps - 1) * dilation + 1 for count, stride, taps, dilation in axes]


def _padded_buffer(
    call: Call, geometry: Geometry, sizes: tuple[int, ...], counts: tuple[int, ...], spec: Spec
) -> tuple[tuple[int, ...], tuple[Any, ...], Callable[[Array], Array]]:
    """A dense array that holds spatial `sizes` and `counts` windows around them, for the batch and channels of `spec`.

    Returns its shape, the index of the unpadded part, and a function viewing it as (batch, channels, *taps, *windows).
    """
    ends = [before + size for before, size in zip(geometry.before, sizes, strict=True)]
    shape, dtype = (*spec.sizes[:2], *map(max, ends, _reach(geometry, counts))), working_dtype(spec.dtype)
    viewed = (*shape[:2], *geometry.kernel, *counts)
    with blaming(call.op.name):
        machine.check_fit({"the padded array": Spec(dtype, shape)})
    steps = [dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    jumps = zip(2 * steps[2:], geometry.dilations + geometry.strides, viewed[2:], strict=True)
    strides = (*steps[:2], *(step * jump if count > 1 else 0 for step, jump, count in jumps))
    inner = (..., *map(slice, geometry.before, ends))
    if 0 in shape:
        return shape, inner, lambda buffer: np.empty(viewed, dtype)
    return shape, inner, lambda buffer: np.ndarray(viewed, dtype, buffer, 0, strides)


def _windows(call: Call, geometry: Geometry, spec: Spec, fill: Any) -> Callable[[Array], Array]:
    """A function from an array of that Spec to its windows, as (batch, channels, *taps, *output)."""
    shape, inner, view = _padded_buffer(call, geometry, geometry.input, geometry.output, spec)
    if shape == spec.sizes:
        return lambda x: view(np.ascontiguousarray(x))

    def padded(x: Array) -> Array:
        buffer = np.full(shape, fill, x.dtype) if fill else np.zeros(shape, x.dtype)
        buffer[inner] = x
        return view(buffer)

    return padded


def _taps(geometry: Geometry) -> list[tuple[Any, ...]]:
    return [(slice(None), slice(None), *tap) for tap in np.ndindex(geometry.kernel)]


def _pooling(combine: np.ufunc, geometry: Geometry) -> Callable[[Array], Array]:
    """A function that combines the taps of each window."""
    if math.prod(geometry.kernel) > max(16, math.prod(geometry.output)):
        axes = tuple(range(2, 2 + len(geometry.kernel)))
        return lambda windows: combine.reduce(windows, axes)
    first, *others = _taps(geometry)  # NumPy is slow to reduce short axes

    def run(windows: Array) -> Array:
        y: Array = windows[first].copy()
        for tap in others:
            combine(y, windows[tap], out=y)
        return y

    return run


@computes("Conv")
def _conv(op: Any, call: Call) -> Runner:
    geometry, (batch, filters, *output) = op.geometry(*call.inputs), made(call).sizes
    windows, rank = _windows(call, geometry, given(call), 0), len(output)
    depth = math.prod(given(call, 1).sizes[1:])
    # The batch joins the positions, so that each group is one matrix product.
    order = (*range(1, 2 + rank), 0, *range(2 + rank, 2 + 2 * rank))
    weights, columns = (op.group, filters // op.group, depth), (op.group, depth, batch * math.prod(output))

    def run(x: Array, w: Array, bias: Array | None) -> Array:
        y = w.reshape(weights) @ np.ascontiguousarray(windows(x).transpose(order)).reshape(columns)
        if bias is not None:
            y += bias.reshape(*weights[:2], 1)
        return np.ascontiguousarray(y.reshape(filters, batch, *output).swapaxes(0, 1))

    return run


@computes("ConvTranspose")
def _conv_transpose(op: Any, call: Call) -> Runner:
    geometry, (batch, filters, *output) = op.geometry(*call.inputs), made(call).sizes
    shape, inner, view = _padded_buffer(call, geometry, geometry.output, geometry.input, made(call))
    channels, *per_channel = given(call, 1).sizes
    grouped, taps = (op.group, channels // op.group), _taps(geometry)

    def run(x: Array, w: Array, bias: Array | None) -> Array:
        weights = w.reshape(*grouped, math.prod(per_channel)).swapaxes(1, 2)
        products = weights @ x.reshape(batch, *grouped, math.prod(geometry.input))
        buffer = np.zeros(shape, x.dtype)
        windows = view(buffer)
        products = products.reshape(windows.shape)
        for tap in taps:
            windows[tap] += products[tap]
        y: Array = buffer[inner]
        return np.ascontiguousarray(y) if bias is None else y + bias.reshape(filters, *[1] * len(output))

    return run


@computes("MaxPool")
def _max_pool(op: Any, call: Call) -> Runner:
    geometry, spec = op.geometry(*call.inputs), given(call)
    windows, pool = _windows(call, geometry, spec, limits(spec.dtype)[0]), _pooling(np.maximum, geometry)
    if "Indices" not in call.outputs:
        return lambda x: (pool(windows(x)),)
    place_windows, taps = _windows(call, geometry, Spec("int64", spec.shape), -1), _taps(geometry)

    def run(x: Array) -> tuple[Array, Array]:
        numbered = np.arange(x.size).reshape(*x.shape[:2], math.prod(geometry.input))
        places = place_windows(numbered.reshape(x.shape, order="F" if op.storage_order else "C"))
        values = windows(x)
        y = pool(values)
        indices = np.full(y.shape, -1)
        for tap in reversed(taps):  # so that the first maximum wins
            np.copyto(indices, places[tap], where=((values[tap] == y) | np.isnan(values[tap])) & (places[tap] >= 0))
        return y, indices

    return run


@computes("AveragePool")
def _average_pool(op: Any, call: Call) -> Runner:
    geometry = op.geometry(*call.inputs)
    windows, pool = _windows(call, geometry, given(call), 0), _pooling(np.add, geometry)
    counts = [_counted(geometry, axis, op.count_include_pad) for axis in range(len(geometry.kernel))]
    factors = np.ix_(*counts)
    dtype = working_dtype(given(call).dtype)
    return lambda x: pool(windows(x)) / functools.reduce(np.multiply, factors).astype(dtype)


@computes(FilterGradient)
def _filter_gradient(op: Any, call: Call) -> Runner:
    geometry, (batch, filters, *output) = op.geometry(*call.inputs), given(call, 1).sizes
    windows, rank = _windows(call, geometry, given(call), 0), len(output)
    order, positions = (0, *range(2 + rank, 2 + 2 * rank), *range(1, 2 + rank)), batch * math.prod(output)
    used: Any = (..., *map(slice, output))
    rows = (positions, op.group, math.prod(made(call).sizes[1:]))

    def run(x: Array, g: Array) -> Any:
        patches = windows(x)[used].transpose(order).reshape(rows).swapaxes(0, 1)
        return (g.swapaxes(0, 1).reshape(op.group, filters // op.group, positions) @ patches).reshape(made(call).sizes)

    return run


@computes(PoolGradient)
def _pool_gradient(op: Any, call: Call) -> Runner:
    geometry, spec = op.pool.geometry(call.inputs[0]), given(call)
    shape, inner, view = _padded_buffer(call, geometry, geometry.input, geometry.output, spec)
    windows, inside = _windows(call, geometry, spec, -np.inf), _windows(call, geometry, spec, 0)

    def shares(x: Array, g: Array) -> Iterator[Array]:
        """What each tap gets."""
        if op.pool.name == "AveragePool":
            counts = [_counted(geometry, axis, op.pool.count_include_pad) for axis in range(len(geometry.kernel))]
            yield from itertools.repeat(g / functools.reduce(np.multiply, np.ix_(*counts)).astype(g.dtype))
        values, is_inside = windows(x), inside(np.ones_like(x))
        y = _pooling(np.maximum, geometry)(values)
        for tap in _taps(geometry):
            wins = ((values[tap] == y) | np.isnan(values[tap])) & (is_inside[tap] > 0)
            yield np.where(wins, g, 0)
            g = np.where(wins, 0, g)

    def run(x: Array, g: Array) -> Array:
        buffer = np.zeros(shape, g.dtype)
        targets = view(buffer)
        for tap, share in zip(_taps(geometry), shares(x, g), strict=False):
            targets[tap] += share
        return np.ascontiguousarray(buffer[inner])

    return run


def _counted(geometry: Geometry, axis: int, with_padding: bool) -> Any:
    """How many taps of each window along an axis count toward its mean."""
    before, size, dilation = geometry.before[axis], geometry.input[axis], geometry.dilations[axis]
    low, high = (-before, size + geometry.after[axis]) if with_padding else (0, size)
    starts = np.arange(geometry.output[axis]) * geometry.strides[axis] - before
    first, end = (np.clip(-((starts - edge) // dilation), 0, geometry.kernel[axis]) for edge in (low, high))
    return end - first
