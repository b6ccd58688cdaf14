"""The int8 form of the matrix kernel: unsigned bytes of a times 7-bit weights, four to a lane along the depth.

A row of a holds its codes, then its scale and its zero point. A panel of w holds a vector of codes for every four rows,
then a vector with each column's scale, and one with each column's sum of codes.
"""

import numpy as np

from nd.constants import Array
from nd.ops.recurrent.precision import INT8_ROW_PEAK

from ..language import (
    TARGET,
    Bool,
    Int,
    Matrix,
    Pointer,
    Record,
    Storage,
    Vector,
    context,
    dot_of_bytes,
    each,
    either,
    fma,
    from_int32,
    round_up,
    select,
    splat,
    to_int32,
    where,
)
from ..language.cpu.instructions import BYTE_OFFSET
from ..language.vectors import add_int32
from .codes import Scaling, code_rows, largest_magnitude, to_integers

LARGEST_WEIGHT = 64
"""The largest magnitude of a weight for which two products with a byte sum within 16 bits."""

DEEPEST = 2**31 // (255 * LARGEST_WEIGHT)
"""The greatest depth at which a sum is sure to fit an int32."""

_FLOAT32 = np.dtype(np.float32)

multiply_add = dot_of_bytes


class Rounding(Record):
    """How the rows of a are quantised: code = rint(value * scale + shift), limited to 0..255.

    Unless `fixed`, each row gets a scale of its own, with which it spans 1..255 around 128.
    """

    fixed: Bool
    scale: Vector
    shift: Vector


def panels(codes: Array, column_scale: Array) -> Array:
    """Lay out whole-numbered weights [depth, columns], whose columns fill whole vectors, as one row for each panel."""
    depth, columns = codes.shape
    lanes = TARGET.lanes(_FLOAT32)
    quads = np.pad(codes.astype(np.int8), ((0, -depth % 4), (0, 0))).reshape(-(-depth // 4), 4, columns // lanes, lanes)
    parts: list[Array] = [
        quads.transpose(2, 0, 3, 1),
        column_scale.astype(_FLOAT32),
        codes.sum(axis=0).astype(_FLOAT32),
    ]
    flat = [np.ascontiguousarray(part).reshape(columns // lanes, part.size * lanes // columns) for part in parts]
    return np.hstack([part.view(np.uint8) for part in flat])


def panel_vectors(depth: int) -> int:
    return -(-depth // 4) + 2


def packed_depth(depth: Int) -> Int:
    """The depth in lanes, each of which holds four codes."""
    return round_up(depth, 4) // 4


def to_code(value: Vector, scale: Vector, shift: Vector) -> Vector:
    """Quantise to a whole number in 0..255. NaN becomes 0."""
    code = (value * scale + shift).at_most(255.0)
    return where(code > 0.0, code, 0.0).rounded()


def round_rows(a: Matrix, rows: Int, depth: Int, rounding: Pointer, scratch: Pointer) -> Matrix:
    """Quantise the rows of a into `scratch`, and return them in the layout that this module describes."""
    rule, codes, lanes = Rounding(rounding), code_rows(scratch, depth), context().lanes
    # All scales come first, so that one row's long wait for its scale overlaps another's.
    for row in each(0, select(rule.fixed, 0, rows)):
        codes[row, 0] = INT8_ROW_PEAK / largest_magnitude(a.at(row), depth)
    for is_fixed in either(rule.fixed):
        for row in each(0, rows):
            scale, shift = (rule.scale, rule.shift) if is_fixed else (codes[row, 0], splat(128.0))
            for k in each(0, depth, lanes):
                value, place = a.at(row, k).load_first(depth - k), codes.at(row) + k
                if is_fixed:
                    place.store(to_code(value, scale, shift), Storage.UINT8)
                else:
                    place.write(to_integers(value * scale, 8, offset=128))
            numbers = codes.at(row) + 4 * packed_depth(depth)
            for index, number in enumerate([1.0 / scale, shift]):
                numbers.elements(index).store(splat(0.0, lanes=1).like(number))
    return codes


def scaling(column_numbers: Pointer) -> Scaling:
    """For a panel's sums, by their columns' scales and their row's scale and zero point."""
    column_scale, column_sum = column_numbers.load(), (column_numbers + TARGET.vector_bytes).load()

    def scaled(total: Vector, row_numbers: Pointer, start: Vector) -> Vector:
        row_scale, zero_code = row_numbers.broadcast(), row_numbers.elements(1).broadcast()
        if BYTE_OFFSET:  # in integers, so that the sum rounds as on any other CPU
            total = add_int32(total, to_int32(column_sum * BYTE_OFFSET))
        return fma(fma(-zero_code, column_sum, from_int32(total)), row_scale * column_scale, start)

    return scaled
