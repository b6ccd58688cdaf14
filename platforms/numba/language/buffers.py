"""Working memory: NumPy arrays whose lines compiled code finds on cache-line boundaries."""

from typing import Any

import numpy as np

from nd.constants import Array

from . import CACHE_LINE, Int, Matrix, Operand, Variable, address_of, when


def shape_for(count: int, columns: int, dtype: np.dtype[Any]) -> tuple[int, int]:
    """The shape of an array for `count` lines. A vector may start at any of their columns."""
    # An odd number of cache lines, so that a column falls in different cache sets. The spare row pays for alignment.
    cache_lines = (-(-columns * dtype.itemsize // CACHE_LINE) + 1) // 2 * 2 + 1
    return count + 1, cache_lines * CACHE_LINE // dtype.itemsize


def contents(buffer: Array) -> Array:
    """The lines as Python sees them."""
    count, width = buffer.shape
    skipped = -address_of(buffer) % CACHE_LINE // buffer.itemsize
    return buffer.reshape(-1)[skipped : skipped + (count - 1) * width].reshape(-1, width)


def as_matrix(buffer: Operand) -> Matrix:
    """The lines as compiled code sees them. Those of an absent buffer must not be touched."""
    start, stride = Variable(buffer.pointer), Variable(Int.of(0))
    with when(buffer.present):
        start.value, stride.value = present_matrix(buffer).parts
    return Matrix(start.value, stride.value)


def present_matrix(buffer: Operand) -> Matrix:
    """`as_matrix` for a buffer that is surely there."""
    return Matrix(buffer.data.aligned(), buffer.stride(0))


def capacity(buffer: Operand) -> Int:
    return buffer.size(0) - 1
