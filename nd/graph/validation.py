"""Checking the structure of a graph that nd did not build. Inference checks dtypes and shapes, and trusts the rest."""

from __future__ import annotations

import math
from collections.abc import Sequence

from nd._core.declaration import Op, inputs_of, once_per_op
from nd._core.traits import Control, Iterating
from nd.errors import ArgumentError, DTypeError, blaming
from nd.ops.control import Scan
from nd.ops.control.sequences import SEQUENCE, SequenceOp

from .structure import Graph, Node, Value, present

Kinds = Sequence[bool]
"""For each of some values, whether it is a sequence. An absent one is none."""


def check_structure(graph: Graph) -> bool:
    """Raise unless each node has the inputs, outputs and subgraphs of its op, and sequences only where it takes them.

    Returns whether an input or an output of the graph is a sequence.
    """
    taken = [value.spec == SEQUENCE for value in graph.inputs]
    return any([*_graph(graph, taken), *taken])


def _graph(graph: Graph, taken: Kinds) -> Kinds:
    _count("inputs of its subgraph", len(graph.inputs), len(taken))
    sequences = {value for value, is_sequence in zip(graph.inputs, taken, strict=True) if is_sequence}
    for node in graph.nodes:
        if not node.subgraphs and len(node.inputs) <= _most_inputs(type(node.op)) and sequences.isdisjoint(node.inputs):
            continue
        with blaming(node.label), blaming(node.op.name):
            made = _node(node, [value in sequences for value in node.inputs])
        sequences.update(present(value for value, is_sequence in zip(node.outputs, made, strict=False) if is_sequence))
    return [value in sequences for value in graph.outputs]


@once_per_op
def _most_inputs(declared: type[Op]) -> float:
    """-1 for an op that runs itself, since no count alone makes its node right."""
    if issubclass(declared, Control):
        return -1
    inputs = inputs_of(declared)
    return math.inf if inputs and inputs[-1].variadic else len(inputs)


def _node(node: Node, given: Kinds) -> Kinds:
    op = node.op
    _count("subgraphs", len(node.subgraphs), len(op.subgraph_names) if isinstance(op, Control) else 0)
    if not isinstance(op, Control):
        if len(given) > (most := _most_inputs(type(op))):
            raise ArgumentError(f"there are {len(given)} inputs, expected at most {most}")
        _expect("input", given, [False] * len(given))
        return ()
    if len(given) < op.own_inputs or not node.subgraphs:
        _count("inputs", len(given), op.own_inputs)
    for position, value in enumerate(node.inputs):
        if value is None and position not in op.optional_inputs:
            raise ArgumentError(f"input {position} is missing")
    if isinstance(op, SequenceOp):
        _expect("input", given, [op.takes_sequence and at == 0 for at in range(len(given))])
        made: Kinds = [op.result == SEQUENCE]
    else:
        made = _loop(node, op, given) if isinstance(op, Iterating) else _selection(node, given)
    _count("outputs", len(node.outputs), len(made))
    return made


def _selection(node: Node, given: Kinds) -> Kinds:
    _expect("input", given[:1], [False])
    first, second = (_graph(branch, given[1:]) for branch in node.subgraphs)
    _count("outputs of the second branch", len(second), len(first))
    _expect("the second branch's output", second, first)
    return first


def _loop(node: Node, op: Iterating, given: Kinds) -> Kinds:
    (body,), states = node.subgraphs, given[2 : 2 + op.states]
    _expect("input", given[: op.own_inputs], [False, False, *states, *[False] * len(op.scanned)])
    made = [*states, *[False] * len(op.stacked)]
    _count("outputs of the body", len(body.outputs), 1 + len(made))
    _expect("the body's output", _graph(body, given[1:]), [False, *made])
    if not isinstance(op, Scan):
        _count("scanned inputs", len(op.scanned), 0)
    elif not op.scanned:
        raise ArgumentError("there is no scanned input, expected at least one")
    elif node.inputs[0] or not (_is_true(node.inputs[1]) and _is_true(body.outputs[0])):
        # Its shapes are inferred, and its kernels chosen, for one trip over each slice.
        raise ArgumentError("it has a trip count or a condition that is not the constant True, expected neither")
    return made


def _is_true(value: Value | None) -> bool:
    data = value.data if value else None
    return data is not None and data.dtype == bool and data.size == 1 and bool(data.item())


def _count(what: str, count: int, expected: int) -> None:
    if count != expected:
        raise ArgumentError(f"there are {count} {what}, expected {expected}")


def _expect(what: str, found: Kinds, expected: Kinds) -> None:
    if found != expected:
        position = next(at for at, is_sequence in enumerate(found) if is_sequence != expected[at])
        words = ("a tensor", "a sequence")
        raise DTypeError(f"{what} {position} is {words[found[position]]}, expected {words[expected[position]]}")
