"""From an ONNX file, or its contents, to a model."""

from __future__ import annotations

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from nd._core.limits import out_of_memory
from nd.errors import ArgumentError, ShapeError, UnsupportedError
from nd.graph import Model
from nd.graph.interface import Interface, with_axes_apart
from nd.graph.structure import Graph

from .functions import Functions
from .importer import Importer, Scope, opset_of
from .tensors import Tensors

MOST_FILE_BYTES = 2**31  # protobuf's own limit


def read(source: Path | bytes | onnx.ModelProto) -> Model:
    try:
        graph, names, interface = _import(_parse(source), source if isinstance(source, Path) else None)
        try:
            return Model(graph, names, interface)
        except ShapeError:  # it may be only the names of the axes that are wrong
            if (apart := with_axes_apart(graph)) is graph:
                raise
            return Model(apart, names, interface)
    except DecodeError as error:
        raise ArgumentError(f"it is damaged, or no ONNX model: {error}") from None
    except MemoryError as error:
        raise out_of_memory("load", error) from None


def _parse(source: Path | bytes | onnx.ModelProto) -> onnx.ModelProto:
    if isinstance(source, onnx.ModelProto):
        return source
    if (source.stat().st_size if isinstance(source, Path) else len(source)) >= MOST_FILE_BYTES:
        raise UnsupportedError("it is past the limit of 2 GiB; a larger model keeps its weights as external data")
    return onnx.load_model_from_string(source.read_bytes() if isinstance(source, Path) else source)


def _import(model: onnx.ModelProto, path: Path | None) -> tuple[Graph, list[str], Interface]:
    if not model.graph.output:
        raise ArgumentError("it is damaged, or no ONNX model: it has no graph with outputs")
    functions = Functions(model)
    functions.check_limits(model.graph)
    importer = Importer(Tensors(path), functions)
    graph, defaults = importer.main_graph(model.graph, Scope(opset_of(model.opset_import, 0)))
    importer.refusal.raise_if_needed()
    names = [str(output.name) for output in model.graph.output]
    metadata = {str(entry.key): str(entry.value) for entry in model.metadata_props}
    has_sequences = not importer.sequences.isdisjoint((*graph.inputs, *graph.outputs))
    return graph, names, Interface(metadata, defaults, has_sequences, enforces_axis_names=False)
