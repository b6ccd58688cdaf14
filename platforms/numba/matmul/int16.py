"""The int16 form of the matrix kernel: 16-bit integers of a and of w, two to a lane along the depth.

A row of a holds its codes and then its scale. A panel of w holds a vector of codes for every two rows, and then a
vector with each column's scale. Rows and columns have a length of 2¹⁵, so no sum of theirs can leave an int32.
"""

import numpy as np

from nd.constants import Array
from nd.ops.recurrent.precision import INT16_LENGTH

from ..language import TARGET, Int, Matrix, Pointer, Variable, Vector, context, each, fma, from_int32, splat
from ..language.cpu.shorts import dot_of_shorts
from .codes import Scaling, code_rows, largest_magnitude, to_integers

multiply_add = dot_of_shorts

_FLOAT32 = np.dtype(np.float32)


def panels(codes: Array, column_scale: Array) -> Array:
    """Lay out whole-numbered weights [depth, columns], whose columns fill whole vectors, as one row for each panel."""
    (depth, columns), lanes = codes.shape, TARGET.lanes(_FLOAT32)
    steps, count = -(-depth // 2), columns // lanes
    pairs = np.pad(codes.astype(np.int16), ((0, depth % 2), (0, 0))).reshape(steps, 2, count, lanes)
    parts = pairs.transpose(2, 0, 3, 1).reshape(count, 2 * steps * lanes), column_scale.astype(_FLOAT32)
    return np.hstack([np.ascontiguousarray(parts[0]).view(np.uint8), parts[1].reshape(count, lanes).view(np.uint8)])


def panel_vectors(depth: int) -> int:
    return -(-depth // 2) + 1


def packed_depth(depth: Int) -> Int:
    """The depth in lanes, each of which holds two codes."""
    return (depth + 1) // 2


def round_rows(a: Matrix, rows: Int, depth: Int, _: Pointer, scratch: Pointer) -> Matrix:
    """Quantise the rows of a into `scratch`, and return them in the layout that this module describes."""
    codes, lanes = code_rows(scratch, 2 * depth), context().lanes

    # Each pass goes through all rows before the next, so that one row's long wait for its scale overlaps another's.
    for row in each(0, rows):
        codes[row, 0] = 1.0 / largest_magnitude(a.at(row), depth)  # first, so that no square overflows or vanishes
    for row in each(0, rows):
        shrink, squares = codes[row, 0], Variable(splat(0.0))
        for k in each(0, depth, lanes):
            value = a.at(row, k).load_first(depth - k) * shrink
            squares.value = fma(value, value, squares.value)
        codes[row, 0] = shrink * INT16_LENGTH / squares.value.fold(Vector.__add__).at_least(1.0).sqrt()
    for row in each(0, rows):
        scale = codes[row, 0]
        for k in each(0, depth, lanes):
            (codes.at(row) + 2 * k).write(to_integers(a.at(row, k).load_first(depth - k) * scale, 16))
        (codes.at(row) + 4 * packed_depth(depth)).store(splat(0.0, lanes=1).like(1.0 / scale))
    return codes


def scaling(column_numbers: Pointer) -> Scaling:
    """For a panel's sums, by their columns' scales and their row's."""
    column_scale = column_numbers.load()
    return lambda total, row_numbers, start: fma(from_int32(total) * column_scale, row_numbers.broadcast(), start)
