"""The gradient of a graph, in reverse mode. Each node gives its inputs' gradients by its op's rule, or from a tape."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import attrs
import numpy as np

from nd._core import dispatch
from nd._core.declaration import has_rule
from nd._core.traits import Broadcasting, Control, Differentiable, Measuring, NeedsSizes
from nd.errors import UnsupportedError, blaming
from nd.ops.control.sequences import SEQUENCE
from nd.ops.tensor.gradients.broadcasting import summed_to
from nd.ops.tensor.terms import F
from nd.shapes import Expr, Spec, is_float

from ..definitions import expand_definitions
from ..passes import simplify
from ..passes.control import fold_with_control
from ..passes.recurrences import fuse_recurrences
from ..structure import Builder, Graph, Node, Value, Values, present
from ..traced.recording import Recording
from .tapes import TAPE, Backward, Forward

Taping = Callable[[Node, frozenset[int]], Callable[..., Any]]
"""Gives for a node and the inputs whose gradients it owes a function of arrays, as a platform's gradient is."""


def differentiable_form(graph: Graph, specs: Sequence[Spec | None] | None = None) -> Graph:
    """The folded graph, after the rewrites that must come before it is differentiated."""
    graph = fold_with_control(graph, specs)
    if (expanded := expand_definitions(graph, _is_differentiated_whole, keeps_undecided=True)) is not graph:
        graph = fold_with_control(expanded)
    return simplify(graph, [fuse_recurrences])


def _has_kernel(node: Node) -> bool:
    return bool(dispatch.own_platforms(type(node.op), "gradient"))


def _is_differentiated_whole(node: Node) -> bool:
    """Whether a defined op has a gradient of its own, is for another platform, or has values to check."""
    if isinstance(node.op, Differentiable) or _has_kernel(node) or node.platform not in (None, "numba"):
        return True
    return not node.call or node.call.checks_values


def may_be_float(value: Value) -> bool:
    return value.spec is None or value.spec == SEQUENCE or is_float(value.spec.dtype)


def varying_with(graph: Graph, inputs: Iterable[Value]) -> set[Value]:
    """The values whose derivatives by these inputs may be other than zero."""
    varying = set(filter(may_be_float, inputs))
    for node in graph.nodes:
        if not varying.isdisjoint(node.inputs) and not isinstance(node.op, Measuring):
            varying.update(filter(may_be_float, present(node.outputs)))
    return varying


class Reversal:
    """Writes backward passes of one graph in its differentiable form, with respect to some of its inputs.

    With `insists`, every rule is applied or raises NeedsSizes. Otherwise a node that cannot have its rule gets a tape.
    """

    def __init__(self, graph: Graph, wanted: Collection[Value], taping: Taping, insists: bool = False) -> None:
        self._graph, self._taping, self._insists = graph, taping, insists
        self.varying = varying_with(graph, wanted)
        self._taped: dict[Node, Node] = {}

    @property
    def forward_nodes(self) -> list[Node]:
        """Those of the graph, with a tape on each that the backward passes so far read one from."""
        return [self._taped.get(node, node) for node in self._graph.nodes]

    def backward(self, seeds: Values) -> tuple[list[Node], Values]:
        """From the gradient of each output or None, the nodes that give that of each input, or None for zero."""
        recording = Recording()
        recording.values += [*self._graph.inputs, *(v for node in self._graph.nodes for v in present(node.outputs))]
        parts: defaultdict[Value | None, list[Value]] = defaultdict(list)
        for output, seed in zip(self._graph.outputs, seeds, strict=True):
            if seed and output in self.varying:
                parts[output].append(seed)
        with recording.active():
            for node in reversed(self._graph.nodes):
                start, given = len(recording.nodes), [_total(recording, parts.pop(v, ()), v) for v in node.outputs]
                if not any(given):
                    continue
                with blaming(node.label):
                    found = self._of_node(recording, node, given)
                for value, gradient in zip(node.inputs, found, strict=False):
                    if gradient:
                        parts[value].append(gradient)
                name = f"{node.name} backward"
                recording.nodes[start:] = [attrs.evolve(each, name=name) for each in recording.nodes[start:]]
        return recording.nodes, tuple(_total(recording, parts[value], value) for value in self._graph.inputs)

    def _of_node(self, recording: Recording, node: Node, given: Sequence[Value | None]) -> Sequence[Value | None]:
        op, owed = node.op, frozenset(at for at, value in enumerate(node.inputs) if value in self.varying)
        if node not in self._taped:
            has_kernel = not self._insists and not isinstance(op, Control) and _has_kernel(node)
            if isinstance(op, Differentiable) and node.call and not has_kernel:
                try:
                    with blaming(op.name):
                        return _by_rule(recording, node, given, owed)
                except NeedsSizes:
                    if self._insists:
                        raise
            # Where even the dtype of the outputs is open, they may turn out to need no gradient.
            is_open = not isinstance(op, Control) and not node.call
            if not (has_kernel or is_open or node.subgraphs or has_rule(type(op))):
                raise UnsupportedError(f"{op.name} has no gradient; leave the inputs that reach it out of wrt")
            if reason := getattr(op, "why_no_gradient", None):
                raise UnsupportedError(f"{op.name} has no gradient: {reason}")
            forward = Forward(node=node, vjp=self._taping(node, owed))
            self._taped[node] = Node(node.name, forward, node.inputs, (*node.outputs, Value(node.name, TAPE)))
        return _from_tape(recording, self._taped[node], given, sorted(owed))


def _by_rule(recording: Recording, node: Any, given: Sequence[Value | None], owed: Collection[int]) -> Values:
    def traced(values: Sequence[Value | None], count: int) -> tuple[Any, ...]:
        return (*[value and recording.tracer(node.name, value) for value in values], *[None] * (count - len(values)))

    count, inputs = len(node.call.declared_outputs), traced(node.inputs, len(node.call.inputs))
    g, y = (traced(values, count) if count > 1 else traced(values, 1)[0] for values in (given, node.outputs))
    operands = (
        [_like(x, y) for x in inputs] if isinstance(node.op, Broadcasting) and not _gives_shapes(node) else inputs
    )
    found: list[Value | None] = []
    for at, (x, dx) in enumerate(zip(inputs, node.op.gradient(g, y, *operands), strict=False)):
        if dx is None or at not in owed:
            found.append(None)
            continue
        dx = summed_to(dx, x.shape)
        found.append(recording.value(node.name, dx if dx.dtype == x.dtype else F.Cast(dx, to=x.dtype)))
    return tuple(found)


def _gives_shapes(node: Node) -> bool:
    return bool(node.op.shape_giving)


def _like(x: Any, y: Any) -> Any:
    """The rule of an elementwise op takes all numbers to have one dtype, which those of Pow need not."""
    return x if x.dtype in (y.dtype, np.bool_) else F.Cast(x, to=y.dtype)


def _from_tape(recording: Recording, forward: Node, given: Sequence[Value | None], owed: Sequence[int]) -> Values:
    inputs: Any = forward.inputs
    made = {at: _gradient_of(inputs[at]) for at in owed}
    specs = tuple(value.spec for value in made.values())
    symbols = tuple({size: None for spec in specs if spec for size in spec.shape if isinstance(size, Expr)})
    sizes = [recording.value(forward.name, recording.size(size)) for size in symbols]
    op = Backward(positions=tuple(owed), specs=specs, symbols=symbols, gradients=len(given))
    recording.nodes.append(Node(forward.name, op, (forward.outputs[-1], *given, *sizes), tuple(made.values())))
    return tuple(map(made.get, range(len(inputs))))


def _gradient_of(value: Value) -> Value:
    return Value(f"the gradient of {value.name}", value.spec and Spec(value.spec.dtype, value.spec.shape))


def _total(recording: Recording, parts: Sequence[Value], of: Value | None) -> Value | None:
    """The sum of the parts of a value's gradient, with that value's Spec, whatever inference has made of theirs."""
    if not parts or not of:
        return None
    total, build = _gradient_of(of), Builder(f"{of.name} backward")
    if len(parts) == 1 and parts[0].spec == total.spec:
        return parts[0]
    running = parts[0]
    for part in parts[1:]:
        running = build.apply("Add", running, part)
    build.add("Identity", [running], [total])
    recording.nodes += build.nodes
    return total
