"""Checking what a caller gives a model against the inputs that it declares."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from nd import shapes
from nd.constants import Array
from nd.errors import ArgumentError, DTypeError, blaming, suggest
from nd.ndarray import as_array
from nd.ops.control.sequences import SEQUENCE, pack
from nd.shapes import Spec, Typed, is_float, substitute

from .structure import Value


def check_names(given: object, names: Collection[str], required: Collection[str], what: str = "inputs") -> None:
    listed = ", ".join(names)
    if not isinstance(given, Mapping):
        raise ArgumentError(f"{what} is a {type(given).__name__}, expected a dict with the keys {listed}")
    for name in given:
        if name not in names:
            raise ArgumentError(f"there is no input named {name!r}{suggest(name, names) or f'; it takes {listed}'}")
    for name in required:
        if name not in given:
            raise ArgumentError(f"the input {name} is missing; it takes {listed}")


def read_input(declared: Value, given: Any) -> Array:
    """A native-endian array. Python's numbers and lists have no dtype, and take the input's if they fit."""
    if declared.spec == SEQUENCE:
        if not isinstance(given, list | tuple):
            raise ArgumentError(f"{declared.name} is a {type(given).__name__}, expected a list of arrays")
        with blaming(declared.name):
            return pack([read_input(Value(f"item {at}"), each) for at, each in enumerate(given)])
    array = as_array(given, declared.name)
    if declared.spec and type(given) in (bool, int, float, list, tuple) and array.dtype.kind != "c":
        with np.errstate(all="ignore"):
            cast = array.astype(declared.spec.dtype)
        if is_float(cast.dtype) or np.array_equal(cast, array):
            return cast
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def match_inputs(declared: Sequence[Value], given: Sequence[Spec | None]) -> list[Spec | None]:
    """A Spec for each input: the given one, checked, or else the declared one with the sizes that the others fix."""
    pairs = list(zip(declared, given, strict=True))
    checked = {value.name: (value.spec, spec) for value, spec in pairs if value.spec and spec}
    for name, (expected, spec) in checked.items():
        if spec.dtype != expected.dtype:
            raise DTypeError(
                f"{name} is {spec.dtype}, expected {expected.dtype}; cast it with astype('{expected.dtype}')"
            )
    patterns = {name: Typed(expected.dtype)[expected.shape] for name, (expected, _) in checked.items()}
    sizes = shapes.solve(patterns, {name: spec for name, (_, spec) in checked.items()}).sizes
    return [
        spec or (value.spec and Spec(value.spec.dtype, [substitute(size, sizes) for size in value.spec.shape]))
        for value, spec in pairs
    ]
