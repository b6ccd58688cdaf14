"""The functions that a file defines. Each call of one is imported as the nodes of its body."""

from __future__ import annotations

from collections.abc import Iterable

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto

from nd.errors import ArgumentError, UnsupportedError
from nd.graph.limits import MOST_CALL_DEPTH, MOST_NESTING, MOST_NODES

from .ordering import name_of, subgraphs


class Functions:
    def __init__(self, model: ModelProto) -> None:
        self._defined = {(each.domain, each.name, each.overload): each for each in model.functions}

    def called_by(self, node: NodeProto) -> FunctionProto | None:
        return self._defined.get((node.domain, node.op_type, node.overload)) if self._defined else None

    def check_limits(self, graph: GraphProto) -> None:
        """Refuse a graph that is too large or too deep once its calls are written out."""
        pending: list[tuple[Iterable[NodeProto], int, int]] = [(graph.node, 0, 0)]
        count = 0
        while pending:
            nodes, nesting, calls = pending.pop()
            if nesting > MOST_NESTING:
                raise UnsupportedError(f"its graphs are nested deeper than the limit of {MOST_NESTING}")
            if calls > MOST_CALL_DEPTH:
                raise UnsupportedError(f"its functions are recursive, or nested deeper than {MOST_CALL_DEPTH}")
            for node in nodes:
                if (count := count + 1) > MOST_NODES:
                    raise UnsupportedError(f"it has more than the limit of {MOST_NODES} nodes")
                pending += [(inner.node, nesting + 1, calls) for inner in subgraphs(node)]
                if function := self.called_by(node):
                    if any(each.type == AttributeProto.GRAPH for each in (*node.attribute, *function.attribute_proto)):
                        raise UnsupportedError(f"the function {function.name} takes a graph as an attribute")
                    pending.append((function.node, nesting, calls + 1))


def body_for(call: NodeProto, function: FunctionProto) -> GraphProto:
    """The function's nodes, with this call's attributes and without the inputs that it leaves out."""
    for what, given, most in [("inputs", call.input, function.input), ("outputs", call.output, function.output)]:
        if len(given) > len(most):
            raise ArgumentError(f"{function.name}: there are {len(given)} {what}, expected at most {len(most)}")
    attributes = {each.name: each for each in (*function.attribute_proto, *call.attribute)}
    absent = set(function.input) - {name for name, given in zip(function.input, call.input, strict=False) if given}

    def bind(graph: GraphProto) -> None:
        for node in graph.node:
            node.name = f"{name_of(call)[-100:]}/{name_of(node)}"
            for position, name in enumerate(node.input):
                if name in absent:
                    node.input[position] = ""
            for position, attribute in reversed(list(enumerate(node.attribute))):
                if attribute.ref_attr_name in attributes:
                    name = attribute.name
                    attribute.CopyFrom(attributes[attribute.ref_attr_name])
                    attribute.name = name
                elif attribute.ref_attr_name:
                    del node.attribute[position]
            for inner in subgraphs(node):
                bind(inner)

    body = GraphProto(node=function.node)
    try:
        bind(body)
    except ValueError as error:  # protobuf reads a name that is no UTF-8, but will not write one
        raise ArgumentError(f"{function.name}: a name is damaged: {error}") from None
    return body
