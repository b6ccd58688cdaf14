"""Writing the terms of a step with Python's operators and with elementwise ops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeAlias

from nd._core.declaration import Op
from nd._core.results import sole_output
from nd._core.traced import Traced
from nd.call import result_type
from nd.errors import UnsupportedError

from ..tensor.fused import COMPOSITES, LAST, STEPS
from .step import ONE, Term, ancestors

Operand: TypeAlias = "Row | float"


class Writer:
    """The terms so far, of which equal ones are one. Until they are numbered, a width is any label but `ONE`."""

    def __init__(self) -> None:
        self.terms: list[Term] = []
        self._places: dict[Term, int] = {}

    def term(self, op: str, operands: Iterable[Row], width: Any, index: Any = None) -> Row:
        term = Term(op, tuple([each.place for each in operands]), width, index)
        if term not in self._places:
            self._places[term] = len(self.terms)
            self.terms.append(term)
        return Row(self, self._places[term])

    def leaf(self, op: str, index: Hashable, width: Any) -> Row:
        return self.term(op, (), width, index)

    def row(self, value: Any) -> Row:
        value = sole_output(value)
        return value if isinstance(value, Row) else self.leaf("Number", float(value), ONE)

    def apply(self, op: str, *operands: Any, index: Any = None) -> Row:
        """An elementwise term. Multiply-adds are fused here, so that every kernel of a step rounds alike."""
        rows = [*map(self.row, operands)]
        if op == "Add":
            for product, other in (rows, rows[::-1]):
                if product.term.op == "Mul":
                    return self.apply("Fma", *product.operands, other)
        if op == "Sub" and rows[0].term.op == "Number" and rows[1].term.op == "Mul":
            a, b = rows[1].operands
            return self.apply("Fma", -a, b, rows[0])
        return self.term(op, rows, next((each.width for each in rows if each.width != ONE), ONE), index)

    def pruned(self, roots: Iterable[Row]) -> tuple[list[Term], dict[int, int]]:
        """The terms that these need, and the new place of each."""
        kept = sorted(ancestors(self.terms, [root.place for root in roots]))
        places = {old: new for new, old in enumerate(kept)}
        terms = [self.terms[old] for old in kept]
        return [term._replace(operands=tuple([places[each] for each in term.operands])) for term in terms], places


def _operator(op: str, reflected: bool = False) -> Callable[[Row, Any], Row]:
    return lambda self, other: self.writer.apply(op, *((other, self) if reflected else (self, other)))


class Row(Traced):
    """A term that is being written. A truth value is 1 or 0."""

    __array_ufunc__ = None

    def __init__(self, writer: Writer, place: int) -> None:
        self.writer, self.place, self.term = writer, place, writer.terms[place]
        self.width: Any = self.term.width

    @property
    def operands(self) -> list[Row]:
        return [Row(self.writer, place) for place in self.term.operands]

    __add__, __radd__ = _operator("Add"), _operator("Add", reflected=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", reflected=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", reflected=True)
    __lt__, __gt__ = _operator("Less"), _operator("Less", reflected=True)
    __le__, __ge__ = _operator("LessOrEqual"), _operator("LessOrEqual", reflected=True)
    __eq__ = _operator("Equal")  # type: ignore[assignment]
    __and__, __or__ = _operator("Mul"), _operator("Max")
    __hash__ = Traced.__hash__

    def __ne__(self, other: object) -> Row:  # type: ignore[override]
        return ~(self == other)

    def __invert__(self) -> Row:
        return self.through("Equal", 0.0)

    def __neg__(self) -> Row:
        return self.through("Neg")

    def through(self, op: str, *others: Operand) -> Row:
        """The elementwise term whose first operand is this."""
        return self.writer.apply(op, self, *others)

    def where(self, yes: Operand, no: Operand) -> Row:
        return self.through("Where", yes, no)

    def reduced(self, op: str = "RowSum") -> Row:
        return self if self.width == ONE else self.writer.term(op, [self], ONE)

    def spread(self, width: Any) -> Row:
        return self if self.width == width else self.writer.term("Spread", [self], width)

    def detached(self) -> Row:
        """The same value, through which no gradient passes."""
        return self.writer.apply("Through", 0.0, self)

    def record(self, op: Op, inputs: Sequence[Any], outputs: tuple[str, ...] | None, platform: str | None) -> Any:
        rows = [None if each is None else self.writer.row(each) for each in inputs]
        return tuple.__new__(result_type(op.name, ("output",)), [elementwise(op, rows, self.writer.row)])


def elementwise(op: Any, inputs: Sequence[Any], number: Callable[[float], Row]) -> Row:
    """A built-in elementwise op as terms. `number` makes the term for one of its attributes."""
    if op.name in _EXPANSIONS:
        return _EXPANSIONS[op.name](op, number, *inputs)
    steps = COMPOSITES[op.name](op) if op.name in COMPOSITES else [(op.name, *range(len(inputs)))]
    last: Any = None
    for name, *operands in steps:
        if name not in STEPS:
            raise UnsupportedError(f"{op.name} has no compiled form within a cell")
        rows = [number(each) if type(each) is float else last if each == LAST else inputs[each] for each in operands]
        last = _STEPS[name](*rows) if name in _STEPS else rows[0].through(name, *rows[1:])
    made: Row = last
    return made


def elu(v: Row, alpha: Row) -> Row:
    return (v < 0.0).where(alpha * v.through("Min", 0.0).through("Expm1"), v)


def hard_sigmoid(v: Row, alpha: Row, beta: Row) -> Row:
    return (alpha * v + beta).through("Clip", 0.0, 1.0)


def _fold(op: str) -> Callable[..., Row]:
    return lambda _, __, *rows: functools.reduce(lambda a, b: a.through(op, b), rows)


def _clip(_: Op, __: object, v: Row, low: Row | None = None, high: Row | None = None) -> Row:
    return v.through("Clip", low or -float("inf"), high or float("inf"))


def _atan(_: Op, __: object, v: Row) -> Row:
    """Three halvings of the angle leave a tangent below 0.2, for which 11 terms of the series suffice in float64."""
    t = v.through("Clip", -1e18, 1e18)  # whose square fits float32
    for _halving in range(3):
        t = t / (1.0 + (t * t + 1.0).through("Sqrt"))
    series: Any = 0.0
    for k in reversed(range(11)):
        series = t * t * series + 8 * (-1) ** k / (2 * k + 1)
    return (v * (1.0 / (v * v + 1.0)).detached()).through("Through", t * series)


_STEPS: dict[str, Callable[..., Row]] = {"Elu": elu, "HardSigmoid": hard_sigmoid}
"""The steps of Elementwise whose operands are attributes of an op, and so are not in its gradient rule."""

_EXPANSIONS: dict[str, Callable[..., Row]] = {
    "Sum": _fold("Add"),
    "Max": _fold("Max"),
    "Min": _fold("Min"),
    "Mean": lambda op, number, *rows: _fold("Add")(op, number, *rows) / float(len(rows)),
    "Clip": _clip,
    "Not": lambda _, __, v: ~v,
    "And": lambda _, __, a, b: a & b,
    "Or": lambda _, __, a, b: a | b,
    "Xor": lambda _, __, a, b: a != b,
    "IsNaN": lambda _, __, v: v != v,
    "Sign": lambda _, __, v: (v == v).where((v > 0.0) - (v < 0.0), v),
    "CastLike": lambda _, __, v, like: v,
    "StopGradient": lambda _, __, v: v.detached(),
    "Celu": lambda op, number, v: elu(v / number(op.alpha), number(1.0)) * number(op.alpha),
    "Atan": _atan,
    "Cosh": lambda _, __, v: (v.through("Exp") + (-v).through("Exp")) * 0.5,
    "Sinh": lambda _, __, v: (v.through("Expm1") - (-v).through("Expm1")) * 0.5,
    "Tan": lambda _, __, v: v.through("Sin") / v.through("Cos"),
}

ELEMENTWISE = frozenset([*STEPS, *COMPOSITES, *_EXPANSIONS])
"""The ops that `elementwise` knows."""
