"""Kernels that rearrange, cut, join, pad or make up elements."""

from typing import Any

import numpy as np

from nd.call import Call
from nd.constants import Array
from nd.kernels import Runner
from nd.ops.tensor.layout import Reshaping

from .preparing import computes, given, made, moves


@moves("StopGradient")
@moves(Reshaping)
def _reshape(op: Any, call: Call) -> Runner:
    shape = made(call).sizes
    return lambda data, _=None: (data.reshape(shape),)


@moves("Transpose")
def _transpose(op: Any, call: Call) -> Runner:
    return lambda data: (data.transpose(op.perm),)


@moves("Expand")
def _expand(op: Any, call: Call) -> Runner:
    shape, dtype = made(call).sizes, made(call).dtype

    def run(x: Array, _: Array) -> tuple[Array]:
        y = np.empty(shape, dtype)
        y[...] = x
        return (y,)

    return run


@moves("Tile")
def _tile(op: Any, call: Call) -> Runner:
    return lambda x, repeats: (np.tile(x, repeats.tolist()),)


@moves("Concat")
def _concat(op: Any, call: Call) -> Runner:
    return lambda *inputs: (np.concatenate(inputs, op.axis),)


@moves("Split")
def _split(op: Any, call: Call) -> Runner:
    indices = op.indices(call)
    return lambda x, _: [x[index] for index in indices]


@moves("Slice")
def _slice(op: Any, call: Call) -> Runner:
    index = op.index(*call.inputs)
    return lambda data, *_: (data[index],)


@moves("Pad")
def _pad(op: Any, call: Call) -> Runner:
    data, pads, _, axes = call.inputs
    amounts, shape, dtype = op.amounts(data, pads, axes), made(call).sizes, made(call).dtype
    kept, inner = _inside(given(call).sizes, amounts, -1), _inside(shape, amounts, 1)

    def fill(x: Array, _pads: Array, value: Array | None, _axes: Array | None) -> tuple[Array]:
        y = np.zeros(shape, dtype) if value is None else np.full(shape, value.reshape(()), dtype)
        y[inner] = x[kept]
        return (y,)

    if op.mode == "constant" or 0 in shape or not any(map(any, amounts)):
        return fill
    sources = [
        (axis, np.pad(np.arange(size)[kept[axis]], np.maximum(amounts[axis], 0), op.mode))
        for axis, size in enumerate(given(call).sizes)
        if any(amounts[axis])
    ]

    def copy(x: Array, *_: Array | None) -> tuple[Array]:
        for axis, places in sources:
            x = x.take(places, axis)
        return (x,)

    return copy


def _inside(shape: tuple[int, ...], amounts: list[tuple[int, int]], sign: int) -> tuple[slice, ...]:
    """What lies within the amounts of this sign."""
    pairs = zip(shape, amounts, strict=True)
    return tuple(slice(max(sign * before, 0), max(size - max(sign * after, 0), 0)) for size, (before, after) in pairs)


@moves("Trilu")
def _trilu(op: Any, call: Call) -> Runner:
    rows, columns = given(call).sizes[-2:]
    triangle = np.triu if op.upper else np.tril
    return lambda x, k: (triangle(x, 0 if k is None else min(max(k.item(), -rows), columns)),)


@moves("Shape")
@moves("Size")
def _measure(op: Any, call: Call) -> Runner:
    sizes = np.array(made(call).values, np.int64).reshape(made(call).sizes)
    return lambda _: (sizes.copy(),)


@computes("ConstantOfShape")
def _constant_of_shape(op: Any, call: Call) -> Runner:
    shape, value = made(call).sizes, op.value if op.dtype.kind in "iub" else float(op.value)
    return lambda _: np.full(shape, value, op.dtype)


@computes("Range")
def _range(op: Any, call: Call) -> Runner:
    (count,) = made(call).sizes
    return lambda start, _, delta: start + np.arange(count).astype(start.dtype) * delta
