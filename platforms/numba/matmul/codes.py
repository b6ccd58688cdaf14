"""What the integer forms of the matrix kernel share: rounding the rows of a into scratch memory."""

from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir

from ..language import CACHE_LINE, Int, Matrix, Pointer, Variable, Vector, context, each, fma, round_up, splat
from ..language.context import Code, emit

Scaling: TypeAlias = Callable[[Vector, Pointer, Vector], Vector]
"""Dequantises a vector of int32 sums, given the numbers that follow their row's codes, and adds the last argument."""

_SPARE = 32  # bytes for a last vector of codes that overhangs, and for the numbers that follow a row's codes


def scratch_bytes(rows: Any, depth: int) -> Any:
    """Enough for codes of up to two bytes."""
    return rows * (2 * depth + _SPARE + 2 * CACHE_LINE)


def code_rows(scratch: Pointer, row_bytes: Int) -> Matrix:
    """Where the rows go. Each starts on a cache line."""
    return Matrix(scratch.aligned(), round_up(row_bytes + _SPARE, CACHE_LINE))


def largest_magnitude(row: Pointer, depth: Int) -> Vector:
    """In every lane. It is never so small that its reciprocal overflows, and is NaN for NaN or infinity."""
    largest, has_nan = Variable(splat(1e-33)), Variable(splat(0.0))
    for k in each(0, depth, context().lanes):
        value = row.elements(k).load_first(depth - k)
        largest.value, has_nan.value = largest.value.at_least(abs(value)), fma(value, 0.0, has_nan.value)
    return (largest.value + has_nan.value).fold(Vector.maximum)


def to_integers(vector: Vector, bits: int, offset: int = 0) -> Code:
    """Round to integers of so many bits, ties to even, and add an even offset. NaN becomes some integer."""
    shifted = vector + (1.5 * 2.0**23 + offset)  # which leaves the integer in the last bits
    words, narrow = (ir.VectorType(ir.IntType(each), vector.lanes) for each in (32, bits))
    return emit().trunc(emit().bitcast(shifted.code, words), narrow)
