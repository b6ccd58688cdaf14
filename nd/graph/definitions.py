"""Ops that are made of other ops: the nodes that their `define` methods record."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from nd._core.declaration import is_defined, is_random
from nd._core.results import SingleResult
from nd.call import Call
from nd.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError, blaming
from nd.shapes import Expr, Size, Spec, provably_differ
from nd.shapes.size import on_comparison

from .inference import input_specs, solve_node
from .passes.dead import drop_dead_nodes
from .passes.folding import fold
from .structure import Graph, Node, Value, present
from .traced import Recording

MOST_NESTED = 32


def expand_definitions(
    graph: Graph, keep: Callable[[Node], bool] = lambda _: False, keeps_undecided: bool = False
) -> Graph:
    """The graph with the nodes of its definition in place of each defined op, at any depth, but for those to `keep`.

    It is the same graph if there is none. The op's own checks of values go with it. A definition that needs a size or a
    value that only a call will tell is an error, unless `keeps_undecided` leaves its node in place.
    """

    def expanded(graph: Graph, depth: int) -> Graph:
        nodes: list[Node] = []
        same: dict[Value, Value] = {}
        for node in graph.nodes:
            inner = _nodes_of(node, keeps_undecided) if is_wanted(node) else None
            if inner is None:
                subgraphs = tuple(expanded(each, depth) for each in node.subgraphs)
                nodes.append(node if subgraphs == node.subgraphs else attrs.evolve(node, subgraphs=subgraphs))
                continue
            if depth == MOST_NESTED:
                raise ArgumentError(f"{node.op.name}: definitions nest more than {depth} deep; does it call itself?")
            inner = expanded(inner, depth + 1)
            nodes += inner.nodes
            same |= {old: same.get(new, new) for old, new in zip(present(node.outputs), inner.outputs, strict=True)}
        return graph if tuple(nodes) == graph.nodes else Graph(graph.inputs, nodes, graph.outputs).replacing(same)

    def is_wanted(node: Node) -> bool:
        return is_defined(type(node.op)) and any(node.outputs) and not keep(node)

    wanted = [node for node in graph.all_nodes() if is_wanted(node)]
    if not all(value.spec for node in wanted for value in present(node.inputs)) and not keeps_undecided:
        graph = fold(graph)
    return expanded(graph, 0) if wanted else graph


def trace_definition(call: Call) -> Graph:
    """The graph from the inputs that a call has to the outputs that it makes. Any Spec keeps its values."""
    op: Any = call.op
    recording = Recording()
    inputs = [Value(name, spec) if spec else None for name, spec in zip(call.input_names, call.inputs, strict=True)]
    stand_ins = [value and recording.input(value) for value in inputs]
    token = on_comparison.set(_refuse_guess)
    try:
        with blaming(f"{op.name}.define"), recording.active():
            try:
                inspect.signature(op.define).bind(*stand_ins)
            except TypeError as error:
                raise ArgumentError(f"it cannot take the inputs {', '.join(call.input_names)}: {error}") from None
            returned = _by_name(call, op.define(*stand_ins))
            outputs = tuple(recording.value(name, returned[name]) for name in call.outputs)
            graph = drop_dead_nodes(Graph(tuple(present(inputs)), recording.nodes, outputs))
            check_outputs(call, [value.spec for value in outputs])
            if not is_random(op) and any(is_random(node.op) for node in graph.all_nodes()):
                raise ArgumentError("it draws random numbers, so the op must set random = True")
    finally:
        recording.open = False
        on_comparison.reset(token)
    return graph


def check_outputs(call: Call, found: Sequence[Any]) -> None:
    """Refuse Specs or arrays that are not the outputs that the declaration gives."""
    for (name, declared), made in zip(call.outputs.items(), found, strict=True):
        if made is None or (made.shape == declared.shape and made.dtype == declared.dtype):
            continue
        is_alike = made.ndim == declared.ndim and not any(map(provably_differ, made.shape, declared.shape))
        if made.dtype != declared.dtype or not is_alike:
            error = DTypeError if is_alike else ShapeError
            raise error(f"{name} is {Spec(made.dtype, made.shape)}, but the declaration gives {declared}")


def _nodes_of(node: Node, keeps_undecided: bool) -> Graph | None:
    """A graph that reads the node's own inputs."""
    specs, given = input_specs(node.op, node.inputs), present(node.inputs)
    with blaming(node.label):
        try:
            if not all(value.spec for value in given):
                raise UnsupportedError(f"{node.op.name}.define: the rank of an input is not known")
            graph = trace_definition(call := solve_node(node, specs))
        except Exception:
            if keeps_undecided:  # its kernel traces it for each call, and raises any error that remains
                return None
            raise
    if keeps_undecided and not all(map(_is_surely, graph.outputs, call.outputs.values())):
        return None
    graph = graph.replacing(dict(zip(graph.inputs, given, strict=True)))
    return Graph((), [attrs.evolve(each, name=f"{node.name}/{each.name}") for each in graph.nodes], graph.outputs)


def _is_surely(value: Value, declared: Spec) -> bool:
    """Whether it has the declared shape whatever the names stand for. Sizes that inference has lost pass."""
    pairs = zip(value.spec.shape, declared.shape, strict=True) if value.spec else ()
    return all(found == size or "?" in f"{found}{size}" for found, size in pairs)


def _by_name(call: Call, returned: Any) -> Mapping[str, Any]:
    declared = call.declared_outputs
    if not isinstance(returned, Mapping):
        listed = (
            returned if isinstance(returned, list | tuple) and not isinstance(returned, SingleResult) else [returned]
        )
        if len(listed) > len(declared):
            raise ArgumentError(f"it returns {len(listed)} outputs, expected {len(declared)}: {', '.join(declared)}")
        returned = dict(zip(declared, listed, strict=False))
    if unknown := [name for name in returned if name not in declared]:
        raise ArgumentError(f"it returns {unknown[0]!r}, expected only {', '.join(declared)}")
    if missing := [name for name in call.outputs if returned.get(name) is None]:
        raise ArgumentError(f"it does not return the output {missing[0]}")
    found: Mapping[str, Any] = returned
    return found


def _refuse_guess(size: Expr, other: Size) -> None:
    """A name equals only itself. A user's `if T % 2 == 0` would so go one way for every T."""
    is_users = not sys._getframe(2).f_globals.get("__name__", "").startswith(("nd.", "numpy.", "attr"))
    if is_users and str(size) != str(other) and not provably_differ(size, other):
        raise UnsupportedError(f"it asks whether {size} is {other}, which only a call will tell")
