"""A graph's nodes as a user reads them: shapes, platforms and times."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import attrs
import numpy as np

from nd._core import dispatch
from nd._core.declaration import changed_attributes
from nd._core.traits import Viewing
from nd.constants import Array
from nd.errors import Error, UnsupportedError
from nd.ops.cells.scanning import CellScan
from nd.shapes import Spec

from .passes import MODEL_PASSES, PLAN_PASSES, simplify
from .passes.offers import outside_platform
from .passes.recurrences import why_not_fused
from .planning import Planner, Times
from .structure import Graph, Node, plain_spec, present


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
    """None for control flow and sequences, where shapes are not known, and where every platform declines."""
    within: tuple[str, ...] = ()
    """The subgraphs that hold the node, from the outside in: `"then"` or `"else"` of an If, `"body"` of a loop."""
    seconds: float | None = None
    """In a profile, the median time of a call. A view takes none, nor a chain that the product before it runs."""
    note: str | None = None
    """For a loop that is not one compiled kernel, why not."""


def list_nodes(graph: Graph, within: tuple[str, ...] = ()) -> Iterator[NodeReport]:
    compiled = _compiled_platform(graph.nodes)
    for node in graph.nodes:
        yield attrs.evolve(_report(node, compiled, within), note=_note(node, graph))
        for name, subgraph in zip(getattr(node.op, "subgraph_names", ()), node.subgraphs, strict=False):
            yield from list_nodes(_as_it_would_run(subgraph), (*within, name))


def _note(node: Node, graph: Graph) -> str | None:
    if isinstance(node.op, CellScan) and node.call and (declined := dispatch.explain(node.call).declined.get("numba")):
        return f"numba declines: {declined}"
    return why_not_fused(node, graph)


def _as_it_would_run(subgraph: Graph) -> Graph:
    """Passes reach a subgraph only once it runs. One that cannot take its inputs is left as it is."""
    try:
        return simplify(subgraph, MODEL_PASSES + PLAN_PASSES)
    except Error:
        return subgraph


def profile(graph: Graph, arrays: Sequence[Array], repeats: int) -> list[NodeReport]:
    times: Times = defaultdict(float)
    planner = Planner(graph, times=times)
    planner.run(*arrays)  # the first call compiles and packs
    taken: dict[Node, list[float]] = defaultdict(list)
    for _ in range(repeats):
        times.update(dict.fromkeys(times, 0.0))
        planner.run(*arrays)
        for node, seconds in times.items():
            taken[node].append(seconds)
    compiled = _compiled_platform(filter(None, taken))
    return [_report(node, compiled, (), float(np.median(seconds))) for node, seconds in taken.items() if node]


def _report(node: Node, compiled: str | None, within: tuple[str, ...], seconds: float | None = None) -> NodeReport:
    inputs, outputs = (tuple(map(plain_spec, present(values))) for values in (node.inputs, node.outputs))
    attributes = {} if isinstance(node.op, CellScan) else changed_attributes(node.op)
    return NodeReport(node.name, node.op.name, attributes, inputs, outputs, _platform(node, compiled), within, seconds)


def _compiled_platform(nodes: Iterable[Node]) -> str | None:
    """The platform whose machine runs the plan of these nodes, if any of them has a compiled kernel."""
    kernels = (dispatch.choose_compiled(node.call, node.platform) for node in nodes if node.call)
    return next((kernel.platform for kernel in kernels if kernel), None)


def _platform(node: Node, compiled: str | None) -> str | None:
    if compiled and node.call and isinstance(node.op, Viewing) and node.op.always_views and not outside_platform(node):
        return compiled
    try:
        return dispatch.choose(node.call, node.platform).platform if node.call else None
    except UnsupportedError:
        return None
