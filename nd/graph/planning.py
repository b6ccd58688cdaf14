"""From a graph to its plans: one for each range of input sizes over which the same kernels run."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nd import kernels
from nd._core.declaration import shape_giving
from nd._core.executor.cache import MOST_PLANS, Plans
from nd._core.executor.inputs import Inputs
from nd._core.executor.plan import Instance, Plan
from nd._core.preparing import current_compilers
from nd._core.startup import collecting_seldom
from nd._core.traits import Control, Measuring
from nd.call import MOST_VALUES
from nd.constants import Array
from nd.errors import Error
from nd.settings import preferred_platform
from nd.shapes import Spec, symbol
from nd.shapes.symint import is_symbolic

from .feeds import match_inputs
from .limits import MOST_STAGES
from .lowering import lower_graph
from .passes import MODEL_PASSES, PLAN_PASSES, simplify
from .passes.control import fold_with_control
from .passes.folding import Decisions, fold
from .structure import Graph, Node, Value, present

Times = defaultdict[Node, float]

_MOST_SETTINGS = 8
_MOST_FOLLOWED = 4
"""Elements of an input that gives a shape only by way of other nodes. Each test of one can double the plans."""


class Planner:
    """A folded graph and its plans. Any number of threads may use it.

    With `times` it is for a profile: its plans have fixed sizes, and add the seconds of each node there.
    The last `saved` outputs are for another plan, so their axes may lie in any order.
    """

    @collecting_seldom()
    def __init__(
        self,
        graph: Graph,
        specs: Sequence[Spec | None] | None = None,
        stage: int = 0,
        times: Times | None = None,
        saved: int = 0,
    ) -> None:
        self.graph = graph = fold_with_control(graph, specs)
        self._stage, self._times, self._saved = stage, times, saved
        deciding = _deciding(graph)
        self.valued = {at for at, value in enumerate(graph.inputs) if value in deciding}
        """The inputs whose elements a plan follows as it does sizes, such as a sample rate that picks a branch."""
        # The cache refers to the graph and not to the planner, so that dropping a model frees its weights at once.
        self._routes = functools.lru_cache(MOST_PLANS)(functools.partial(_route, graph))
        self._plans: dict[object, Plans] = {}
        self.is_prepared = False

    def run_planned(self, arrays: tuple[Any, ...]) -> Any:
        """The outputs, if a plan takes these inputs just as they are, and otherwise None."""
        plans = self._plans.get((preferred_platform(), kernels.revision()))
        return plans and plans.run(arrays, self._times)

    def run(self, *arrays: Array) -> Any:
        """The outputs, from native-endian arrays."""
        if (made := self.run_planned(arrays)) is not None:
            return made
        # A copy takes less time than a plan for other strides.
        if self.is_prepared and (made := self.run_planned(tuple([np.asarray(a, order="C") for a in arrays]))):
            return made
        plan = self._plan(arrays)
        return self.plans().run_new(plan, arrays, self._times)

    def plan_ahead(self, arrays: tuple[Array, ...], is_likely: bool) -> tuple[Instance, bool]:
        """The plan for these arrays, and whether it is new. Calls try a likely one first."""
        self.is_prepared = True
        if (found := self.plans().find(arrays)) and not is_likely:
            return found, False
        instance = found or Instance(self._plan(arrays))
        return self.plans().add(instance, is_likely), not found

    def plans(self) -> Plans:
        """Those for the current settings."""
        if (plans := self._plans.get(current := settings())) is None:
            if len(self._plans) >= _MOST_SETTINGS:
                self._plans.clear()
            plans = self._plans.setdefault(current, Plans())
        return plans

    def specialise(self, specs: Sequence[Spec | None], for_plan: bool = False) -> Graph:
        """The graph that runs for inputs of these Specs."""
        decisions: Decisions = {}
        routes = functools.partial(self._routes, settings())
        folded = fold(routes(), specs, decisions, for_plan=for_plan)
        if decisions:
            folded = fold(routes(routes(), *decisions.items()), specs, for_plan=for_plan)
        return simplify(folded, PLAN_PASSES)

    @collecting_seldom()
    def _plan(self, arrays: Sequence[Array]) -> Plan:
        compilers = current_compilers.get()
        return compilers.retrying(lambda: self._make_plan(arrays)) if compilers else self._make_plan(arrays)

    def _make_plan(self, arrays: Sequence[Array]) -> Plan:
        if not self._stage:  # for the errors, which are clearest on plain numbers
            match_inputs(self.graph.inputs, [Spec(array.dtype, array.shape) for array in arrays])
        inputs, specs = Inputs(arrays), []
        for position, (value, array) in enumerate(zip(self.graph.inputs, arrays, strict=True)):
            declared = value.spec.shape if value.spec else [None] * array.ndim
            free = [at for at, size in enumerate(declared) if not isinstance(size, int) and self._times is None]
            is_valued = position in self.valued and array.dtype.kind in "iub" and array.size <= MOST_VALUES
            specs.append(inputs.spec(position, free, is_valued, self._times is None))
        if not self._stage:  # for the guards: axes of one name have one size
            match_inputs(self.graph.inputs, specs)
        can_defer = self._stage < MOST_STAGES
        graph = self.specialise(specs, for_plan=True)
        return lower_graph(graph, inputs, self._subgraph, self._rest if can_defer else None, self._times, self._saved)

    def _subgraph(self, graph: Graph) -> Subgraph:
        return Subgraph(graph, self._stage + 1)

    def _rest(self, graph: Graph) -> Callable[..., Any]:
        """A function that runs the nodes whose shapes the data decides."""
        specs = [value.spec and _open(value.spec, at) for at, value in enumerate(graph.inputs)]
        return Planner(graph, specs, self._stage + 1, self._times).run


class Subgraph:
    """A `Body`. It is planned on the first call, since it may never run."""

    def __init__(self, graph: Graph, stage: int) -> None:
        self._graph, self._stage = graph, stage
        self._specs = [value.spec and _open(value.spec, at) for at, value in enumerate(graph.inputs)]

    @functools.cached_property
    def _planner(self) -> Planner:
        return Planner(self._graph, self._specs, self._stage)

    def __call__(self, *arrays: Array) -> Any:
        return self._planner.run_planned(arrays) or self._planner.run(*arrays)

    def planned(self) -> Callable[[tuple[Any, ...]], Any]:
        return self._planner.plans().run

    def infer(self, *specs: Spec) -> Sequence[Spec | None]:
        try:
            return [value.spec for value in fold(self._graph, specs).outputs]
        except Error:  # it could not run on these
            return [value.spec for value in self._graph.outputs]


def settings() -> tuple[object, ...]:
    return preferred_platform(), kernels.revision()


def _route(graph: Graph, _settings: object, simplified: Graph | None = None, *decisions: tuple[Node, int]) -> Graph:
    """The graph after the model's passes, or one way through the Ifs of that, where passes see across branches."""
    return simplify(fold(simplified, None, dict(decisions)) if simplified else graph, MODEL_PASSES)


def _open(spec: Spec, number: int = 0) -> Spec:
    """The dtype and shape, with a name in place of each size of another plan."""
    return Spec(spec.dtype, [symbol(f"?{number}.{at}") if is_symbolic(n) else n for at, n in enumerate(spec.shape)])


def _deciding(graph: Graph) -> set[Value]:
    """The values that a shape or the choice of a subgraph is computed from, by way of small arrays alone."""
    deciding: set[Value] = set()
    too_varied = {value for value in graph.inputs if value.spec and not _has_few_cases(value.spec)}
    for node in reversed(graph.nodes):
        op: Any = node.op
        if isinstance(node.op, Control):
            found = list(node.inputs[: op.own_inputs] if op.passes_outputs_on else ())
            for subgraph in node.subgraphs:
                within, outer = _deciding(subgraph), reversed(node.inputs[op.own_inputs :])
                found += [v for v, inner in zip(outer, reversed(subgraph.inputs), strict=False) if inner in within]
        else:
            found = [value for at, value in enumerate(node.inputs) if at in shape_giving(type(op))]
        deciding.update(present(found))
        if not isinstance(op, Measuring) and not deciding.isdisjoint(node.outputs):
            sources = [value for value in present(node.inputs) if value not in too_varied]
            deciding.update(value for value in sources if not value.spec or _is_small(value.spec))
    return deciding


def _is_small(spec: Spec, most: int = MOST_VALUES) -> bool:
    return isinstance(spec.size, int) and spec.size <= most


def _has_few_cases(spec: Spec) -> bool:
    """Whether a few plans serve all values of an input. A mask has too many, and an unsigned integer is pinned."""
    return spec.dtype.kind != "u" and _is_small(spec, _MOST_FOLLOWED)
