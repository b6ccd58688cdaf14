"""Sizes for the inputs that a caller of `infer` leaves out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nd._core.traits import Broadcasting
from nd.shapes import Expr, Size, Spec, substitute

from .feeds import match_inputs
from .passes.folding import fold
from .structure import Graph


def complete_inputs(graph: Graph, given: Sequence[Spec | None]) -> list[Spec | None]:
    """A Spec for each input. One that is left out is taken to fit the others without being broadcast against them.

    Files often leave the rows of a state unnamed, and a sum with rows of another name would have an unknown number.
    """
    specs = match_inputs(graph.inputs, given)
    known = {size for spec in given if spec for size in spec.shape}
    unknown = {size for spec in specs if spec for size in spec.shape if isinstance(size, Expr)} - known
    if not known or not unknown:
        return specs
    sizes: dict[str, Size] = {}
    for meeting in _meetings(fold(graph, specs)):
        for size in unknown & meeting:
            for other in known & meeting:
                if sizes.get(str(size), 1) == 1:
                    sizes[str(size)] = other
    filled = [spec and Spec(spec.dtype, [substitute(size, sizes) for size in spec.shape]) for spec in specs]
    return [own or spec for own, spec in zip(given, filled, strict=True)]


def _meetings(graph: Graph) -> Iterator[set[Size]]:
    """Each set of sizes that some node broadcasts together, those of constants aside."""
    for node in graph.all_nodes():
        if isinstance(node.op, Broadcasting) and node.call:
            brought = zip(node.op.broadcast_shapes(*node.call.inputs), node.inputs, strict=True)
            shapes = [shape for shape, value in brought if value and (value.data is None or shape != value.data.shape)]
            yield from map(set, zip(*map(reversed, shapes), strict=False))
