"""ONNX's If, Loop, Scan and sequence ops as those of `ops.control`.

Which values are sequences is settled here, so that no kernel ever meets one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from onnx import GraphProto

from nd._core.declaration import attribute_fields
from nd._core.traits import Walk
from nd.errors import ArgumentError, UnsupportedError
from nd.graph.structure import Builder, Graph, Node, Value, constant, present
from nd.ops.control import If, Loop, Scan
from nd.ops.control.sequences import SEQUENCE, SEQUENCE_OPS

from .source import Source, check_count


class Surroundings(Protocol):
    """What the importer offers the translation of one node."""

    @property
    def sequences(self) -> set[Value]: ...

    @property
    def outer(self) -> Sequence[Value]:
        """The values that the node's subgraphs read from around them."""

    def subgraph(self, proto: GraphProto, inputs: Sequence[Value]) -> Graph:
        """The graph with these values for its own inputs. Its `inputs` are just those that stand for `outer`."""

    def expect(self, values: Sequence[Value | None], is_sequence: bool = False) -> None:
        """Refuse any of these values that is not a tensor, or not a sequence."""


def _if(source: Source, build: Builder, around: Surroundings) -> None:
    around.expect(_required(source.inputs))
    branches = [around.subgraph(source.attributes[name], ()) for name in ("then_branch", "else_branch")]
    for branch in branches:
        check_count("outputs of a branch", len(branch.outputs), len(source.outputs), len(source.outputs))
    for output, first, second in zip(source.outputs, branches[0].outputs, branches[1].outputs, strict=True):
        around.expect([second], first in around.sequences)
        _follow(around, output, first)
    inputs = (*source.inputs, *around.outer)
    build.nodes.append(Node(build.name, If(), inputs, tuple(source.outputs), subgraphs=tuple(branches)))


def _loop(source: Source, build: Builder, around: Surroundings) -> None:
    proto, limit, starts = source.attributes["body"], source.input(0), source.input(1)
    first, trip, inner = _required(source.inputs[2:]), Value("trip"), Builder(build.name)
    states = [_follow(around, Value(each.name), each) for each in first]
    # The body may declare these two as vectors of one. Its condition holds whenever it runs.
    ranks = [len(each.type.tensor_type.shape.dim) for each in proto.input[:2]] + [0, 0]
    number = inner.apply("Unsqueeze", trip, [0]) if ranks[0] else trip
    body = around.subgraph(proto, [number, constant("true", np.ones([1] * min(ranks[1], 1), bool)), *states])
    _check_body(source, around, states, body.outputs[1:])
    around.expect([limit, starts, *body.outputs[:1]])
    op = Loop(states=len(states), stacked=(Walk(),) * (len(source.outputs) - len(states)))
    graph = Graph((trip, *states, *body.inputs), [*inner.nodes, *body.nodes], body.outputs)
    inputs = (limit, starts or _true(), *first, *around.outer)
    build.nodes.append(Node(build.name, op, inputs, tuple(source.outputs), subgraphs=(graph,)))


def _scan(source: Source, build: Builder, around: Surroundings) -> None:
    given, is_batched = source.attributes, source.opset < 9
    if is_batched and source.input(0):
        raise UnsupportedError("the input sequence_lens of opset 8 is not supported")
    inputs, scans = _required(source.inputs[is_batched:]), given["num_scan_inputs"]
    around.expect(inputs)
    check_count("scanned inputs", scans, 1, len(inputs))
    taken, count = [Value(each.name) for each in inputs], len(inputs) - scans
    body = around.subgraph(given["body"], taken)
    _check_body(source, around, taken[:count], body.outputs)
    directions = given.get("directions" if is_batched else "scan_input_directions")
    scanned = _walks("input", scans, given.get("scan_input_axes"), directions)
    stacks = len(source.outputs) - count
    stacked = _walks("output", stacks, given.get("scan_output_axes"), given.get("scan_output_directions"))

    def node(op: Scan, own: Sequence[Value], body: Graph, inputs: Sequence[Value], outputs: Sequence[Any]) -> Node:
        graph = Graph((Value("trip"), *own, *body.inputs), body.nodes, (_true(), *body.outputs))
        return Node(build.name, op, (None, _true(), *inputs), tuple(outputs), subgraphs=(graph,))

    op = Scan(states=count, scanned=scanned, stacked=stacked)
    if is_batched:  # every array had a leading axis of rows, each scanned by itself
        rows, made = [Value(each.name) for each in inputs], tuple(Value(build.name) for _ in source.outputs)
        outer = tuple(Value(each.name) for each in around.outer)
        body, taken = Graph(outer, [node(op, taken, body, [*rows, *outer], made)], made), rows
        op = Scan(states=0, scanned=(Walk(),) * len(rows), stacked=(Walk(),) * len(made))
    build.nodes.append(node(op, taken, body, [*inputs, *around.outer], source.outputs))


def _sequence_op(source: Source, build: Builder, around: Surroundings) -> None:
    declared, given = SEQUENCE_OPS[source.kind], source.attributes | {"count": len(source.inputs)}
    op = declared(**{name: given[name] for name in attribute_fields(declared) if name in given})
    inputs = tuple(map(source.input, range(op.own_inputs)))
    _required([value for at, value in enumerate(inputs) if at not in op.optional_inputs])
    around.expect(inputs[: op.takes_sequence], is_sequence=True)
    around.expect(inputs[op.takes_sequence :])
    if op.result is SEQUENCE:
        around.sequences.update(present(source.outputs))
    build.nodes.append(Node(build.name, op, inputs, tuple(source.outputs)))


CONTROL: dict[str, Callable[[Source, Builder, Surroundings], None]] = {
    "If": _if,
    "Loop": _loop,
    "Scan": _scan,
    **dict.fromkeys(SEQUENCE_OPS, _sequence_op),
}


def _check_body(source: Source, around: Surroundings, states: Sequence[Value], given: Sequence[Value]) -> None:
    """`given` are the next states and the slices to stack."""
    check_count("states and scan outputs from the body", len(given), max(len(states), 1), 2**31)
    check_count("outputs", len(source.outputs), 1, len(given))
    source.outputs = [*source.outputs, *[None] * (len(given) - len(source.outputs))]
    for state, following, output in zip(states, given, source.outputs, strict=False):
        around.expect([following], state in around.sequences)
        _follow(around, output, state)
    around.expect(given[len(states) :])


def _walks(side: str, count: int, axes: Sequence[int] | None, directions: Sequence[int] | None) -> tuple[Walk, ...]:
    axes, directions = axes or [0] * count, directions or [0] * count
    check_count(f"scan_{side}_axes", len(axes), count, count)
    check_count(f"scan_{side}_directions", len(directions), count, count)
    if not set(directions) <= {0, 1}:
        raise ArgumentError(f"scan_{side}_directions is {directions}, expected 0 or 1 for each")
    return tuple(map(Walk, axes, map(bool, directions)))


def _follow(around: Surroundings, value: Any, model: Value) -> Any:
    """The value, which is a sequence if the model is one."""
    if value and model in around.sequences:
        around.sequences.add(value)
    return value


def _required(inputs: Sequence[Value | None]) -> list[Value]:
    if None in inputs:
        raise ArgumentError("an input that it needs has no name")
    return present(inputs)


def _true() -> Value:
    return constant("true", np.array(True))
