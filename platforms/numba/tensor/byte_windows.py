"""The integer convolution kernel: gather the windows of some positions into lines of bytes, then multiply those.

x is [N, H, W, C], with its padding in place and its channels contiguous. The output has a row for each position.
"""

from typing import Any

from llvmlite import ir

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
    Vector,
    context,
    each,
    either,
    from_int32,
    least,
    select,
    splat,
    to_int32,
    when,
    where,
)
from ..language.vectors import add_int32, multiply_add_int32
from ..matmul.bytes import ByteProduct, Trailer, multiply_bytes
from .chains import apply_epilogue

WINDOWS_AT_ONCE = 48


class Windows(Record):
    """Distances are in bytes of x. A window is `runs` runs of so many bytes in each of `taps_down` rows."""

    groups: Int
    channels: Int  # in one group
    filters: Int  # in one group
    in_place: Bool
    """Whether the rows of x are the windows themselves."""
    out_height: Int
    out_width: Int
    step_down: Int
    step_across: Int
    taps_down: Int
    tap_down: Int
    runs: Int
    tap_across: Int
    run: Int


class Filters(Record):
    start: Pointer
    stride: Int
    group_stride: Int


class _Operands(Arrays):
    x: Operand
    zero: Operand
    scale: Operand
    offset: Operand
    bias: Operand
    out: Operand
    windows: Operand


class _Scaling(Record):
    """The last three have a value for each of some columns, or with a step of 0 one for all."""

    is_scaled: Bool
    zero: Int
    scale: Pointer
    scale_step: Int
    offset: Pointer
    offset_step: Int
    bias: Pointer
    bias_step: Int


def convolve_bytes(
    c: Windows, filters: Filters, epilogue: Pointer, arrays: _Operands, start: Int, stop: Int, left: Int, right: Int
) -> None:
    """Compute the positions `start..stop`, for the filters `left..right` of each group."""
    x, out, depth = arrays.x, arrays.out, c.taps_down * c.runs * c.run
    windows = Matrix(arrays.windows.data, arrays.windows.stride(0))
    for first in each(start, stop, WINDOWS_AT_ONCE):
        count = least(stop - first, WINDOWS_AT_ONCE)
        for group in each(0, c.groups):
            with when(~c.in_place):
                _gather(c, x, group, first, count, windows)
            a, column = select(c.in_place, Matrix(x.data + first * depth, depth), windows), group * c.filters + left
            product = ByteProduct.build(
                rows=count,
                columns=right - left,
                depth=depth,
                a=a.start,
                a_stride=a.stride,
                w=filters.start + group * filters.group_stride + left // context().lanes * filters.stride,
                w_stride=filters.stride,
                out=out.at(first).elements(column),
                out_stride=out.stride(0),
                more=_scaling(arrays, column).pointer,
            )
            multiply_bytes(product, _finish)
            apply_epilogue(epilogue, Matrix(product.out, product.out_stride), first, column, count, right - left)


def _gather(c: Windows, x: Operand, group: Int, first: Int, count: Int, windows: Matrix) -> None:
    """Runs are copied in whole vectors, so x and the windows have a vector to spare after them."""
    vector, rows = ir.VectorType(ir.IntType(8), TARGET.vector_bytes), first // c.out_width
    image, row, column = Variable(rows // c.out_height), Variable(rows % c.out_height), Variable(first % c.out_width)
    for line in each(0, count):
        corner = x.at(image.value) + row.value * c.step_down + column.value * c.step_across + group * c.channels
        target = Variable(windows.at(line))
        for down in each(0, c.taps_down):
            for across in each(0, c.runs):
                source = corner + down * c.tap_down + across * c.tap_across
                for at in each(0, c.run, TARGET.vector_bytes):
                    (target.value + at).write((source + at).read(vector))
                target.value += c.run
        column.value += 1
        with when(column.value.equals(c.out_width)):
            is_last = (row.value + 1).equals(c.out_height)
            image.value += select(is_last, 1, 0)
            row.value, column.value = select(is_last, 0, row.value + 1), Int.of(0)


def _scaling(arrays: _Operands, column: Int) -> _Scaling:
    fields: dict[str, Any] = dict(is_scaled=arrays.scale.present, zero=(arrays.zero.data.integer(1) + 256) % 256)
    for name in ("scale", "offset", "bias"):
        operand: Operand = getattr(arrays, name)
        start, step = Variable(arrays.zero.data), Variable(Int.of(0))
        with when(operand.present):
            start.value, step.value = operand.at(column), operand.stride(0)
        fields |= {name: start.value, f"{name}_step": step.value}
    return _Scaling.build(**fields)


def _finish(p: ByteProduct, _: Int, column: Int, trailer: Trailer, sums: list[Vector]) -> list[Vector]:
    """The product and the sum round apart, as the nodes that were fused would."""
    s = _Scaling(p.more)

    def load(start: Pointer, step: Int) -> Vector:
        loaded = Variable(splat(0.0))
        for is_one in either(step.equals(0)):
            loaded.value = start.broadcast() if is_one else start.elements(column).load_first(p.columns - column)
        return loaded.value

    offset, scale, bias = (Variable(splat(0.0)) for _ in range(3))
    with when(s.is_scaled):
        offset.value, scale.value = load(s.offset, s.offset_step), load(s.scale, s.scale_step)
        bias.value = load(s.bias, s.bias_step)
    correction = multiply_add_int32(to_int32(splat(s.zero)), trailer.negated_sums, offset.value)
    exact = [add_int32(total, correction) for total in sums]
    return [where(s.is_scaled, from_int32(total) * scale.value + bias.value, total) for total in exact]
