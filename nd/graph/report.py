"""A graph's nodes as a user reads them: shapes, platforms and times."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from nd._core import dispatch
from nd._core.declaration import changed_attributes
from nd.constants import Array
from nd.errors import Error, UnsupportedError
from nd.kernels import Runner
from nd.shapes import Spec

from .passes import CONCRETE_PASSES, SYMBOLIC_PASSES, simplify
from .planning import Plan
from .program import link
from .structure import Graph, If, Node, Value, present


@attrs.frozen
class NodeReport:
    """One node of a model. A Spec is None where not even the rank is known."""

    name: str
    op: str
    attributes: Mapping[str, object]
    """Those that differ from their defaults."""
    inputs: tuple[Spec | None, ...]
    outputs: tuple[Spec | None, ...]
    platform: str | None
    """None for an If, for a node whose shapes are not known, and for one that every platform declines."""
    within: tuple[str, ...] = ()
    """The branches that hold the node, from the outside in: `"then"` or `"else"` for each If."""
    seconds: float | None = None
    """In a profile, the median time of a call."""


def plain_spec(value: Value) -> Spec | None:
    return value.spec and Spec(value.spec.dtype, value.spec.shape)


def list_nodes(graph: Graph, within: tuple[str, ...] = ()) -> Iterator[NodeReport]:
    for node in graph.nodes:
        yield _report(node, within)
        if isinstance(node, If):
            for side, branch in zip(("then", "else"), node.branches, strict=True):
                yield from list_nodes(_as_it_would_run(branch), (*within, side))


def _as_it_would_run(branch: Graph) -> Graph:
    """Passes reach a branch only once it is taken. One that cannot take its inputs is left as it is."""
    try:
        return simplify(branch, SYMBOLIC_PASSES + CONCRETE_PASSES)
    except Error:
        return branch


def profile(plan: Plan, arrays: Sequence[Array], repeats: int) -> list[NodeReport]:
    times: list[list[float]] = [[] for _ in plan.steps]
    steps = [step._replace(run=_timed(step.run, taken)) for step, taken in zip(plan.steps, times, strict=True)]
    run = link(plan.graph, steps)
    plan.run(*arrays)  # the first call compiles and packs
    for _ in range(repeats):
        run(*arrays)
    return [_report(step.node, (), float(np.median(taken))) for step, taken in zip(steps, times, strict=True)]


def _timed(run: Runner, taken: list[float]) -> Runner:
    def timed(*arrays: Any) -> Any:
        start = time.perf_counter()
        made = run(*arrays)
        taken.append(time.perf_counter() - start)
        return made

    return timed


def _report(node: Node | If, within: tuple[str, ...], seconds: float | None = None) -> NodeReport:
    attributes = changed_attributes(node.op) if isinstance(node, Node) else {}
    inputs, outputs = (tuple(map(plain_spec, present(values))) for values in (node.inputs, node.outputs))
    return NodeReport(
        node.name, node.kind.rpartition(".")[2], attributes, inputs, outputs, _platform(node), within, seconds
    )


def _platform(node: Node | If) -> str | None:
    try:
        return dispatch.choose(node.call, node.platform).platform if isinstance(node, Node) and node.call else None
    except UnsupportedError:
        return None
