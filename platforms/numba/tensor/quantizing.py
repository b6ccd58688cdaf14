"""Quantising float32 to bytes and back, with one scale for the whole tensor."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nd._core.executor.buffers import Buffer
from nd._core.executor.table import Table
from nd.call import Call
from nd.ops.tensor.quantization import BYTE, is_single

from ..language import Arrays, Bool, Int, Operand, Pointer, Storage, Vector, context, each, either, splat, where
from ..machine import lowers
from ..matmul.dynamic import scale_and_zero_point, to_code
from ..runtime.loader import compiled
from .launching import Extent, launch, output_of

_FLOAT32, _UINT8 = np.dtype(np.float32), np.dtype(np.uint8)
_ELEMENT_COST = 16  # in multiply-adds of the same time


class _Operands(Arrays):
    values: Operand
    codes: Operand
    scale: Operand
    zero: Operand


def find_range(values: Pointer, count: Int, scale: Pointer, zero: Pointer) -> None:
    found = [splat(0.0, lanes=1).like(each) for each in scale_and_zero_point(values, count)]
    scale.store(found[0])
    zero.store(found[1], Storage.UINT8)


def convert_codes(encodes: Bool, is_signed: Bool, arrays: _Operands, start: Int, stop: Int) -> None:
    """Turn the values `start..stop` into codes, or the codes into values. Both are contiguous."""
    shift = where(is_signed, 128.0, 0.0)

    def flipped(byte: Vector) -> Vector:
        """An int8's bits as its distance from -128, and the reverse."""
        return where(byte + shift > 255.0, byte - shift, byte + shift)

    scale, zero = arrays.scale.data.broadcast(), flipped(splat(0.0).like(arrays.zero.data.load(Storage.UINT8, 1)))
    values, codes = arrays.values.data, arrays.codes.data
    for encoding in either(encodes):
        for at, lanes in _vectors(start, stop):
            if encoding:
                (codes + at).store(flipped(to_code(values.elements(at).load(lanes=lanes), scale, zero)), Storage.UINT8)
            else:
                values.elements(at).store((flipped((codes + at).load(Storage.UINT8, lanes)) - zero) * scale)


def _vectors(start: Int, stop: Int) -> Iterator[tuple[Int, int]]:
    lanes = context().lanes
    whole = stop - (stop - start) % lanes
    yield from ((at, lanes) for at in each(start, whole, lanes))
    yield from ((at, 1) for at in each(whole, stop))


def _convert(table: Table, source: Buffer, dtype: np.dtype[Any], scale: Buffer, zero: Buffer | None) -> Buffer:
    """The output's axes lie in memory as those of the source do."""
    source, out = table.dense(source, source.order), table.allocate(dtype, source.shape, source.order)
    values, codes = (out, source) if dtype == _FLOAT32 else (source, out)
    operands = [values, codes, scale, zero or table.constant(np.zeros((), _UINT8))]
    settings, extent = [dtype != _FLOAT32, codes.dtype.kind == "i"], Extent(out.size, 64)
    launch(table, compiled(convert_codes, _FLOAT32), settings, operands, [extent], out.size * _ELEMENT_COST)
    return out


def _declines(call: Call) -> str | None:
    x, scale, zero, out = *call.inputs, output_of(call)
    if not is_single(scale) or not is_single(zero):
        return "it takes one scale for the whole tensor"
    values, codes = (x, out) if call.op.name == "QuantizeLinear" else (out, x)
    floats = [each.dtype for each in (values, scale) if each]
    floats += [] if (precision := getattr(call.op, "precision", None)) is None else [precision]
    is_plain = codes and BYTE.admits(codes.dtype) and all(dtype == _FLOAT32 for dtype in floats)
    return None if is_plain else "it converts between float32 and 8-bit integers"


@lowers("QuantizeLinear", _declines)
@lowers("DequantizeLinear", _declines)
def _lower(table: Table, call: Call, x: Buffer, scale: Buffer, zero: Buffer | None) -> list[Buffer]:
    return [_convert(table, x, output_of(call).dtype, scale, zero)]


@lowers("DynamicQuantizeLinear")
def _lower_dynamic(table: Table, call: Call, x: Buffer) -> list[Buffer]:
    x, scale, zero = table.dense(x, x.order), table.allocate(_FLOAT32, ()), table.allocate(_UINT8, ())
    arguments = [table.address(x), x.size, table.address(scale), table.address(zero)]
    table.launch(compiled(find_range, _FLOAT32).address, arguments)
    made = dict(y=_convert(table, x, _UINT8, scale, zero), y_scale=scale, y_zero_point=zero)
    return [made[name] for name in call.outputs]
