"""Where the value of each term waits between phases, and what the forward pass keeps for the backward one."""

import enum
import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import attrs

from nd.ops.cells.derivation import Backward
from nd.ops.cells.step import ONE, PRODUCTS, REDUCTIONS, Step

from .phases import Phase, Phases, Section


class Extent(enum.Enum):
    """Which rows a buffer has. Those of several steps lie step after step."""

    STEP = enum.auto()
    CHUNK = enum.auto()
    HISTORY = enum.auto()  # a state as it enters a chunk, and then after each of the chunk's steps
    TAPE = enum.auto()  # all steps


class Buffer(NamedTuple):
    extent: Extent
    blocks: list[int]
    """The width of each. They lie side by side, padded to whole vectors."""


class Home(NamedTuple):
    buffer: int
    block: int = 0


@attrs.frozen(cache_hash=True)
class Program:
    """All that decides a kernel."""

    step: Step
    tape: tuple[tuple[tuple[int, int], ...], ...] = ()
    """For each of the tape's buffers, the forward term and the width of each block."""
    is_backward: bool = False

    def __str__(self) -> str:
        return f"{'backward' if self.is_backward else 'saving' if self.tape else 'forward'} {self.step}"


@functools.lru_cache(maxsize=256)
def programs_for_training(step: Step, backward: Backward) -> tuple[Program, Program]:
    """The forward pass that fills a tape, and the backward pass that reads it."""
    multiplied = [backward.step.terms[outer.a] for outer in backward.step.matrix_gradients]
    apart = {term.index for term in multiplied if term.op == "Saved"}  # the matrix kernel is quicker on close rows
    groups = [[at] for at in sorted(apart)] + [sorted(set(backward.saved) - apart)]
    tape = tuple([tuple([(at, step.terms[at].width) for at in group]) for group in groups if group])
    return Program(step, tape), Program(backward.step, tape, is_backward=True)


class Layout:
    """The phases of a program, its buffers, and what each phase stores in them. The tape's buffers come first."""

    def __init__(self, program: Program) -> None:
        self.step = step = program.step
        self.buffers = [Buffer(Extent.TAPE, [width for _, width in group]) for group in program.tape]
        self.tape = {at: Home(n, k) for n, group in enumerate(program.tape) for k, (at, _) in enumerate(group)}
        """By the forward term."""
        kept = {} if program.is_backward else self.tape
        self.phases = phases = Phases(step, kept, has_history=not program.is_backward)
        self._shared: dict[Extent, int] = {}
        self.homes: dict[int, Home] = {}
        """Where each term is read. A state within the loop, and a gate of a product, are read elsewhere."""
        self.stores: dict[int, list[Home]] = defaultdict(list)
        """What the phase in which a term is placed fills with it."""

        self.inputs = {step.terms[at].index: self._own(at, Extent.CHUNK) for at in step.having("Input")}
        self.homes |= {at: self.inputs[step.terms[at].index] for at in step.having("Input")}
        self.homes |= {at: self.tape[step.terms[at].index] for at in step.having("Saved")}
        self.states = [
            self._own(at, Extent.HISTORY) if has_history else self._block(at, Extent.STEP)
            for at, has_history in zip(step.states, phases.has_history, strict=True)
        ]
        histories = {at: home for at, home in zip(step.states, self.states, strict=True) if self._is_history(home)}

        groups = [outer.deltas for outer in step.matrix_gradients]
        self.deltas = {group: self._group(group) for group in dict.fromkeys(groups)}
        for at, home in kept.items():
            self._store(at, home)
        self._read_later = {at for at in step.outputs if at not in histories} | {o.a for o in step.matrix_gradients}
        for matrix, (operands, _) in step.products.items():
            self._read_later.update(operands if phases.products[matrix].section is not Section.LOOP else ())
        for at, store, home in zip(step.states, phases.state_stores, self.states, strict=True):
            is_stored_at_once = phases.places.get(at) == store and not phases.is_loaded(at)
            if is_stored_at_once and (self._is_history(home) or self._extent([at], store) is Extent.STEP):
                self.homes[at] = home
        self.products = {matrix: self._product(gates) for matrix, (_, gates) in step.products.items()}
        for at in range(len(step.terms)):
            self._give_home(at)
        self.outputs = [histories.get(at) or self.homes.get(at) for at in step.outputs]
        """None for one that is a vector."""

    @functools.cached_property
    def order(self) -> dict[Phase, list[Phase]]:
        """The parts of each whole phase."""
        phases = self.phases
        sums = [phases.places[at] for _, at in self.step.vector_gradients]
        stores = [phases.places[at] for at in self.stores if at not in phases.reductions]
        parts = sorted({*phases.products.values(), *phases.reductions.values(), *phases.state_stores, *sums, *stores})
        return {whole: [*own] for whole, own in itertools.groupby(parts, lambda part: part.whole)}

    @functools.cached_property
    def needs_whole_rows(self) -> bool:
        return bool(self.phases.reductions)

    @functools.cached_property
    def spanned(self) -> int | None:
        """The matrix, if the time loop is one product with a state and then that state's next value, unit by unit."""
        phases = self.phases
        matrices = [matrix for matrix, phase in phases.products.items() if phase.section is Section.LOOP]
        if len(matrices) != 1 or sum(phase.section is Section.LOOP for phase in self.order) != 1:
            return None
        a = self.step.terms[self.step.products[matrices[0]].operands[0]]
        is_brief = self.buffers[self.products[matrices[0]]].extent is Extent.STEP
        is_state = a.op == "State" and a.width != ONE and phases.has_history[a.index]
        return matrices[0] if is_state and is_brief and not self.needs_whole_rows else None

    def readers(self, matrix: int) -> list[int] | None:
        """The outputs that need the product with this matrix, or None if something else does too."""
        step, reached = self.step, self.step.descendants(self.step.products[matrix].gates)
        others = [*step.states, *(at for _, at in step.vector_gradients), *(at for each in self.deltas for at in each)]
        return [k for k, at in enumerate(step.outputs) if at in reached] if reached.isdisjoint(others) else None

    def _is_history(self, home: Home) -> bool:
        return self.buffers[home.buffer].extent is Extent.HISTORY

    def _own(self, at: int, extent: Extent, blocks: int = 1) -> Home:
        """A buffer to itself, for what the matrix kernel reads or writes."""
        self.buffers.append(Buffer(extent, [self.step.terms[at].width] * blocks))
        return Home(len(self.buffers) - 1)

    def _block(self, at: int, extent: Extent) -> Home:
        if extent not in self._shared:
            self._shared[extent] = self._own(at, extent, blocks=0).buffer
        blocks = self.buffers[self._shared[extent]].blocks
        blocks.append(self.step.terms[at].width)
        return Home(self._shared[extent], len(blocks) - 1)

    def _store(self, at: int, home: Home) -> None:
        self.stores[at].append(home)
        if not self.phases.is_read_directly(at, Section.AFTER) or at in self.phases.reductions:
            self.homes.setdefault(at, home)

    def _group(self, deltas: Sequence[int]) -> int:
        buffer = self._own(deltas[0], Extent.CHUNK, len(deltas)).buffer
        for block, at in enumerate(deltas):
            self._store(at, Home(buffer, block))
        return buffer

    def _extent(self, terms: Sequence[int], made: Phase) -> Extent:
        sections = {made.section, *(phase.section for at in terms for phase in self.phases.uses[at])}
        return Extent.STEP if sections == {Section.LOOP} and self._read_later.isdisjoint(terms) else Extent.CHUNK

    def _product(self, gates: Sequence[int]) -> int:
        term = self.step.terms[gates[0]]
        made = self.phases.products[term.index if term.op == "Transposed" else term.index[0]]
        home = self._own(gates[0], self._extent(gates, made), len(gates))
        if len(gates) == 1:
            self.homes[gates[0]] = home
        return home.buffer

    def _give_home(self, at: int) -> None:
        phases, op = self.phases, self.step.terms[at].op
        made = phases.reductions.get(at) or phases.places.get(at)
        if at in self.homes or made is None or op == "Vector":
            return
        is_multiplied = at in self._read_later or (at in phases.operands and op != "State")
        if op == "State":
            is_loaded = any(phase.section is Section.AFTER for phase in phases.uses[at])
        else:
            is_loaded = op not in PRODUCTS and not phases.is_inline(at) and bool(phases.uses[at] - {made})
        if is_multiplied or is_loaded or op in REDUCTIONS:
            self._store(at, (self._own if is_multiplied else self._block)(at, self._extent([at], made)))


layout_of = functools.lru_cache(maxsize=256)(Layout)
