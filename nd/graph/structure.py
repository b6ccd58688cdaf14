"""What a graph is made of. Nothing here changes once made: a pass returns a new graph."""

from __future__ import annotations

import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import attrs
import numpy as np

from nd._core.declaration import Op
from nd._core.registry import built_in_first, is_built_in
from nd.call import Call, spec_of
from nd.constants import Array, derived, freeze
from nd.errors import blaming
from nd.shapes import Spec


@attrs.frozen(eq=False)
class Value:
    """An array that flows through a graph. It is known by identity; its name is only for people."""

    name: str
    spec: Spec | None = None
    """None where not even the rank is known."""
    data: Array | None = attrs.field(default=None, repr=False)
    """The frozen array of a constant. Platforms keep packed weights on it, so it is passed on and never copied."""

    def __reduce__(self) -> tuple[Any, ...]:
        return (Value, (self.name, self.spec)) if self.data is None else (constant, (self.name, self.data))


Values: TypeAlias = tuple[Value | None, ...]


_FEW_ELEMENTS = 16
_weights: weakref.WeakValueDictionary[object, Array] = weakref.WeakValueDictionary()


def constant(name: str, array: Array) -> Value:
    """A value that holds these contents. Equal weights are one array, so that they are also packed only once."""
    if array.size <= _FEW_ELEMENTS:  # known by its contents, since most are sizes and axes that have come before
        if (earlier := _weights.get(key := (array.dtype, array.shape, array.tobytes()))) is None:
            earlier = _weights.setdefault(key, freeze(array))
        return Value(name, derived([earlier], Spec, spec_of, earlier), earlier)
    frozen = freeze(array)
    contents = _bytes_of(frozen)
    earlier = _weights.setdefault((frozen.dtype, frozen.shape, zlib.crc32(contents.data)), frozen)
    is_equal = earlier is frozen or np.array_equal(_bytes_of(earlier), contents)
    return Value(name, spec_of(frozen), earlier if is_equal else frozen)


def _bytes_of(array: Array) -> Array:
    return array.ravel().view(np.uint8)


@attrs.frozen(eq=False)
class Node:
    """One call of an op. Inputs and outputs are in the op's declared order, with None for an absent one."""

    name: str
    op: Op
    inputs: Values
    outputs: Values
    platform: str | None = None
    subgraphs: tuple[Graph, ...] = ()
    """What an op with the trait `Control` runs."""
    call: Call | None = attrs.field(default=None, repr=False)
    """What inference last found, if it could tell."""

    @property
    def kind(self) -> str | None:
        """The name of a built-in op. None for a user's, which may have the same name."""
        return self.op.name if is_built_in(type(self.op)) else None

    @property
    def label(self) -> str:
        """How an error names the node."""
        return f"node {self.name!r}"

    def with_subgraphs(self, change: Callable[[Graph], Graph]) -> Node:
        return attrs.evolve(self, subgraphs=tuple(map(change, self.subgraphs))) if self.subgraphs else self

    def __reduce__(self) -> tuple[Any, ...]:
        return Node, (self.name, self.op, self.inputs, self.outputs, self.platform, self.subgraphs)


@attrs.frozen(eq=False)
class Graph:
    """Nodes in an order in which they can run. Each reads only inputs, constants and the outputs of earlier nodes."""

    inputs: tuple[Value, ...]
    nodes: tuple[Node, ...] = attrs.field(converter=tuple["Node", ...])
    outputs: tuple[Value, ...]

    def producers(self) -> dict[Value, Node]:
        return {value: node for node in self.nodes for value in present(node.outputs)}

    def all_nodes(self) -> Iterator[Node]:
        """The nodes of this graph and of every subgraph within it."""
        for node in self.nodes:
            yield node
            for subgraph in node.subgraphs:
                yield from subgraph.all_nodes()

    def replacing(self, values: Mapping[Value, Value]) -> Graph:
        """This graph with every use of each key turned into a use of its value."""

        def swap(used: Iterable[Any]) -> Any:
            return tuple([values.get(value, value) for value in used])

        nodes = [
            n if values.keys().isdisjoint(n.inputs) else attrs.evolve(n, inputs=swap(n.inputs)) for n in self.nodes
        ]
        return Graph(self.inputs, nodes, swap(self.outputs))


def present(values: Iterable[Value | None]) -> list[Value]:
    return [*filter(None, values)]


def plain_spec(value: Value) -> Spec | None:
    return value.spec and Spec(value.spec.dtype, value.spec.shape)


class Builder:
    """Writes the nodes that stand for one thing, such as a node of a file, and gives them all its name."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.nodes: list[Node] = []

    def apply(self, kind: str, /, *inputs: Any, **attributes: Any) -> Value:
        """The first output of a new node. An input that is not a Value or None becomes a constant."""
        made = Value(f"{self.name}/{kind}")
        self.add(kind, inputs, [made], **attributes)
        return made

    def add(self, kind: str, inputs: Iterable[Any], outputs: Iterable[Value | None], /, **attributes: Any) -> None:
        with blaming(kind):
            op = built_in_first[kind]._build(attributes)
        self.add_op(op, inputs, outputs)

    def add_op(
        self, op: Op, inputs: Iterable[Any], outputs: Iterable[Value | None], platform: str | None = None
    ) -> None:
        values = [x if isinstance(x, Value | None) else constant(self.name, np.asarray(x)) for x in inputs]
        self.nodes.append(Node(self.name, op, tuple(values), tuple(outputs), platform))
