"""Writing the nodes of a graph, whose sizes are ints and SymInts, into the table of a plan."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from nd._core import dispatch
from nd._core.declaration import shape_giving
from nd._core.executor.buffers import Buffer
from nd._core.executor.cache import MOST_PLANS
from nd._core.executor.calls import lower_call
from nd._core.executor.inputs import Inputs, Sizes
from nd._core.executor.linking import Ownership, link
from nd._core.executor.plan import Plan
from nd._core.executor.table import Held, Table
from nd._core.preparing import Pending, current_compilers
from nd._core.traits import Body, Control, Epilogue, Viewing
from nd.call import MOST_VALUES
from nd.errors import Error, blaming
from nd.kernels import Runner
from nd.shapes import Spec
from nd.shapes.symint import is_symbolic

from .inference import solve_node, with_values
from .passes.epilogues import Fused, epilogues
from .passes.offers import outside_platform
from .structure import Graph, Node, Value, present

Planning = Callable[[Graph], Runner]
"""Gives the function that plans and runs a graph."""

Bodies = Callable[[Graph], Body]


def lower_graph(
    graph: Graph, inputs: Inputs, subgraph: Bodies, rest: Planning | None, times: Any, saved: int = 0
) -> Plan:
    """The plan of a graph that was folded for these inputs.

    The nodes whose shapes only the data will tell become a last step, which `rest` plans when their inputs are there.
    Without `rest`, each of them is solved as it runs.
    """
    unsure: set[Value | None] = set()
    deferred: list[Node] = []
    nodes: list[tuple[Node, bool]] = []
    for node in graph.nodes:
        is_fed = unsure.isdisjoint(node.inputs)
        is_solved = is_fed and _is_solved(node)
        if not is_solved:
            unsure.update(present(node.outputs))
        if rest and not is_solved and (not is_fed or _waits_for_sizes(node)):
            deferred.append(node)
        else:
            nodes.append((node, is_solved))
    compiled, choose = {}, functools.cache(dispatch.choose_compiled)
    for node, is_solved in nodes:
        if is_solved and node.call and (kernel := choose(node.call, node.platform)):
            compiled[node] = kernel
    table = Table(inputs, next((kernel.machine for kernel in compiled.values()), None))
    lowering = _Lowering(table, graph, subgraph)
    fused = {each.product: each for each in epilogues(graph) if compiled.keys() >= set(each.nodes)}
    is_pending, finished = False, {node for each in fused.values() for node in each.nodes[1:]}
    for node, is_solved in nodes:
        table.subject = node
        if times is not None:
            times[node] = 0.0
        if node in finished:
            continue
        if node in fused:
            compiled[node] = lowering.with_epilogue(compiled[node], fused[node])
        last = fused[node].nodes[-1] if node in fused else node
        try:
            with blaming(node.label):
                made = lowering.node(node, compiled.get(node)) if is_solved else lowering.unsolved(node)
        except Pending:
            is_pending, made = True, lowering.stand_ins(last)
        lowering.arrays.update(zip(present(last.outputs), made, strict=True))
    table.subject = None
    if table.is_compiled and current_compilers.get():
        table.machine.prepare()
    if is_pending:
        raise Pending
    if rest and deferred:
        lowering.defer(deferred, graph.outputs, rest)
    return link(table, [lowering.array(value) for value in graph.outputs], Ownership.OWN, saved)


class _Lowering:
    def __init__(self, table: Table, graph: Graph, subgraph: Bodies) -> None:
        self._table, self._subgraph = table, subgraph
        self._inputs = {value: position for position, value in enumerate(graph.inputs)}
        self.arrays: dict[Value, Buffer | Held] = {}
        self._check_sizes = functools.cache(dispatch.check_sizes)  # nodes that are alike share a call

    def array(self, value: Value | None) -> Any:
        if value is not None and value not in self.arrays:
            if value.data is not None:
                self.arrays[value] = self._table.constant(value.data)
            elif value in self._inputs:
                self.arrays[value] = self._table.input(self._inputs[value])
            elif self._table.is_compiled:  # its elements follow from the sizes
                self.arrays[value] = self._table.integers(value.spec)
            else:
                [self.arrays[value]] = self._table.python(functools.partial(_from_sizes, value.spec), [], [value.spec])
        return value and self.arrays[value]

    def node(self, node: Node, kernel: Any) -> Sequence[Buffer | Held]:
        """The outputs of a node whose shapes are known."""
        if node.call is None:
            return self.unsolved(node, [value.spec for value in present(node.outputs)])
        self._check_sizes(node.call)
        if isinstance(node.op, Viewing) and self._table.is_compiled and not outside_platform(node):
            data = self.array(node.inputs[0])
            if isinstance(data, Buffer) or node.op.always_views:
                data = self._table.buffer(data)
                if views := node.op.view(node.call, data):
                    return views
                if node.op.always_views:  # a reshape that the strides do not allow
                    return node.op.view(node.call, self._table.dense(data)) or ()
        values = [*node.inputs, *[None] * (len(node.call.inputs) - len(node.inputs))]
        giving = shape_giving(type(node.op))
        return lower_call(self._table, node.call, node.platform, kernel, lambda at: self.array(values[at]), giving)

    def stand_ins(self, node: Node) -> Sequence[Buffer]:
        """Outputs for a node whose kernel is not compiled yet, so that the nodes after it can ask for theirs."""
        specs: list[Any] = [value.spec for value in present(node.outputs)]
        return [self._table.allocate(spec.dtype, spec.shape) for spec in specs]

    def with_epilogue(self, kernel: Any, fused: Fused) -> Any:
        """The product's kernel, made to return the result of the last of these nodes."""
        product, chain, pool = fused
        given = chain.inputs if chain else ()
        inputs = [None if value in product.outputs else self._table.buffer(self.array(value)) for value in given]
        epilogue = Epilogue(chain and chain.op, inputs, pool.call if pool else None)
        return attrs.evolve(kernel, lower=functools.partial(kernel.lower, epilogue=epilogue))

    def unsolved(self, node: Node, specs: Sequence[Spec | None] | None = None) -> Sequence[Held]:
        """The outputs of a node that runs itself, or that is solved as it runs."""
        run = _running_itself(node, self._subgraph) if isinstance(node.op, Control) else _solving_each_call(node)
        unknown = [None] * len(present(node.outputs))
        made = self._table.python(run, [*map(self.array, node.inputs)], specs or unknown, serves_all_sizes=True)
        made[0].step.keeps_arguments = isinstance(node.op, Control) and node.op.keeps_inputs
        return made

    def defer(self, nodes: Sequence[Node], outputs: Sequence[Value], rest: Planning) -> None:
        made = {value for node in nodes for value in present(node.outputs)}
        read = {value: None for node in nodes for value in present(node.inputs)}
        inputs = tuple(value for value in read if value not in made and value.data is None)
        results = tuple({value: None for value in outputs if value in made})
        run = rest(Graph(inputs, nodes, results))
        held = self._table.python(run, [*map(self.array, inputs)], [None] * len(results), serves_all_sizes=True)
        self.arrays.update(zip(results, held, strict=True))


def _is_solved(node: Node) -> bool:
    return all(value.spec for value in present(node.outputs)) and not _unknown_sizes(node)


def _unknown_sizes(node: Node) -> list[Any]:
    """The Specs of the node's inputs that give shapes, and whose elements are not known."""
    giving = () if isinstance(node.op, Control) else shape_giving(type(node.op))
    values = present(value for at, value in enumerate(node.inputs) if at in giving)
    return [v.spec for v in values if v.data is None and (not v.spec or (v.spec.values is None and v.spec.size != 0))]


def _waits_for_sizes(node: Node) -> bool:
    """Whether the node lacks only some small integers, which a later plan can follow as sizes."""
    return bool(unknown := _unknown_sizes(node)) and all(
        spec and spec.dtype.kind in "iub" and not is_symbolic(spec.size) and spec.size <= MOST_VALUES
        for spec in unknown
    )


def _from_sizes(spec: Any, sizes: Sizes) -> Runner:
    array = np.array(sizes.spec(spec).values, np.int64).astype(spec.dtype).reshape(spec.sizes)
    return lambda: [array.copy()]


def _running_itself(node: Node, planning: Bodies) -> Runner:
    op: Any = node.op
    bodies, wanted = [*map(planning, node.subgraphs)], [at for at, value in enumerate(node.outputs) if value]

    def run(*arrays: Any) -> list[Any]:
        if op.is_selection and current_compilers.get():  # other data may take the other branch
            for body in bodies:
                with contextlib.suppress(Error):
                    body(*arrays[op.own_inputs :])
        made = op.run(bodies, *arrays)
        return [made[at] for at in wanted]

    return run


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
