"""Loops in ONNX's form: a Scan's body has no trip number, and a Loop stacks only forward along the first axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from nd._core.traits import Walk
from nd.errors import UnsupportedError
from nd.graph.passes.loops import Parts, State
from nd.graph.structure import Builder, Node, Value, constant

from .views import flipped


def in_onnx_loop(node: Node, build: Builder) -> Sequence[Value | None] | None:
    loop = Parts(node)
    if not (_count_trips(loop, node) if loop.scanned else _stack_plainly(loop) | _widen_limit(loop)):
        return None
    build.nodes += loop.assembled()
    return ()


def _count_trips(loop: Parts, node: Node) -> bool:
    (body,) = node.subgraphs
    if loop.trip not in body.outputs and all(loop.trip not in each.inputs for each in body.nodes):
        return False
    inner, count = Builder(node.name), loop.trip
    # A vector, since folding would take a scalar that counts from 0 for the trip number again.
    state = Value("count")
    inner.add("Squeeze", [state, [0]], [count])
    loop.states.append(State(constant("zero", np.zeros(1, np.int64)), state, inner.apply("Add", state, 1), None))
    loop.trip, loop.nodes = Value("trip"), [*inner.nodes, *loop.nodes]
    return True


def _stack_plainly(loop: Parts) -> bool:
    moved: list[Any] = [each for each in loop.stacked if each.walk != Walk() and each.whole]
    for each in moved:
        if each.slice.spec is None:
            raise UnsupportedError(f"the rank of {each.slice.name!r} is unknown, and it is stacked along an inner axis")
        stacked, order = Value(each.whole.name), list(range(1, each.slice.spec.ndim + 1))
        order.insert(each.walk.axis % (len(order) + 1), 0)
        rows = flipped(loop.after, stacked) if each.walk.is_reversed else stacked
        loop.after.add("Transpose", [rows], [each.whole], perm=order)
        each.whole, each.walk = stacked, Walk()
    return bool(moved)


def _widen_limit(loop: Parts) -> bool:
    if not (loop.limit and loop.limit.spec and loop.limit.spec.dtype != np.int64):
        return False
    loop.limit = loop.before.apply("Cast", loop.limit, to="int64")
    return True
