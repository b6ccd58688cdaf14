"""What a model's file says beyond its graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from nd.errors import ArgumentError, suggest
from nd.shapes import Expr, Size, Spec, provably_differ

from .structure import Graph, Value


class Default(NamedTuple):
    """An input that need not be fed. The graph reads the constant `stored`."""

    input: Value
    stored: Value


@attrs.frozen
class Interface:
    metadata: dict[str, str] = attrs.Factory(dict)
    defaults: Mapping[str, Default] = attrs.Factory(dict)
    has_sequences: bool = False
    """Whether an input or an output is one."""
    enforces_axis_names: bool = True
    """Whether it is an error if axes of one name differ in size. Exporters give names such as `batch` to any axis."""


def has_name_clash(declared: Sequence[Value], given: Sequence[Any]) -> bool:
    """Whether these arrays or Specs, of which any may be None, give two sizes to one name."""
    sizes: dict[Size, Size] = {}
    for value, each in zip(declared, given, strict=True):
        if value.spec and each is not None:
            for name, size in zip(value.spec.shape, each.shape, strict=False):
                if type(name) is Expr and provably_differ(sizes.setdefault(name, size), size):
                    return True
    return False


def with_axes_apart(graph: Graph) -> Graph:
    """An unfolded graph with a name of its own for each free axis of its inputs. The same one if it has them."""
    names = [size for value in graph.inputs if value.spec for size in value.spec.shape if isinstance(size, Expr)]
    if len(set(names)) == len(names):
        return graph

    def renamed(value: Value) -> Value:
        if not value.spec:
            return value
        shape = [size if isinstance(size, int) else f"{value.name}_{at}" for at, size in enumerate(value.spec.shape)]
        return Value(value.name, Spec(value.spec.dtype, shape))

    inputs = {value: renamed(value) for value in graph.inputs}
    return attrs.evolve(graph.replacing(inputs), inputs=tuple(inputs.values()))


def check_outputs(outputs: object, names: Sequence[str]) -> tuple[str, ...]:
    """The names of the outputs that a caller asks for."""
    if not isinstance(outputs, list | tuple) or not outputs:
        raise ArgumentError(f"outputs is {outputs!r}, expected a list of one or more of {', '.join(names)}")
    for name in outputs:
        if not isinstance(name, str) or name not in names:
            hint = suggest(name, names) or f"; it gives {', '.join(names)}"
            raise ArgumentError(f"there is no output named {name!r}{hint}")
    return tuple(outputs)
