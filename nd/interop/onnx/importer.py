"""From an ONNX file to a graph: scopes, Ifs and constants, and one report of all that is not supported."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import AttributeProto, GraphProto, NodeProto, defs, helper

from nd._core.limits import out_of_memory
from nd._core.registry import built_in_first as registry
from nd.errors import ArgumentError, UnsupportedError, blaming
from nd.graph import Model
from nd.graph.structure import Builder, Graph, Node, Value, constant
from nd.ops.control import If

from .ordering import captured, check_limits, in_order, name_of
from .quantized import DYNAMIC_LSTM, QUANTIZED, dynamic_lstm_schema
from .recurrent import RECURRENT
from .source import Source
from .tensors import Tensors, declared_spec
from .translation import RETIRED, translate

OLDEST_OPSET = 11
MOST_FILE_BYTES = 2**31  # protobuf's own limit
_DEFAULT_DOMAINS = ("", "ai.onnx")
_CONSTANT_DTYPES = dict(
    value=None, value_float="float32", value_floats="float32", value_int="int64", value_ints="int64"
)
_ATTRIBUTE_KINDS = ("FLOAT", "FLOATS", "INT", "INTS", "STRING", "STRINGS", "TENSOR", "GRAPH")


def read(path: Path) -> Model:
    if path.stat().st_size >= MOST_FILE_BYTES:
        raise UnsupportedError("it is past the limit of 2 GiB; a larger model keeps its weights as external data")
    try:
        model = onnx.load_model_from_string(path.read_bytes())
        if not model.graph.output:
            raise ArgumentError("it is damaged, or no ONNX model: it has no graph with outputs")
        check_limits(model.graph)
        importer = _Importer(Tensors(path), _opset(model))
        graph = importer.graph(model.graph, ())
        importer.refuse_if_needed()
        names = [str(output.name) for output in model.graph.output]
        del model
        return Model(graph, names)
    except DecodeError as error:
        raise ArgumentError(f"it is damaged, or no ONNX model: {error}") from None
    except MemoryError as error:
        raise out_of_memory("load", error) from None


def _opset(model: onnx.ModelProto) -> int:
    versions = [int(entry.version) for entry in model.opset_import if entry.domain in _DEFAULT_DOMAINS]
    newest = defs.onnx_opset_version()
    if max(versions, default=0) > newest:
        raise UnsupportedError(f"its opset is {max(versions)}, and the installed onnx knows those up to {newest}")
    return max([0, *versions])


class _Importer:
    def __init__(self, tensors: Tensors, opset: int) -> None:
        self.tensors, self.opset = tensors, opset
        self.unsupported: dict[str, list[str]] = defaultdict(list)

    @contextmanager
    def noting(self, subject: str) -> Iterator[None]:
        """Carry on past what is not supported, so that one error can list it all. Damage stops the import."""
        with blaming(subject):
            try:
                yield
            except UnsupportedError as error:
                self.unsupported[str(error)].append(subject)

    def refuse_if_needed(self) -> None:
        lines = [f"\n  {reason}: {', '.join(subjects)}" for reason, subjects in self.unsupported.items()]
        if lines:
            raise UnsupportedError(f"it holds what nd cannot run{''.join(lines)}")

    def graph(self, proto: GraphProto, outer: Sequence[str]) -> Graph:
        """`outer` names the values that a branch gets from around it."""
        scope = {name: Value(str(name)) for name in outer}
        inputs = list(scope.values())
        for sparse in proto.sparse_initializer:
            self.unsupported["sparse tensors are not supported"].append(f"weight {sparse.values.name!r}")
            scope[sparse.values.name] = Value("")
        for tensor in proto.initializer:
            scope[tensor.name] = Value("")
            with self.noting(f"weight {tensor.name!r}"):
                scope[tensor.name] = constant(str(tensor.name), self.tensors.read(tensor))
        for declared in (each for each in proto.input if each.name not in scope):  # old files list their weights too
            scope[declared.name] = Value("")
            with self.noting(f"input {declared.name!r}"):
                scope[declared.name] = Value(str(declared.name), declared_spec(declared))
            inputs.append(scope[declared.name])
        nodes: list[Node] = []
        for node in in_order(proto):
            outputs = [Value(str(name)) if name else None for name in node.output]
            with self.noting(f"node {name_of(node)!r}"):
                outputs = self.node(node, scope, outputs, nodes)
            for name, value in zip(node.output, outputs, strict=True):
                if value and name in scope and name not in outer:
                    raise ArgumentError(f"node {name_of(node)!r} makes {name!r}, which already exists")
                if value:
                    scope[name] = value
        return Graph(tuple(inputs), nodes, tuple(_look_up(scope, output.name) for output in proto.output))

    def node(
        self, node: NodeProto, scope: dict[str, Value], outputs: list[Value | None], nodes: list[Node]
    ) -> list[Value | None]:
        """Add what stands for this node to `nodes`, and return its outputs."""
        schema = self.schema(node)
        inputs = [_look_up(scope, name) if name else None for name in node.input]
        with blaming(node.op_type):
            _check_count("inputs", len(inputs), schema.min_input, schema.max_input)
            _check_count("outputs", len(outputs), schema.min_output, schema.max_output)
            attributes = {attribute.name: self.attribute(attribute, schema) for attribute in node.attribute}
            if missing := [
                name for name, each in schema.attributes.items() if each.required and name not in attributes
            ]:
                raise ArgumentError(f"the attribute {missing[0]} is missing")
        if node.op_type == "Constant":
            return [_constant(name_of(node), attributes)]
        if node.op_type == "If":
            nodes.append(self.branching(node, scope, attributes, outputs))
        else:
            build = Builder(name_of(node))
            source = Source(node.op_type, self.opset, inputs, outputs, attributes)
            (RECURRENT | QUANTIZED).get(node.op_type, translate)(source, build)
            nodes += build.nodes
        return outputs

    def schema(self, node: NodeProto) -> defs.OpSchema:
        kind = str(node.op_type)
        if (node.domain, kind) == DYNAMIC_LSTM:
            return dynamic_lstm_schema()
        if node.domain not in _DEFAULT_DOMAINS:
            raise UnsupportedError(f"the op {kind} of the domain {node.domain} is not supported")
        if kind not in ("Constant", "If", *RECURRENT, *RETIRED) and not (defs.has(kind) and kind in registry):
            raise UnsupportedError(f"the op {kind} is not supported")
        try:
            schema = defs.get_schema(kind, self.opset)
        except defs.SchemaError:
            raise UnsupportedError(f"the op {kind} does not exist in opset {self.opset}") from None
        # An older file will do, so long as the op has not changed since.
        is_old = self.opset < OLDEST_OPSET and kind not in ("Resize", *RETIRED)  # whose translation knows every form
        if is_old and schema.since_version != defs.get_schema(kind, OLDEST_OPSET).since_version:
            raise UnsupportedError(f"the op {kind} is supported from opset {OLDEST_OPSET}, and this is {self.opset}")
        return schema

    def attribute(self, attribute: AttributeProto, schema: defs.OpSchema) -> Any:
        name, kind = attribute.name, AttributeProto.AttributeType.Name(attribute.type)
        if name not in schema.attributes or kind not in _ATTRIBUTE_KINDS or attribute.ref_attr_name:
            raise UnsupportedError(f"the attribute {name} is not supported in opset {self.opset}")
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

    def branching(
        self, node: NodeProto, scope: dict[str, Value], attributes: dict[str, Any], outputs: list[Value | None]
    ) -> Node:
        outer = captured(node)
        branches = [self.graph(attributes[name], outer) for name in ("then_branch", "else_branch")]
        for branch in branches:
            _check_count("inputs of a branch", len(branch.inputs) - len(outer), 0, 0)
            _check_count("outputs of a branch", len(branch.outputs), len(outputs), len(outputs))
        inputs = tuple(_look_up(scope, name) for name in (*node.input, *outer))
        return Node(name_of(node), If(), inputs, tuple(outputs), subgraphs=tuple(branches))


def _look_up(scope: dict[str, Value], name: str) -> Value:
    if name not in scope:
        raise ArgumentError(f"{name!r} is read, but is no input, weight or output of a node")
    return scope[name]


def _check_count(what: str, count: int, least: int, most: int) -> None:
    if not least <= count <= most:
        expected = least if least == most else f"at least {least}" if count < least else f"at most {most}"
        raise ArgumentError(f"there are {count} {what}, expected {expected}")


def _constant(name: str, attributes: dict[str, Any]) -> Value:
    _check_count("attributes of a Constant", len(attributes), 1, 1)
    ((form, value),) = attributes.items()
    if form not in _CONSTANT_DTYPES:
        raise UnsupportedError(f"Constant: the attribute {form} is not supported")
    return constant(name, np.asarray(value, _CONSTANT_DTYPES[form]))
