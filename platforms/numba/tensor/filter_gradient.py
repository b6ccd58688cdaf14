"""The gradient of a convolution's filters: the sum, over all positions, of a window times the output's gradient there.

The result is a matrix for each group, with a row for each tap and channel. Threads divide those rows and never the
sum, so the bits do not depend on their number.
"""

import math
from typing import Any

from nd._core.executor.buffers import Buffer
from nd._core.executor.table import Table
from nd.call import Call
from nd.ops.tensor.gradients.windows import FilterGradient
from nd.shapes.symint import equal, surely

from ..language import (
    TARGET,
    Arrays,
    Bool,
    Int,
    Matrix,
    Operand,
    Pointer,
    Record,
    Variable,
    context,
    each,
    either,
    flushing_denormals,
    fma,
    greatest,
    least,
    repeat_while,
    select,
    splat,
    when,
)
from ..language.buffers import as_matrix, shape_for
from ..machine import lowers
from ..matmul.kernel import Form, multiply, product_routine
from ..runtime.loader import compiled
from .launching import Extent, declines_dtype, launch, output_of

_POSITIONS, _ROWS = 128, 384  # of a block of windows, which stays in the second-level cache


class _Axis(Record):
    size: Int
    outputs: Int
    taps: Int
    stride: Int
    dilation: Int
    before: Int

    def place(self, output: Int, tap: Int) -> Int:
        return output * self.stride + tap * self.dilation - self.before

    def holds(self, place: Int) -> Bool:
        return (place >= 0) & (place < self.size)


class _Job(Record):
    down: Pointer
    across: Pointer
    channels: Int
    filters: Int
    """Those two count within a group."""
    is_depthwise: Bool
    """Then there is one group, and a row of the result for each tap, whose columns are the channels."""
    product: Pointer


class _Operands(Arrays):
    x: Operand
    g: Operand
    """Both [N, H, W, C], with contiguous channels."""
    out: Operand
    windows: Operand
    gradients: Operand


def _pixel(array: Operand, image: Int, row: Int, column: Int) -> Pointer:
    return array.data + image * array.stride(0) + row * array.stride(1) + column * array.stride(2)


def _copy(source: Pointer, target: Pointer, count: Int) -> None:
    """The last store overshoots, into padding or into what is written next."""
    for at in each(0, count, context().lanes):
        target.elements(at).store(source.elements(at).load_first(count - at))


def sum_windows(job: _Job, arrays: _Operands, first: Int, last: Int, start: Int, stop: Int) -> None:
    """Add to the rows `start..stop` of the groups `first..last`, or if it is depthwise, to those columns."""
    with flushing_denormals():
        for is_depthwise in either(job.is_depthwise):
            if is_depthwise:
                _depthwise(job, arrays, start, stop)
                continue
            for group in each(first, last):
                for top in each(start, stop, _ROWS):
                    _by_products(job, arrays, group, top, least(top + _ROWS, stop))


def _by_products(job: _Job, arrays: _Operands, group: Int, top: Int, bottom: Int) -> None:
    down, across = _Axis(job.down), _Axis(job.across)
    windows, gradients = as_matrix(arrays.windows), as_matrix(arrays.gradients)
    out = Matrix(arrays.out.data + group * arrays.out.stride(0), arrays.out.stride(1)).from_(top)
    positions, first_tap = arrays.g.size(0) * down.outputs * across.outputs, top // job.channels
    first_i, first_j = first_tap // across.taps, first_tap % across.taps
    is_joined = (across.dilation * arrays.x.stride(2)).equals(job.channels * context().dtype.itemsize)
    image, row, column = (Variable(Int.of(0)) for _ in range(3))

    def gather(window: Pointer) -> None:
        """Copy the elements `top..bottom` of one window, by taps, or by rows of taps where those lie side by side."""
        i, j, begin = Variable(first_i), Variable(first_j), Variable(first_tap * job.channels)
        ends = (across.place(column.value, tap) for tap in (Int.of(0), across.taps - 1))
        has_whole_rows = is_joined & across.holds(next(ends)) & across.holds(next(ends))
        with repeat_while(lambda: begin.value < bottom):
            y, x = down.place(row.value, i.value), across.place(column.value, j.value)
            taps = select(has_whole_rows, across.taps - j.value, 1)
            left, right = greatest(begin.value, top), least(begin.value + taps * job.channels, bottom)
            target = window.elements(left - top)
            for is_inside in either(down.holds(y) & across.holds(x)):
                if is_inside:
                    source = _pixel(arrays.x, image.value, y, x).elements(group * job.channels + left - begin.value)
                    _copy(source, target, right - left)
                    continue
                for at in each(0, right - left, context().lanes):
                    target.elements(at).store(splat(0.0))
            begin.value += taps * job.channels
            i.value += _advance(j, across.taps, taps)

    for done in each(0, positions, _POSITIONS):
        count = least(positions - done, _POSITIONS)
        for line in each(0, count):
            g = _pixel(arrays.g, image.value, row.value, column.value)
            _copy(g.elements(group * job.filters), gradients.at(line), job.filters)
            gather(windows.at(line))
            with when(_advance(column, across.outputs) > 0):
                image.value += _advance(row, down.outputs)
        multiply(job.product, (bottom - top, job.filters, count), windows, gradients, out, out)


def _advance(counter: Variable[Int], limit: Int, step: Int | int = 1) -> Int:
    """Count further, at most to the limit, and give the carry."""
    wraps = (counter.value + step).equals(limit)
    counter.value = select(wraps, 0, counter.value + step)
    return select(wraps, 1, 0)


def _depthwise(job: _Job, arrays: _Operands, start: Int, stop: Int) -> None:
    down, across, out = _Axis(job.down), _Axis(job.across), Matrix(arrays.out.data, arrays.out.stride(1))
    for image in each(0, arrays.g.size(0)):
        for row in each(0, down.outputs):
            for j in each(0, across.taps):
                # The outputs whose tap j lies within the row.
                edges = (edge - across.place(Int.of(0), j) for edge in (Int.of(0), across.size))
                left, right = (
                    least((greatest(n, 0) + across.stride - 1) // across.stride, across.outputs) for n in edges
                )
                for i in each(0, down.taps):
                    with when(down.holds(y := down.place(row, i))):
                        for channel in each(start, stop, context().lanes):
                            total, count = Variable(splat(0.0)), stop - channel
                            for column in each(left, right):
                                x = _pixel(arrays.x, image, y, across.place(column, j)).elements(channel)
                                g = _pixel(arrays.g, image, row, column).elements(channel)
                                total.value = fma(x.load_first(count), g.load_first(count), total.value)
                            target = out.at(i * across.taps + j, channel)
                            target.store_first(count, target.load_first(count) + total.value)


def _declines(call: Call) -> str | None:
    return "it slides over one or two axes" if output_of(call).ndim > 4 else declines_dtype(call)


def _channels_last(table: Table, array: Buffer) -> Buffer:
    """As [N, H, W, C] with contiguous channels. A signal is an image of one row."""
    array = array.transpose((0, 2, 3, 1)) if array.ndim == 4 else array.transpose((0, 2, 1))[:, None]
    is_fit = array.shape[3] == 1 or surely(equal(array.strides[3], array.dtype.itemsize))
    return array if is_fit else table.copy(array, table.allocate(array.dtype, array.shape))


@lowers(FilterGradient, _declines)
def _lower(table: Table, call: Call, X: Buffer, G: Buffer) -> list[Buffer]:
    op: Any = call.op
    at, spec, dtype = op.geometry(*call.inputs), output_of(call), X.dtype
    groups, filters, channels, taps = op.group, spec.shape[0] // op.group, spec.shape[1], math.prod(at.kernel)
    if spec.size == 0:
        return [table.allocate(dtype, spec.shape)]
    is_depthwise = groups > 1 and channels == 1 and filters == 1
    out = table.allocate(dtype, (1, taps, groups) if is_depthwise else (groups, taps * channels, filters))
    table.fill(out, 0)
    axes = [_Axis.words(size=1, outputs=1, taps=1, stride=1, dilation=1)] * (4 - X.ndim)
    for axis, size in enumerate(at.input):
        window = dict(taps=at.kernel[axis], stride=at.strides[axis], dilation=at.dilations[axis])
        axes.append(_Axis.words(size=size, outputs=G.shape[2 + axis], before=at.before[axis], **window))
    job = _Job.words(
        down=table.record(axes[0]),
        across=table.record(axes[1]),
        channels=channels,
        filters=filters,
        is_depthwise=is_depthwise,
        product=product_routine(Form.OUTER, dtype),
    )
    operands = [_channels_last(table, X), _channels_last(table, G), out]
    extents = [Extent(1), Extent(groups, 16)] if is_depthwise else [Extent(groups), Extent(taps * channels, 24)]
    positions = G.shape[0] * math.prod(G.shape[2:])
    work = positions * groups * taps * (4 if is_depthwise else channels * TARGET.padded(filters, dtype))
    scratch = [(dtype, shape_for(_POSITIONS, columns, dtype)) for columns in (_ROWS, filters)]
    launch(table, compiled(sum_windows, dtype), [table.record(job)], operands, extents, work, scratch)
    if is_depthwise:
        return [table.reshape(out.transpose((2, 0, 1)), spec.shape)]
    by_filter = table.reshape(out, (groups, taps, channels, filters)).transpose((0, 3, 2, 1))
    return [table.reshape(by_filter, spec.shape)]
