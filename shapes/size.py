"""Sizes: an int, or a polynomial over named sizes and floor divisions, kept in one canonical form."""

from __future__ import annotations

import itertools
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from numbers import Integral
from typing import NamedTuple, TypeAlias

from .errors import ShapeError


class _Quotient(NamedTuple):
    """A floor division that cannot be simplified, kept as one factor of a term."""

    numerator: Size
    denominator: Size

    def __str__(self) -> str:
        return f"{_operand(self.numerator)}//{_operand(self.denominator)}"


_Factor: TypeAlias = str | _Quotient
_Product: TypeAlias = tuple[_Factor, ...]


class Expr:
    """A size that is not yet a number. It prints as `2*H + 1`, and equals that text."""

    __slots__ = ("_text", "symbols", "terms")

    def __init__(self, terms: Mapping[_Product, int]) -> None:
        self.terms = dict(sorted(terms.items(), key=lambda term: (term[1] < 0, -len(term[0]), str(term[0]))))
        self.symbols = frozenset(name for product in terms for factor in product for name in _symbols_of(factor))
        """The names that this size depends on."""
        self._text = _show(self.terms)

    def is_linear_in(self, name: str) -> bool:
        """Whether this is `k * name` plus terms that are free of `name`."""
        return [product for product in self.terms if any(name in _symbols_of(f) for f in product)] == [(name,)]

    def __add__(self, other: Size) -> Size:
        if not isinstance(other, _OPERANDS):  # such as a traced value
            return NotImplemented
        return _collect([*self.terms.items(), *_terms(other).items()])

    def __mul__(self, other: Size) -> Size:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        return _collect((p + q, a * b) for p, a in self.terms.items() for q, b in _terms(other).items())

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return _divide_by_size(self, other) if isinstance(other, Expr) else _divide_by_number(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return _divide_by_size(other, self)

    def __mod__(self, other: Size) -> Size:
        return self - self // other * other

    def __rmod__(self, other: Size) -> Size:
        return other - other // self * self

    def __bool__(self) -> bool:
        if watcher := on_comparison.get():
            watcher(self, 0)
        return True

    def __eq__(self, other: object) -> bool:
        if (watcher := on_comparison.get()) and isinstance(other, int | Expr):
            watcher(self, other)
        return isinstance(other, Expr | str) and self._text == str(other)

    def __hash__(self) -> int:
        return hash(self._text)

    def __repr__(self) -> str:
        return self._text


Size: TypeAlias = int | Expr

on_comparison: ContextVar[Callable[[Expr, Size], None] | None] = ContextVar("nd.on_comparison", default=None)
"""Is told of each test of a named size, whose answer holds for the name and not for every number."""

_OPERANDS = (int, Expr, Integral)
_fresh_numbers = itertools.count(1)


def symbol(name: str) -> Expr:
    """The size called `name`. Any text is a name: it is never parsed."""
    return Expr({(name,): 1})


def fresh() -> Expr:
    """A size that only the data will tell, equal to no other."""
    return symbol(f"?{next(_fresh_numbers)}")


def substitute(size: Size, values: Mapping[str, Size]) -> Size:
    """Replace names by their values, all at once. Names without a value stay."""
    if isinstance(size, int):
        return size
    total: Size = 0
    for product, coefficient in size.terms.items():
        term: Size = coefficient
        for factor in product:
            if isinstance(factor, _Quotient):
                if (divisor := substitute(factor.denominator, values)) == 0:
                    raise ShapeError(f"a size is {size}, where {factor.denominator} is 0")
                term *= substitute(factor.numerator, values) // divisor
            else:
                term *= values[factor] if factor in values else symbol(factor)
        total += term
    return total


def provably_differ(first: Size, second: Size) -> bool:
    """Whether no whole, non-negative values of the names can make two sizes equal."""
    if isinstance(first, int) and isinstance(second, int):
        return first != second
    difference = first - second
    if isinstance(difference, int):
        return difference != 0
    varying = dict(difference.terms)
    constant = varying.pop((), 0)
    if constant % math.gcd(*varying.values()):
        return True
    return all(k * constant > 0 and _never_negative(product) for product, k in varying.items())


def provably_at_least(first: Size, second: Size) -> bool:
    """Whether `first >= second` for all whole, non-negative values of the names."""
    if isinstance(first, int) and isinstance(second, int):
        return first >= second
    return all(k >= 0 and _never_negative(product) for product, k in _terms(first - second).items())


def _never_negative(product: _Product) -> bool:
    operands = (size for factor in product if isinstance(factor, _Quotient) for size in factor)
    return all(k > 0 and _never_negative(inner) for size in operands for inner, k in _terms(size).items())


def _symbols_of(factor: _Factor) -> frozenset[str]:
    if isinstance(factor, str):
        return frozenset([factor])
    return frozenset(name for size in factor if isinstance(size, Expr) for name in size.symbols)


def _terms(size: Size) -> Mapping[_Product, int]:
    return size.terms if isinstance(size, Expr) else {(): operator.index(size)}


def _collect(terms: Iterable[tuple[_Product, int]]) -> Size:
    """The sum of these terms with like ones merged: an int if no name remains."""
    sums: Counter[_Product] = Counter()
    for product, coefficient in terms:
        sums[tuple(sorted(product, key=str))] += coefficient
    kept = {product: coefficient for product, coefficient in sums.items() if coefficient}
    return Expr(kept) if any(kept) else kept.get((), 0)


def _divide_by_number(size: Expr, divisor: int) -> Size:
    if divisor < 0:
        return -size // -divisor
    whole = _collect((p, k // divisor) for p, k in size.terms.items() if not p or k % divisor == 0)
    rest = size - whole * divisor
    if isinstance(rest, int):
        return whole
    common = math.gcd(divisor, *(k for product, k in rest.terms.items() if product))
    terms = {product: k // common for product, k in rest.terms.items()}
    divisor //= common
    match [(product, k) for product, k in terms.items() if product]:
        case [((_Quotient(numerator, int(inner)),), 1)]:  # (n//a + c)//d is (n + a*c)//(a*d)
            return whole + (numerator + inner * terms.get((), 0)) // (inner * divisor)
    return whole + Expr({(_Quotient(_collect(terms.items()), divisor),): 1})


def _divide_by_size(size: Size, divisor: Expr) -> Size:
    if size == 0:
        return 0
    lead, scale = next(iter(divisor.terms.items()))
    needed = Counter(lead)
    multiples = [(Counter(product), k) for product, k in _terms(size).items() if Counter(product) >= needed]
    guess = _collect((tuple((factors - needed).elements()), k) for factors, k in multiples)
    if guess * divisor == size * scale:
        return guess // scale
    return Expr({(_Quotient(size, divisor),): 1})


def _operand(part: Size | _Factor) -> str:
    text = str(part)
    return text if text.replace("?", "_").isidentifier() or text.isdigit() else f"({text})"


def _show(terms: Mapping[_Product, int]) -> str:
    match list(terms.items()):
        case [((factor,), 1)]:
            return str(factor)
    text = ""
    for product, coefficient in terms.items():
        bare = coefficient == 1 and len(product) == 1 and isinstance(product[0], _Quotient)
        parts = [str(factor) if bare else _operand(factor) for factor in product]
        if abs(coefficient) != 1 or not product:
            parts.insert(0, str(abs(coefficient)))
        sign = "-" if coefficient < 0 else "+"
        text += (f" {sign} " if text else sign.strip("+")) + "*".join(parts)
    return text
