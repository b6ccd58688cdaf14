"""Nodes that compute symbolic sizes as a graph runs, from the shapes of its inputs."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from nd.errors import UnsupportedError
from nd.shapes import Expr, Size

from ..structure import Builder, Value, constant


def size_sources(inputs: Iterable[Value]) -> dict[str, tuple[Value, int]]:
    """An input and its axis for each name that is the size of one."""
    axes = [(size, value, axis) for value in inputs if value.spec for axis, size in enumerate(value.spec.shape)]
    return {str(size): (value, axis) for size, value, axis in reversed(axes) if isinstance(size, Expr)}


def size_vector(build: Builder, sources: dict[str, tuple[Value, int]], sizes: Sequence[Size | Value]) -> Value:
    """An int64 vector of these sizes, of which any may be such a vector already."""
    if all(isinstance(size, int) for size in sizes):
        return constant(build.name, np.array(sizes, np.int64))

    def factor(name: Any) -> Any:
        if not isinstance(name, str):  # a quotient
            return build.apply("Div", *map(vector, name))
        if name not in sources:
            raise UnsupportedError("it has a size that only the data will tell")
        value, axis = sources[name]
        return build.apply("Shape", value, start=axis, end=axis + 1)

    def vector(size: Any) -> Any:
        if not isinstance(size, Expr):
            return size if isinstance(size, Value) else [size]
        multiply: Any = functools.partial(build.apply, "Mul")
        return build.apply("Sum", *(functools.reduce(multiply, map(factor, p), [k]) for p, k in size.terms.items()))

    return build.apply("Concat", *map(vector, sizes), axis=0)
