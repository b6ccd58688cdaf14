"""The backward step of a cell, derived from its forward step by the gradient rules of the ops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from nd._core.registry import built_in_first
from nd._core.traits import Differentiable

from .step import LEAVES, ONE, PRODUCTS, Outer, Step
from .writing import Row, Writer

Leaves = frozenset[tuple[str, int]]
"""Inputs and Vectors, by op and index."""

_CHEAP = {"Add", "Sub", "Mul", "Fma", "Neg", "Abs", "Max", "Min", "Relu", "PRelu", "Clip", "Limit", "Where"}
_CHEAP |= {"Less", "LessOrEqual", "Equal", "Spread", "Through"}
"""Terms that cost less to compute again than to store and load."""


class Backward(NamedTuple):
    """The states of `step` are the gradients of the forward states, and its inputs are the forward inputs and then the
    gradients of the forward outputs. It runs from the last time to the first."""

    step: Step
    saved: tuple[int, ...]
    """The forward terms that it reads."""
    inputs: tuple[int, ...]
    """For each of its outputs, the forward input that it is the gradient of."""


@functools.lru_cache(maxsize=256)
def backward_of(step: Step, fixed: Leaves) -> Backward:
    """`fixed` are the leaves whose gradients are not wanted."""
    needed = _derive(step, fixed, ()).saved
    return _derive(step, fixed, _recomputed(step, needed))


def _recomputed(step: Step, needed: Collection[int]) -> set[int]:
    """The cheap terms that follow from leaves and from what must be saved anyway."""
    named, found, known = {at for _, at in step.names}, set[int](), set[int]()
    for at, term in enumerate(step.terms):
        if term.op in _CHEAP and at not in named and known.issuperset(term.operands):
            found.add(at)
        if at in found or at in needed or term.op in LEAVES - {"State"}:
            known.add(at)
    return found


def _derive(step: Step, fixed: Leaves, recomputed: Collection[int]) -> Backward:
    writer, terms = Writer(), step.terms
    values: list[Row] = []
    for at, term in enumerate(terms):
        if at in recomputed or term.op in LEAVES - {"State"}:
            values.append(writer.term(term.op, [values[each] for each in term.operands], term.width, term.index))
        else:
            values.append(writer.leaf("Saved", at, term.width))
    seeds = [(at, writer.leaf("State", k, terms[at].width)) for k, at in enumerate(step.states)]
    seeds += [(at, writer.leaf("Input", k, terms[at].width)) for k, at in enumerate(step.outputs, len(step.inputs))]
    free = [at for at in step.having("Input", "Vector") if (terms[at].op, terms[at].index) not in fixed]
    found, outers = _backpropagate(step, values, seeds, [*free, *step.having("State", "Product")])

    entering = {terms[at].index: found[at] for at in step.having("State") if at in found}
    states = [entering.get(k) or writer.row(0.0).spread(terms[at].width) for k, at in enumerate(step.states)]
    inputs, vectors = (
        {terms[at].index: found[at] for at in free if at in found and terms[at].op == op} for op in ("Input", "Vector")
    )
    roots = [*states, *inputs.values(), *vectors.values(), *(row for rows in outers.values() for row in rows)]
    made, places = writer.pruned(roots)

    def placed(rows: Iterable[Row]) -> tuple[int, ...]:
        return tuple([places[row.place] for row in rows])

    backward = Step(
        terms=tuple(made),
        states=placed(states),
        outputs=placed(inputs.values()),
        inputs=(*step.inputs, *(terms[at].width for at in step.outputs)),
        vectors=step.vectors,
        vector_gradients=tuple(zip(vectors, placed(vectors.values()), strict=True)),
        matrix_gradients=tuple([Outer(m, places[a.place], placed(deltas)) for m, (a, *deltas) in outers.items()]),
    )
    return Backward(backward, tuple([term.index for term in made if term.op == "Saved"]), tuple(inputs))


def _backpropagate(
    step: Step, values: Sequence[Row], seeds: Iterable[tuple[int, Row]], sources: Iterable[int]
) -> tuple[dict[int, Row], dict[int, list[Row]]]:
    """The gradient of each term that one of the `sources` reaches, and for each matrix its operand and its deltas."""
    writer, active = values[0].writer, step.descendants(sources)
    found: dict[int, Row] = {}
    outers: dict[int, list[Row]] = {}

    def add(at: int, gradient: Any) -> None:
        if gradient is not None and at in active:
            row, width = writer.row(gradient), step.terms[at].width
            row = row.reduced() if width == ONE else row.spread(width)
            found[at] = found[at] + row if at in found else row

    for seed in seeds:
        add(*seed)
    for at, term in reversed(list(enumerate(step.terms))):
        operands = [values[each] for each in term.operands]
        if term.op in PRODUCTS:
            matrix, gate = term.index
            gates = step.products[matrix].gates
            if gate == 0 and not found.keys().isdisjoint(gates):  # the others come later, and so are done
                deltas = [found.get(each) or writer.row(0.0).spread(term.width) for each in gates]
                outers[matrix] = [*operands, *deltas]
                add(term.operands[0], writer.term("Transposed", deltas, operands[0].width, matrix))
        elif at in found and operands:
            gradients = _gradients(term.op, term.index, found[at], values[at], operands)
            for each, gradient in zip(term.operands, gradients, strict=False):
                add(each, gradient)
    return found, outers


def _gradients(op: str, index: Any, g: Row, y: Row, operands: Sequence[Row]) -> Sequence[Any]:
    """The gradient of each operand in the term's width. None, or nothing, for one that has none."""
    if op == "Switch":
        code, *arguments = operands
        return None, g.writer.apply("Switch", code, g, y, *arguments, index=tuple(map(_backward_branch, index)))
    if op in _RULES:
        return _RULES[op](g, y, *operands)
    declared = built_in_first["Gelu"]._build({"approximate": "tanh"}) if op == "GeluTanh" else built_in_first[op]()
    return declared.gradient(g, y, *operands) if isinstance(declared, Differentiable) else ()


def _greatest_back(g: Row, y: Row, v: Row) -> list[Row]:
    is_greatest = v == y
    return [is_greatest * (g / is_greatest.reduced())]


_RULES: Mapping[str, Callable[..., Sequence[Any]]] = {
    "Fma": lambda g, y, a, b, c: (g * b, g * a, g),
    "Expm1": lambda g, y, v: (g * (y + 1.0),),
    "Limit": lambda g, y, v, bound: ((y.through("Abs") >= bound).where(0.0, g),),
    "Through": lambda g, y, v, w: (g,),
    "Spread": lambda g, y, v: (g,),
    "RowSum": lambda g, y, v: (g,),
    "RowMax": _greatest_back,
}
"""For the terms that are no op's."""


@functools.cache
def _backward_branch(branch: Step) -> Step:
    """From the gradient and the value of a branch's output, and from its inputs, the gradient of its first input."""
    writer, (output,) = Writer(), branch.outputs
    g, y = (writer.leaf("Input", index, ONE) for index in range(2))
    values: list[Row] = []
    for at, (op, operands, width, index) in enumerate(branch.terms):
        own = writer.term(op, [values[each] for each in operands], width, index + 2 if op == "Input" else index)
        values.append(y if at == output else own)
    first = next(at for at in branch.having("Input") if branch.terms[at].index == 0)
    gradient = _backpropagate(branch, values, [(output, g)], [first])[0][first]
    terms, places = writer.pruned([gradient])
    return Step(terms=tuple(terms), outputs=(places[gradient.place],))
