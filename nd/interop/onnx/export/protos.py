"""From a graph of ONNX's ops to its protos: names, weights, declared types and subgraphs."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from onnx import GraphProto, NodeProto, ValueInfoProto, defs, helper, numpy_helper

from nd._core.traits import Iterating
from nd.call import MOST_VALUES
from nd.constants import Array
from nd.errors import UnsupportedError, blaming
from nd.graph.structure import Graph, Node, Value, present
from nd.ops.control.sequences import SEQUENCE, SequenceOp
from nd.shapes import Size, Spec

from .nodes import attributes_of, code_of, schema_of
from .sequences import sequence_items


class _Names:
    """Gives out each name once, with a number after one that is taken."""

    def __init__(self) -> None:
        self.taken = {""}
        self._numbers: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))

    def new(self, wanted: str) -> str:
        name = wanted
        while name in self.taken:
            name = f"{wanted}_{next(self._numbers[wanted])}"
        self.taken.add(name)
        return name


class Writer:
    """Fills the main graph of one model."""

    def __init__(self, main: GraphProto) -> None:
        self.main, self.value_names, self.node_names = main, _Names(), _Names()
        self.weights: dict[int, str] = {}
        self.sequences: Mapping[Value, Spec] = {}

    def main_graph(
        self,
        graph: Graph,
        declared: Sequence[Value],
        stored: Sequence[Array | None],
        outputs: Sequence[tuple[str, Spec | None]],
    ) -> None:
        """The first inputs of the graph are `declared` so. Each input may have a `stored` value."""
        self.main.name, self.sequences = "nd", sequence_items(graph)
        scope = _Scope(self, self.main, {})
        owners = {each.name: value for each, value in zip(declared, graph.inputs, strict=False)}
        for (name, _), value in zip(outputs, graph.outputs, strict=True):
            if owners.setdefault(name, value) is not value:
                raise UnsupportedError(
                    f"the output {name!r} has the name of an input, which ONNX does not allow; nd.trace can rename it"
                )
        if "" in owners:
            raise UnsupportedError("an input or an output has an empty name, which ONNX does not allow")
        self.value_names.taken.update(owners)
        for name, value in owners.items():
            # An output whose rank is only that of an example gets a node of its own, so that nothing else trusts it.
            if value.data is None and value.spec:
                scope.names.setdefault(value, name)
        for each, value in zip(declared, graph.inputs, strict=False):
            self.main.input.append(self._declare_fully("input", each.name, value, each.spec))
        for value, array in zip(graph.inputs, stored, strict=True):
            if array is not None:
                self.main.initializer.append(numpy_helper.from_array(array, scope.define(value)))
        scope.nodes(graph)
        for name, value in owners.items():
            if (known_as := scope.read(value)) != name:
                scope.add("Identity", name, [known_as], [name])
        for (name, spec), value in zip(outputs, graph.outputs, strict=True):
            self.main.output.append(self._declare_fully("output", name, value, spec))

    def _declare_fully(self, role: str, name: str, value: Value, spec: Spec | None) -> ValueInfoProto:
        with blaming(f"the {role} {name!r}"):
            if spec is None:
                raise UnsupportedError("its dtype and rank are open, and ONNX needs both; nd.trace can fix the inputs'")
            if spec == SEQUENCE and value not in self.sequences:
                raise UnsupportedError("nothing tells the dtype of this sequence, which ONNX needs")
            return self.declare(name, value, spec, with_names=True)

    def declare(self, name: str, value: Value, spec: Spec | None, with_names: bool = False) -> ValueInfoProto:
        if spec == SEQUENCE and value in self.sequences:
            return helper.make_tensor_sequence_value_info(name, code_of(self.sequences[value].dtype), None)
        if spec is None or spec == SEQUENCE:
            return ValueInfoProto(name=name)
        return helper.make_tensor_value_info(name, code_of(spec.dtype), [_dim(n, with_names) for n in spec.shape])


def _dim(size: Size, with_names: bool) -> int | str | None:
    if isinstance(size, int):
        return size
    return str(size) if with_names and not any(name.startswith("?") for name in size.symbols) else None


class _Scope:
    """One graph or subgraph as it is written. `names` starts with those of the outer values."""

    def __init__(self, writer: Writer, proto: GraphProto, names: dict[Value, str]) -> None:
        self._writer, self._proto, self.names = writer, proto, names
        self._constants: dict[int, str] = {}

    def define(self, value: Value) -> str:
        if value not in self.names:
            self.names[value] = self._writer.value_names.new(value.name)
        return self.names[value]

    def read(self, value: Value | None) -> str:
        if value is None or value.data is None:
            return self.names[value] if value else ""
        # Weights are held once, in the main graph. ONNX's inference reads a shape only from the graph that uses it.
        is_small = value.data.size <= MOST_VALUES
        held, proto = (self._constants, self._proto) if is_small else (self._writer.weights, self._writer.main)
        if id(value.data) not in held:
            code_of(value.data.dtype)
            held[id(value.data)] = name = self._writer.value_names.new(value.name)
            proto.initializer.append(numpy_helper.from_array(value.data, name))
        return held[id(value.data)]

    def add(self, kind: str, name: str, inputs: Sequence[str], outputs: Sequence[str], **attributes: Any) -> NodeProto:
        proto: NodeProto = self._proto.node.add()
        proto.CopyFrom(helper.make_node(kind, inputs, outputs, self._writer.node_names.new(name), **attributes))
        return proto

    def nodes(self, graph: Graph) -> None:
        for node in graph.nodes:
            with blaming(node.label), blaming(node.op.name):
                (self._control if node.subgraphs else self._plain)(node)

    def _outputs(self, node: Node, count: int = 0) -> list[str]:
        """A name for each, whether it is read or not."""
        padded = itertools.zip_longest(node.outputs, range(count))
        return [self.define(value or Value(f"{node.name}/unread")) for value, _ in padded]

    def _plain(self, node: Node) -> None:
        schema: Any = schema_of(node.op.name)
        outputs = self._outputs(node, len(node.call.declared_outputs) if node.call and node.kind == "Split" else 0)
        for at, declared in enumerate(schema.outputs):
            if declared.option is defs.OpSchema.FormalParameterOption.Optional:
                outputs[at : at + 1] = [name if node.outputs[at] else "" for name in outputs[at : at + 1]]
            elif at >= len(outputs):
                outputs.append(self.define(Value(f"{node.name}/unread")))
        proto = self.add(node.op.name, node.name, _trimmed(list(map(self.read, node.inputs))), _trimmed(outputs))
        if node.kind == "SequenceEmpty":
            item = self._writer.sequences.get(present(node.outputs)[0], Spec("float32", ()))
            proto.attribute.append(helper.make_attribute("dtype", code_of(item.dtype)))
        elif not isinstance(node.op, SequenceOp) or schema.attributes:
            proto.attribute.extend(attributes_of(node.op, schema))

    def _control(self, node: Node) -> None:
        op: Any = node.op
        own, outer = node.inputs[: op.own_inputs], present(node.inputs[op.own_inputs :])
        attributes: dict[str, Any] = {}
        if not isinstance(op, Iterating):
            for name, branch in zip(("then_branch", "else_branch"), node.subgraphs, strict=True):
                attributes[name] = self._subgraph(name, branch, outer, (), branch.outputs)
        elif op.scanned:
            (body,), own = node.subgraphs, own[2:]
            attributes["body"] = self._subgraph("body", body, outer, body.inputs[1 : len(own) + 1], body.outputs[1:])
            attributes["num_scan_inputs"] = len(op.scanned)
            for side, walks in (("input", op.scanned), ("output", op.stacked)):
                for name, column in zip(("axes", "directions"), zip(*walks, strict=True), strict=False):
                    attributes |= {f"scan_{side}_{name}": list(map(int, column))} if any(column) else {}
        else:
            (body,), goes_on = node.subgraphs, Value("condition", Spec(bool, ()))
            taken = [Value("trip", Spec("int64", ())), goes_on, *body.inputs[1 : len(own) - 1]]
            body = body.replacing({body.inputs[0]: taken[0]})
            attributes["body"] = self._subgraph("body", body, outer, taken, body.outputs)
        self.add(node.op.name, node.name, list(map(self.read, own)), self._outputs(node), **attributes)

    def _subgraph(
        self, name: str, graph: Graph, outer: Sequence[Value], taken: Sequence[Value], given: Sequence[Value]
    ) -> GraphProto:
        """ONNX's subgraphs read outer values by name, and each output comes from a node of its own."""
        names = dict(zip(reversed(graph.inputs), map(self.read, reversed(outer)), strict=False))
        proto, declare = GraphProto(name=name), self._writer.declare
        scope = _Scope(self._writer, proto, names)
        proto.input.extend(declare(scope.define(value), value, value.spec) for value in taken)
        scope.nodes(graph)
        unclaimed = set(graph.producers())
        for value in given:
            if value in unclaimed:
                unclaimed.remove(value)
                result = scope.read(value)
            else:
                result = scope.define(Value(value.name))
                scope.add("Identity", result, [scope.read(value)], [result])
            proto.output.append(declare(result, value, value.spec))
        return proto


def _trimmed(names: list[str]) -> list[str]:
    while names and not names[-1]:
        names.pop()
    return names
