"""One step of a recurrence, as a list of terms. It holds no size and no parameter, so it serves every call alike.

A term stands for one row of numbers for each sequence of the batch. Its `width` is a place in a table of widths that
comes with the call, and `ONE` is that of a single number, which broadcasts.

| `op` | Operands | `index` | Value |
| --- | --- | --- | --- |
| State | | which | the state that enters the step |
| Input | | which | this step's slice of a sequence |
| Vector | | which | a parameter that all rows and steps share |
| Number | | its value | a literal |
| Saved | | a term of the forward step | what the forward pass kept of that term |
| Product | a | a matrix and a gate | a @ that gate's columns of the matrix |
| Transposed | one for each gate | a matrix | the operands side by side, @ the transposed matrix |
| RowSum, RowMax | v | | one number for each row |
| Spread | v | | one number, repeated to the term's width |
| Switch | a code, then others | a Step for each code | the output of that Step, whose inputs are the others |
| Fma | a, b, c | | a * b + c |
| Expm1 | v | | exp(v) - 1 |
| Limit | v, k | | v limited to [-k, k], or v if k is NaN. On the bound it passes no gradient |
| Through | v, w | | w, whose gradient goes to v |

Any other is a step of the op Elementwise.
"""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import attrs

ONE = 0

LEAVES = frozenset(["State", "Input", "Vector", "Number", "Saved"])
PRODUCTS = frozenset(["Product", "Transposed"])
REDUCTIONS = frozenset(["RowSum", "RowMax"])


class Term(NamedTuple):
    op: str
    operands: tuple[int, ...]
    """Places of earlier terms."""
    width: int
    index: Any = None


class Product(NamedTuple):
    """All that a step computes from one matrix: a term for each gate, of one width."""

    operands: tuple[int, ...]
    gates: tuple[int, ...]


class Outer(NamedTuple):
    """A step's share of the gradient of a matrix: aᵀ @ the deltas side by side."""

    matrix: int
    a: int
    deltas: tuple[int, ...]


@attrs.frozen(kw_only=True, cache_hash=True, repr=False)
class Step:
    terms: tuple[Term, ...]
    states: tuple[int, ...] = ()
    """The term that each state becomes."""
    outputs: tuple[int, ...] = ()
    inputs: tuple[int, ...] = ()
    """The width of each."""
    vectors: tuple[int, ...] = ()
    """The width of each."""
    names: tuple[tuple[str | int, int], ...] = ()
    """Terms that a backward op may be handed. The backward step reads these as saved, and never recomputes them."""

    vector_gradients: tuple[tuple[int, int], ...] = ()
    """In a backward step: a vector, and the term whose sum over rows and steps is its gradient."""
    matrix_gradients: tuple[Outer, ...] = ()

    @property
    def products(self) -> dict[int, Product]:
        """By the number of the matrix."""
        return _products(self)

    def ancestors(self, roots: Iterable[int]) -> set[int]:
        return ancestors(self.terms, roots)

    def descendants(self, roots: Iterable[int]) -> set[int]:
        """These terms, and all that are computed from them."""
        found = set(roots)
        for at, term in enumerate(self.terms):
            if not found.isdisjoint(term.operands):
                found.add(at)
        return found

    def having(self, *ops: str) -> list[int]:
        return [at for at, term in enumerate(self.terms) if term.op in ops]

    def handed(self, name: str | int) -> tuple[int, int | None]:
        """The term of this name and, if a state becomes it, the term that it is in the next step."""
        term = dict(self.names)[name]
        return term, next((at for at in self.having("State") if self.states[self.terms[at].index] == term), None)

    def __repr__(self) -> str:
        digest = hashlib.sha256(repr(attrs.astuple(self, recurse=False)).encode()).hexdigest()
        return f"<step {digest[:16]} of {len(self.terms)} terms>"


def ancestors(terms: Iterable[Term], roots: Iterable[int]) -> set[int]:
    """These terms, and all that they are computed from."""
    found = set(roots)
    for at, term in reversed(list(enumerate(terms))):
        if at in found:
            found.update(term.operands)
    return found


@functools.lru_cache(maxsize=256)
def _products(step: Step) -> dict[int, Product]:
    found: dict[int, Product] = {}
    for at in step.having(*PRODUCTS):
        op, operands, _, index = step.terms[at]
        matrix = index[0] if op == "Product" else index
        found[matrix] = Product(operands, (*found[matrix].gates, at) if matrix in found else (at,))
    return found
