"""Kernels of the matrix products."""

import math
from typing import Any

import numpy as np

from nd.call import Call
from nd.constants import Array, derived
from nd.kernels import Runner
from nd.ops.recurrent.precision import symmetric_codes

from .preparing import computes, given, made


@computes("MatMul")
def _matmul(op: Any, call: Call) -> Runner:
    *leading, inner = given(call, 0).sizes
    if len(leading) < 2 or given(call, 1).ndim != 2:
        return np.matmul
    rows, shape = math.prod(leading), made(call).sizes
    return lambda a, b: (a.reshape(rows, inner) @ b).reshape(shape)  # one large product, where NumPy would make many


@computes("Gemm")
def _gemm(op: Any, call: Call) -> Runner:
    trans_a = op.trans_a and given(call).ndim > 1
    multiply = np.matmul if trans_a else _matmul(op, call)

    def run(a: Array, b: Array, c: Array | None) -> Any:
        y = multiply(a.mT if trans_a else a, b.T if op.trans_b else b)
        if op.alpha != 1:
            y = op.alpha * y
        if c is None or op.beta == 0:
            return y
        return y + (c if op.beta == 1 else op.beta * c)

    return run


@computes("LowPrecisionMatMul")
def _low_precision_matmul(op: Any, call: Call) -> Runner:
    multiply, shape, precision = _matmul(op, call), made(call).sizes, op.weight_precision

    def in_float16(a: Array, b: Array) -> Any:
        return multiply(a, derived([b], "in float16", lambda: b.astype(np.float16).astype(b.dtype)))

    def in_integers(a: Array, b: Array) -> Any:
        rows, row_scales = symmetric_codes(np.atleast_2d(a), precision, -1)
        columns, column_scales = derived([b], f"in {precision}", symmetric_codes, b, precision, -2, True)
        return (multiply(rows, columns) * row_scales * column_scales).reshape(shape)

    return in_integers if precision.is_integer else in_float16


@computes("Einsum")
def _einsum(op: Any, call: Call) -> Runner:
    terms, output, sizes = op.subscripts(call.inputs)
    equation, shapes = f"{','.join(terms)}->{output}", [[sizes[letter] for letter in term] for term in terms]

    def run(*inputs: Array) -> Any:
        # The result may be a view of a lone input.
        return np.array(np.einsum(equation, *map(np.broadcast_to, inputs, shapes), optimize=len(inputs) > 1))

    return run
