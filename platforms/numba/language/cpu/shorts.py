"""The dot product of pairs of 16-bit integers, which x86 and Arm have instructions for."""

from llvmlite import ir

from ..context import emit, external
from ..vectors import Vector, shuffle
from .instructions import HAS_VNNI, X86_PRODUCTS
from .target import TARGET


def dot_of_shorts(first: Vector, second: Vector, total: Vector) -> Vector:
    """Taking each lane's bits as two int16, add their dot product to the int32 in that lane of `total`."""
    builder, lanes = emit(), total.lanes
    shorts, words, wide = (ir.VectorType(ir.IntType(bits), n * lanes) for bits, n in ((16, 2), (32, 1), (32, 2)))
    start, pair = builder.bitcast(total.code, words), [builder.bitcast(each.code, shorts) for each in (first, second)]
    feature, _, name = X86_PRODUCTS[lanes]
    if HAS_VNNI:
        operands = [start, *(builder.bitcast(each, words) for each in pair)]
        summed = external(f"llvm.x86.avx512.vpdpwssd.{32 * lanes}", words, operands)
    elif TARGET.has(feature):
        summed = builder.add(start, external(f"llvm.x86.{name}", words, pair))
    else:
        products = builder.mul(*(builder.sext(each, wide) for each in pair))
        if TARGET.is_arm and lanes == 4:  # LLVM does not find the pairwise addition itself
            dots = external("llvm.aarch64.neon.addp.v4i32", words, [shuffle(products, range(n, n + 4)) for n in (0, 4)])
        else:
            dots = builder.add(*(shuffle(products, range(half, 2 * lanes, 2)) for half in range(2)))
        summed = builder.add(start, dots)
    return Vector(builder.bitcast(summed, total.code.type))
