"""Dividing the terms of a step among phases. A phase is some products, and then one loop over rows and vectors.

A product that no state reaches is done before the time loop, and one that reaches no state after it, each for a chunk
of steps at once. Within those three sections, a product or a row reduction needs whole rows, and so starts a new level.
A slow function of another's result starts a new part of its level, since the CPU overlaps short chains of arithmetic
better than one long one. Every other term is computed in the first phase that uses it.
"""

import enum
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from nd.ops.cells.step import LEAVES, ONE, PRODUCTS, REDUCTIONS, Step
from nd.ops.tensor.fused import SLOW_STEPS

_SLOW = SLOW_STEPS | {"Switch", "Expm1"}


class Section(enum.IntEnum):
    BEFORE = 0
    LOOP = 1
    AFTER = 2


class Phase(NamedTuple):
    """Phases run in the order in which they compare."""

    section: Section
    level: int
    width: int
    part: int = 0
    """The loops of a level's parts follow one another over each tile, with no product and no waiting between them."""

    @property
    def whole(self) -> "Phase":
        return self._replace(part=0)


class Phases:
    """The phases of a step, given the terms that it must keep for the backward pass."""

    def __init__(self, step: Step, kept: Collection[int], has_history: bool) -> None:
        self.step, terms = step, step.terms
        self.entering = {terms[at].index: at for at in step.having("State")}
        self._earliest = self._earliest_phases()
        self.uses: dict[int, set[Phase]] = defaultdict(set)
        """The phases whose loops need each term."""
        self.places: dict[int, Phase] = {}
        """Where a term is computed, or stored if each phase that needs it computes it again."""

        self.products = {matrix: self._earliest[each.gates[0]] for matrix, each in step.products.items()}
        self.reductions = {at: self._earliest[terms[at].operands[0]] for at in step.having(*REDUCTIONS)}
        """The phase whose loop adds each up."""
        self.state_stores = [self._in_loop(at) for at in step.states]
        self.operands = {at for each in step.products.values() for at in each.operands}
        self.has_history = [
            has_history and (at in step.outputs or self.entering.get(state) in self.operands)
            for state, at in enumerate(step.states)
        ]
        """Whether each step of a chunk puts the state in rows of its own. Otherwise it changes in place."""
        self._place_terms(kept)
        self._store_states_last()

    def is_inline(self, at: int) -> bool:
        """Whether every phase that needs the term computes it: it is one number for a row."""
        op, _, width, _ = self.step.terms[at]
        return op in ("Number", "Spread") or (width == ONE and not self.is_loaded(at))

    def is_loaded(self, at: int) -> bool:
        """Whether no loop computes the term as it goes."""
        op = self.step.terms[at].op
        return op != "Number" and op in LEAVES | PRODUCTS | REDUCTIONS

    def is_read_directly(self, at: int, section: Section) -> bool:
        """Whether the matrix kernel can read the term where it lies."""
        op, _, _, index = self.step.terms[at]
        if op in PRODUCTS:
            return op == "Transposed" or len(self.step.products[index[0]].gates) == 1
        return self.is_loaded(at) and (op != "State" or section is Section.LOOP)

    def _earliest_phases(self) -> list[Phase]:
        step = self.step
        stateful, feeding = step.descendants(self.entering.values()), step.ancestors(step.states)
        off_path = [gates for _, gates in step.products.values() if gates[0] in stateful and feeding.isdisjoint(gates)]
        late = step.descendants([gate for gates in off_path for gate in gates])
        found: list[Phase] = []
        depths: list[int] = []  # how many slow functions in a row lead to each term, within its level
        for at, (op, operands, width, _) in enumerate(step.terms):
            section = Section.AFTER if at in late else Section.LOOP if at in stateful else Section.BEFORE
            levels = [
                found[each].level + (op in PRODUCTS and not (op == "Product" and self._is_given(each)))
                for each in operands
                if found[each].section == section
            ]
            phase = Phase(section, max(levels, default=0) + (op in REDUCTIONS), width)
            chained = [depths[each] for each in operands if found[each].whole == phase and op not in PRODUCTS]
            depths.append(0 if width == ONE else max(chained, default=0) + (op in _SLOW))
            found.append(phase._replace(part=max(depths[-1] - 1, 0)))
        return found

    def _is_given(self, at: int) -> bool:
        return self.is_loaded(at) and self.step.terms[at].op in LEAVES

    def _in_loop(self, at: int) -> Phase:
        earliest = self._earliest[at]
        return earliest if earliest.section is Section.LOOP else Phase(Section.LOOP, 0, earliest.width)

    def _need(self, at: int, phase: Phase) -> None:
        waiting = [at]
        while waiting:
            if phase not in self.uses[at := waiting.pop()]:
                self.uses[at].add(phase)
                waiting += self.step.terms[at].operands if self.is_inline(at) else ()

    def _place_terms(self, kept: Collection[int]) -> None:
        step = self.step
        for at, phase in zip(step.states, self.state_stores, strict=True):
            self._need(at, phase)
        for at, phase in self.reductions.items():
            self._need(step.terms[at].operands[0], phase)
        urgent = set()
        for matrix, (operands, (gate, *_)) in step.products.items():
            is_group, section = step.terms[gate].op == "Transposed", self.products[matrix].section
            urgent |= {at for at in operands if is_group or not self.is_read_directly(at, section)}
        read_later = [*step.outputs, *(outer.a for outer in step.matrix_gradients)]
        wanted = {at for at in read_later if not self.is_read_directly(at, Section.AFTER)}
        wanted |= {at for outer in step.matrix_gradients for at in outer.deltas}
        wanted |= {at for _, at in step.vector_gradients} | {*kept}
        for at in reversed(range(len(step.terms))):  # so that all uses of a term are known
            term, earliest = step.terms[at], self._earliest[at]
            own = [phase for phase in self.uses[at] if phase.width == term.width]
            if not (self.is_inline(at) or self.is_loaded(at)):
                phase = min(own, default=earliest)
                stays = earliest.section is Section.LOOP and phase.section is Section.AFTER
                self.places[at] = phase = earliest if at in urgent or stays else phase
                for operand in term.operands:
                    self._need(operand, phase)
            elif term.op == "State" and at not in urgent:
                if at in wanted or any(phase.section is Section.AFTER for phase in self.uses[at]):
                    self.places[at] = min([*own, self.state_stores[term.index]])
            elif at in urgent or at in wanted:
                self.places[at] = earliest
            if at in self.places:
                self._need(at, self.places[at])

    def _store_states_last(self) -> None:
        """A state that changes in place must wait for its last reader, which may be the store of another state."""
        is_settled = False
        while not is_settled:
            is_settled = True
            for state, at in self.entering.items():
                reads = [phase for phase in self.uses[at] if phase.section is Section.LOOP]
                store = self.state_stores[state]
                if not self.has_history[state] and (last := max(reads, default=store)) > store:
                    next_own = Phase(Section.LOOP, last.level + (last.width > store.width), store.width)
                    self.state_stores[state] = later = last if last.width == store.width else next_own
                    self._need(self.step.states[state], later)
                    is_settled = False
