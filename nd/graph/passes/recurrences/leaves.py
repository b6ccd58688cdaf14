"""The arrays that a CellScan takes, made from the values outside a loop, and the leaves of its step that read them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from nd.ops.cells.scanning import Form, Part
from nd.ops.cells.step import ONE
from nd.ops.cells.writing import Row, Writer

from ...structure import Node, Value, constant
from .outside import Outside
from .rows import Rows, check_dtype, features, fixed, shape_of


def label(start: int, stop: int) -> int:
    """The width of these columns, as terms are written with it."""
    return ONE if stop - start == 1 else stop - start


class Leaves:
    """`model` is a value outside the loop whose first axes are those of the rows."""

    def __init__(self, outside: Outside, rows: Rows, model: Value, dtype: np.dtype[Any]) -> None:
        self.outside, self.rows, self._model, self.dtype, self._build = outside, rows, model, dtype, outside.build
        self.writer = Writer()
        self.arrays: list[Value] = []
        self.forms: list[Form] = []
        self._array = functools.cache(self._new_array)

    def leaf(self, value: Value, start: int, stop: int, as_column: bool) -> Row:
        """These columns of a value from outside. If it has only one, that."""
        leading = shape_of(value) if as_column else shape_of(value)[:-1]
        width = 1 if as_column else features(value)
        self.rows.check_fit(value, leading)
        start, stop = (0, 1) if width == 1 else (start, stop)
        has_rows = any(size != 1 for size in leading) or (leading == self.rows.shape != () and value.data is None)
        if value in self.outside.fixed and not has_rows:
            return self.writer.leaf("Vector", Part(self._array(self._vector, value), start, stop), label(start, stop))
        source = self._array(self._sequence, value, as_column)
        return self.writer.leaf("Input", Part(source, start, stop), label(start, stop))

    def block(self, value: Value, is_transposed: bool, rows: tuple[int, int], columns: tuple[int, int]) -> Part:
        return Part(self._array(self._matrix, value, is_transposed), *columns, *rows)

    def numbers(self, node: Node) -> Callable[..., Row]:
        """What makes a leaf of one of the node's attributes. It is read at run time, so another needs no compiling."""

        def number(given: float, role: str = "") -> Row:
            with np.errstate(over="ignore"):
                source = self._array(self._number, node, role, self.dtype.type(given).tobytes())
            return self.writer.leaf("Vector", Part(source, 0, 1), ONE)

        return number

    def first(self, state: Value, width: int) -> int:
        """The place of a first state among the arrays."""
        is_ready = len(self.rows.shape) == 1 and len(shape_of(state)) == 2
        flat = state if is_ready else self._build.apply("Flatten", state, axis=len(self.rows.shape))
        return self.add(flat, Form(self.dtype.name, ("B", width)))

    def add(self, array: Value, form: Form) -> int:
        self.arrays.append(array)
        self.forms.append(form)
        return len(self.arrays) - 1

    def sizes_of_rows(self) -> Value:
        return self._build.apply("Shape", self._model, end=len(self.rows.shape))

    def _new_array(self, make: Callable[..., tuple[Value, Form]], *arguments: Any) -> int:
        return self.add(*make(*arguments))

    def _number(self, node: Node, _role: str, contents: bytes) -> tuple[Value, Form]:
        return constant(node.name, np.frombuffer(contents, self.dtype)), Form(self.dtype.name, (1,))

    def _in_dtype(self, value: Any) -> Value:
        same = self.outside.same(value)
        if value.spec.dtype.kind == "f":
            check_dtype(value, self.dtype)
        return same if value.spec.dtype == self.dtype else self._build.apply("Cast", same, to=self.dtype)

    def _vector(self, value: Value) -> tuple[Value, Form]:
        vector, width = self._in_dtype(value), features(value)
        flat = vector if len(shape_of(value)) == 1 else self._build.apply("Reshape", vector, [width])
        return flat, Form(self.dtype.name, (width,))

    def _matrix(self, value: Value, is_transposed: bool) -> tuple[Value, Form]:
        matrix, shape = self._in_dtype(value), [fixed(size, value) for size in shape_of(value)]
        if len(shape) == 1:
            matrix, shape = self._build.apply("Unsqueeze", matrix, [1]), [*shape, 1]
        elif is_transposed:
            matrix, shape = self._build.apply("Transpose", matrix), shape[::-1]
        return matrix, Form(self.dtype.name, tuple(shape))

    def _sequence(self, value: Any, as_column: bool) -> tuple[Value, Form]:
        """The value as [T, B, width], or as [1, B, width] if it is the same on every trip."""
        build, rows, is_fixed = self._build, self.rows.shape, value in self.outside.fixed
        check_dtype(value, self.dtype)
        array = build.apply("Unsqueeze", self.outside.same(value), [0]) if is_fixed else self.outside.every(value)
        has_features = not as_column and bool(shape_of(value))
        leading, width = (shape_of(value)[:-1], features(value)) if has_features else (shape_of(value), 1)
        if lacking := [*range(1, 1 + len(rows) - len(leading)), *([] if has_features else [-1])]:
            array = build.apply("Unsqueeze", array, lacking)
        if leading != rows:
            array = build.apply("Expand", array, build.apply("Concat", self.sizes_of_rows(), [1], axis=0))
        if len(rows) != 1:
            count = build.apply("ReduceProd", self.sizes_of_rows()) if rows else [1]
            shape = build.apply("Concat", build.apply("Shape", array, end=1), count, [width], axis=0)
            array = build.apply("Reshape", array, shape, allowzero=True)
        return array, Form(value.spec.dtype.name, (1 if is_fixed else "T", "B", width))
