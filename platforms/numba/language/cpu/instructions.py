"""Operations that need particular instructions on x86 or Arm, each with what other CPUs do in their place."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir

from ..context import INT32, VOID, WORD, emit, external
from ..memory import on_stack
from ..vectors import Vector, shuffle
from .target import TARGET

# By lanes: the feature, and its instructions that multiply and add pairs of bytes, then pairs of 16-bit integers.
X86_PRODUCTS = {
    4: ("ssse3", "ssse3.pmadd.ub.sw.128", "sse2.pmadd.wd"),
    8: ("avx2", "avx2.pmadd.ub.sw", "avx2.pmadd.wd"),
    16: ("avx512bw", "avx512.pmaddubs.w.512", "avx512.pmaddw.d.512"),
}
HAS_VNNI = TARGET.has("avx512vnni") or (TARGET.has("avxvnni") and TARGET.vector_bytes < 64)
_HAS_SDOT = TARGET.has("dotprod") and TARGET.vector_bytes == 16

BYTE_PAIRS_SATURATE = TARGET.has(X86_PRODUCTS[TARGET.vector_bytes // 4][0]) and not HAS_VNNI
"""Whether `dot_of_bytes` adds each two neighbouring products in 16 bits."""

BYTE_OFFSET = 128 if _HAS_SDOT else 0
"""What `dot_of_bytes` takes off each unsigned byte, since Arm's instruction multiplies two signed ones."""

_MXCSR_FLUSH = 0x8040  # x86 has a bit for denormal results and one for denormal operands
_FPCR_FLUSH = 1 << 24  # Arm has one for both
_FULL_SYSTEM = 15  # the only option of Arm's isb


def dot_of_bytes(unsigned: Vector, signed: Vector, total: Vector) -> Vector:
    """Taking each lane's bits as four bytes, add their dot product to the int32 in that lane of `total`.

    With `BYTE_PAIRS_SATURATE` the sum of two neighbouring products must fit 16 bits. The caller makes up for
    `BYTE_OFFSET` once at the end, by adding that many times the sum of the signed bytes.
    """
    builder, lanes = emit(), total.lanes
    as_bytes, shorts, words = (ir.VectorType(ir.IntType(bits), lanes * 32 // bits) for bits in (8, 16, 32))
    left, right = builder.bitcast(unsigned.code, as_bytes), builder.bitcast(signed.code, as_bytes)
    feature, *names = X86_PRODUCTS[lanes]
    if HAS_VNNI:
        operands = [builder.bitcast(each.code, words) for each in (total, unsigned, signed)]
        summed = external(f"llvm.x86.avx512.vpdpbusd.{32 * lanes}", words, operands)
        return Vector(builder.bitcast(summed, total.code.type))
    if _HAS_SDOT:
        centred = builder.xor(left, as_bytes([-BYTE_OFFSET] * as_bytes.count))
        operands = [builder.bitcast(total.code, words), centred, right]
        return Vector(builder.bitcast(external("llvm.aarch64.neon.sdot.v4i32.v16i8", words, operands), total.code.type))
    if TARGET.has(feature):
        pairs = external(f"llvm.x86.{names[0]}", shorts, [left, right])
        dots = [external(f"llvm.x86.{names[1]}", words, [pairs, shorts([1] * shorts.count)])]
    else:
        wide = ir.VectorType(ir.IntType(16), as_bytes.count)
        products = builder.mul(builder.zext(left, wide), builder.sext(right, wide))
        dots = [builder.sext(shuffle(products, range(byte, wide.count, 4)), words) for byte in range(4)]
    return Vector(
        builder.bitcast(functools.reduce(builder.add, dots, builder.bitcast(total.code, words)), total.code.type)
    )


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """Treat denormals as zero within the block: a CPU can take a hundred times as long over one."""
    if TARGET.is_x86:
        callers, ours = on_stack(4), on_stack(4)
        external("llvm.x86.sse.stmxcsr", VOID, [callers.code])
        ours.write(emit().or_(callers.read(INT32), INT32(_MXCSR_FLUSH)))
        external("llvm.x86.sse.ldmxcsr", VOID, [ours.code])
        yield
        external("llvm.x86.sse.ldmxcsr", VOID, [callers.code])
    elif TARGET.is_arm:
        mode = external("llvm.aarch64.get.fpcr", WORD, [])
        external("llvm.aarch64.set.fpcr", VOID, [emit().or_(mode, WORD(_FPCR_FLUSH))])
        yield
        external("llvm.aarch64.set.fpcr", VOID, [mode])
    else:
        yield


def pause() -> None:
    """Tell the CPU that this thread is spinning."""
    if TARGET.is_x86:
        external("llvm.x86.sse2.pause", VOID, [])
    elif TARGET.is_arm:  # most cores take no time over `yield`, so a count of spins would be over too soon
        external("llvm.aarch64.isb", VOID, [INT32(_FULL_SYSTEM)])
