"""Products with weights of reduced precision, rounded as `Sweep` defines it."""

from __future__ import annotations

from typing import Any

import numpy as np

from nd.graph.structure import Builder, Value
from nd.ops.recurrent.precision import INT8_ROW_PEAK, INT8_WEIGHT_PEAK, INT16_LENGTH, LARGEST_CODE, Precision

_TINY = np.float32(1e-30)
"""Stands for the range of a row of zeros, whose codes are then zeros too."""


def product(build: Builder, a: Any, weights: Any, precision: Precision) -> Value:
    """a @ weights, which are float32 unless the precision is full."""
    if precision is Precision.INT16:  # ONNX has no product of int16, so the rounded values are multiplied as floats
        return build.apply("MatMul", _in_int16(build, a, -1), _in_int16(build, weights, -2))
    if precision is not Precision.INT8:
        return build.apply("MatMul", a, rounded(build, weights, precision))

    def quantised(values: Any, axis: int, peak: int) -> tuple[Value, Value]:
        largest = build.apply("ReduceMax", build.apply("Abs", values), [axis])
        scale = build.apply("Div", np.float32(peak), build.apply("Max", largest, _TINY))
        codes = build.apply("Cast", build.apply("Round", build.apply("Mul", values, scale)), to="int8")
        return codes, build.apply("Div", largest, np.float32(peak))

    (rows, row_scale), (columns, column_scale) = (
        quantised(a, -1, INT8_ROW_PEAK),
        quantised(weights, -2, INT8_WEIGHT_PEAK),
    )
    sums = build.apply("Cast", build.apply("MatMulInteger", rows, columns), to="float32")
    return build.apply("Mul", build.apply("Mul", sums, column_scale), row_scale)


def _in_int16(build: Builder, values: Any, axis: int) -> Value:
    step = build.apply("Div", build.apply("ReduceL2", values, [axis]), np.float32(INT16_LENGTH))
    return build.apply("Mul", build.apply("Round", build.apply("Div", values, build.apply("Max", step, _TINY))), step)


def rounded(build: Builder, weights: Any, precision: Precision) -> Any:
    if precision is Precision.FULL:
        return weights
    return build.apply("Cast", build.apply("Cast", weights, to="float16"), to="float32")


def dynamic_product(build: Builder, a: Value, codes: Value, scale: Value, zero_point: Value) -> Value:
    """With each row of `a` quantised as DynamicQuantizeLinear would quantise it alone. All are float32."""
    apply, zero, top = build.apply, np.float32(0), np.float32(LARGEST_CODE)
    low, high = (apply(bound, apply(f"Reduce{bound}", a, [-1]), zero) for bound in ("Min", "Max"))
    step = apply("Max", apply("Div", apply("Sub", high, low), top), _TINY)
    shift = apply("Round", apply("Div", apply("Neg", low), step))
    rows = apply("Sub", apply("Clip", apply("Add", apply("Round", apply("Div", a, step)), shift), zero, top), shift)
    return apply("Mul", apply("MatMul", rows, apply("Sub", codes, zero_point)), apply("Mul", step, scale))
