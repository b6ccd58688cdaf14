"""Inference over a whole graph, which computes on the way all that can be known before the inputs come.

A node becomes a constant if its inputs are, or if inference knows its values, as it does for arithmetic on shapes.
An If with a known condition gives way to its branch.
"""

from __future__ import annotations

from collections.abc import MutableMapping, Sequence
from typing import Any

import attrs
import numpy as np

from nd._core import dispatch
from nd._core.declaration import is_random
from nd._core.limits import check_fit, out_of_memory
from nd.call import Call
from nd.errors import DTypeError, Error, ShapeError, UnsupportedError, blaming
from nd.shapes import Expr, Spec, provably_differ

from ..inference import bounded, either, input_specs, solve_node
from ..limits import FOLDING_ALLOWANCE, MOST_FOLDED_GROWTH
from ..structure import Graph, If, Node, Value, Values, constant, label, present

Decisions = dict[If, bool]

Memory = MutableMapping[Node, tuple[list[object], Values, int]]
"""For a node that was folded away: what it was last given, the constants that it became, and their cost."""


def fold(
    graph: Graph,
    specs: Sequence[Spec | None] | None = None,
    decisions: Decisions | None = None,
    copies: int = 0,
    memory: Memory | None = None,
) -> Graph:
    """The graph for inputs of these Specs, by default its own, with a Spec on every value that can have one.

    An If that is in `decisions` goes that way, and one whose condition becomes known is added to them.
    Beyond its allowance, folding may make the bytes of this many `copies` of the weights.
    Rounds that share a `memory` share the constants that their differences do not reach.
    """
    specs = [value.spec for value in graph.inputs] if specs is None else specs
    inputs = [_value(value.name, spec) for value, spec in zip(graph.inputs, specs, strict=True)]
    used = {value for node in graph.all_nodes() for value in present(node.inputs)} if copies else ()
    allowance = FOLDING_ALLOWANCE + copies * sum(value.data.nbytes for value in used if value.data is not None)
    folder = _Folder({} if decisions is None else decisions, allowance, {} if memory is None else memory)
    return folder.graph(graph, inputs)


def check_condition(spec: Spec) -> None:
    if spec.dtype != np.bool_:
        raise DTypeError(f"If: the condition is {spec.dtype}, expected bool")
    if provably_differ(spec.size, 1):
        raise ShapeError(f"If: the condition is {spec}, expected one element")


@attrs.define
class _Folder:
    decisions: Decisions
    allowance: int
    memory: Memory

    def graph(self, graph: Graph, inputs: Sequence[Value]) -> Graph:
        now: dict[Any, Any] = dict(zip(graph.inputs, inputs, strict=True))
        nodes: list[Node | If] = []
        for node in graph.nodes:
            given: Any = tuple([now.get(value, value) for value in node.inputs])
            with blaming(label(node)):
                made = self.branch(node, given, nodes) if isinstance(node, If) else self.node(node, given, nodes)
            now.update((old, new) for old, new in zip(node.outputs, made, strict=True) if old)
        return Graph(tuple(inputs), nodes, tuple(now.get(value, value) for value in graph.outputs))

    def node(self, node: Node, given: Values, nodes: list[Node | If]) -> Values:
        """The node's outputs. It is added to `nodes` unless they are all known."""
        if not any(node.outputs):
            return node.outputs
        facts, allowance = list(map(_facts, given)), self.allowance
        last_facts, made, cost = self.memory.get(node, (None, (), 0))
        if facts == last_facts and cost <= allowance:
            self.allowance -= cost
            return made
        call = _infer(node, given)
        if call is None:
            made = tuple(value and Value(value.name) for value in node.outputs)
        else:
            specs = map(bounded, call.outputs.values())
            made = tuple([value and _value(value.name, next(specs)) for value in node.outputs])
            if not _all_known(made) and _all_known(given) and not is_random(node.op) and self.affords(call, given):
                arrays = iter(_compute(node, call, given))
                made = tuple(value and constant(value.name, next(arrays)) for value in node.outputs)
        if _all_known(made):
            self.memory[node] = facts, made, allowance - self.allowance
        else:
            made = tuple([v if v is None or v.data is None else Value(v.name, v.spec) for v in made])
            nodes.append(Node(node.name, node.op, given, made, node.platform, call))
        return made

    def affords(self, call: Call, given: Values) -> bool:
        size = sum(spec.size * spec.dtype.itemsize for spec in call.outputs.values())
        read = sum(value.data.nbytes for value in present(given) if value.data is not None)
        if not isinstance(size, int) or size > min(read + MOST_FOLDED_GROWTH, self.allowance):
            return False
        self.allowance -= size
        return True

    def branch(self, node: If, given: tuple[Value, ...], nodes: list[Node | If]) -> Values:
        condition, *passed = given
        if condition.spec:
            check_condition(condition.spec)
        if condition.data is not None:
            self.decisions[node] = bool(condition.data.item())
        if node in self.decisions:
            taken = self.graph(node.branch(self.decisions[node]), passed)
            nodes += taken.nodes
            return taken.outputs
        # A branch that cannot take these inputs is an error only if it is taken, and then it gives no outputs.
        attempts = [self.attempt(branch, passed) for branch in node.branches]
        possible = [attempt for attempt in attempts if isinstance(attempt, Graph)]
        if not possible:
            raise next(attempt for attempt in attempts if isinstance(attempt, Error))
        results = zip(node.outputs, possible[0].outputs, possible[-1].outputs, strict=True)
        made = tuple(value and Value(value.name, either(first.spec, last.spec)) for value, first, last in results)
        then, otherwise = (
            new if isinstance(new, Graph) else old for new, old in zip(attempts, node.branches, strict=True)
        )
        nodes.append(If(node.name, then, otherwise, given, made))
        return made

    def attempt(self, branch: Graph, passed: Sequence[Value]) -> Graph | Error:
        try:
            folded = self.graph(branch, passed)
        except Error as error:
            return error
        # The branch now holds any constant itself, and has no use for the input that brought it.
        return attrs.evolve(folded, inputs=tuple(v if v.data is None else Value(v.name, v.spec) for v in passed))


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
    if spec is None or spec.values is None or Expr in map(type, spec.values):
        return Value(name, spec)
    check_fit({name: spec})
    try:
        return constant(name, np.array(spec.values, spec.dtype).reshape(spec.sizes))
    except OverflowError:  # inference counts in Python's integers, where a kernel's wrap round
        return Value(name, attrs.evolve(spec, values=None))


def _facts(value: Value | None) -> object:
    """Equal for two values only if a node folds to the same with either."""
    is_described = value and value.spec and (value.data is None or value.spec.values is not None)
    return value.spec if value and is_described else value


def _all_known(values: Values) -> bool:
    return all(value is None or value.data is not None for value in values)


def _compute(node: Node, call: Call, given: Values) -> Any:
    # A single run does not repay loading a compiler.
    run = dispatch.prepare(call, node.platform or ("generic" if dispatch.accepts("generic", call) else None))
    arrays = [value and value.data for value in given]
    try:
        return run(*arrays, *[None] * (len(call.inputs) - len(arrays)))
    except MemoryError as error:
        raise out_of_memory(node.op.name, error) from None
