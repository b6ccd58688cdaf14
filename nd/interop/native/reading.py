"""From a .nd file to a model. Nothing in the file is trusted."""

from __future__ import annotations

import functools
import io
import os
import re
import reprlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import attrs

from nd._core.declaration import Op
from nd._core.limits import out_of_memory
from nd._core.plugins import require_platform
from nd.errors import ArgumentError, Error, UnsupportedError, blaming
from nd.graph import Model
from nd.graph.interface import Default, Interface
from nd.graph.limits import MOST_NESTING, MOST_NODES
from nd.graph.structure import Graph, Node, Value, constant, present
from nd.graph.validation import check_structure
from nd.interop.files import parsing
from nd.shapes import Size, Spec, fresh, symbol

from .archive import DOCUMENT, Archive
from .encoding import VERSION, expect, fields, has_stream, read_op, read_spec

Item = TypeVar("Item")

_DOCUMENT = dict(
    version=int,
    metadata=dict,
    inputs=list,
    outputs=list,
    defaults=list,
    enforces_axis_names=bool,
    tensors=list,
    constants=list,
    ops=list,
    graph=dict,
)
_NODE = dict(name=str, op=int, inputs=list, outputs=list, platform=object, subgraphs=list)
_RARE_IN_NODE: dict[str, Any] = dict(platform=None, subgraphs=[])


def read(source: Path | bytes) -> Model:
    with parsing("the file"), source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        archive = Archive(file)
        document = _current(archive.document())
        ops = _with_new_streams(map(read_op, document["ops"]))
        parts = Reader(_constants(archive, document), ops).model_parts(document)
    try:
        return Model(*parts)
    except MemoryError as error:
        raise out_of_memory("load", error) from None


def _current(document: Any) -> dict[str, Any]:
    """The document in the form of `VERSION`. A later version converts the documents of earlier ones here."""
    version = expect(int, "the version", expect(dict, DOCUMENT, document).get("version"))
    if version > VERSION:
        raise UnsupportedError(
            f"it is in version {version} of the format, and this nd reads up to {VERSION}; upgrade nd"
        )
    if version < 1:
        raise ArgumentError(f"the version is {version}, expected 1 or more")
    return dict(zip(_DOCUMENT, fields(DOCUMENT, document, _DOCUMENT), strict=True))


def _with_new_streams(ops: Iterable[Any]) -> list[Op]:
    """Seeded nodes start their sequences afresh in each model that is loaded."""
    streams: dict[int, int] = defaultdict(lambda: int.from_bytes(os.urandom(7)))
    return [attrs.evolve(op, stream=streams[op.stream]) if has_stream(op) else op for op in ops]


def _constants(archive: Archive, document: dict[str, Any]) -> list[Value]:
    tensors = [constant("", array) for array in archive.tensors(list(map(_tensor_spec, document["tensors"])))]
    values = []
    for entry in document["constants"]:
        name, number = fields("a constant", entry, dict(name=str, tensor=int))
        tensor = _pick("tensor", tensors, number)
        values.append(Value(name, tensor.spec, tensor.data))
    return values


def _tensor_spec(entry: Any) -> Spec:
    spec = read_spec(entry, symbol)
    if spec is None or spec.dtype.hasobject or not spec.is_concrete:
        raise ArgumentError(f"a tensor is {reprlib.repr(entry)}, expected a dtype and a shape of numbers")
    return spec


class Reader:
    """Makes the graphs of one document, given its constants and its ops."""

    def __init__(self, constants: Iterable[Value], ops: Sequence[Op]) -> None:
        self._constants, self._ops, self._node_count = list(constants), ops, 0
        self._named = functools.cache(_size_named)

    def model_parts(self, document: dict[str, Any]) -> tuple[Graph, list[str], Interface]:
        """The arguments of `Model`."""
        graph = self._graph(document["graph"], [read_spec(entry, self._named) for entry in document["inputs"]], 0)
        names = [expect(str, "the name of an output", name) for name in document["outputs"]]
        if not names or len(names) != len(graph.outputs):
            raise ArgumentError(f"there are {len(names)} names for {len(graph.outputs)} outputs, expected one or more")
        defaults = list(map(self._default, document["defaults"]))
        inputs = [value.name for value in (*graph.inputs, *(default.input for default in defaults))]
        if len(set(inputs)) != len(inputs):
            raise ArgumentError(f"the inputs are named {reprlib.repr(inputs)}, expected a different name for each")
        metadata = {key: expect(str, f"the metadata's {key!r}", text) for key, text in document["metadata"].items()}
        by_name = {default.input.name: default for default in defaults}
        has_sequences = check_structure(
            graph.replacing({stored: fed for fed, stored in defaults}) if defaults else graph
        )
        return graph, names, Interface(metadata, by_name, has_sequences, document["enforces_axis_names"])

    def _default(self, entry: Any) -> Default:
        name, form, number = fields("a default", entry, dict(name=str, type=object, constant=int))
        if form == "sequence":
            raise ArgumentError(f"the input {name!r} is a sequence, which can have no default")
        return Default(Value(name, read_spec(form, self._named)), _pick("constant", self._constants, number))

    def _graph(self, entry: Any, specs: Sequence[Spec | None] | None, depth: int) -> Graph:
        """Only the model's own graph has `specs`. Every other Spec is inferred, so that none can be a lie."""
        names, entries, results = fields("a graph", entry, dict(inputs=list, nodes=list, outputs=list))
        self._node_count += len(entries)
        if self._node_count > MOST_NODES:
            raise UnsupportedError(f"the model is past the limit of {MOST_NODES:,} nodes")
        if depth > MOST_NESTING:
            raise UnsupportedError(f"subgraphs are nested past the limit of {MOST_NESTING}")
        specs = [None] * len(names) if specs is None else specs
        if len(specs) != len(names):
            raise ArgumentError(f"there are {len(specs)} types for {len(names)} inputs, expected one for each")
        own = [Value(expect(str, "an input's name", name), spec) for name, spec in zip(names, specs, strict=True)]
        inputs, nodes = tuple(own), []
        for each in entries:
            nodes.append(self._node(each, own, depth))
            own += present(nodes[-1].outputs)
        return Graph(inputs, nodes, tuple(self._value(number, own) for number in results))

    def _node(self, entry: Any, own: Sequence[Value], depth: int) -> Node:
        entry = _RARE_IN_NODE | expect(dict, "a node", entry)
        name, op, inputs, outputs, platform, subgraphs = fields("a node", entry, _NODE)
        try:
            if platform is not None:
                require_platform(platform)
            return Node(
                name,
                _pick("op", self._ops, op),
                tuple([None if number is None else self._value(number, own) for number in inputs]),
                tuple([None if each is None else Value(expect(str, "an output's name", each)) for each in outputs]),
                platform,
                tuple([self._graph(each, None, depth + 1) for each in subgraphs]) if subgraphs else (),
            )
        except Error:
            with blaming(f"node {name!r}"):
                raise

    def _value(self, number: Any, own: Sequence[Value]) -> Value:
        """The constants are numbered first, and then the graph's own values so far. So there can be no cycle."""
        first = len(self._constants)
        if type(number) is not int or not 0 <= number < first + len(own):
            raise ArgumentError(f"value {reprlib.repr(number)} is read, expected one of the {first + len(own)} so far")
        return self._constants[number] if number < first else own[number - first]


def _size_named(name: str) -> Size:
    """Inference numbers the sizes that it cannot tell, in each process anew, and takes equal names for equal sizes."""
    return fresh() if re.fullmatch(r"\?\d+", name) else symbol(name)


def _pick(what: str, items: Sequence[Item], number: int) -> Item:
    if not 0 <= number < len(items):
        raise ArgumentError(f"{what} {number} is named, expected one of the {len(items)} that the file lists")
    return items[number]
