"""The loop of one phase: over rows and then vectors, computing every term that is placed there in registers."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from nd.ops.cells.step import ONE, Term

from ...language import (
    CACHE_LINE,
    TARGET,
    Area,
    Int,
    Matrix,
    Variable,
    Vector,
    cases,
    each,
    fma,
    functions,
    splat,
    where,
)
from ...language.operations import OPERATIONS
from ...language.vectors import first_lanes
from ..program import Extent, Home, Layout, Phase, Section
from .weights import Columns

_ROWS_AHEAD = 3
"""How many rows ahead to prefetch. In a large batch they have left the cache, and the CPU cannot foresee them."""

_OPERATIONS: dict[str, Callable[..., Vector]] = OPERATIONS | {
    "Fma": fma,
    "Expm1": functions.expm1,
    "Limit": Vector.clip,
    "Through": lambda _, w: w,
    "Spread": lambda v: v,
}


class _Reduction(NamedTuple):
    start: float
    combine: Callable[[Vector, Vector], Vector]


_REDUCTIONS = {"RowSum": _Reduction(0.0, Vector.__add__), "RowMax": _Reduction(-math.inf, Vector.maximum)}


class Sources(NamedTuple):
    """How a phase finds its values, for the rows that it is about to go through."""

    term: Callable[[int], Columns]
    home: Callable[[Home], Matrix]
    vector_gradient: Callable[[int], Matrix]


class Stage:
    def __init__(self, layout: Layout, phase: Phase) -> None:
        self._layout, self._phase, self._terms = layout, phase, layout.step.terms
        step, phases = layout.step, layout.phases
        self._needed = [at for at in range(len(step.terms)) if phase in phases.uses[at]]
        placed = [at for at in self._needed if phases.places.get(at) == phase]
        self._computed = {at for at in placed if not phases.is_loaded(at)} | set(filter(phases.is_inline, self._needed))
        self._stores = {at: layout.stores[at] for at in placed if at in layout.stores and at not in phases.reductions}
        self._sums = [(vector, at) for vector, at in step.vector_gradients if at in placed]
        self._reductions = [at for at, own in phases.reductions.items() if own == phase]
        stores = zip(step.states, layout.states, phases.state_stores, strict=True)
        self._states = [(at, home) for at, home, own in stores if own == phase]

    def emit(self, area: Area, sources: Sources, gates: Mapping[int, Columns] | None = None) -> None:
        """`gates` has the products that are not where `sources` would find them."""
        if not self._needed:
            return
        loaded = {at: (gates or {}).get(at) or sources.term(at) for at in self._needed if at not in self._computed}
        stored = [home for at in (*self._stores, *self._reductions) for home in self._layout.stores[at]]
        homes = {home: sources.home(home) for home in (*stored, *(home for _, home in self._states))}
        sums = [(sources.vector_gradient(vector), at) for vector, at in self._sums]
        for row in each(0, area.rows):
            numbers = {at: each_one.at(row, 0).broadcast() for at, each_one in loaded.items() if self._is_number(at)}
            for at in filter(self._is_number, sorted(self._computed)):
                numbers[at] = _value(self._terms[at], numbers.__getitem__)
            totals = {at: Variable(splat(_REDUCTIONS[self._terms[at].op].start)) for at in self._reductions}
            for unit in area.columns():
                value = self._compute(dict(numbers), loaded, homes, row, unit)
                for total, at in sums:
                    total[0, unit] += value(at)
                for at, running in totals.items():
                    start, combine = _REDUCTIONS[self._terms[at].op]
                    lanes = where(first_lanes(area.stop - unit), value(self._terms[at].operands[0]), start)
                    running.value = combine(running.value, lanes)
                for vector, home in [(value(at), home) for at, home in self._states]:  # all are read before any changes
                    homes[home][row, unit] = vector
            for at, running in totals.items():
                folded = running.value.fold(_REDUCTIONS[self._terms[at].op].combine)
                for home in self._layout.stores[at]:
                    homes[home][row, 0] = folded

    def _compute(
        self, known: dict[int, Vector], loaded: Mapping[int, Columns], homes: Mapping[Home, Matrix], row: Int, unit: Int
    ) -> Callable[[int], Vector]:
        """Emit the terms of one vector and their stores, and return what gives the value of any."""

        def value(at: int) -> Vector:
            if at not in known:
                if self._is_far(at):
                    loaded[at].at(row + _ROWS_AHEAD, unit).prefetch()
                known[at] = loaded[at].at(row, unit).load()
            return known[at]

        for at in self._needed:
            if at in self._computed and at not in known:
                known[at] = _value(self._terms[at], value)
            for home in self._stores.get(at, ()):
                if self._layout.buffers[home.buffer].extent is Extent.TAPE:
                    homes[home].at(row + _ROWS_AHEAD, unit).prefetch()
                homes[home][row, unit] = value(at)
        return value

    def _is_number(self, at: int) -> bool:
        return self._terms[at].width == ONE

    def _is_far(self, at: int) -> bool:
        """Whether the term is a gate of a whole chunk's product, and the first of those that share a cache line."""
        op, _, _, index = self._terms[at]
        if op != "Product" or self._layout.phases.products[index[0]].section is not Section.BEFORE:
            return False
        return self._phase.section is Section.LOOP and index[1] * TARGET.vector_bytes % CACHE_LINE == 0


def _value(term: Term, operand: Callable[[int], Vector]) -> Vector:
    if term.op == "Number":
        return splat(term.index)
    operands = [*map(operand, term.operands)]
    if term.op != "Switch":
        return _OPERATIONS[term.op](*operands)
    result = Variable(splat(0.0))
    for branch in cases(operands[0].first_as_int(), term.index):
        result.value = _values(branch.terms, operands[1:])[branch.outputs[0]]
    return result.value


def _values(terms: Sequence[Term], inputs: Sequence[Vector]) -> list[Vector]:
    values: list[Vector] = []
    for term in terms:
        values.append(inputs[term.index] if term.op == "Input" else _value(term, values.__getitem__))
    return values
