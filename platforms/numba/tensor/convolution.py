"""Conv and ConvTranspose in one and two dimensions."""

import math
from typing import Any

import numpy as np

from nd._core.executor.buffers import Buffer
from nd._core.executor.table import Table
from nd._core.traits import Epilogue
from nd.call import Call
from nd.shapes.symint import equal, maximum, minimum, surely

from ..machine import lowers
from . import tiling
from .epilogue import Finish
from .filters import Layout
from .launching import declines_dtype, output_of
from .sliding import Axis, Filters, Sliding, Taps

_MOST_PHASES = 4096


def _declines(call: Call) -> str | None:
    (spec,) = call.outputs.values()
    return declines_dtype(call) or (f"it slides over one or two axes, not {spec.ndim - 2}" if spec.ndim > 4 else None)


def _declines_transposed(call: Call) -> str | None:
    op: Any = call.op
    has_too_many = math.prod(op.strides or ()) > _MOST_PHASES
    return _declines(call) or (f"the product of its strides is over {_MOST_PHASES}" if has_too_many else None)


@lowers("Conv", _declines)
def _lower(
    table: Table, call: Call, X: Buffer, W: Buffer, B: Buffer | None, epilogue: Epilogue | None = None
) -> list[Buffer]:
    op: Any = call.op
    at, (filters, channels, *kernel), groups = op.geometry(*call.inputs), map(int, W.shape), op.group
    axes = map(_axis, at.input, at.output, kernel, at.strides, at.dilations, at.before)
    shape = (groups, filters // groups, channels, *[1, *kernel][-2:])
    return [_slide(table, call, X, W, B, epilogue, list(axes), (shape, (0, 1, 3, 4, 2)))]


@lowers("ConvTranspose", _declines_transposed)
def _lower_transposed(
    table: Table, call: Call, X: Buffer, W: Buffer, B: Buffer | None, epilogue: Epilogue | None = None
) -> list[Buffer]:
    op: Any = call.op
    at, (channels, filters, *kernel), groups = op.geometry(*call.inputs), map(int, W.shape), op.group
    axes = map(_transposed_axis, at.output, kernel, at.strides, at.dilations, map(int, at.before))
    shape = (groups, channels // groups, filters, *[1, *kernel][-2:])
    return [_slide(table, call, X, W, B, epilogue, list(axes), (shape, (0, 2, 3, 4, 1)))]


def _axis(size: Any, outputs: Any, taps: int, stride: int, dilation: int, pad: Any) -> Axis:
    """It leaves out the taps at either end that fall in the padding for every output, as on a stream's short rows."""
    first = int(maximum(-((stride * (outputs - 1) - pad) // dilation), 0))
    last = int(minimum(-(-(size + pad) // dilation), taps))
    used = range(first, last) or range(1)
    return Axis(outputs, (Taps(used),), stride, dilation if len(used) > 1 else 1, pad - used.start * dilation)


def _transposed_axis(outputs: Any, taps: int, stride: int, dilation: int, before: int) -> Axis:
    """Output `q * stride + phase` takes tap k of the input `q + (phase + before - k * dilation) / stride`, if whole."""
    common, found = math.gcd(stride, dilation), {}
    for tap in range(taps):
        shift, phase = divmod(tap * dilation - before, stride)
        found[phase] = Taps(range(tap, -1, -stride // common), -shift)
    pad = -min(each.skip for each in found.values())
    phases = [Taps(found[at].weights, found[at].skip + pad) if at in found else Taps(range(0)) for at in range(stride)]
    return Axis(outputs, tuple(phases), 1, dilation // common, pad)


def _slide(
    table: Table,
    call: Call,
    X: Buffer,
    W: Buffer,
    B: Buffer | None,
    epilogue: Epilogue | None,
    axes: list[Axis],
    view: tuple[tuple[int, ...], tuple[int, ...]],
) -> Buffer:
    """The output has its channels innermost. `view` is the shape and the axes of `Filters`."""
    op: Any = call.op
    spec = output_of(call)
    order, channels, columns = (0, *range(2, spec.ndim), 1), int(X.shape[1]) // op.group, int(spec.shape[1])
    down, across = [Axis(1), *axes][-2:]

    def as_matrix(array: Buffer) -> Buffer | None:
        return array.transpose(order).reshape((spec.shape[0] * down.outputs * across.outputs, columns))

    finish = Finish(table, epilogue, spec, as_matrix, order, pools_rows=down.dilation == 1)
    if finish.out.size == 0:
        return finish.result()
    down, across = (axis._replace(pool=side) for axis, side in zip((down, across), finish.window, strict=True))
    x, out = map(_channels_last, (X, finish.out))
    if channels * op.group > 1 and not surely(equal(x.strides[3], x.dtype.itemsize)):
        x = table.copy(x, table.allocate(x.dtype, x.shape))
    keeps_rows_apart = down.span == down.stride == down.pool == len(down.phases) == 1
    if keeps_rows_apart and surely(equal(down.pad, 0), equal(down.outputs, x.shape[1])):
        x, out = _as_one_image(x, out)
        down = down._replace(outputs=x.shape[1])
    taps = down.taps, across.taps
    layout = Layout.choose(spec.dtype, op.group, channels, columns // op.group, taps, across.dilation)
    sliding = Sliding(table, down, across, Filters(W, *view, layout))
    bias = table.dense(B) if B else table.constant(np.zeros(columns, spec.dtype))
    tiling.choose_launch(sliding)(sliding, x, bias, out, finish)
    return finish.result()


def _channels_last(array: Buffer) -> Buffer:
    """As [N, H, W, C]. A signal is an image of one row."""
    return array.transpose((0, 2, 3, 1)) if array.ndim == 4 else array.transpose((0, 2, 1))[:, None]


def _as_one_image(x: Buffer, out: Buffer) -> tuple[Buffer, Buffer]:
    """The images one under the other if the strides allow, so that a block may have rows of several."""
    (images, height, *_), (image_stride, row_stride, *_) = x.shape, x.strides
    is_flat = surely(equal(height, 1))
    if not is_flat and not surely(equal(image_stride, height * row_stride)):
        return x, out
    x, out = (
        each.strided((1, images * height, *each.shape[2:]), (0, each.strides[0 if is_flat else 1], *each.strides[2:]))
        for each in (x, out)
    )
    return x, out
