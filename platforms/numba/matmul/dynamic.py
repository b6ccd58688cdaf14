"""Dynamic quantisation, and the matrix kernel for float rows and 8-bit weights that is made of it."""

from ..language import (
    Int,
    Pointer,
    Storage,
    Variable,
    Vector,
    context,
    each,
    fma,
    from_int32,
    round_up,
    splat,
    to_int32,
    where,
)
from ..language.vectors import multiply_add_int32
from .bytes import ByteProduct, Trailer, multiply_bytes
from .codes import code_rows
from .kernel import Product

DEEPEST = 2**31 // 255**2
"""The greatest depth at which a sum is sure to fit an int32."""

_ABREAST = 4  # vectors at a time, to hide the latency of a comparison


def scale_and_zero_point(x: Pointer, count: Int) -> tuple[Vector, Vector]:
    """Those of DynamicQuantizeLinear for so many contiguous floats, in every lane."""
    lanes = context().lanes
    extremes = [[Variable(splat(0.0)) for _ in range(3)] for _ in range(_ABREAST)]

    def see(value: Vector, low: Variable[Vector], high: Variable[Vector], has_nan: Variable[Vector]) -> None:
        low.value, high.value = low.value.at_most(value), high.value.at_least(value)
        has_nan.value = fma(value, 0.0, has_nan.value)

    whole = count - count % (_ABREAST * lanes)
    for at in each(0, whole, _ABREAST * lanes):
        for index, own in enumerate(extremes):
            see(x.elements(at + index * lanes).load(), *own)
    for at in each(whole, count, lanes):
        see(x.elements(at).load_first(count - at), *extremes[0])
    for own in extremes[1:]:
        for variable in own:
            see(variable.value, *extremes[0])
    low, high, has_nan = (variable.value for variable in extremes[0])
    low = low.fold(Vector.at_most)
    scale = (high.fold(Vector.at_least) - low) / 255.0
    scale = where(scale.equals(0.0), 1.0, scale) + scale * 0.0 + has_nan.fold(Vector.__add__)
    return scale, to_code(-low, scale, splat(0.0))


def to_code(x: Vector, scale: Vector, zero: Vector) -> Vector:
    """rint(x / scale) + zero within 0..255. NaN becomes 0."""
    code = ((x / x.like(scale)).rounded() + zero).at_most(255.0)
    return where(code > 0.0, code, 0.0)


def dynamic_product(p: Product) -> None:
    """out = a @ w for the panels of `bytes`, with each row of a quantised for itself in `p.scratch`. No init."""
    lanes, rows = context().lanes, code_rows(p.scratch, p.depth)
    for row in each(0, p.rows):
        values = p.a + row * p.a_stride
        scale, zero = scale_and_zero_point(values, p.depth)
        for k in each(0, p.depth, lanes):
            (rows.at(row) + k).store(to_code(values.elements(k).load_first(p.depth - k), scale, zero), Storage.UINT8)
        for index, number in enumerate([scale, to_int32(zero)]):
            _numbers(rows.at(row), p.depth).elements(index).store(splat(0.0, lanes=1).like(number))
    same = {name: getattr(p, name) for name in ("rows", "columns", "depth", "w", "w_stride", "out", "out_stride")}
    multiply_bytes(ByteProduct.build(a=rows.start, a_stride=rows.stride, backwards=p.backwards, **same), _dequantized)


def _numbers(codes: Pointer, depth: Int) -> Pointer:
    """The scale and the zero point, which follow a row's codes."""
    return codes + round_up(depth, 4)


def _dequantized(p: ByteProduct, row: Int, _: Int, trailer: Trailer, sums: list[Vector]) -> list[Vector]:
    made = []
    for r, total in enumerate(sums):
        numbers = _numbers(p.a + (row + r) * p.a_stride, p.depth)
        centred = multiply_add_int32(numbers.elements(1).broadcast(), trailer.negated_sums, total)
        made.append(from_int32(centred) * (numbers.broadcast() * trailer.scales))
    return made
