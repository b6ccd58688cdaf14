"""Whole numbers and truth values that are known only at run time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar, overload

from llvmlite import ir

from .context import WORD, Code, emit


class Value:
    __slots__ = ("code",)

    def __init__(self, code: Code) -> None:
        self.code = code

    def __bool__(self) -> bool:
        raise TypeError("this is known only at run time: use `when`, `select` or `where`")


class Bool(Value):
    """One truth value, or one for each lane of a vector."""

    def __and__(self, other: Bool) -> Bool:
        return Bool(emit().and_(self.code, other.code))

    def __or__(self, other: Bool) -> Bool:
        return Bool(emit().or_(self.code, other.code))

    def __invert__(self) -> Bool:
        return Bool(emit().not_(self.code))


YES, NO = Bool(ir.IntType(1)(1)), Bool(ir.IntType(1)(0))


def _arithmetic(instruction: str, swapped: bool = False) -> Callable[[Int, Number], Int]:
    def operate(left: Int, right: Number) -> Int:
        operands = (left.code, word(right))
        return Int(getattr(emit(), instruction)(*(operands[::-1] if swapped else operands)))

    return operate


def _comparison(relation: str) -> Callable[[Int, Number], Bool]:
    return lambda left, right: Bool(emit().icmp_signed(relation, left.code, word(right)))


class Int(Value):
    """A signed 64-bit integer. Division is for operands that are not negative."""

    __add__ = __radd__ = _arithmetic("add")
    __sub__, __rsub__ = _arithmetic("sub"), _arithmetic("sub", swapped=True)
    __mul__ = __rmul__ = _arithmetic("mul")
    __floordiv__, __rfloordiv__ = _arithmetic("udiv"), _arithmetic("udiv", swapped=True)
    __mod__ = _arithmetic("urem")
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")
    equals = _comparison("==")

    @staticmethod
    def of(number: Number) -> Int:
        return Int(word(number))


Number: TypeAlias = Int | int


class Compound(Protocol):
    """A few values that travel together. Its constructor takes them in the order of `parts`."""

    @property
    def parts(self) -> Sequence[Value | Compound]: ...


Selected = TypeVar("Selected", bound=Value | Compound)


def word(number: Number) -> Code:
    return number.code if isinstance(number, Int) else WORD(int(number))


@overload
def select(condition: Bool, yes: Number, no: Number) -> Int: ...
@overload
def select(condition: Bool, yes: Selected, no: Selected) -> Selected: ...
def select(condition: Bool, yes: Any, no: Any) -> Any:
    """`yes if condition else no` at run time, without a branch."""
    if hasattr(yes, "parts"):
        return type(yes)(*(select(condition, *pair) for pair in zip(yes.parts, no.parts, strict=True)))
    yes, no = (option if isinstance(option, Value) else Int.of(option) for option in (yes, no))
    return type(yes)(emit().select(condition.code, yes.code, no.code))


def least(first: Number, second: Number) -> Int:
    return select(Int.of(first) < second, first, second)


def greatest(first: Number, second: Number) -> Int:
    return select(Int.of(first) > second, first, second)


def round_up(number: Int, multiple: Number) -> Int:
    return (number + multiple - 1) // multiple * multiple
