"""One gate's columns of a matrix, as the function a ↦ a @ W at the matrix's precision."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nd.constants import Array
from nd.ops.cells.recurrence import Weights
from nd.ops.recurrent.precision import Precision, symmetric_codes
from nd.ops.recurrent.views import Arrays

from ..rounding import dynamic_codes


class FloatGate:
    def __init__(self, weights: Array) -> None:
        self.weights = weights

    def __call__(self, a: Array) -> Any:
        return a @ self.weights


def gates_of(matrix: Weights, arrays: Arrays, dtype: np.dtype[Any]) -> list[Callable[[Array], Any]]:
    """The weights are copied, so that a tape is safe from changes to the caller's arrays."""
    blocks = [np.array(view.of(arrays), dtype, order="C") for view in matrix.gates]
    scales, linear = ([view.of(arrays) for view in views] for views in (matrix.scales, matrix.linear))
    if linear:
        return [*map(_dynamic_product, blocks, linear, linear[len(blocks) :])]
    if matrix.precision.is_integer:
        return [_integer_product(block, matrix.precision) for block in blocks]
    if matrix.precision is Precision.FLOAT16:
        blocks = [block.astype(np.float16).astype(dtype) for block in blocks]
    return [*map(FloatGate, map(np.divide, blocks, scales) if scales else blocks)]


def _integer_product(weights: Array, precision: Precision) -> Callable[[Array], Any]:
    columns, column_scales = symmetric_codes(weights, precision, axis=0, are_weights=True)

    def multiply(a: Array) -> Any:
        rows, row_scales = symmetric_codes(a, precision, axis=1)
        return rows @ columns * row_scales * column_scales

    return multiply


def _dynamic_product(codes: Array, scale: Array, zero: Array) -> Callable[[Array], Any]:
    """For 8-bit weights with a scale and a zero point for each column, by which quantised rows are multiplied."""
    weights = codes.astype(np.float64) - zero

    def multiply(a: Array) -> Any:
        rows, row_scale, row_zero = dynamic_codes(a, axis=1)
        return ((rows - row_zero) @ weights).astype(a.dtype) * (row_scale * scale)

    return multiply
