"""From a model to a .nd file."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import IO, Any

import attrs

from nd._core.declaration import Op
from nd.errors import blaming
from nd.graph import Model
from nd.graph.interface import with_axes_apart
from nd.graph.passes.shape_arithmetic import fold_shape_arithmetic
from nd.graph.structure import Graph, Node, Value, present

from . import archive
from .encoding import VERSION, has_stream, write_dtype, write_op, write_spec
from .reading import Reader


def write(model: Model, file: IO[bytes]) -> None:
    graph, interface = _to_store(model), model._interface
    writer = _Writer([*_values_used(graph), *(default.stored for default in interface.defaults.values())])
    body = writer.graph(graph)
    tensors = {id(array): (at, array) for at, array in enumerate(_distinct(value.data for value in writer.constants))}
    document = dict(
        version=VERSION,
        metadata=dict(interface.metadata),
        inputs=list(map(_input_type, graph.inputs)),
        outputs=list(model._output_names),
        defaults=[
            dict(name=name, type=_input_type(default.input), constant=writer.constants[default.stored])
            for name, default in interface.defaults.items()
        ],
        enforces_axis_names=interface.enforces_axis_names,
        tensors=[dict(dtype=write_dtype(array.dtype), shape=list(array.shape)) for _, array in tensors.values()],
        constants=[dict(name=value.name, tensor=tensors[id(value.data)][0]) for value in writer.constants],
        ops=writer.ops,
        graph=body,
    )
    arrays = [array for _, array in tensors.values()]
    Reader(writer.constants, writer.built).model_parts(document)  # so that no file is written which would be refused
    archive.write(file, document, arrays)


def _to_store(model: Model) -> Graph:
    """Most nodes of an exported model compute shapes, and each process that loaded it would go through them again."""
    graph, fed = model._source, {stored: given for given, stored in model._interface.defaults.values()}
    widest = attrs.evolve(graph.replacing(fed), inputs=(*graph.inputs, *fed.values()))
    return fold_shape_arithmetic(graph, widest if model._interface.enforces_axis_names else with_axes_apart(widest))


class _Writer:
    def __init__(self, values: Iterable[Value]) -> None:
        self.constants = {value: at for at, value in enumerate(_distinct(v for v in values if v.data is not None))}
        self.ops: list[dict[str, Any]] = []
        self.built: list[Op] = []
        self._op_numbers: dict[str, int] = {}
        self._streams: dict[int, int] = {}

    def graph(self, graph: Graph) -> dict[str, Any]:
        numbers: dict[Value, int] = {}
        count = len(self.constants)

        def define(values: Iterable[Value]) -> None:
            nonlocal count
            for value in values:
                numbers[value], count = count, count + 1

        def number(value: Value) -> int:
            return numbers[value] if value.data is None else self.constants[value]

        define(graph.inputs)
        nodes = []
        for node in graph.nodes:
            with blaming(node.label):
                nodes.append(self._node(node, [number(value) if value else None for value in node.inputs]))
            define(present(node.outputs))
        return dict(inputs=[v.name for v in graph.inputs], nodes=nodes, outputs=list(map(number, graph.outputs)))

    def _node(self, node: Node, inputs: list[int | None]) -> dict[str, Any]:
        entry = dict(name=node.name, op=self._op(node.op), inputs=inputs, outputs=[v and v.name for v in node.outputs])
        rare = dict(platform=node.platform, subgraphs=list(map(self.graph, node.subgraphs)))
        return entry | {key: value for key, value in rare.items() if value}

    def _op(self, op: Any) -> int:
        if has_stream(op):  # the number only tells sequences apart, and an importer draws it at random
            op = attrs.evolve(op, stream=self._streams.setdefault(op.stream, len(self._streams)))
        entry = write_op(op)
        number = self._op_numbers.setdefault(json.dumps(entry), len(self.ops))  # as text, where -0.0 is not 0.0
        if number == len(self.ops):
            self.ops.append(entry)
            self.built.append(op)
        return number


def _input_type(value: Value) -> Any:
    with blaming(f"input {value.name!r}"):
        return write_spec(value.spec)


def _values_used(graph: Graph) -> Iterator[Value]:
    for node in graph.nodes:
        yield from present(node.inputs)
        for subgraph in node.subgraphs:
            yield from _values_used(subgraph)
    yield from graph.outputs


def _distinct(items: Iterable[Any]) -> list[Any]:
    """By identity, in their order. A graph holds equal weights as one array."""
    return list({id(item): item for item in items}.values())
