"""Running the gradient of a graph: one plan forward, which also gives the saved values, and another backward."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import attrs

from nd._core.declaration import is_random
from nd._core.sites import picker
from nd._core.traits import Measuring, Permuting, Reshaping, Viewing
from nd.constants import Array
from nd.shapes import Spec

from .passes.dead import drop_dead_nodes
from .planning import Planner
from .structure import Graph, Node, Value, present
from .transforms.gradient import Reversal, Taping

PullBack = Callable[..., list[Any]]
"""From a gradient or None for each output to that of each input, or None for zero."""

_MOST_BACKWARD_PASSES = 64


class Differentiated:
    """A graph in its differentiable form, ready to give the gradients of the inputs at some positions.

    `stage` is that of a Planner. `insists` is that of a Reversal.
    """

    def __init__(
        self, graph: Graph, wanted: Collection[int], taping: Taping, stage: int = 0, insists: bool = False
    ) -> None:
        self.graph = graph
        self._reversal = reversal = Reversal(graph, [graph.inputs[at] for at in wanted], taping, insists)
        self._seeds = [
            Value(f"the gradient of {value.name}", value.spec and Spec(value.spec.dtype, value.spec.shape))
            for value in graph.outputs
        ]
        self._matter = [value in reversal.varying for value in graph.outputs]
        whole = reversal.backward(tuple(self._seeds))
        self._saved = _to_save(graph.inputs, reversal.forward_nodes, whole[0], present(whole[1]))
        forward = Graph(graph.inputs, reversal.forward_nodes, (*graph.outputs, *self._saved))
        self.forward = Planner(forward, stage=stage, saved=len(self._saved))
        self.passes: dict[tuple[bool, ...], _Pass] = {}
        """By which outputs have a gradient. Each is made when first needed."""
        self._whole = whole

    def run(self, arrays: tuple[Any, ...]) -> tuple[tuple[Array, ...], PullBack]:
        made, count = self.forward.run(*arrays), len(self._seeds)
        return made[:count], functools.partial(self._pull_back, arrays + made[count:])

    def _pull_back(self, kept: tuple[Any, ...], *gradients: Any) -> list[Any]:
        given = tuple([g is not None and matters for g, matters in zip(gradients, self._matter, strict=True)])
        if (found := self.passes.get(given)) is None:
            if len(self.passes) >= _MOST_BACKWARD_PASSES:
                self.passes.clear()
            found = self.passes[given] = self._pass(given)
        results: list[Any] = [None] * len(self.graph.inputs)
        if found.positions:
            for at, array in zip(found.positions, found.planner.run(*found.pick(kept + gradients)), strict=True):
                results[at] = array
        return results

    def _pass(self, given: Sequence[bool]) -> _Pass:
        """The forward nodes are all there too. Those that only tell a size, or are not needed at all, never run."""
        seeds = tuple(seed if is_given else None for seed, is_given in zip(self._seeds, given, strict=True))
        nodes, gradients = self._whole if list(given) == self._matter else self._reversal.backward(seeds)
        saved, offered = set(self._saved), (*self.graph.inputs, *self._saved, *self._seeds)
        again = [
            attrs.evolve(node, outputs=tuple(None if value in saved else value for value in node.outputs), call=None)
            for node in self.graph.nodes
        ]
        graph = drop_dead_nodes(Graph(offered, [*again, *nodes], tuple(present(gradients))))
        read = {value for node in graph.nodes for value in node.inputs}.union(graph.outputs)
        places = [at for at, value in enumerate(offered) if value in read]
        planner = Planner(attrs.evolve(graph, inputs=tuple(offered[at] for at in places)), stage=1)
        return _Pass(planner, picker(places), [at for at, value in enumerate(gradients) if value])


@attrs.frozen
class _Pass:
    planner: Planner
    pick: Callable[[Sequence[Any]], tuple[Any, ...]]
    """Gives its inputs from the graph's inputs, the saved values and the outputs' gradients."""
    positions: Sequence[int]
    """Of the inputs whose gradients it gives."""


def _to_save(inputs: Sequence[Value], forward: list[Node], backward: list[Node], results: list[Value]) -> list[Value]:
    """The values of the forward pass whose elements the backward pass reads, and could not have again for nothing."""
    live = drop_dead_nodes(Graph((), backward, tuple(results))).nodes
    read = {value for node in live if not isinstance(node.op, Measuring) for value in node.inputs}
    measured = {value for node in live for value in node.inputs}
    producers, saved = Graph((), forward, ()).producers(), []
    for node in reversed(forward):
        if not (needed := [value for value in present(node.outputs) if value in read or value in measured]):
            continue
        if not node.call or is_random(node.op):
            saved += needed
            continue
        for value in needed:
            is_free = bool(value.spec and value.spec.values is not None)
            if value in read and not is_free and not _is_view(node, producers):
                saved.append(value)
            else:
                (read if value in read and not is_free else measured).update(node.inputs)
    return saved[::-1]


def _is_view(node: Node, producers: dict[Any, Node]) -> bool:
    if not isinstance(node.op, Viewing) or not node.op.always_views:
        return False
    before = producers.get(node.inputs[0])
    return not (isinstance(node.op, Reshaping) and before and isinstance(before.op, Permuting))  # that takes a copy
