"""The pools over one or two axes, and their gradients. Vectors run along the channels, so images are channels-last."""

import math
from collections.abc import Iterator
from typing import Any

from nd._core.executor.buffers import Buffer
from nd._core.executor.table import Table
from nd.call import Call
from nd.ops.tensor.gradients.windows import PoolGradient

from ..language import (
    Bool,
    Int,
    Pointer,
    Record,
    Variable,
    context,
    each,
    either,
    greatest,
    least,
    select,
    splat,
    when,
    where,
)
from ..machine import lowers
from ..runtime.loader import compiled
from .launching import Extent, declines_dtype, launch, output_of

_TAP_COST = 4  # in multiply-adds of the same time


class _Axis(Record):
    size: Int
    step: Int  # in bytes
    outputs: Int
    kernel: Int
    stride: Int
    dilation: Int
    before: Int
    low: Int  # the taps in `low..high` count toward a mean
    high: Int

    def taps(self, output: Int, low: Int | int, high: Int) -> tuple[Int, Int]:
        """Where the first tap of a window within `low..high` lies, and how many there are."""
        start = output * self.stride - self.before
        first, count = Variable(start), Variable(self.kernel)
        with when((start < low) | (start + (self.kernel - 1) * self.dilation >= high)):
            skipped, end = ((greatest(edge - start, 0) + self.dilation - 1) // self.dilation for edge in (low, high))
            first.value, count.value = start + skipped * self.dilation, greatest(least(end, self.kernel) - skipped, 0)
        return first.value, count.value


class _Pool(Record):
    source: Pointer
    image_step: Int
    target: Pointer
    channels: Int
    is_mean: Bool
    down: Pointer
    across: Pointer


def pool_windows(p: _Pool, _: Pointer, first: Int, last: Int, top: Int, bottom: Int, left: Int, right: Int) -> None:
    """Compute these rows and columns of the images `first..last`."""
    down, across, lanes = _Axis(p.down), _Axis(p.across), context().lanes
    for is_mean in either(p.is_mean):
        for image in each(first, last):
            for row in each(top, bottom):
                y, height = down.taps(row, 0, down.size)
                rows_counted = down.taps(row, down.low, down.high)[1]
                for column in each(left, right):
                    x, width = across.taps(column, 0, across.size)
                    counted = splat(rows_counted * across.taps(column, across.low, across.high)[1])
                    corner = p.source + image * p.image_step + y * down.step + x * across.step
                    out = p.target.elements(((image * down.outputs + row) * across.outputs + column) * p.channels)
                    for channel, vectors in _groups(p.channels):
                        total = Variable(splat(0.0 if is_mean else -math.inf, lanes * (vectors or 1)))
                        for i in each(0, height):
                            line = corner.elements(channel) + i * (down.dilation * down.step)
                            for j in each(0, width):
                                tap = line + j * (across.dilation * across.step)
                                value = tap.load(lanes=lanes * vectors) if vectors else tap.load_first(p.channels)
                                total.value = total.value + value if is_mean else total.value.maximum(value)
                        result = total.value / counted if is_mean else total.value
                        if vectors:
                            out.elements(channel).store(result)
                        else:
                            out.store_first(p.channels, result)


def unpool_windows(p: _Pool, result: Pointer, _: Pointer, first: Int, last: Int) -> None:
    """The gradient of the images `first..last`, laid out as the source, which has no gaps. `target` has the pool's."""
    down, across, lanes = _Axis(p.down), _Axis(p.across), context().lanes
    elements = down.size * across.size * p.channels
    for image in each(first, last):
        for at in each(0, elements, lanes):
            result.elements(image * elements + at).store_first(elements - at, splat(0.0))
        for row in each(0, down.outputs):
            y, height = down.taps(row, 0, down.size)
            rows_counted = down.taps(row, down.low, down.high)[1]
            for column in each(0, across.outputs):
                x, width = across.taps(column, 0, across.size)
                counted = splat(rows_counted * across.taps(column, across.low, across.high)[1])
                g = p.target.elements(((image * down.outputs + row) * across.outputs + column) * p.channels)
                corner = image * p.image_step + y * down.step + x * across.step

                def taps(corner: Int = corner, height: Int = height, width: Int = width) -> Iterator[Int]:
                    for i in each(0, height):
                        for j in each(0, width):
                            yield corner + i * (down.dilation * down.step) + j * (across.dilation * across.step)

                for channel in each(0, p.channels, lanes):
                    source, target, count = p.source.elements(channel), result.elements(channel), p.channels - channel
                    rest, top = Variable(g.elements(channel).load_first(count)), Variable(splat(-math.inf))
                    for is_mean in either(p.is_mean):
                        for tap in () if is_mean else taps():
                            top.value = top.value.maximum((source + tap).load_first(count))
                        share = rest.value / counted
                        for tap in taps():
                            if not is_mean:
                                value = (source + tap).load_first(count)
                                wins = value.equals(top.value) | ~value.equals(value)
                                share, rest.value = where(wins, rest.value, 0.0), where(wins, 0.0, rest.value)
                            (target + tap).store_first(count, (target + tap).load_first(count) + share)


def _groups(channels: Int) -> Iterator[tuple[Int, int]]:
    """The first channel of each group, and its vectors: 0 for less than one. The last group overlaps the one before."""
    lanes = context().lanes
    widest = select(channels >= 4 * lanes, 4, select(channels >= 2 * lanes, 2, select(channels >= lanes, 1, 0)))
    for vectors in (4, 2, 1, 0):
        with when(widest.equals(vectors)):
            if not vectors:
                yield Int.of(0), 0
                continue
            for channel in each(0, channels, lanes * vectors):
                yield least(channel, channels - lanes * vectors), vectors


def _declines(call: Call) -> str | None:
    if "Indices" in call.outputs:
        return "it gives no Indices"
    return "it pools over one or two axes" if output_of(call).ndim > 4 else declines_dtype(call)


@lowers("MaxPool", _declines)
@lowers("AveragePool", _declines)
def lower_pool(table: Table, call: Call, x: Buffer) -> list[Buffer]:
    op: Any = call.op
    g, spec = op.geometry(*call.inputs), output_of(call)
    x, out = _with_contiguous_channels(table, x), table.allocate(spec.dtype, spec.shape, _channels_last(x))
    extents = [*map(Extent, (x.shape[0], *(1, *g.output)[-2:]))]
    launch(table, compiled(pool_windows, spec.dtype), [_record(table, op, x, out)], [], extents, _work(out, g))
    return [out]


@lowers(PoolGradient, _declines)
def _lower_gradient(table: Table, call: Call, x: Buffer, g: Buffer) -> list[Buffer]:
    op: Any = call.op
    g, out = table.dense(g, _channels_last(g)), table.allocate(x.dtype, x.shape, _channels_last(x))
    if out.size == 0:
        return [out]
    x = out if op.pool.name == "AveragePool" else table.dense(x, _channels_last(x))
    settings, work = [_record(table, op.pool, x, g), table.address(out)], 3 * _work(g, op.pool.geometry(x.spec))
    launch(table, compiled(unpool_windows, x.dtype), settings, [], [Extent(x.shape[0])], work)
    return [out]


def _channels_last(x: Buffer) -> list[int]:
    return [0, *range(2, x.ndim), 1]


def _with_contiguous_channels(table: Table, x: Buffer) -> Buffer:
    return table.dense(x, _channels_last(x)) if x.shape[1] != 1 and x.strides[1] != x.dtype.itemsize else x


def _work(pooled: Buffer, g: Any) -> Any:
    return pooled.size * _TAP_COST * (1 + min(math.prod(g.kernel), 2**16))


def _record(table: Table, op: Any, x: Buffer, pooled: Buffer) -> Any:
    g = op.geometry(x.spec)
    axes = [_Axis.words(size=1, outputs=1, kernel=1, stride=1, dilation=1, high=1)] * (4 - x.ndim)
    for at, size in enumerate(g.input):
        low, high = (-g.before[at], size + g.after[at]) if getattr(op, "count_include_pad", False) else (0, size)
        window = dict(kernel=g.kernel[at], stride=g.strides[at], dilation=g.dilations[at], before=g.before[at])
        axes.append(_Axis.words(size=size, step=x.strides[2 + at], outputs=g.output[at], low=low, high=high, **window))
    words = _Pool.words(
        source=table.address(x),
        image_step=x.strides[0],
        target=table.address(pooled),
        channels=x.shape[1],
        is_mean=op.name == "AveragePool",
        down=table.record(axes[0]),
        across=table.record(axes[1]),
    )
    return table.record(words)
