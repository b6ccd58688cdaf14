"""Integer products on the bits of float32 vectors."""

import functools

from llvmlite import ir

from .stage import INT32, emit, external
from .target import TARGET
from .vectors import Vector, shuffle

# By lanes: the feature, and its instructions that multiply and add pairs of bytes, then pairs of 16-bit integers.
_X86_BYTE_PRODUCTS = {
    4: ("ssse3", "ssse3.pmadd.ub.sw.128", "sse2.pmadd.wd"),
    8: ("avx2", "avx2.pmadd.ub.sw", "avx2.pmadd.wd"),
    16: ("avx512bw", "avx512.pmaddubs.w.512", "avx512.pmaddw.d.512"),
}


def dot_of_bytes(unsigned: Vector, signed: Vector, total: Vector) -> Vector:
    """Taking each lane's bits as four bytes, add their dot product to the int32 in that lane of `total`.

    The sum of two neighbouring products must fit 16 bits, since x86 saturates there.
    """
    builder, lanes = emit(), total.lanes
    as_bytes, shorts, words = (ir.VectorType(ir.IntType(bits), lanes * 32 // bits) for bits in (8, 16, 32))
    left, right = builder.bitcast(unsigned.code, as_bytes), builder.bitcast(signed.code, as_bytes)
    feature, *names = _X86_BYTE_PRODUCTS[lanes]
    if feature in TARGET.features:
        pairs = external(f"llvm.x86.{names[0]}", shorts, [left, right])
        dots = [external(f"llvm.x86.{names[1]}", words, [pairs, shorts([1] * shorts.count)])]
    else:
        wide = ir.VectorType(ir.IntType(16), as_bytes.count)
        products = builder.mul(builder.zext(left, wide), builder.sext(right, wide))
        dots = [builder.sext(shuffle(products, range(byte, wide.count, 4)), words) for byte in range(4)]
    return Vector(
        builder.bitcast(functools.reduce(builder.add, dots, builder.bitcast(total.code, words)), total.code.type)
    )


def from_int32(vector: Vector) -> Vector:
    """The value of the int32 that each lane's bits hold."""
    return Vector(emit().sitofp(emit().bitcast(vector.code, ir.VectorType(INT32, vector.lanes)), vector.code.type))
