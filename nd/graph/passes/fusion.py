"""Fusing each chain of elementwise nodes into one Elementwise node, which makes no array between its steps."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from nd.ops.tensor.fused import MOST_VALUES, as_step

from ..structure import Builder, Graph, Node, Value, constant, present
from .offers import may_fuse


class _Step(NamedTuple):
    op: str
    operands: tuple[Value, ...]
    result: Value


def fuse_elementwise(graph: Graph) -> Graph:
    steps = {node: found for node in graph.nodes if (found := _as_steps(node))}
    producers = graph.producers()
    uses = Counter([*graph.outputs, *(value for node in graph.nodes for value in set(present(node.inputs)))])
    place = {node: at for at, node in enumerate(graph.nodes)}
    fused: dict[Node, list[Node]] = {}
    for last in reversed(steps):
        if last in fused:
            continue
        chain = [last]
        while (joining := _next_to_join(chain, steps, producers, uses)) and joining not in fused:
            chain.append(joining)
        fused |= {node: [] for node in chain}
        fused[last] = _fused_node(
            last.name, [step for node in sorted(chain, key=place.__getitem__) for step in steps[node]]
        )
    nodes = [each for node in graph.nodes for each in fused.get(node, [node])]
    return Graph(graph.inputs, nodes, graph.outputs) if fused else graph


def _next_to_join(
    chain: list[Any], steps: dict[Any, list[_Step]], producers: dict[Value, Any], uses: Counter[Value]
) -> Any:
    """A node that only the chain reads, and whose result is not broadcast: that would compute it many times over."""
    used = Counter(value for node in chain for value in set(present(node.inputs)))
    if 3 * sum(len(steps[node]) for node in chain) + 6 > MOST_VALUES:  # a step brings up to two inputs
        return None
    shape = chain[0].outputs[0].spec.shape
    candidates = ((value, producers.get(value)) for value, count in used.items() if count == uses[value])
    return next((n for v, n in candidates if n in steps and n not in chain and v.spec and v.spec.shape == shape), None)


def _as_steps(node: Node) -> list[_Step]:
    """The node in the terms of Elementwise. Empty if it cannot be put so."""
    result, inputs = node.outputs[0], present(node.inputs)
    # Narrower floats round after every node.
    if not node.call or not result or not result.spec or result.spec.dtype not in (np.float32, np.float64):
        return []
    step = node.kind and as_step(node.op, [value.data for value in inputs], result.spec.dtype)
    if not step or not may_fuse(node, "Elementwise"):
        return []
    operands = [inputs[each] if isinstance(each, int) else constant(node.name, each) for each in step[1]]
    return [_Step(step[0], tuple(operands), result)]


def _fused_node(name: str, steps: list[_Step]) -> list[Node]:
    results = [step.result for step in steps]
    inputs = list({value: None for step in steps for value in step.operands if value not in results})
    numbers = {value: str(number) for number, value in enumerate([*inputs, *results])}
    build = Builder(name)
    build.add(
        "Elementwise",
        inputs,
        results[-1:],
        steps=[" ".join([s.op, *map(numbers.__getitem__, s.operands)]) for s in steps],
    )
    return build.nodes
