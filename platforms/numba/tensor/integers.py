"""ConvInteger, and MatMulInteger as a convolution with one tap, with or without the scaling that follows them."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nd._core.executor.buffers import Buffer, dense_strides
from nd._core.executor.table import Table
from nd._core.traits import Epilogue
from nd.call import Call
from nd.constants import Array, derived
from nd.ops.tensor.quantization import is_single
from nd.shapes.symint import maximum

from ..language import CACHE_LINE, TARGET
from ..machine import lowers
from ..matmul.bytes import pack_bytes
from ..runtime.loader import compiled
from ..runtime.tasks import as_word
from .byte_windows import WINDOWS_AT_ONCE, Filters, Windows, convolve_bytes
from .epilogue import Finish
from .launching import Extent, launch, output_of

_FLOAT32, _UINT8 = np.dtype(np.float32), np.dtype(np.uint8)
_FINISHING_COST = 16  # of one sum, in multiply-adds of the same time


class _Inputs(NamedTuple):
    """Those of any of the four ops, as Specs or as buffers."""

    x: Any
    w: Any
    scale: Any
    zero: Any
    w_zero: Any
    offset: Any = None
    bias: Any = None

    @staticmethod
    def of(inputs: Sequence[Any]) -> "_Inputs":
        x, w, *rest = inputs
        return _Inputs(x, w, None, *rest) if len(rest) == 2 else _Inputs(*inputs)


class _Axis(NamedTuple):
    outputs: Any
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    pad: Any = 0


def _declines(call: Call) -> str | None:
    given = _Inputs.of(call.inputs)
    if given.x.dtype != _UINT8 or not is_single(given.zero):
        return "it takes uint8 data with one zero point"
    if hasattr(call.op, "geometry"):
        return f"it slides over one or two axes, not {given.x.ndim - 2}" if given.x.ndim > 4 else None
    return None if given.w.ndim == 2 else "it takes one matrix as B"


@lowers("MatMulInteger", _declines)
@lowers("ScaledMatMulInteger", _declines)
def _lower_matmul(table: Table, call: Call, *inputs: Buffer | None, epilogue: Epilogue | None = None) -> list[Buffer]:
    given, spec = _Inputs.of(inputs), output_of(call)
    rows, (depth, columns) = math.prod(given.x.shape[:-1]), map(int, given.w.shape)
    if spec.size == 0:
        return [table.allocate(spec.dtype, spec.shape)]
    finish = Finish(table, epilogue, spec, lambda each: each.reshape((rows, columns)))
    filters = _pack(table, given, "MatMul", lambda w, zero: (w - zero)[None])
    given = given._replace(x=table.reshape(given.x, (1, 1, rows, depth)))
    _launch(table, given, filters, 1, (_Axis(1), _Axis(rows)), table.reshape(finish.out, (rows, columns)), finish)
    return [finish.result()]


@lowers("ConvInteger", _declines)
@lowers("ScaledConvInteger", _declines)
def _lower_conv(table: Table, call: Call, *inputs: Buffer | None, epilogue: Epilogue | None = None) -> list[Buffer]:
    """The output has its channels innermost."""
    op: Any = call.op
    given, spec, at = _Inputs.of(inputs), output_of(call), op.geometry(*call.inputs[:2])
    (columns, channels, *kernel), order = map(int, given.w.shape), (0, *range(2, spec.ndim), 1)
    if spec.size == 0:
        return [table.allocate(spec.dtype, spec.shape, order)]
    # Groups with few filters are joined, with zeros between their weights, until they fill a vector.
    each_group, taps = columns // op.group, math.prod(kernel)
    joined = max(n for n in range(1, max(TARGET.lanes(_FLOAT32) // each_group, 1) + 1) if op.group % n == 0)
    groups = op.group // joined

    def matrices(w: Array, zero: Array) -> Any:
        centred = w.reshape(columns, channels * taps) - zero[:, None]
        blocks = centred.reshape(groups, joined, each_group, channels, taps)
        spread = np.einsum("gjfct,jk->gtkcjf", blocks, np.eye(joined, dtype=np.int16))
        return spread.reshape(groups, taps * joined * channels, joined * each_group)

    def as_matrix(array: Buffer) -> Any:
        return array.transpose(order).reshape((spec.shape[0] * math.prod(at.output), columns))

    finish, filters = Finish(table, epilogue, spec, as_matrix, order), _pack(table, given, f"Conv {op.group}", matrices)
    x = given.x.transpose(order)
    axes = [_Axis(1), *map(_Axis, at.output, kernel, at.strides, at.dilations, at.before)][-2:]
    _launch(
        table, given._replace(x=x if x.ndim == 4 else x[:, None]), filters, groups, axes, as_matrix(finish.out), finish
    )
    return [finish.result()]


def _pack(table: Table, given: _Inputs, key: str, matrices: Callable[[Array, Array], Array]) -> Any:
    """The word for `Filters`. `matrices` takes the zero points off the weights, giving [groups, depth, filters]."""

    def pack(w: Array, w_zero: Array | None) -> tuple[int, object]:
        sources = [w] if w_zero is None else [w, w_zero]
        zeros = np.zeros(1, np.int16) if w_zero is None else w_zero.astype(np.int16).ravel()
        packed = derived(sources, f"bytes of {key}", lambda: _lay_out(matrices(w, zeros)))
        return as_word(packed[0]), packed

    return table.derive(pack, given.w, given.w_zero)


def _lay_out(matrices: Array) -> tuple[bytes, object]:
    groups, depth, filters = matrices.shape
    wide = TARGET.padded(filters, _FLOAT32)
    beside = np.pad(matrices, ((0, 0), (0, 0), (0, wide - filters))).transpose(1, 0, 2).reshape(depth, groups * wide)
    panels = pack_bytes(beside)
    return Filters.pack(start=panels.address, stride=panels.stride, group_stride=panels.memory.size // groups), panels


def _launch(
    table: Table, given: _Inputs, filters: Any, groups: int, axes: Sequence[_Axis], out: Buffer, finish: Finish
) -> None:
    """Fill a row of `out` for each position, from x [N, H, W, C]."""
    x, (down, across), (positions, columns) = given.x, axes, out.shape
    channels = int(x.shape[3]) // groups
    depth, is_one_run = down.taps * across.taps * channels, groups == 1 and across.dilation == 1
    zero = given.zero.strided((), ()) if given.zero else table.constant(np.zeros((), _UINT8))
    in_place = groups == 1 and channels % 4 == 0 and all(map(_is_pointwise, axes, x.shape[1:3]))
    x = table.dense(x) if in_place else _padded(table, x, zero, axes)
    windows = Windows.words(
        groups=groups,
        channels=channels,
        filters=columns // groups,
        in_place=in_place,
        out_height=down.outputs,
        out_width=across.outputs,
        step_down=down.stride * x.strides[1],
        step_across=across.stride * x.strides[2],
        taps_down=down.taps,
        tap_down=down.dilation * x.strides[1],
        runs=1 if is_one_run else across.taps,
        tap_across=across.dilation * x.strides[2],
        run=across.taps * channels if is_one_run else channels,
    )
    scaling = [given.scale and _per_column(table, each, columns) for each in (given.scale, given.offset, given.bias)]
    # An odd number of cache lines, with one to spare.
    scratch = (_UINT8, (WINDOWS_AT_ONCE, 0 if in_place else (depth // CACHE_LINE + 2 | 1) * CACHE_LINE))
    settings, operands = [table.record(windows), filters, finish.record()], [x, zero, *scaling, out]
    extents = [Extent(positions), Extent(columns // groups, CACHE_LINE // 4)]
    work = out.size * (depth + _FINISHING_COST) + finish.work
    launch(table, compiled(convolve_bytes, _FLOAT32), settings, operands, extents, work, [scratch])


def _is_pointwise(axis: _Axis, size: Any) -> bool:
    return bool(axis.taps == axis.stride == 1 and axis.pad == 0 and axis.outputs == size)


def _per_column(table: Table, values: Buffer | None, columns: int) -> Buffer:
    values = table.constant(np.zeros((), _FLOAT32)) if values is None else table.dense(values)
    return values.broadcast_to((columns,))


def _padded(table: Table, x: Buffer, zero: Buffer, axes: Sequence[_Axis]) -> Buffer:
    """A copy of x that holds every window, with the code of zero around it and a vector to spare after it."""
    images, *sizes, channels = x.shape
    reaches = [(axis.outputs - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1 for axis in axes]
    ends = [axis.pad + size for axis, size in zip(axes, sizes, strict=True)]
    shape = (images, *map(maximum, reaches, ends), channels)
    memory = table.copy(zero, table.allocate(_UINT8, (math.prod(shape) + TARGET.vector_bytes,)))
    strides = dense_strides(shape, 1)
    table.copy(x, memory.strided(x.shape, strides, axes[0].pad * strides[1] + axes[1].pad * strides[2]))
    return memory.strided(shape, strides)
