"""From ONNX's graphs to ours: scopes, weights, calls of functions, and each node's schema and attributes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, OperatorSetIdProto, defs, helper

from nd._core.registry import built_in_first as registry
from nd.errors import ArgumentError, DTypeError, UnsupportedError, blaming
from nd.graph.interface import Default
from nd.graph.structure import Builder, Graph, Node, Value, constant, present
from nd.ops.control.sequences import SEQUENCE

from .control import CONTROL
from .functions import Functions, body_for
from .ordering import captured, in_order, name_of, subgraphs
from .quantized import DYNAMIC_LSTM, QUANTIZED, dynamic_lstm_schema
from .recurrent import RECURRENT
from .refusal import MissingOpError, Refusal
from .source import Source, check_count
from .tensors import Tensors, declared_spec
from .translation import RETIRED, translate
from .upgrades import RENAMED, upgrade

OLDEST_OPSET = 7
TRANSLATED = frozenset(["Constant", *CONTROL, *RECURRENT, *RETIRED, *RENAMED])
"""The ops that load although no registered op has their name."""

_DEFAULT_DOMAINS = ("", "ai.onnx")
_CONSTANT_DTYPES = dict(
    value=None, value_float="float32", value_floats="float32", value_int="int64", value_ints="int64"
)
_ATTRIBUTE_KINDS = ("FLOAT", "FLOATS", "INT", "INTS", "STRING", "STRINGS", "TENSOR", "GRAPH")


def opset_of(imports: Iterable[OperatorSetIdProto], default: int) -> int:
    version = max([int(entry.version) for entry in imports if entry.domain in _DEFAULT_DOMAINS], default=default)
    if version > (newest := defs.onnx_opset_version()):
        raise UnsupportedError(f"its opset is {version}, and the installed onnx knows those up to {newest}")
    return max(version, 0)


@attrs.define
class Scope:
    """The values that the nodes of one graph or function can name, and the nodes so far."""

    opset: int
    values: dict[str, Value] = attrs.Factory(dict)
    nodes: list[Node] = attrs.Factory(list)
    is_subgraph: bool = False

    def __getitem__(self, name: str) -> Value:
        if name not in self.values:
            raise ArgumentError(f"{name!r} is read, but is no input, weight or output of a node")
        return self.values[name]


class Importer:
    def __init__(self, tensors: Tensors, functions: Functions) -> None:
        self.tensors, self.functions, self.refusal = tensors, functions, Refusal()
        self.sequences: set[Value] = set()

    def main_graph(self, proto: GraphProto, scope: Scope) -> tuple[Graph, dict[str, Default]]:
        """The graph, in which an input that has a stored value is that constant, and those inputs."""
        weights = self.weights(proto)
        inputs, defaults = {}, {}
        for declared in proto.input:
            name = str(declared.name)
            if stored := weights.get(declared.name):
                is_declared = declared.type.tensor_type.elem_type and stored.spec
                defaults[name] = Default(Value(name, declared_spec(declared) if is_declared else None), stored)
            elif declared.name not in inputs:
                inputs[declared.name] = Value(name)
                with self.refusal.noting(f"input {name!r}"):
                    inputs[declared.name] = Value(name, declared_spec(declared))
        self.sequences.update(value for value in inputs.values() if value.spec is SEQUENCE)
        scope.values |= weights | inputs
        self.nodes(proto, scope)
        return Graph(tuple(inputs.values()), scope.nodes, tuple(scope[each.name] for each in proto.output)), defaults

    def weights(self, proto: GraphProto) -> dict[str, Value]:
        weights = {}
        for sparse in proto.sparse_initializer:
            weights[sparse.values.name] = Value("")
            with self.refusal.noting(f"weight {sparse.values.name!r}"):
                raise UnsupportedError("sparse tensors are not supported")
        for tensor in proto.initializer:
            weights[tensor.name] = Value("")
            with self.refusal.noting(f"weight {tensor.name!r}"):
                weights[tensor.name] = constant(str(tensor.name), self.tensors.read(tensor))
        return weights

    def nodes(self, proto: GraphProto, scope: Scope, outer: Sequence[str] = ()) -> None:
        for node in in_order(proto):
            outputs = [Value(str(name)) if name else None for name in node.output]
            with self.refusal.noting(f"node {name_of(node)!r}"):
                function = self.functions.called_by(node)
                outputs = self.call(node, function, scope) if function else self.node(node, scope, outputs)
            for name, value in zip(node.output, outputs, strict=True):
                if value and name in scope.values and name not in outer:
                    raise ArgumentError(f"node {name_of(node)!r} makes {name!r}, which already exists")
                if value and name:
                    scope.values[name] = value

    def call(self, node: NodeProto, function: FunctionProto, scope: Scope) -> list[Value | None]:
        given = {name: scope[passed] for name, passed in zip(function.input, node.input, strict=False) if passed}
        inner = Scope(opset_of(function.opset_import, scope.opset), given, scope.nodes, scope.is_subgraph)
        self.nodes(body_for(node, function), inner)
        return [inner[made] if name else None for name, made in zip(node.output, function.output, strict=False)]

    def node(self, node: NodeProto, scope: Scope, outputs: list[Value | None]) -> list[Value | None]:
        """Add what stands for this node to the scope's nodes, and return its outputs."""
        kind, build = node.op_type, Builder(name_of(node))
        try:
            schema = _schema(node, scope.opset)
        except UnsupportedError:
            self.note_missing_within(node, scope.opset)
            raise
        inputs = [scope[name] if name else None for name in node.input]
        with blaming(kind):
            check_count("inputs", len(inputs), schema.min_input, schema.max_input)
            check_count("outputs", len(outputs), schema.min_output, schema.max_output)
            given = {each.name: self.attribute(each, schema, scope.opset) for each in node.attribute}
            if missing := [name for name, each in schema.attributes.items() if each.required and name not in given]:
                raise ArgumentError(f"the attribute {missing[0]} is missing")
        source = Source(kind, scope.opset, inputs, outputs, given)
        if kind == "Constant":
            return [_constant(name_of(node), given)]
        # Exporters pass a loop's unchanged states through Identity, which would hide that they are.
        if kind == "Identity" and inputs[0] and (scope.is_subgraph or inputs[0] in self.sequences):
            return [inputs[0]]
        if kind in CONTROL:
            with blaming(kind):
                CONTROL[kind](source, build, _Surroundings(self, scope, captured(node)))
        else:
            with blaming(kind):
                self.expect(inputs)
            upgrade(source, build)
            (RECURRENT | QUANTIZED).get(kind, translate)(source, build)
        scope.nodes += build.nodes
        return outputs

    def note_missing_within(self, node: NodeProto, opset: int) -> None:
        """Look through the subgraphs of a node that cannot be imported."""
        function = self.functions.called_by(node)
        for inner in function.node if function else [each for graph in subgraphs(node) for each in graph.node]:
            if not self.functions.called_by(inner):
                with self.refusal.noting(f"node {name_of(inner)!r}"):
                    _schema(inner, opset)
            self.note_missing_within(inner, opset)

    def expect(self, values: Sequence[Value | None], is_sequence: bool = False) -> None:
        for value in present(values):
            if (value in self.sequences) != is_sequence and not self.refusal:  # what a refused node gives is not known
                kinds = ("a sequence", "a tensor")
                raise DTypeError(f"{value.name!r} is {kinds[is_sequence]}, expected {kinds[not is_sequence]}")

    def attribute(self, attribute: AttributeProto, schema: defs.OpSchema, opset: int) -> Any:
        name, kind = attribute.name, AttributeProto.AttributeType.Name(attribute.type)
        if name not in schema.attributes or kind not in _ATTRIBUTE_KINDS or attribute.ref_attr_name:
            raise UnsupportedError(f"the attribute {name} is not supported in opset {opset}")
        if kind != (expected := schema.attributes[name].type.name):  # type: ignore[attr-defined]
            raise ArgumentError(f"the attribute {name} is of type {kind}, expected {expected}")
        value: Any = helper.get_attribute_value(attribute)
        if kind == "TENSOR":
            with blaming(f"the attribute {name}"):
                return self.tensors.read(value)
        if kind == "STRINGS":
            return [each.decode(errors="replace").lower() for each in value]
        if kind == "STRING":
            text = value.decode(errors="replace")
            return text if name == "equation" else text.lower()
        return value


class _Surroundings:
    """See `control.Surroundings`."""

    def __init__(self, importer: Importer, scope: Scope, names: list[str]) -> None:
        self._importer, self._opset, self._names = importer, scope.opset, names
        self.sequences, self.expect, self.outer = importer.sequences, importer.expect, [scope[name] for name in names]

    def subgraph(self, proto: GraphProto, inputs: Sequence[Value]) -> Graph:
        stand_ins = tuple(Value(str(name)) for name in self._names)
        self.sequences.update(new for new, old in zip(stand_ins, self.outer, strict=True) if old in self.sequences)
        weights = self._importer.weights(proto)
        own = [each.name for each in proto.input if each.name not in weights]
        check_count("inputs of a subgraph", len(own), len(inputs), len(inputs))
        values = dict(zip([*self._names, *own], [*stand_ins, *inputs], strict=True)) | weights
        scope = Scope(self._opset, values, is_subgraph=True)
        self._importer.nodes(proto, scope, self._names)
        return Graph(stand_ins, scope.nodes, tuple(scope[each.name] for each in proto.output))


def _schema(node: NodeProto, opset: int) -> defs.OpSchema:
    kind = str(node.op_type)
    if (node.domain, kind) == DYNAMIC_LSTM:
        return dynamic_lstm_schema()
    if node.domain not in _DEFAULT_DOMAINS:
        raise MissingOpError(f"the op {kind} of the domain {node.domain} is not supported")
    # A synonym of libnd4j's, such as Pack, may be the name of quite another op in ONNX.
    is_declared = defs.has(kind) and kind in registry and not registry[kind].__module__.startswith("nd.ops.libnd4j")
    if kind not in TRANSLATED and not is_declared:
        raise MissingOpError(f"the op {kind} is not supported")
    try:
        schema = defs.get_schema(kind, opset)
    except defs.SchemaError:
        raise UnsupportedError(f"the op {kind} does not exist in opset {opset}") from None
    # An older file will do, so long as the op has not changed since.
    if opset < OLDEST_OPSET and schema.since_version != defs.get_schema(kind, OLDEST_OPSET).since_version:
        raise UnsupportedError(
            f"the op {kind} is supported from opset {OLDEST_OPSET}, and this is {opset}; try onnx.version_converter"
        )
    return schema


def _constant(name: str, attributes: dict[str, Any]) -> Value:
    check_count("attributes of a Constant", len(attributes), 1, 1)
    ((form, value),) = attributes.items()
    if form not in _CONSTANT_DTYPES:
        raise UnsupportedError(f"Constant: the attribute {form} is not supported")
    return constant(name, np.asarray(value, _CONSTANT_DTYPES[form]))
