"""Sizes that behave as ints while a plan is made, and are computed anew on each run of it.

A `SymInt` has the value of the call at hand, its hint, and remembers how it follows from the inputs. Code that is
written for ints runs on it unchanged. Wherever that code branches on one, the outcome is recorded as a guard, and
wherever it needs a real int, the value is. So what it did is right for every call whose sizes meet the guards.
"""

from __future__ import annotations

import enum
import math
import numbers
import operator
from collections.abc import Callable
from typing import Any


class Operation(enum.IntEnum):
    """How a SymInt follows from its two operands."""

    ADD = 0
    SUBTRACT = enum.auto()
    MULTIPLY = enum.auto()
    FLOOR_DIVIDE = enum.auto()
    MINIMUM = enum.auto()
    MAXIMUM = enum.auto()
    LESS = enum.auto()
    EQUAL = enum.auto()
    COUNT = enum.auto()
    """The number of inputs."""
    # These read an input of the call, whose position is the first operand.
    RANK = enum.auto()
    DTYPE = enum.auto()
    SIZE = enum.auto()
    STRIDE = enum.auto()
    ITEM = enum.auto()
    ADDRESS = enum.auto()
    IS_WRITABLE = enum.auto()
    # A word that the executor fills, such as the address of the arena.
    GIVEN = enum.auto()


ARITHMETIC: dict[Operation, Callable[[int, int], int]] = {
    Operation.ADD: operator.add,
    Operation.SUBTRACT: operator.sub,
    Operation.MULTIPLY: operator.mul,
    Operation.FLOOR_DIVIDE: operator.floordiv,
    Operation.MINIMUM: min,
    Operation.MAXIMUM: max,
    Operation.LESS: lambda a, b: int(a < b),
    Operation.EQUAL: lambda a, b: int(a == b),
}
_ADD, _SUBTRACT, _MULTIPLY, _FLOOR_DIVIDE, _MINIMUM, _MAXIMUM, _LESS, _EQUAL = ARITHMETIC

_LARGEST = 2**62
"""A plan computes in 64 bits. Arithmetic on anything larger is done now, on the hints."""


class Guards:
    """The SymInts of one plan, and the value that some of them must have for the plan to be right."""

    def __init__(self) -> None:
        self.expected: list[SymInt] = []
        """Each must equal its hint. In the order of checking, since a later one may rely on an earlier."""
        self.is_closed = False
        self._known: dict[tuple[Any, ...], SymInt] = {}

    def close(self) -> None:
        """Call this when the plan is finished. A decision that is made later would have no guard."""
        self.is_closed = True
        self._known.clear()

    def symbol(self, operation: Operation, left: Any, right: Any, hint: int, low: float = -math.inf) -> Any:
        """The one SymInt for this operation on these operands."""
        key = (
            operation,
            (id(left),) if type(left) is SymInt else left,
            (id(right),) if type(right) is SymInt else right,
        )
        found = self._known.get(key)
        if found is None:
            found = self._known[key] = SymInt(self, operation, left, right, hint, low)
        return found


class SymInt:
    """An int of the call at hand, with the formula that gives it in any other. `isinstance` takes it for an int."""

    __slots__ = ("guards", "hint", "is_pinned", "left", "low", "operation", "right")
    __array_ufunc__ = None  # so that NumPy's numbers leave the arithmetic to us

    def __init__(self, guards: Guards, operation: Operation, left: Any, right: Any, hint: int, low: float) -> None:
        self.guards, self.operation, self.left, self.right = guards, operation, left, right
        self.hint, self.low, self.is_pinned = hint, low, False

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # A real subclass would let C code read the hint without a guard.
        return int

    def pin(self) -> int:
        """The hint, which a call must then match."""
        if not self.is_pinned:
            if self.guards.is_closed:
                raise RuntimeError("a size was read after its plan was finished; it may differ in this call")
            self.is_pinned = True
            self.guards.expected.append(self)
        return self.hint

    __index__ = __int__ = __floor__ = __ceil__ = __trunc__ = pin

    def __hash__(self) -> int:
        return hash(self.pin())

    def __bool__(self) -> bool:
        return not _decide(equal(self, 0))

    def __neg__(self) -> Any:
        return _multiply(self, -1)

    def __abs__(self) -> Any:
        return maximum(self, -self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not hasattr(int, name):
            raise AttributeError(name)
        return getattr(self.pin(), name)

    def __reduce_ex__(self, _: Any) -> tuple[Any, ...]:
        return int, (self.pin(),)

    def __repr__(self) -> str:
        return repr(self.hint)

    def __format__(self, form: str) -> str:
        return format(self.hint, form)


def hint(size: Any) -> Any:
    """The value in the call at hand, with no guard: for a choice in which every answer is right."""
    return size.hint if type(size) is SymInt else size


def pinned(size: Any) -> Any:
    """The value in the call at hand, with a guard."""
    return size.pin() if type(size) is SymInt else size


def is_symbolic(*sizes: Any) -> bool:
    return SymInt in map(type, sizes)


def minimum(a: Any, b: Any) -> Any:
    """`min`, with no guard."""
    if type(a) is type(b) is int:
        return a if a <= b else b
    return a if a is b or _is_at_most(a, b) else b if _is_at_most(b, a) else _apply(_MINIMUM, a, b, min)


def maximum(a: Any, b: Any) -> Any:
    """`max`, with no guard."""
    if type(a) is type(b) is int:
        return b if a <= b else a
    return b if a is b or _is_at_most(a, b) else a if _is_at_most(b, a) else _apply(_MAXIMUM, a, b, max)


def less(a: Any, b: Any) -> Any:
    """`a < b` as 0 or 1, with no guard."""
    if a is b or _is_at_most(b, a):
        return 0
    return 1 if type(a) is not SymInt and a < _low(b) else _apply(_LESS, a, b, _zero)


def equal(a: Any, b: Any) -> Any:
    """`a == b` as 0 or 1, with no guard."""
    if a is b or type(a) is type(b) is int:
        return int(a is b or a == b)
    is_below = (type(a) is not SymInt and a < _low(b)) or (type(b) is not SymInt and b < _low(a))
    return 0 if is_below else _apply(_EQUAL, a, b, _zero)


def select(condition: Any, yes: Any, no: Any) -> Any:
    """`yes` if the condition, which is 0 or 1, holds, and otherwise `no`. With no guard."""
    return no + condition * (yes - no) if type(condition) is SymInt else yes if condition else no


def surely(*conditions: Any) -> bool:
    """Whether all the conditions hold, with guards only if they do: for a shortcut that is never required."""
    return all(map(hint, conditions)) and all(conditions)


def settled(size: Any) -> Any:
    """A plain int if the guards so far leave the size just one value, and otherwise the size as it is."""
    pending, seen = [size], set()
    while pending:
        part = pending.pop()
        if type(part) is SymInt and not part.is_pinned and id(part) not in seen:
            if part.operation not in ARITHMETIC:
                return size
            seen.add(id(part))
            pending += (part.left, part.right)
    return hint(size)


def _decide(condition: Any) -> bool:
    return bool(condition.pin() if type(condition) is SymInt else condition)


def _low(size: Any) -> Any:
    return size.low if type(size) is SymInt else size


def _zero(*_: float) -> int:
    return 0


def _is_at_most(a: Any, b: Any) -> bool:
    return type(a) is not SymInt and bool(a <= _low(b))


def _apply(operation: Operation, a: Any, b: Any, low: Callable[[Any, Any], float] | None = None) -> Any:
    """`low` gives a lower bound of the result from those of the operands."""
    first, second = hint(a), hint(b)
    value = ARITHMETIC[operation](first, second)
    symbolic = a if type(a) is SymInt and not a.is_pinned else b
    if type(symbolic) is not SymInt or symbolic.is_pinned:
        return value
    if max(abs(first), abs(second), abs(value)) > _LARGEST:
        if operation < _MINIMUM:
            return ARITHMETIC[operation](int(a), int(b))
        if not -(2**63) <= min(first, second) <= max(first, second) < 2**63:  # then no size can change the outcome
            return value if operation in (_LESS, _EQUAL) else a if value == first else b
    return symbolic.guards.symbol(operation, a, b, value, low(_low(a), _low(b)) if low else -math.inf)


def _split(size: Any, operation: Operation, neutral: int) -> tuple[Any, int]:
    """`size` as something plus, or times, a number."""
    has_number = size.operation is operation and type(size.right) is int and not size.is_pinned
    return (size.left, size.right) if has_number else (size, neutral)


def _add(a: Any, b: Any) -> Any:
    if type(a) is not SymInt:
        a, b = b, a
    if type(b) is not SymInt:
        a, number = _split(a, _ADD, 0)
        if not (b := b + number):
            return a
    return _apply(_ADD, a, b, operator.add)


def _subtract(a: Any, b: Any) -> Any:
    return 0 if a is b else _apply(_SUBTRACT, a, b) if type(b) is SymInt else _add(a, -b)


def _multiply(a: Any, b: Any) -> Any:
    """Numbers are gathered on the right, so that one product written in two ways is mostly one SymInt."""
    (a, first), (b, second) = (_split(x, _MULTIPLY, 1) if type(x) is SymInt else (None, x) for x in (a, b))
    a, b = (a, b) if id(a) < id(b) else (b, a)
    product = b if a is None else a if b is None else _apply(_MULTIPLY, a, b, _low_product)
    number = first * second
    return 0 if not number else product if number == 1 else _apply(_MULTIPLY, product, number, _low_product)


def _low_product(a: float, b: float) -> float:
    return a * b if min(a, b) >= 0 else -math.inf


def _floor_divide(a: Any, b: Any) -> Any:
    if type(b) is SymInt:
        return _apply(_FLOOR_DIVIDE, a, b, lambda a, b: 0 if min(a, b) >= 0 else -math.inf) if b else a // 0
    factor, number = _split(a, _MULTIPLY, 1)
    if number % b == 0:
        return factor * (number // b)
    return _apply(_FLOOR_DIVIDE, a, b, lambda a, b: a // b if b > 0 and a > -math.inf else -math.inf)


def _remainder(a: Any, b: Any) -> Any:
    return a - a // b * b


def _method(name: str, symbolic: Callable[[Any, Any], Any] | None, is_reflected: bool = False) -> Any:
    """An operator of int. It stays symbolic between whole numbers if it can, and otherwise pins its operands."""
    concrete: Any = divmod if name == "divmod" else getattr(operator, f"__{name}__")

    def method(self: SymInt, other: Any) -> Any:
        if type(other) not in (SymInt, int):
            if name in ("eq", "ne") and not isinstance(other, numbers.Number) and not hasattr(other, "dtype"):
                return NotImplemented
            other = int(other) if isinstance(other, numbers.Integral) else other
        operands = (other, self) if is_reflected else (self, other)
        if symbolic and type(other) in (SymInt, int):
            return symbolic(*operands)
        return concrete(*map(pinned, operands))

    return method


for _name, _symbolic in {
    "add": _add,
    "sub": _subtract,
    "mul": _multiply,
    "floordiv": _floor_divide,
    "mod": _remainder,
    "divmod": lambda a, b: (a // b, a % b),
    **dict.fromkeys(["truediv", "pow", "and", "or", "xor", "lshift", "rshift"]),
}.items():
    setattr(SymInt, f"__{_name}__", _method(_name, _symbolic))
    setattr(SymInt, f"__r{_name}__", _method(_name, _symbolic, is_reflected=True))

for _name, _symbolic in {
    "lt": lambda a, b: _decide(less(a, b)),
    "gt": lambda a, b: _decide(less(b, a)),
    "le": lambda a, b: not _decide(less(b, a)),
    "ge": lambda a, b: not _decide(less(a, b)),
    "eq": lambda a, b: _decide(equal(a, b)),
    "ne": lambda a, b: not _decide(equal(a, b)),
}.items():
    setattr(SymInt, f"__{_name}__", _method(_name, _symbolic))
