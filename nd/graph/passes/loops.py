"""Leaving to the body of a loop only what changes from trip to trip.

A state that the body gives back unchanged becomes an outer value, so that weights are constants there. A condition that
only counts becomes a trip count. Nodes that no state reaches move in front of the loop, and what nobody reads goes.
A state that is only appended to becomes a scan output, and a choice between ready values becomes a Where.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

from nd._core.declaration import is_random
from nd._core.traits import Appending, Iterating, Reshaping, Walk
from nd.ops.control.sequences import SplitToSequence, merge_axes
from nd.shapes import Expr

from ..structure import Builder, Graph, Node, Value, constant, present
from .offers import outside_platform

_COUNTING_DTYPES = ("int32", "int64", "float32", "float64")


@attrs.define(eq=False)
class State:
    first: Value
    taken: Value
    given: Value
    last: Value | None


@attrs.define(eq=False)
class Sliced:
    """An array outside a loop, and its slice inside."""

    whole: Any
    slice: Value
    walk: Walk


class Parts:
    """A node of an `Iterating` op, taken apart so that a pass can change it. `before` and `after` get nodes."""

    def __init__(self, node: Node) -> None:
        op: Any = node.op
        inputs: Any = node.inputs
        (body,), count, own = node.subgraphs, op.states, op.own_inputs
        self._node, self.before, self.after = node, Builder(node.name), Builder(node.name)
        self.limit, self.starts = inputs[:2]
        self.trip, self.nodes, self.goes_on = body.inputs[0], list(body.nodes), body.outputs[0]
        self.states = list(map(State, inputs[2:], body.inputs[1:], body.outputs[1:], node.outputs[:count]))
        self.scanned = list(map(Sliced, inputs[2 + count :], body.inputs[1 + count :], op.scanned))
        self.stacked = list(map(Sliced, node.outputs[count:], body.outputs[1 + count :], op.stacked))
        self.outer: dict[Value, Value] = dict(zip(body.inputs[own - 1 :], inputs[own:], strict=True))
        """The value outside for each one inside."""
        self.producers = body.producers()

    def outside(self, value: Value) -> Value | None:
        """What a value of the body is outside it, if it is the same on every trip."""
        return value if value.data is not None else self.outer.get(value)

    def assembled(self) -> list[Node]:
        node, states, scanned, stacked = self._node, self.states, self.scanned, self.stacked
        old: Any = node.op
        op = attrs.evolve(old, states=len(states), stacked=tuple(each.walk for each in stacked))
        body = Graph(
            (self.trip, *(s.taken for s in states), *(s.slice for s in scanned), *self.outer),
            self.nodes,
            (self.goes_on, *(s.given for s in states), *(s.slice for s in stacked)),
        )
        inputs = (self.limit, self.starts, *(s.first for s in states), *(s.whole for s in scanned))
        outputs = (*(s.last for s in states), *(s.whole for s in stacked))
        loop = Node(node.name, op, (*inputs, *self.outer.values()), outputs, None, (body,))
        return [*self.before.nodes, loop, *self.after.nodes]


def simplify_loops(graph: Graph) -> Graph:
    """One round of changes. Folding after it may open the way to more."""
    nodes: list[Node] = []
    same: dict[Value, Value] = {}
    producers = graph.producers() if any(node.subgraphs for node in graph.nodes) else {}
    for node in graph.nodes:
        if (inner := tuple(map(simplify_loops, node.subgraphs))) != node.subgraphs:
            nodes.append(attrs.evolve(node, subgraphs=inner))
        elif isinstance(node.op, Iterating):
            loop = Parts(node)
            is_changed = _free_fixed_states(loop, same) or _count(loop, producers) | _hoist(loop) or _prune(loop)
            is_changed = is_changed or _select(loop) or _stack_appended(loop, producers, same)
            nodes += loop.assembled() if is_changed else [node]
        else:
            nodes.append(node)
    if tuple(nodes) == graph.nodes:
        return graph
    for last, new in same.items():  # in order, so that a chain of loops resolves
        same[last] = same.get(new, new)
    return Graph(graph.inputs, nodes, graph.outputs).replacing(same)


def _free_fixed_states(loop: Parts, same: dict[Value, Value]) -> bool:
    fixed = [state for state in loop.states if state.given is state.taken]
    for state in fixed:
        loop.states.remove(state)
        loop.outer[state.taken] = state.first
        if state.last:
            same[state.last] = state.first
    return bool(fixed)


def _hoist(loop: Parts) -> bool:
    staying = []
    for node in loop.nodes:
        if _may_run_ahead(node) and all(map(loop.outside, present(node.inputs))):
            loop.outer |= {value: Value(value.name) for value in present(node.outputs)}
            inputs, outputs = (tuple(v and loop.outside(v) for v in each) for each in (node.inputs, node.outputs))
            loop.before.nodes.append(Node(node.name, node.op, inputs, outputs, node.platform))
        else:
            staying.append(node)
    is_changed, loop.nodes = len(staying) < len(loop.nodes), staying
    return is_changed


def _may_run_ahead(node: Any) -> bool:
    """A loop that makes no trip must not fail, as it would on the first row of an empty array."""
    if not node.call or not node.kind or node.call.checks_values or is_random(node.op):
        return False
    return not isinstance(node.op, Reshaping) or node.inputs[0].spec.size == node.outputs[0].spec.size


def _prune(loop: Parts) -> bool:
    """Drop the outputs that nobody reads, and the states that only they and themselves need."""
    stacked = [each for each in loop.stacked if each.whole]
    states = {state.taken: state for state in loop.states}
    needed: set[Value] = set()
    pending = [loop.goes_on, *(each.slice for each in stacked), *(state.taken for state in loop.states if state.last)]
    while pending:
        if (value := pending.pop()) not in needed:
            needed.add(value)
            pending += [states[value].given] if value in states else []
            pending += present(loop.producers[value].inputs) if value in loop.producers else []
    kept = [state for state in loop.states if state.taken in needed]
    is_changed = (kept, stacked) != (loop.states, loop.stacked)
    loop.states, loop.stacked = kept, stacked
    loop.nodes = [node for node in loop.nodes if not needed.isdisjoint(node.outputs)]
    return is_changed


def _select(loop: Parts) -> bool:
    """Torch writes `break` and `continue` as Ifs whose branches only pass values on."""
    nodes = [each for node in loop.nodes for each in _as_wheres(node) or [node]]
    is_changed, loop.nodes = nodes != loop.nodes, nodes
    return is_changed


def _as_wheres(node: Any) -> list[Node]:
    if not node.subgraphs or not node.op.is_selection or any(branch.nodes for branch in node.subgraphs):
        return []
    condition, *outer = node.inputs
    choices = [[dict(zip(g.inputs, outer, strict=True)).get(v, v) for v in g.outputs] for g in node.subgraphs]
    build = Builder(node.name)
    for output, yes, no in zip(node.outputs, *choices, strict=True):
        if not (output.spec and yes.spec and condition.spec) or output.spec.dtype.hasobject:
            return []
        if output.spec.shape != yes.spec.shape or condition.spec.size != 1:  # the branches differ, or it is an error
            return []
        build.add("Where", [build.apply("Reshape", condition, np.zeros(0, np.int64)), yes, no], [output])
    return build.nodes


def _stack_appended(loop: Parts, producers: dict[Value, Node], same: dict[Value, Value]) -> bool:
    """Copying all that came before on each trip would take quadratic time, and a sequence takes Python."""
    results = [loop.goes_on, *(each.given for each in loop.states), *(each.slice for each in loop.stacked)]
    uses = Counter([*results, *(value for node in loop.nodes for value in node.inputs)])
    fixed = _symbols([*loop.outer.values(), *(each.first for each in loop.states), *(s.whole for s in loop.scanned)])
    count, build = len(loop.states), loop.after
    for state in loop.states.copy():
        node: Any = loop.producers.get(state.given)
        if not node or not state.last or (uses[state.taken], uses[state.given]) != (1, 1):
            continue
        if len(inputs := present(node.inputs)) != 2 or inputs[0] is not state.taken:
            continue
        if not (item := inputs[1]).spec or not _symbols([item], with_values=False) <= fixed:  # its shape may vary
            continue
        stacked = Value(state.last.name)
        if node.kind == "Concat" and not outside_platform(node):
            walk = Walk(node.op.axis % item.spec.ndim)
            joined = build.apply("Concat", state.first, merge_axes(build.apply, stacked, walk.axis), axis=walk.axis)
        elif isinstance(node.op, Appending) and state.first in producers and not producers[state.first].inputs:
            walk, joined = Walk(), Value(state.last.name)  # what is made of nothing is empty
            build.nodes.append(Node(node.name, SplitToSequence(keepdims=False), (stacked, None), (joined,)))
        else:
            continue
        same[state.last] = joined
        loop.states.remove(state)
        loop.nodes.remove(node)
        loop.stacked.append(Sliced(stacked, item, walk))
    return len(loop.states) < count


def _symbols(values: Iterable[Value], with_values: bool = True) -> set[str]:
    sizes = [size for v in values if v.spec for size in (*v.spec.shape, *((with_values and v.spec.values) or ()))]
    return {name for size in sizes if isinstance(size, Expr) for name in size.symbols}


def _count(loop: Parts, producers: dict[Value, Node]) -> bool:
    """Put the number of the trip in place of a state that counts from 0, and a limit in place of `trip + 1 < bound`."""
    counters = [s for s in loop.states if _is_number(s.first, 0) and _is_next(loop, s.given, [s.taken])]
    compared = loop.producers.get(loop.goes_on)
    if compared and compared.kind == "Less":
        count, bound = (_uncast(each, loop.producers) for each in present(compared.inputs))
        outside = loop.outside(bound)
        if outside and _is_next(loop, count, [loop.trip, *(s.taken for s in counters)]):
            return _limit(loop, _uncast(outside, producers), producers)
    # Only as an index: there either width of integer serves.
    taken = {state.taken for state in counters}
    indexing = [node for node in loop.nodes if node.kind == "Gather" and node.inputs[1] in taken]
    loop.nodes = [attrs.evolve(n, inputs=(n.inputs[0], loop.trip)) if n in indexing else n for n in loop.nodes]
    return bool(indexing)


def _limit(loop: Parts, bound: Value, producers: dict[Value, Node]) -> bool:
    if bound.data is not None and bound.data.shape == () and abs(bound.data) < 2**24 and bound.data % 1 == 0:
        bound = constant(bound.name, bound.data.astype(np.int64))
    if not bound.spec or bound.spec.shape != () or bound.spec.dtype.kind != "i":
        return False
    build, always = loop.before, constant("true", np.array(True))
    limit = build.apply("Cast", bound, to="int64")
    entry: Any = producers.get(loop.starts)
    if entry and entry.kind == "Less" and _is_zero(entry.inputs[0]) and _uncast(entry.inputs[1], producers) is bound:
        loop.starts = always
    else:  # the condition is first asked after a trip
        limit = build.apply("Max", limit, 1)
    is_idle = not loop.limit or (loop.limit.data is not None and loop.limit.data.min(initial=2**31) >= 2**31 - 1)
    if not is_idle and _uncast(loop.limit, producers) is not bound:
        limit = build.apply("Min", limit, build.apply("Cast", loop.limit, to="int64"))
    elif not is_idle:
        limit = loop.limit
    loop.limit, loop.goes_on = limit, always
    return True


def _is_next(loop: Parts, value: Value, counters: Iterable[Value]) -> bool:
    node: Any = loop.producers.get(value)
    if not node or node.kind != "Add":
        return False
    return any(_uncast(a, loop.producers) in counters and _is_number(b, 1) for a, b in (node.inputs, node.inputs[::-1]))


def _is_number(value: Value, number: int) -> bool:
    data = value.data
    return data is not None and data.shape == () and data.dtype in _COUNTING_DTYPES[:2] and data.item() == number


def is_true(value: Value) -> bool:
    return value.data is not None and bool(value.data.all())


def _is_zero(value: Value) -> bool:
    return value.data is not None and value.data.shape == () and not value.data.any()


def _uncast(value: Value, producers: dict[Value, Any]) -> Value:
    """The integer that a value is a copy of, in a dtype that holds any count of trips."""
    while (node := producers.get(value)) and node.kind == "Cast" and node.op.to in _COUNTING_DTYPES:
        if not node.inputs[0].spec or node.inputs[0].spec.dtype.kind != "i":
            break
        value = node.inputs[0]
    return value
