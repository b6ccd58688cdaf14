"""Nodes that compute symbolic sizes as a graph runs, from the shapes of its inputs."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from nd.errors import UnsupportedError
from nd.shapes import Expr, Size

from ..structure import Builder, Value, constant


class Sizes:
    """Knows each name from an axis whose size is that name, or a multiple of it plus a number."""

    def __init__(self, inputs: Iterable[Value]) -> None:
        self._axes: dict[str, tuple[Value, int, Expr]] = {}
        for value in inputs:
            for axis, size in enumerate(value.spec.shape if value.spec else ()):
                if isinstance(size, Expr) and len(size.symbols) == 1 and size.is_linear_in(name := min(size.symbols)):
                    self._axes.setdefault(name, (value, axis, size))

    def knows(self, sizes: Iterable[Size]) -> bool:
        return all(size.symbols <= self._axes.keys() for size in sizes if isinstance(size, Expr))

    def vector(self, build: Builder, sizes: Sequence[Size | Value]) -> Value:
        """An int64 vector of these sizes, of which any may be such a vector already."""
        if all(isinstance(size, int) for size in sizes):
            return constant(build.name, np.array(sizes, np.int64))
        return build.apply("Concat", *(self._one(build, size) for size in sizes), axis=0)

    def computed(self, build: Builder, value: Any) -> Any:
        """A value whose elements follow from sizes, computed from those. Anything else is given back."""
        if not isinstance(value, Value) or value.data is not None or not value.spec or value.spec.values is None:
            return value
        shaped = build.apply("Reshape", self.vector(build, value.spec.values), self.vector(build, value.spec.shape))
        return build.apply("Cast", shaped, to=value.spec.dtype)

    def _one(self, build: Builder, size: Any) -> Any:
        if not isinstance(size, Expr):
            return size if isinstance(size, Value) else [size]
        multiply: Any = functools.partial(build.apply, "Mul")
        terms = [([self._factor(build, each) for each in factors], k) for factors, k in size.terms.items()]
        return build.apply("Sum", *(functools.reduce(multiply, factors, [k]) for factors, k in terms))

    def _factor(self, build: Builder, name: Any) -> Value:
        if not isinstance(name, str):  # a quotient
            return build.apply("Div", *(self._one(build, each) for each in name))
        if name not in self._axes:
            raise UnsupportedError("it has a size that only the data will tell")
        value, axis, size = self._axes[name]
        found = build.apply("Shape", value, start=axis, end=axis + 1)
        if size == name:
            return found
        return build.apply("Div", build.apply("Sub", found, size.terms.get((), 0)), size.terms[(name,)])
