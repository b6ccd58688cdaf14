"""Inference over a whole graph, which computes on the way all that can be known before the inputs come.

A node becomes a constant if its inputs are, or if inference knows its values, as it does for arithmetic on shapes.
Of equal nodes one is kept, and an If with a known condition gives way to its branch.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from nd._core import dispatch
from nd._core.declaration import is_random
from nd._core.limits import check_fit, out_of_memory
from nd._core.traits import Control, Decoding, Iterating
from nd.call import Call
from nd.errors import Error, UnsupportedError, blaming
from nd.shapes import Expr, Spec
from nd.shapes.symint import SymInt, is_symbolic

from ..inference import bounded, input_specs, solve_node
from ..limits import FOLDING_ALLOWANCE, MOST_FOLDED_GROWTH, MOST_WIDENINGS
from ..structure import Graph, Node, Value, Values, constant, present

Decisions = dict[Node, int]
"""The subgraph that has taken the place of each of these nodes."""


def fold(
    graph: Graph,
    specs: Sequence[Spec | None] | None = None,
    decisions: Decisions | None = None,
    copies: int = 0,
    for_plan: bool = False,
) -> Graph:
    """The graph for inputs of these Specs, by default its own, with a Spec on every value that can have one.

    A node that is in `decisions` goes that way, and one whose way becomes known is added to them.
    Beyond its allowance, folding may make the bytes of this many `copies` of the weights.

    In a fold `for_plan` the sizes are ints and SymInts. A value whose shape only the data will tell gets no Spec, and a
    subgraph stays as it is, to be planned when it runs. A value whose elements follow from the sizes needs no node.
    """
    specs = [value.spec for value in graph.inputs] if specs is None else specs
    inputs = [_value(value.name, spec) for value, spec in zip(graph.inputs, specs, strict=True)]
    used = {value for node in graph.all_nodes() for value in present(node.inputs)} if copies else ()
    allowance = FOLDING_ALLOWANCE + copies * sum(value.data.nbytes for value in used if value.data is not None)
    return _Folder({} if decisions is None else decisions, allowance, for_plan).graph(graph, inputs)


def fold_new_nodes(graph: Graph) -> Graph:
    """`fold` for just the nodes that a pass has written. A value that has a Spec keeps it."""
    return _Folder({}, FOLDING_ALLOWANCE, keeps_specs=True).graph(graph, graph.inputs)


def is_known(value: Value | None) -> bool:
    """Whether the value is absent, or a constant, or has elements that follow from the sizes of a plan."""
    if value is None or value.data is not None:
        return True
    values = value.spec and value.spec.values
    return bool(values and is_symbolic(*values) and Expr not in map(type, values))


@attrs.define
class _Folder:
    decisions: Decisions
    allowance: int
    for_plan: bool = False
    keeps_specs: bool = False
    widenings: int | None = None
    """So far within the outermost loop. None outside any."""
    texts: dict[int, tuple[object, str]] = attrs.Factory(dict)
    """By its id, each op so far with its text. That is empty if its nodes are never merged."""
    alike: dict[object, tuple[Values, Values, Node | None]] = attrs.Factory(dict)
    """By its op and the very Specs or arrays that it takes, the inputs and outputs of a node, and it if it stays."""

    def graph(self, graph: Graph, inputs: Sequence[Value]) -> Graph:
        now: dict[Any, Any] = dict(zip(graph.inputs, inputs, strict=True))
        earlier: dict[object, Values] = {}
        nodes: list[Node] = []
        for node in graph.nodes:
            given: Any = tuple([now.get(value, value) for value in node.inputs])
            is_control = isinstance(node.op, Control)
            if self.keeps_specs and (node.call or is_control):
                nodes.append(node if given == node.inputs else attrs.evolve(node, inputs=given))
                continue
            work = self.work(node)
            key = work and (
                work,
                *[value if value is None or value.data is None else id(value.data) for value in given],
            )
            if not key or (made := earlier.get(key)) is None:
                try:
                    made = self.control(node, given, nodes) if is_control else self.repeated(work, node, given, nodes)
                except Error:
                    with blaming(node.label):
                        raise
                earlier[key] = made
            now.update(zip(node.outputs, made, strict=True))
            now[None] = None
        return Graph(tuple(inputs), nodes, tuple(now.get(value, value) for value in graph.outputs))

    def work(self, node: Node) -> object:
        """Equal for nodes that give the same from the same inputs. None for an outside op, which may draw numbers."""
        if id(op := node.op) not in self.texts:
            self.texts[id(op)] = op, "" if isinstance(op, Control) or not node.kind or is_random(op) else repr(op)
        text = self.texts[id(op)][1]
        return (text, node.platform, *map(bool, node.outputs)) if text else None

    def repeated(self, work: object, node: Node, given: Values, nodes: list[Node]) -> Values:
        """`node`, inferred once for all that do the same work on the same Specs, as the blocks of a model do."""
        if not work or self.keeps_specs:
            return self.node(node, given, nodes)
        key = work, *[value and id(value.spec if value.data is None else value.data) for value in given]
        if key in self.alike:
            _, earlier, kept = self.alike[key]
            pairs = zip(node.outputs, earlier, strict=True)
            made = tuple([old and new and Value(old.name, new.spec, new.data) for old, new in pairs])
            if kept:
                nodes.append(Node(node.name, node.op, given, made, node.platform, (), kept.call))
            return made
        count, made = len(nodes), self.node(node, given, nodes)
        if all(_has_no_names(value.spec) for value in present(made)):  # each may stand for a size that data decides
            self.alike[key] = given, made, nodes[-1] if len(nodes) > count else None
        return made

    def node(self, node: Node, given: Values, nodes: list[Node]) -> Values:
        """The node's outputs. It is added to `nodes` unless they are all known."""
        if not any(node.outputs):
            return node.outputs
        call = _infer(node, given)
        specs = iter([self.usable(spec) for spec in call.outputs.values()] if call else [])
        made = tuple([value and _value(value.name, next(specs, None)) for value in node.outputs])
        if call and not all(map(is_known, made)) and self.can_compute(node, call, given):
            arrays = iter(_compute(node, call, given))
            made = tuple(value and constant(value.name, next(arrays)) for value in node.outputs)
        if not all(map(is_known, made)):
            made = tuple(map(self.computed, node.outputs, made))
            nodes.append(Node(node.name, node.op, given, made, node.platform, (), call))
        return made

    def usable(self, spec: Spec | None) -> Spec | None:
        spec = spec and bounded(spec)
        return None if spec and self.for_plan and not spec.is_concrete else spec

    def computed(self, old: Value | None, new: Value | None) -> Value | None:
        """The output of a node that stays, and so is no constant."""
        if old and old.spec and self.keeps_specs:
            return old
        return new if new is None or new.data is None else Value(new.name, new.spec)

    def can_compute(self, node: Node, call: Call, given: Values) -> bool:
        if is_random(node.op) or not all(value.data is not None for value in present(given)):
            return False
        size = sum(spec.size * spec.dtype.itemsize for spec in call.outputs.values())
        read = sum(value.data.nbytes for value in present(given) if value.data is not None)
        most = self.allowance if isinstance(node.op, Decoding) else min(read + MOST_FOLDED_GROWTH, self.allowance)
        if not isinstance(size, int) or size > most:
            return False
        self.allowance -= size
        return True

    def control(self, node: Node, given: tuple[Any, ...], nodes: list[Node]) -> Values:
        op: Any = node.op
        own, outer = [value and value.spec for value in given[: op.own_inputs]], given[op.own_inputs :]
        if (chosen := op.chosen(*own)) is not None:
            self.decisions[node] = chosen
        if node in self.decisions:
            taken = self.graph(node.subgraphs[self.decisions[node]], outer)
            nodes += taken.nodes
            return taken.outputs
        # A subgraph that cannot take these inputs is an error only if it runs, and then it gives no outputs.
        if isinstance(op, Iterating):
            attempts = [self.attempt_every_trip(op, node.subgraphs[0], own, outer)]
        else:
            attempts = [self.attempt(subgraph, op.subgraph_inputs(*own), outer) for subgraph in node.subgraphs]
        results = [[value.spec for value in each.outputs] for each in attempts if isinstance(each, Graph)]
        if attempts and not results and not (isinstance(op, Iterating) and (self.for_plan or op.makes_no_trip(*own))):
            raise next(attempt for attempt in attempts if isinstance(attempt, Error))
        specs = zip(node.outputs, op.outputs(own, results), strict=True)
        made = tuple(value and Value(value.name, self.usable(spec)) for value, spec in specs)
        pairs = zip(attempts, node.subgraphs, strict=True)
        subgraphs = tuple(new if isinstance(new, Graph) and not self.for_plan else old for new, old in pairs)
        nodes.append(Node(node.name, op, given, made, None, subgraphs))
        return made

    def attempt_every_trip(
        self, op: Iterating, body: Graph, own: Sequence[Spec | None], outer: Sequence[Value]
    ) -> Graph | Error:
        """The body for states of Specs that hold on every trip. They start as those of the first, and are widened."""
        taken, decisions, allowance = op.subgraph_inputs(*own), self.decisions.copy(), self.allowance
        is_outermost, self.widenings = self.widenings is None, self.widenings or 0
        while True:
            if self.widenings > MOST_WIDENINGS:
                taken = op.widened(own, taken, [None] * len(body.outputs)) or taken
            folded = self.attempt(body, taken, outer)
            if isinstance(folded, Error) or not (wider := op.widened(own, taken, [v.spec for v in folded.outputs])):
                self.widenings = None if is_outermost else self.widenings
                return folded
            taken, self.allowance = wider, allowance
            self.widenings += 1
            self.decisions.clear()  # what was decided on narrower Specs does not hold
            self.decisions.update(decisions)

    def attempt(self, subgraph: Graph, own: Sequence[Spec | None], outer: Sequence[Value]) -> Graph | Error:
        passed = [*(Value(value.name, spec) for value, spec in zip(subgraph.inputs, own, strict=False)), *outer]
        try:
            folded = self.graph(subgraph, passed)
        except Error as error:
            return error
        # The subgraph now holds any constant itself, and has no use for the input that brought it.
        return attrs.evolve(folded, inputs=tuple(v if v.data is None else Value(v.name, v.spec) for v in passed))


def _has_no_names(spec: Spec | None) -> bool:
    return spec is not None and Expr not in map(type, spec.shape + (spec.values or ()))


def _infer(node: Node, given: Values) -> Call | None:
    if not all(value.spec for value in given if value):
        return None
    specs = input_specs(node.op, given)
    try:
        return solve_node(node, specs)
    except UnsupportedError:  # the rank depends on a size
        if all(spec.is_concrete for spec in specs if spec):
            raise
        return None


def _value(name: str, spec: Spec | None) -> Value:
    """A constant if the Spec has every element as a number."""
    if spec is None or spec.values is None or not {Expr, SymInt}.isdisjoint(map(type, spec.values)):
        return Value(name, spec)
    check_fit({name: spec})
    try:
        return constant(name, np.array(spec.values, spec.dtype).reshape(spec.sizes))
    except OverflowError:  # inference counts in Python's integers, where a kernel's wrap round
        return Value(name, attrs.evolve(spec, values=None))


def _compute(node: Node, call: Call, given: Values) -> Any:
    # A single run does not repay loading a compiler.
    run = dispatch.prepare(call, node.platform or ("generic" if dispatch.accepts("generic", call) else None))
    arrays = [value and value.data for value in given]
    try:
        return run(*arrays, *[None] * (len(call.inputs) - len(arrays)))
    except MemoryError as error:
        raise out_of_memory(node.op.name, error) from None
