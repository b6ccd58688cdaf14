"""Running a Scan along time, or a Loop that counts its steps, one chunk after another."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from nd._core.timing import Last, Timed, Unstreamable
from nd._core.traits import Walk
from nd.ops.control.loops import Scan
from nd.ops.tensor.rules import replaced
from nd.ops.tensor.streamed_steps import Picking
from nd.shapes import Spec

from ...passes.loops import Parts, is_true
from ...structure import Builder, Graph, Node, Value, constant, present
from .chunks import ChunkWriter
from .meeting import aligned, stretched

Walking = Callable[[Graph, Sequence[Any]], list[Any]]
"""Writes the nodes of a graph for one chunk, and gives its outputs."""


def stream_loop(
    chunks: ChunkWriter, node: Node, given: Sequence[Any], whole: Sequence[Any], walk: Walking
) -> list[Any]:
    now, loop = dict(zip(node.inputs, given, strict=True)), Parts(node)
    if not isinstance(starts := now[loop.starts], Value) or not is_true(starts) or not is_true(loop.goes_on):
        raise Unstreamable("it stops on a condition")
    scanned = [(x, each.walk.axis) for each in loop.scanned if isinstance(x := now[each.whole], Timed)]
    if scanned and not loop.limit and all(x.axis != axis % x.spec.ndim for x, axis in scanned):
        return _across_time(chunks, node, loop, given, walk)
    return _along_time(chunks, node, loop, now, whole)


def _across_time(chunks: ChunkWriter, node: Node, loop: Parts, given: Sequence[Any], walk: Walking) -> list[Any]:
    """The outputs of a Scan along another axis, such as frequency, whose body treats each step of time by itself."""
    (body,), count = node.subgraphs, len(loop.states)
    met = iter(aligned(chunks, timed := [each for each in given if isinstance(each, Timed)]))
    given = [next(met) if each in timed else each for each in given]
    lead = next((x for x in given if isinstance(x, Timed) and not x.is_uniform), timed[0])
    walks = [*[None] * count, *(each.walk for each in loop.scanned), *[None] * len(loop.outer)]
    own = [
        Value(value.name, each.spec and Spec(each.spec.dtype, each.spec.shape))
        for value, each in zip(body.inputs[1:], given[2:], strict=True)
    ]
    taken: list[Any] = []
    for at, (each, value, way) in enumerate(zip(given[2:], own, walks, strict=True)):
        shape, axis = each.spec.shape, getattr(each, "axis", 0)
        if way:
            shape, axis = replaced(shape, cut := way.axis % len(shape)), axis - (axis > cut)
        if isinstance(each, Timed):
            taken.append(
                attrs.evolve(lead, chunk=value, spec=Spec(each.spec.dtype, shape), axis=axis, is_uniform=False)
            )
        else:
            own[at] = Value(value.name, Spec(each.spec.dtype, shape))
            taken.append(own[at] if way or at < count else each)
    outside, states, chunks.build = chunks.build, len(chunks.states), Builder(node.name)
    try:
        _, *results = walk(body, [trip := Value("trip", Spec("int64", ())), *taken])
    finally:
        nodes, chunks.build = chunks.build.nodes, outside
    is_alike = all(isinstance(x, Timed) and x.length == lead.length and x.ready[0] == lead.ready[0] for x in results)
    stay = all(
        isinstance(old, Timed) and old.axis == getattr(new, "axis", None)
        for old, new in zip(taken[:count], results, strict=False)
    )
    if len(chunks.states) > states or not is_alike or not stay:
        raise Unstreamable("it runs along another axis, and its body does not treat each step of time by itself")
    inputs = [each.chunk if isinstance(each, Timed) else chunks.chunk(each) for each in given[2:]]
    made_inside = {trip, *own, *(value for each in nodes for value in each.outputs)}
    read = [value for each in nodes for value in present(each.inputs) if value.data is None]
    outer = {value: Value(value.name) for value in read if value not in made_inside}
    body = Graph((trip, *own, *outer.values()), nodes, (loop.goes_on, *(x.chunk for x in results))).replacing(outer)
    made = tuple(Value(f"{node.name}/{at}") for at in range(len(results)))
    chunks.build.nodes.append(Node(node.name, node.op, (*given[:2], *inputs, *outer), made, None, (body,)))
    places = [
        *[math.inf] * count,
        *(each.walk.axis % (x.spec.ndim + 1) for each, x in zip(loop.stacked, results[count:], strict=True)),
    ]
    return [
        attrs.evolve(x, chunk=chunk, axis=x.axis + (x.axis >= at))
        for x, chunk, at in zip(results, made, places, strict=True)
    ]


def _along_time(chunks: ChunkWriter, node: Node, loop: Parts, now: dict[Any, Any], whole: Sequence[Any]) -> list[Any]:
    """The outputs of a node that makes a trip for each step. It becomes a Scan that starts from its last states."""
    if any(each.walk.is_reversed for each in (*loop.scanned, *loop.stacked)):
        raise Unstreamable("it runs backward in time")
    slices, outer, nodes = _slices(loop, now)
    timed = {inside: x for inside, (x, _) in slices.items() if isinstance(x, Timed)}
    is_along = all(x.axis == slices[inside][1] % x.spec.ndim for inside, x in timed.items())
    if not timed or not is_along or any(isinstance(now[state.first], Timed) for state in loop.states):
        raise Unstreamable("its trips are not the steps of time")
    timed = dict(zip(timed, aligned(chunks, list(timed.values())), strict=True))
    x = next((each for each in timed.values() if not each.is_uniform), next(iter(timed.values())))
    if loop.limit and (not (spec := now[loop.limit].spec) or spec.values != (x.spec.shape[x.axis],)):
        raise Unstreamable("its count of trips is not the length of the sequence")
    scanned = {
        inside: (timed[inside].chunk if inside in timed else stretched(chunks, each, axis % each.spec.ndim, x), axis)
        for inside, (each, axis) in slices.items()
    }
    states = [chunks.state(x, _spec(now[state.first]), now[state.first]) for state in loop.states]
    results = [*(state.given for state in loop.states), *(each.slice for each in loop.stacked)]
    if loop.trip in {*results, *(value for each in nodes for value in each.inputs)}:
        scanned[loop.trip] = chunks.indices(x), 0
    build = Builder(node.name)
    if chunks.at_edges:
        scanned[is_live := Value("is live")] = chunks.within(x, chunks.indices(x), 0, x.length), 0
        results[: len(states)] = [build.apply("Where", is_live, state.given, state.taken) for state in loop.states]
    read = {*results, *(value for each in nodes for value in each.inputs)}
    outer = {inside: chunks.chunk(each) for inside, each in outer.items() if inside in read}
    always = constant("true", np.array(True))
    taken = Value("trip"), *(state.taken for state in loop.states), *scanned, *outer
    body = Graph(taken, [*nodes, *build.nodes], (always, *results))
    walks = tuple(Walk(axis) for _, axis in scanned.values())
    op = Scan(states=len(states), scanned=walks, stacked=tuple(each.walk for each in loop.stacked))
    inputs = None, always, *states, *(array for array, _ in scanned.values()), *outer.values()
    made = tuple(Value(f"{node.name}/{at}") for at in range(len(results)))
    chunks.build.nodes.append(Node(node.name, op, inputs, made, None, (body,)))
    for state, last in zip(states, made, strict=False):
        chunks.keep(state, last)
    stacks = zip(made[len(states) :], loop.stacked, whole[len(states) :], strict=True)
    return [
        *map(Last, made[: len(states)]),
        *(
            full and attrs.evolve(x.holding(chunk), axis=each.walk.axis % _spec(full).ndim)
            for chunk, each, full in stacks
        ),
    ]


def _spec(value: Any) -> Any:
    if value.spec is None or value.spec.dtype.hasobject:
        raise Unstreamable("it carries a sequence, or an array of unknown rank")
    return value.spec


def _slices(loop: Parts, now: dict[Any, Any]) -> tuple[dict[Value, tuple[Any, int]], dict[Value, Any], list[Node]]:
    """The array and axis that each slice of the body is of, the outer values without time, and the other nodes."""
    slices = {each.slice: (now[each.whole], each.walk.axis) for each in loop.scanned}
    outer = {inside: now[outside] for inside, outside in loop.outer.items()}
    timed = {inside for inside, each in outer.items() if isinstance(each, Timed)}
    nodes = []
    for node in loop.nodes:
        op: Any = node.op
        if timed.isdisjoint(node.inputs):
            nodes.append(node)
        elif isinstance(op, Picking) and node.inputs[1:] == (loop.trip,):
            slices[present(node.outputs)[0]] = outer[present(node.inputs)[0]], op.axis
        else:
            raise Unstreamable(f"its {node.label} reads more of the sequence than the step of the trip")
    return slices, {inside: each for inside, each in outer.items() if inside not in timed}, nodes
