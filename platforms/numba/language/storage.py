"""Converting vectors to and from the low-precision types that arrays can be stored in."""

import enum

from llvmlite import ir

from .context import INT32, Code, context, emit
from .cpu.target import TARGET
from .vectors import Vector, where


class Storage(enum.IntEnum):
    """How the elements of an array are stored. FULL is the kernel's dtype, and the others need float32 kernels."""

    FULL = 0
    FLOAT16 = 1
    BFLOAT16 = 2
    UINT8 = 3

    @property
    def itemsize(self) -> int:
        return context().dtype.itemsize if self is Storage.FULL else 1 if self is Storage.UINT8 else 2

    def type(self, lanes: int) -> Code:
        return ir.VectorType(context().element if self is Storage.FULL else ir.IntType(8 * self.itemsize), lanes)

    def from_stored(self, stored: Code) -> Vector:
        """Convert elements as they were loaded to the kernel's dtype."""
        builder, lanes = emit(), stored.type.count
        floats, words = Storage.FULL.type(lanes), ir.VectorType(INT32, lanes)
        if self is Storage.FULL:
            return Vector(stored)
        if self is Storage.UINT8:
            return Vector(builder.uitofp(stored, floats))
        if self is Storage.FLOAT16 and TARGET.converts_float16:
            return Vector(builder.fpext(builder.bitcast(stored, ir.VectorType(ir.HalfType(), lanes)), floats))
        bits = _Bits(builder.zext(stored, words))
        return (bits << 16).as_float() if self is Storage.BFLOAT16 else _from_float16(bits)

    def to_stored(self, vector: Vector) -> Code:
        """Convert a vector for storing, to nearest with ties to even. For uint8 it must be whole and in range."""
        builder, stored = emit(), self.type(vector.lanes)
        if self is Storage.FULL:
            return vector.code
        if self is Storage.UINT8:
            return builder.fptoui(vector.code, stored)
        if self is Storage.FLOAT16 and TARGET.converts_float16:
            return builder.bitcast(builder.fptrunc(vector.code, ir.VectorType(ir.HalfType(), vector.lanes)), stored)
        bits = _to_bfloat16(vector) if self is Storage.BFLOAT16 else _to_float16(vector)
        return builder.trunc(bits.code, stored)


class _Bits:
    """A vector of 32-bit unsigned integers, for taking floats apart."""

    def __init__(self, code: Code) -> None:
        self.code = code

    @staticmethod
    def of(vector: Vector) -> "_Bits":
        return _Bits(emit().bitcast(vector.code, ir.VectorType(INT32, vector.lanes)))

    def as_float(self) -> Vector:
        return Vector(emit().bitcast(self.code, Storage.FULL.type(self.code.type.count)))

    def __add__(self, other: "_Bits | int") -> "_Bits":
        return _Bits(emit().add(self.code, self._like(other)))

    def __and__(self, other: int) -> "_Bits":
        return _Bits(emit().and_(self.code, self._like(other)))

    def __lshift__(self, count: int) -> "_Bits":
        return _Bits(emit().shl(self.code, self._like(count)))

    def __rshift__(self, count: int) -> "_Bits":
        return _Bits(emit().lshr(self.code, self._like(count)))

    def if_below(self, bound: int, below: "_Bits | int", otherwise: "_Bits | int") -> "_Bits":
        is_below = emit().icmp_unsigned("<", self.code, self._like(bound))
        return _Bits(emit().select(is_below, self._like(below), self._like(otherwise)))

    def without_last(self, count: int) -> "_Bits":
        """Shift right by `count` bits, rounding to nearest with ties to even."""
        return (self + ((1 << count - 1) - 1) + (self >> count & 1)) >> count

    def _like(self, other: "_Bits | int") -> Code:
        return other.code if isinstance(other, _Bits) else self.code.type([other] * self.code.type.count)


_INFINITY = 0x7F800000
_REBIAS = (127 - 15) << 23  # from float16's exponent to float32's


def _from_float16(bits: _Bits) -> Vector:
    magnitude = bits & 0x7FFF
    normal = (magnitude << 13) + _REBIAS
    subnormal = (normal + (1 << 23)).as_float() - 2.0**-14
    value = where(
        normal.as_float() < 2.0**-14, subnormal, magnitude.if_below(0x7C00, normal, normal + _REBIAS).as_float()
    )
    return (_Bits.of(value) + ((bits & 0x8000) << 16)).as_float()


def _to_float16(vector: Vector) -> _Bits:
    magnitude = _Bits.of(abs(vector))
    subnormal = _Bits.of(abs(vector) + 0.5) & 0x7FF  # at 0.5 float32 steps by 2**-24, as float16's subnormals do
    finite = magnitude.if_below(_REBIAS + (1 << 23), subnormal, (magnitude + -_REBIAS).without_last(13))
    beyond = magnitude.if_below(_INFINITY + 1, 0x7C00, 0x7E00)
    return magnitude.if_below(_REBIAS + (31 << 23), finite, beyond) + (_Bits.of(vector) >> 16 & 0x8000)


def _to_bfloat16(vector: Vector) -> _Bits:
    bits = _Bits.of(vector)
    return (bits & 0x7FFFFFFF).if_below(_INFINITY + 1, bits.without_last(16), 0x7FC0)
