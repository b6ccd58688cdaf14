"""From a graph with symbolic sizes to a prepared function for each set of input shapes."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import attrs

from nd import kernels
from nd._core import dispatch
from nd.call import MOST_VALUES
from nd.constants import Array
from nd.errors import blaming
from nd.kernels import Runner
from nd.settings import preferred_platform
from nd.shapes import Spec

from .feeds import match_inputs
from .inference import shape_giving, solve_node, with_values
from .limits import FOLDED_COPIES, MOST_PLANS
from .passes import CONCRETE_PASSES, SYMBOLIC_PASSES, simplify
from .passes.folding import Decisions, Memory, check_condition, fold
from .program import Step, link
from .replay import Program, replaying
from .structure import Graph, If, Node, Value, label, present


class Plan(NamedTuple):
    graph: Graph
    steps: Sequence[Step]
    run: Program


class Planner:
    """A simplified graph and its plans. Nothing in either changes once made, so threads can share them."""

    def __init__(self, graph: Graph, specs: Sequence[Spec | None] | None = None) -> None:
        self.graph = graph = simplify(fold(graph, specs, copies=FOLDED_COPIES), SYMBOLIC_PASSES)
        deciding = _deciding(graph)
        self.switches = [at for at, value in enumerate(graph.inputs) if value in deciding and _is_switch(value)]
        """The inputs whose values pick a plan, as a sample rate does."""
        # The caches refer to the graph and not to the planner, so that dropping a model frees its weights at once.
        routes = functools.lru_cache(MOST_PLANS)(functools.partial(_route, graph))
        self.specialise = functools.partial(_specialise, graph, routes, weakref.WeakKeyDictionary())
        self._plans = functools.lru_cache(MOST_PLANS)(functools.partial(_plan, graph, self.specialise))

    def plan(self, arrays: Sequence[Array]) -> Plan:
        forms: list[Any] = [(array.dtype, array.shape) for array in arrays]
        for position in self.switches:
            if arrays[position].size <= MOST_VALUES:
                forms[position] += (tuple(arrays[position].ravel().tolist()),)
        return self._plans(preferred_platform(), kernels.revision(), *forms)


def _plan(graph: Graph, specialise: Callable[..., Graph], _preferred: object, _revision: int, *forms: Any) -> Plan:
    graph = specialise(match_inputs(graph.inputs, [Spec(*form) for form in forms]))
    steps = []
    unsure: set[Value] = set()  # values whose shapes only the data will tell
    for node in graph.nodes:
        with blaming(label(node)):
            if isinstance(node, Node) and node.call and unsure.isdisjoint(node.inputs) and _has_fixed_shapes(node):
                run, count = dispatch.prepare(node.call, node.platform), len(node.call.inputs)
            else:
                run, count = _branching(node) if isinstance(node, If) else _solving_each_call(node), len(node.inputs)
                unsure.update(present(node.outputs))
        steps.append(Step(node, run, (*node.inputs, *[None] * (count - len(node.inputs)))))
    return Plan(graph, steps, replaying(graph, steps, link(graph, steps)))


def _specialise(graph: Graph, routes: Callable[..., Graph], memory: Memory, specs: Sequence[Spec | None]) -> Graph:
    """The graph that runs for inputs of these Specs."""
    decisions: Decisions = {}
    folded = fold(graph, specs, decisions, memory=memory)
    if decisions:
        folded = fold(routes(*decisions.items()), specs, memory=memory)
    return simplify(folded, CONCRETE_PASSES)


def _route(graph: Graph, *decisions: tuple[If, bool]) -> Graph:
    """One way through the Ifs, still symbolic. Passes can now see across what were the edges of branches."""
    return simplify(fold(graph, None, dict(decisions)), SYMBOLIC_PASSES)


def _has_fixed_shapes(node: Node) -> bool:
    giving = present(value for at, value in enumerate(node.inputs) if at in shape_giving(type(node.op)))
    return all(v.data is not None for v in giving) and all(v.spec and v.spec.is_concrete for v in present(node.outputs))


def _solving_each_call(node: Node) -> Runner:
    giving = shape_giving(type(node.op))
    node = attrs.evolve(node, call=None)

    @functools.lru_cache(MOST_PLANS)
    def prepare(*specs: Spec | None) -> tuple[Runner, list[None]]:
        call = solve_node(node, specs)
        return dispatch.prepare(call, node.platform), [None] * (len(call.inputs) - len(specs))

    def run(*arrays: Any) -> Any:
        specs = [
            value and (with_values(value.name, array) if at in giving else Spec(array.dtype, array.shape))
            for at, (value, array) in enumerate(zip(node.inputs, arrays, strict=True))
        ]
        prepared, absent = prepare(*specs)
        return prepared(*arrays, *absent)

    return run


def _branching(node: If) -> Runner:
    @functools.cache
    def planner(condition: bool) -> Planner:
        return Planner(node.branch(condition), [value.spec and _form(value.spec) for value in node.inputs[1:]])

    def run(condition: Array, *arrays: Array) -> Any:
        check_condition(Spec(condition.dtype, condition.shape))
        return planner(bool(condition.item())).plan(arrays).run(*arrays)

    return run


def _form(spec: Spec) -> Spec:
    return Spec(spec.dtype, spec.shape)


def _deciding(graph: Graph) -> set[Value]:
    """The values that the condition of some If is computed from, by way of small arrays alone."""
    deciding: set[Value] = set()
    for node in reversed(graph.nodes):
        if isinstance(node, If):
            deciding.add(node.inputs[0])
            for branch in node.branches:
                within = _deciding(branch)
                deciding.update(v for v, inner in zip(node.inputs[1:], branch.inputs, strict=True) if inner in within)
        if node.kind not in ("Shape", "Size") and not deciding.isdisjoint(node.outputs):
            deciding.update(value for value in present(node.inputs) if not value.spec or _is_small(value.spec))
    return deciding


def _is_small(spec: Spec) -> bool:
    return isinstance(spec.size, int) and spec.size <= MOST_VALUES


def _is_switch(value: Value) -> bool:
    return value.spec is not None and value.spec.dtype.kind in "iub" and _is_small(value.spec)
