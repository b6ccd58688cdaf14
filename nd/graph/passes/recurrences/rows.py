"""Seeing the values of a loop's body as rows of some width."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from nd.shapes import Size, show_shape
from nd.shapes.symint import SymInt

from ...structure import Node, Value


class NoCell(Exception):
    """The loop is no cell. The message continues "because"."""


def across_the_rows(node: Node) -> NoCell:
    return NoCell(f"its {node.op.name} ({node.name}) works across the rows")


def check_dtype(value: Value, dtype: np.dtype[Any]) -> None:
    if value.spec is None or value.spec.dtype not in (dtype, bool):
        raise NoCell(f"{value.name} is {value.spec or 'of unknown rank'}, and the cell computes in {dtype}")


def shape_of(value: Value) -> tuple[Size, ...]:
    if value.spec is None:
        raise NoCell(f"the rank of {value.name} is not known")
    return value.spec.shape


def is_single(value: Value) -> bool:
    return all(size == 1 for size in shape_of(value))


class Rows(NamedTuple):
    """The sizes of the axes that count rows. A value has those, or 1 for any that it is shared along, and then one axis
    of features. A *column* has just the axes of the rows."""

    shape: tuple[Size, ...]

    def is_column(self, value: Value) -> bool:
        return shape_of(value) == self.shape

    def has_all(self, value: Value) -> bool:
        """Whether the value is shared along no axis."""
        return self.is_column(value) or shape_of(value)[:-1] == self.shape

    def width(self, value: Value) -> int:
        if self.is_column(value):
            return 1
        self.check_fit(value, shape_of(value)[:-1])
        return features(value)

    def check_fit(self, value: Value, leading: tuple[Size, ...]) -> None:
        pairs = zip(leading[::-1], self.shape[::-1], strict=False)
        if len(leading) > len(self.shape) or not all(size == own or size == 1 for size, own in pairs):
            expected = show_shape((*self.shape, "features"))
            raise NoCell(f"{value.name} has shape {show_shape(shape_of(value))}, and the state's rows are {expected}")


def features(value: Value) -> int:
    return fixed((1, *shape_of(value))[-1], value)


def fixed(size: Any, value: Value) -> int:
    """A width as a number, since weights are packed for it."""
    if type(size) not in (int, SymInt) or size == 0:
        raise NoCell(f"{value.name} has shape {show_shape(shape_of(value))}, whose width is 0 or not known")
    return int(size)
