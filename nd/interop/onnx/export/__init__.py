"""Writing a model as an ONNX file: its graph is rewritten until every node is one of ONNX's, and then written out."""

from __future__ import annotations

from typing import IO

import onnx

from nd._core.traits import Decoding
from nd.errors import UnsupportedError
from nd.graph import Model
from nd.graph.interface import with_axes_apart
from nd.graph.structure import Graph, Value
from nd.interop.files import check_bytes
from nd.shapes import Spec

from ..reading import MOST_FILE_BYTES
from .nodes import OPSET
from .protos import Writer
from .ranks import example_outputs
from .rewriting import in_onnx_ops


def write(model: Model, file: IO[bytes]) -> None:
    try:
        proto = _model(model)
    except UnicodeEncodeError as error:
        raise UnsupportedError(f"ONNX holds text as UTF-8, which cannot encode {error.object!r}") from None
    check_bytes("an ONNX file", proto.ByteSize(), MOST_FILE_BYTES - 1)
    _check(proto)
    file.write(proto.SerializeToString())


def _model(model: Model) -> onnx.ModelProto:
    source, interface = model._source, model._interface
    # A weight that must stay as it is passes for an input while the graph is folded.
    defaults = {
        each.stored: each.input if each.input.spec else _as_input(each.stored) for each in interface.defaults.values()
    }
    coded = [node.inputs[0] for node in source.nodes if isinstance(node.op, Decoding)]
    kept = {value: _as_input(value) for value in coded if value and value.data is not None and value not in defaults}
    declared = [*source.inputs, *defaults.values()]
    graph = source.replacing(defaults | kept)
    graph = Graph((*declared, *kept.values()), graph.nodes, graph.outputs)
    graph = in_onnx_ops(graph if interface.enforces_axis_names else with_axes_apart(graph))

    stored = [*[None] * len(source.inputs), *(value.data for value in defaults | kept)]
    specs = [own.spec or written.spec for own, written in zip(model._graph.outputs, graph.outputs, strict=True)]
    if not all(specs):
        specs = [spec or example for spec, example in zip(specs, example_outputs(graph), strict=True)]
    outputs = list(zip(model._output_names, specs, strict=True))
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    proto = onnx.ModelProto(
        ir_version=onnx.helper.find_min_ir_version_for(opsets), opset_import=opsets, producer_name="nd"
    )
    Writer(proto.graph).main_graph(graph, declared, stored, outputs)
    onnx.helper.set_model_props(proto, dict(model.metadata))
    return proto


def _as_input(weight: Value) -> Value:
    return Value(weight.name, weight.spec and Spec(weight.spec.dtype, weight.spec.shape))


def _check(proto: onnx.ModelProto) -> None:
    """nd's ops take some dtypes and forms that ONNX's do not. The checker's message names the node."""
    try:
        onnx.checker.check_model(proto, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise UnsupportedError(f"ONNX cannot hold it: {str(error).strip().splitlines()[0]}") from None
