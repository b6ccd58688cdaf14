"""Running a node that gets a tape, so that it gives its backward function too."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import attrs

from nd._core import dispatch, gradients
from nd._core.declaration import shape_giving
from nd._core.traits import Iterating
from nd.errors import Error, UnsupportedError
from nd.kernels import Runner
from nd.shapes import Spec, is_float, symbol

from .backward import Differentiated, PullBack
from .inference import solve_node, with_values
from .planning import Subgraph
from .structure import Graph, Node
from .transforms.gradient import differentiable_form, varying_with


def taping(node: Node, owed: frozenset[int]) -> Runner:
    """The function that runs a node and gives its backward function too."""
    return _ControlTaping(node, owed).run if node.subgraphs else _call_taping(attrs.evolve(node, call=None), owed)


def _call_taping(node: Node, owed: frozenset[int]) -> Runner:
    giving = shape_giving(type(node.op))

    @functools.lru_cache(1024)
    def prepare(*forms: Any) -> tuple[Runner, list[None]]:
        call = solve_node(node, [form if isinstance(form, Spec | None) else Spec(*form) for form in forms])
        wrt = frozenset(at for at in owed if is_float(call.inputs[at].dtype))  # type: ignore[union-attr]
        absent = [None] * (len(call.inputs) - len(forms))
        if wrt and any(is_float(spec.dtype) for spec in call.outputs.values()):
            return gradients.prepare(attrs.evolve(call, wrt=wrt), node.platform), absent
        kernel = dispatch.prepare(call, node.platform)
        return lambda *arrays: (kernel(*arrays), lambda *_: ()), absent

    def run(*arrays: Any) -> Any:
        forms: list[Any] = [None if array is None else (array.dtype, array.shape) for array in arrays]
        for at in giving:
            if at < len(arrays) and arrays[at] is not None:
                forms[at] = with_values(node.op.name, arrays[at])
        vjp, absent = prepare(*forms)
        return vjp(*arrays, *absent)

    return run


class _ControlTaping:
    """An If or a loop keeps the backward function of each run of a subgraph, and its op goes back through those."""

    def __init__(self, node: Node, owed: frozenset[int]) -> None:
        self._op: Any = node.op
        self._made = [at for at, value in enumerate(node.outputs) if value]
        self._count = len(node.outputs)
        self._bodies = [_TapedSubgraph(graph, self._wanted(node, graph, owed)) for graph in node.subgraphs]

    def _wanted(self, node: Node, graph: Graph, owed: frozenset[int]) -> set[int]:
        """The inputs of a subgraph that vary. Counted from the end, they are those of the node."""
        first = 2 if isinstance(node.op, Iterating) else self._op.own_inputs
        wanted = {at - len(node.inputs) + len(graph.inputs) for at in owed if at >= first}
        while isinstance(node.op, Iterating):
            varying = varying_with(graph, [graph.inputs[at] for at in wanted])
            states = {at for at in range(1, 1 + node.op.states) if graph.outputs[at] in varying}
            if states <= wanted:
                break
            wanted |= states
        return wanted

    def run(self, *inputs: Any) -> tuple[list[Any], PullBack]:
        runs: list[PullBack] = []
        outputs = self._op.run([_TapedBody(body, runs) for body in self._bodies], *inputs)

        def backward(*given: Any) -> Any:
            by_place = dict(zip(self._made, given, strict=True))
            return self._op.pull_back(runs, [*map(by_place.get, range(self._count))], inputs)

        return [outputs[at] for at in self._made], backward


class _TapedSubgraph:
    def __init__(self, graph: Graph, wanted: Collection[int]) -> None:
        self.graph, self._wanted = graph, wanted
        try:
            self.differentiated  # noqa: B018
        except Error as error:  # one that does not fit its inputs is an error only if it runs
            if isinstance(error, UnsupportedError):
                raise

    @functools.cached_property
    def differentiated(self) -> Differentiated:
        # A size that is a formula of the outer graph's is just a name here.
        specs = [
            value.spec
            and Spec(value.spec.dtype, [n if isinstance(n, int) else symbol(str(n)) for n in value.spec.shape])
            for value in self.graph.inputs
        ]
        return Differentiated(differentiable_form(self.graph, specs), self._wanted, taping, stage=1)


class _TapedBody:
    """A `Body` that adds the backward function of each of its runs to a list."""

    def __init__(self, subgraph: _TapedSubgraph, runs: list[PullBack]) -> None:
        self._subgraph, self._runs = subgraph, runs

    def __call__(self, *arrays: Any) -> Sequence[Any]:
        outputs, pull_back = self._subgraph.differentiated.run(arrays)
        self._runs.append(pull_back)
        return outputs

    def planned(self) -> Callable[[tuple[Any, ...]], Sequence[Any] | None]:
        return lambda arrays: self(*arrays)

    def infer(self, *specs: Spec) -> Sequence[Spec | None]:
        return Subgraph(self._subgraph.graph, 1).infer(*specs)
