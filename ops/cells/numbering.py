"""From written terms to a Step: numbering its widths, its leaves and its matrices."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from .step import ONE, REDUCTIONS, Step, Term
from .writing import Row, Writer


class Block(NamedTuple):
    """The `index` of a Product while it is written: some columns of a matrix."""

    source: Hashable
    kind: Hashable = None
    """Blocks of one kind and width, by which one term is multiplied, become the gates of one matrix."""
    whole: Hashable = None
    """Blocks of one whole that are equally wide are taken to be so in every call."""


class Numbered(NamedTuple):
    """A Step, and what its numbers stand for: the label of each width, and the written index of each leaf."""

    step: Step
    widths: tuple[Any, ...]
    inputs: tuple[Any, ...]
    vectors: tuple[Any, ...]
    matrices: tuple[tuple[Block, ...], ...]


def numbered(
    writer: Writer, states: Sequence[Row], outputs: Sequence[Row], names: Mapping[Any, Row] | None = None
) -> Numbered:
    """`states` are the next values of the leaves State 0, State 1 and so on."""
    terms, places = writer.pruned([*states, *outputs])
    next_states = tuple([places[row.place] for row in states])
    classes, labels = _width_classes(terms, next_states)
    leaves: dict[str, list[int]] = {"Input": [], "Vector": []}
    matrices: dict[object, list[Block]] = {}
    made = []
    for at, (op, operands, _, index) in enumerate(terms):
        if op in leaves:
            index = len(leaves[op])
            leaves[op].append(at)
        elif op == "Product":
            gates = matrices.setdefault(key := (operands, classes[at], index.kind), [])
            gates.append(index)
            index = list(matrices).index(key), len(gates) - 1
        made.append(Term(op, operands, classes[at], index))
    inputs, vectors = leaves.values()
    step = Step(
        terms=tuple(made),
        states=next_states,
        outputs=tuple([places[row.place] for row in outputs]),
        inputs=tuple([classes[at] for at in inputs]),
        vectors=tuple([classes[at] for at in vectors]),
        names=tuple([(name, places[row.place]) for name, row in (names or {}).items() if row.place in places]),
    )
    written = (tuple([terms[at].index for at in each]) for each in (inputs, vectors))
    return Numbered(step, labels, next(written), next(written), tuple(map(tuple, matrices.values())))


def _width_classes(terms: Sequence[Term], states: Sequence[int]) -> tuple[list[int], tuple[Any, ...]]:
    """The width of each term as a number, and the label of each number.

    Terms share a number only where the step ties them, so that sizes which happen to be equal make no other Step.
    """
    parents = list(range(len(terms)))

    def root(at: int) -> int:
        while parents[at] != at:
            parents[at] = at = parents[parents[at]]
        return at

    wholes: dict[object, int] = {}
    for at, term in enumerate(terms):
        if term.op == "Product":
            tied = [wholes.setdefault((term.operands, term.width, term.index.whole), at)]
        elif term.op == "State":
            tied = [states[term.index]]
        else:
            tied = [] if term.op in REDUCTIONS else [each for each in term.operands if terms[each].width != ONE]
        for other in tied:
            parents[root(other)] = root(at)
    roots = {root(at): term.width for at, term in enumerate(terms) if term.width != ONE}
    numbers = {at: number for number, at in enumerate(roots, 1)}
    return [ONE if term.width == ONE else numbers[root(at)] for at, term in enumerate(terms)], (ONE, *roots.values())
