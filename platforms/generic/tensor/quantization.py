"""Kernels of the quantised ops. Integer products are taken in float64, where they are exact and BLAS does them."""

from typing import Any

import numpy as np

from nd._core.registry import built_in_first
from nd.call import Call, solve
from nd.constants import Array
from nd.kernels import Runner, find
from nd.ops.tensor.quantization import is_single
from nd.platforms.generic.rounding import dynamic_codes
from nd.shapes import Spec, is_float

from .preparing import computes, given, made


def _spread(op: Any, call: Call) -> Any:
    """A function that lets a scale or a zero point broadcast to x."""
    if all(map(is_single, call.inputs[1:])):
        return lambda values: values.reshape(())
    shape = given(call).sizes
    axis = op.axis % len(shape)
    if op.block_size:
        return lambda values: values.take(np.arange(shape[axis]) // min(op.block_size, 2**62), axis)
    return lambda values: values.reshape(shape[axis], *[1] * (len(shape) - 1 - axis))


@computes("QuantizeLinear")
def _quantize(op: Any, call: Call) -> Runner:
    spread, limits = _spread(op, call), np.iinfo(made(call).dtype)
    precision = given(call, 1).dtype if op.precision is None else op.precision
    precision = precision if is_float(precision) else np.dtype(np.float64)

    def run(x: Array, scale: Array, zero: Array | None) -> Any:
        steps = np.rint((x.astype(precision) / spread(scale).astype(precision)).astype(np.float64))
        return np.minimum(np.fmax(steps if zero is None else steps + spread(zero), limits.min), limits.max)

    return run


@computes("DequantizeLinear")
def _dequantize(op: Any, call: Call) -> Runner:
    spread, wide = _spread(op, call), np.int32 if given(call).dtype.itemsize < 4 else np.int64

    def run(x: Array, scale: Array, zero: Array | None) -> Any:
        return (x if zero is None else x.astype(wide) - spread(zero)).astype(scale.dtype) * spread(scale)

    return run


@computes("DynamicQuantizeLinear")
def _quantize_dynamically(op: Any, call: Call) -> Runner:
    def run(x: Array) -> tuple[Array, Array, Array]:
        codes, scale, zero = dynamic_codes(x, None)
        return codes, scale.reshape(()), zero.reshape(())

    return run


def _centred(codes: Array, zero: Array | None, trailing: int) -> Array:
    """A vector of zero points lies along the axis that has so many after it."""
    values = codes.astype(np.float64)
    if zero is not None:
        values -= zero.reshape(()) if zero.size == 1 else zero.reshape(-1, *[1] * trailing) if zero.ndim == 1 else zero
    return values


def _in_float64(name: str, call: Call) -> Runner:
    """The generic kernel of the float op with the same attributes, for the first two inputs."""
    declared: Any = built_in_first[name]
    op = declared(**{field.name: getattr(call.op, field.name) for field in declared.__attrs_attrs__})
    floats = solve(op, [Spec("float64", given(call, at).shape) for at in (0, 1)])
    kernel: Any = find("kernel", "generic", declared)
    run, absent = kernel.prepare(floats), floats.inputs[2:]
    return lambda x, w: run(x, w, *absent)[0].astype(np.int64).astype(np.int32)


@computes("MatMulInteger")
def _matmul(op: Any, call: Call) -> Runner:
    multiply = _in_float64("MatMul", call)
    return lambda a, b, a_zero, b_zero: multiply(_centred(a, a_zero, 1), _centred(b, b_zero, 0))


@computes("ConvInteger")
def _conv(op: Any, call: Call) -> Runner:
    convolve = _in_float64("Conv", call)
    return lambda x, w, x_zero, w_zero: convolve(_centred(x, x_zero, 0), _centred(w, w_zero, w.ndim - 1))


@computes("ScaledMatMulInteger")
@computes("ScaledConvInteger")
def _scaled(op: Any, call: Call) -> Runner:
    is_conv = op.name == "ScaledConvInteger"
    product, trailing = (_conv if is_conv else _matmul)(op, call), [1] * (made(call).ndim - 2 if is_conv else 0)

    def run(x: Array, w: Array, scale: Array, x_zero: Any, w_zero: Any, offset: Any, bias: Any) -> Any:
        sums = product(x, w, x_zero, w_zero)
        if offset is not None:
            sums += offset.reshape(offset.size, *trailing)
        y = sums.astype(np.float32) * scale.reshape(scale.size, *trailing)
        return y if bias is None else y + bias.reshape(bias.size, *trailing)

    return run
