"""Sizes for the inputs that a caller of `infer` leaves out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nd.shapes import Expr, Size, Spec, substitute

from .feeds import match_inputs
from .passes.folding import fold
from .structure import Graph

_BROADCASTING = ("Add", "Sub", "Mul", "Div", "Where", "Expand")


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
        if node.kind in _BROADCASTING:
            shapes = [value.spec.shape for value in node.inputs if value and value.spec and value.data is None]
            if node.kind == "Expand" and (shape := node.inputs[1]) and shape.spec:
                shapes[1:] = [shape.spec.values or ()]
            yield from map(set, zip(*map(reversed, shapes), strict=False))
