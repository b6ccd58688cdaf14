"""A vector of floats, with arithmetic that rounds the same way in every lane and every kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from llvmlite import ir

from .context import INT32, WORD, Code, context, emit, external, suffix
from .scalars import NO, Bool, Int, Number, Value, select, word


def _arithmetic(instruction: str, swapped: bool = False) -> Callable[[Vector, Real], Vector]:
    def operate(left: Vector, right: Real) -> Vector:
        operands = (left.code, left.like(right).code)
        return Vector(getattr(emit(), instruction)(*(operands[::-1] if swapped else operands)))

    return operate


def _comparison(relation: str) -> Callable[[Vector, Real], Bool]:
    return lambda left, right: Bool(emit().fcmp_ordered(relation, left.code, left.like(right).code))


class Vector(Value):
    """Lanes of the kernel's dtype: as many as a register holds, or just one at the end of a row.

    A comparison with NaN is false, and no operation hides a NaN.
    """

    __add__ = __radd__ = _arithmetic("fadd")
    __sub__, __rsub__ = _arithmetic("fsub"), _arithmetic("fsub", swapped=True)
    __mul__ = __rmul__ = _arithmetic("fmul")
    __truediv__, __rtruediv__ = _arithmetic("fdiv"), _arithmetic("fdiv", swapped=True)
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")
    equals = _comparison("==")

    def __neg__(self) -> Vector:
        return Vector(emit().fneg(self.code))

    def __abs__(self) -> Vector:
        return self._intrinsic("fabs")

    @property
    def lanes(self) -> int:
        return int(self.code.type.count)

    def like(self, other: Real) -> Vector:
        """`other` with as many lanes as this. A Vector of another width must hold one value throughout."""
        if not isinstance(other, Vector):
            return splat(other, self.lanes)
        return other if other.lanes == self.lanes else Vector(shuffle(other.code, [0] * self.lanes))

    def sqrt(self) -> Vector:
        return self._intrinsic("sqrt")

    def at_least(self, bound: Real) -> Vector:
        return where(self < bound, bound, self)

    def at_most(self, bound: Real) -> Vector:
        return where(self > bound, bound, self)

    def maximum(self, other: Vector) -> Vector:
        """The larger of the two, and NaN if either is."""
        return where(other.equals(other), self.at_least(other), other)

    def minimum(self, other: Vector) -> Vector:
        return where(other.equals(other), self.at_most(other), other)

    def with_sign_of(self, other: Vector) -> Vector:
        return self._intrinsic("copysign", other)

    def clip(self, bound: Real) -> Vector:
        return self.at_most(bound).at_least(-bound)

    def rounded(self) -> Vector:
        """Round to a whole number, ties to even, for magnitudes below 2**22. No CPU needs a library for it."""
        shift = 1.5 * 2.0 ** np.finfo(context().dtype).nmant
        return self + shift - shift

    def first(self, count: Int) -> Vector:
        """This vector with zeros in all lanes but the first `count`."""
        return where(first_lanes(count), self, 0.0)

    def first_as_int(self) -> Int:
        """The whole number in the first lane."""
        return Int(emit().fptosi(emit().extract_element(self.code, INT32(0)), WORD))

    def fold(self, combine: Callable[[Vector, Vector], Vector]) -> Vector:
        """Reduce the lanes with `combine`, and return the result in every lane."""
        folded, distance = self, self.lanes // 2
        while distance:
            folded = combine(folded, Vector(shuffle(folded.code, [lane ^ distance for lane in range(self.lanes)])))
            distance //= 2
        return folded

    def _intrinsic(self, name: str, *others: Real) -> Vector:
        operands = [self.code, *(self.like(other).code for other in others)]
        return Vector(external(f"llvm.{name}.{suffix(self.code.type)}", self.code.type, operands))


Real: TypeAlias = Vector | float


def splat(value: float | Int, lanes: int | None = None) -> Vector:
    """A vector with the same number in every lane."""
    element, lanes = context().element, lanes or context().lanes
    if isinstance(value, Int):
        return Vector(spread(emit().sitofp(value.code, element), lanes))
    return Vector(ir.VectorType(element, lanes)([float(context().dtype.type(value))] * lanes))


def where(condition: Bool, yes: Real, no: Real) -> Vector:
    """`yes` in the lanes where the condition holds, and `no` in the others."""
    model = next((option for option in (no, yes) if isinstance(option, Vector)), None)
    lanes = getattr(condition.code.type, "count", None) or (context().lanes if model is None else model.lanes)
    like = splat(0.0, lanes).like
    return Vector(emit().select(condition.code, like(yes).code, like(no).code))


def fma(factor: Vector, other: Real, addend: Real) -> Vector:
    """`factor * other + addend`, in one instruction where the CPU has it."""
    return factor._intrinsic("fmuladd", other, addend)


def polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """Evaluate a polynomial by Horner's rule. The coefficients go from the constant term up."""
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = fma(total, x, coefficient)
    return total


def nearest_power(x: Vector, factor: float) -> tuple[Vector, Vector]:
    """The whole number nearest to x * factor, and 2 to that power. It must be in the range of the dtype's exponent."""
    form = np.finfo(context().dtype)
    shift = 1.5 * 2.0**form.nmant + form.maxexp - 1  # leaves the biased exponent in the last bits of the sum
    shifted, bits = fma(x, factor, shift), ir.VectorType(ir.IntType(form.bits), x.lanes)
    power = emit().shl(emit().bitcast(shifted.code, bits), bits([int(form.nmant)] * x.lanes))
    return shifted - shift, Vector(emit().bitcast(power, x.code.type))


def from_int32(vector: Vector) -> Vector:
    """The value of the int32 that each lane's bits hold."""
    return Vector(emit().sitofp(emit().bitcast(vector.code, ir.VectorType(INT32, vector.lanes)), vector.code.type))


def to_int32(vector: Vector) -> Vector:
    """The inverse of `from_int32`, for whole numbers that fit."""
    return Vector(emit().bitcast(emit().fptosi(vector.code, ir.VectorType(INT32, vector.lanes)), vector.code.type))


def add_int32(first: Vector, second: Vector) -> Vector:
    """The sum of the int32 that each lane's bits hold. It wraps round."""
    return _of_int32(emit().add, first, second)


def multiply_add_int32(factor: Vector, other: Vector, addend: Vector) -> Vector:
    return add_int32(_of_int32(emit().mul, factor, other), addend)


def _of_int32(instruction: Callable[..., Code], *operands: Vector) -> Vector:
    words = [emit().bitcast(each.code, ir.VectorType(INT32, each.lanes)) for each in operands]
    return Vector(emit().bitcast(instruction(*words), operands[0].code.type))


def transposed(rows: Sequence[Vector]) -> list[Vector]:
    """Transpose a square matrix that is given as one vector for each row."""
    codes, size = [row.code for row in rows], len(rows)
    distance = size // 2
    while distance:  # swap the off-diagonal blocks of this size
        for upper in (row for row in range(size) if not row & distance):
            pair = (codes[upper], codes[upper + distance])
            picks = [lane + size - distance if lane & distance else lane for lane in range(size)]
            codes[upper] = shuffle(pair[0], picks, pair[1])
            codes[upper + distance] = shuffle(pair[0], [pick + distance for pick in picks], pair[1])
        distance //= 2
    return [Vector(code) for code in codes]


def first_lanes(count: Number) -> Bool:
    """A mask that holds in the first `count` lanes."""
    lanes = context().lanes
    limit = spread(emit().trunc(word(count), INT32), lanes)
    return Bool(emit().icmp_signed("<", ir.VectorType(INT32, lanes)(list(range(lanes))), limit))


def lane_where(condition: Bool, is_last: Bool) -> Int:
    """The first lane in which the condition holds, or the last. It is -1 if there is none."""
    bits = emit().zext(emit().bitcast(condition.code, ir.IntType(condition.code.type.count)), WORD)
    first, last = Int(emit().cttz(bits, NO.code)), 63 - Int(emit().ctlz(bits, NO.code))
    return select(is_last | Int(bits).equals(0), last, first)


def spread(scalar: Code, lanes: int) -> Code:
    """Broadcast an LLVM scalar to a vector."""
    one = emit().insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, INT32(0))
    return shuffle(one, [0] * lanes)


def shuffle(vector: Code, picks: Sequence[int], second: Code = None) -> Code:
    mask = ir.VectorType(INT32, len(picks))(list(picks))
    return emit().shuffle_vector(vector, vector if second is None else second, mask)
