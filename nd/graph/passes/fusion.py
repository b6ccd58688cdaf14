"""Fusing each chain of elementwise nodes into one Elementwise node, which makes no array between its steps."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

from nd._core import dispatch
from nd.ops.tensor.fused import BASIC_STEPS, COMPARISONS, LAST, MOST_VALUES, Elementwise, as_steps, step_dtype

from ..structure import Builder, Graph, Node, Value, constant, present
from .offers import may_fuse


class _Step(NamedTuple):
    op: str
    operands: tuple[Value, ...]
    result: Value


def fuse_elementwise(graph: Graph) -> Graph:
    steps = {node: found for node in graph.nodes if (found := _as_steps(node))}
    if steps and dispatch.outside_kernel(Elementwise):
        steps = {node: found for node, found in steps.items() if all(step.op in BASIC_STEPS for step in found)}
    producers = graph.producers()
    uses = Counter([*graph.outputs, *(value for node in graph.nodes for value in set(present(node.inputs)))])
    place = {node: at for at, node in enumerate(graph.nodes)}
    fused: dict[Node, list[Node]] = {}
    for last in reversed(steps):
        if last in fused or last.kind in COMPARISONS:  # a chain gives floats
            continue
        chain = [last]
        while joining := _next_to_join(chain, steps, producers, uses):
            chain.append(joining)
        fused |= {node: [] for node in chain}
        fused[last] = _fused_nodes(
            last, [step for node in sorted(chain, key=place.__getitem__) for step in steps[node]]
        )
    nodes = [each for node in graph.nodes for each in fused.get(node, [node])]
    return Graph(graph.inputs, nodes, graph.outputs) if fused else graph


def _next_to_join(
    chain: list[Any], steps: dict[Any, list[_Step]], producers: dict[Value, Any], uses: Counter[Value]
) -> Any:
    """A node that only the chain reads, and whose result is not broadcast: that would compute it many times over."""
    last = chain[0]
    for value, count in Counter(value for node in chain for value in dict.fromkeys(present(node.inputs))).items():
        node: Any = producers.get(value)
        if count != uses[value] or node not in steps or node in chain or step_dtype(node.call) != step_dtype(last.call):
            continue
        values = {value for each in (*chain, node) for step in steps[each] for value in (*step.operands, step.result)}
        if len(values) <= MOST_VALUES and node.outputs[0].spec.shape == last.outputs[0].spec.shape:
            return node
    return None


def _as_steps(node: Node) -> list[_Step]:
    """The node in the terms of Elementwise. Empty if it cannot be put so."""
    result = node.outputs[0]
    if not node.call or not node.kind or not result or not result.spec:
        return []
    found = as_steps(node.call, [value.data if value else None for value in node.inputs])
    if not found or not may_fuse(node, "Elementwise"):
        return []
    steps: list[_Step] = []
    for name, *operands in found:
        known: Any = {**dict(enumerate(node.inputs)), LAST: steps and steps[-1].result}
        values = [known[each] if isinstance(each, int) else constant(node.name, each) for each in operands]
        steps.append(_Step(name, tuple(values), result if len(steps) == len(found) - 1 else Value(node.name)))
    return steps


def _fused_nodes(last: Any, steps: list[_Step]) -> list[Node]:
    results = [step.result for step in steps]
    inputs: list[Any] = list({value: None for step in steps for value in step.operands if value not in results})
    numbers = {value: str(number) for number, value in enumerate([*inputs, *results])}
    build, dtype = Builder(last.name), step_dtype(last.call)
    build.add(
        "Elementwise",
        [value if value.spec.dtype == dtype else build.apply("Cast", value, to=dtype) for value in inputs],
        results[-1:],
        steps=[" ".join([s.op, *map(numbers.__getitem__, s.operands)]) for s in steps],
    )
    return build.nodes
