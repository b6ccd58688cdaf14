"""Ops, Specs and sizes as JSON values, and back."""

from __future__ import annotations

import enum
import functools
import math
import operator
import reprlib
from collections.abc import Callable, Mapping
from types import NoneType
from typing import Any

import numpy as np

from nd._core.declaration import Op, attribute_fields, is_random
from nd._core.limits import MOST_AXES
from nd._core.registry import find_built_in, is_built_in, registry
from nd.errors import ArgumentError, Error, UnknownOpError, UnsupportedError, blaming
from nd.graph.limits import LONGEST_SIZE
from nd.ops.control import If, Loop, Scan
from nd.ops.control.sequences import SEQUENCE, SEQUENCE_OPS
from nd.shapes import Size, Spec, as_dtype

VERSION = 1
"""Grows when a file could be misread without it. An op or an attribute that a reader lacks is refused by name."""

DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)
UNREGISTERED: Mapping[str, type[Op]] = {"If": If, "Loop": Loop, "Scan": Scan, **SEQUENCE_OPS}
"""The built-in ops that exist only in graphs."""

_OPERATORS = {"+": operator.add, "*": operator.mul, "//": operator.floordiv}
_WORDS = {dict: "an object", list: "a list", str: "text", int: "a whole number", bool: "true or false"}


def expect(kind: type, what: str, value: Any) -> Any:
    """The value, if it is of exactly this type: to JSON, true is no number."""
    if type(value) is not kind:
        raise ArgumentError(f"{what} is {reprlib.repr(value)}, expected {_WORDS[kind]}")
    return value


def fields(what: str, entry: Any, kinds: Mapping[str, type]) -> list[Any]:
    """The values of an object that has these keys and no others. A kind is a type, or `object` for any."""
    if expect(dict, what, entry).keys() != kinds.keys():
        raise ArgumentError(f"{what} has the keys {reprlib.repr(list(entry))}, expected {', '.join(kinds)}")
    return [
        value if type(value := entry[key]) is kind or kind is object else expect(kind, f"{key!r} of {what}", value)
        for key, kind in kinds.items()
    ]


def write_dtype(dtype: np.dtype[Any]) -> str:
    if dtype.name not in DTYPES:
        raise UnsupportedError(f"the dtype {dtype} cannot be saved, expected one of {', '.join(DTYPES)}")
    return dtype.name


def read_dtype(name: Any) -> np.dtype[Any]:
    if name not in DTYPES:
        raise ArgumentError(f"a dtype is {reprlib.repr(name)}, expected one of {', '.join(DTYPES)}")
    return as_dtype(name)


def write_spec(spec: Spec | None) -> Any:
    if spec is None or spec == SEQUENCE:
        return spec and "sequence"
    return dict(dtype=write_dtype(spec.dtype), shape=list(map(_write_size, spec.shape)))


def read_spec(entry: Any, named: Callable[[str], Size]) -> Spec | None:
    """`named` gives the size that a name stands for."""
    if entry is None or entry == "sequence":
        return entry and SEQUENCE
    dtype, shape = fields("a type", entry, dict(dtype=str, shape=list))
    if len(shape) > MOST_AXES:
        raise UnsupportedError(f"a shape has {len(shape)} axes, expected at most {MOST_AXES}")
    return Spec(read_dtype(dtype), [_read_size(size, named) for size in shape])


def _write_size(size: Any) -> Any:
    """A formula is never written as text, since any text may be a name."""
    if isinstance(size, int | str):
        return size
    if isinstance(size, tuple):
        return ["//", *map(_write_size, size)]
    products = [factors if factors and times == 1 else (times, *factors) for factors, times in size.terms.items()]
    return _joined("+", [_joined("*", list(map(_write_size, factors))) for factors in products])


def _joined(sign: str, operands: list[Any]) -> Any:
    return operands[0] if len(operands) == 1 else [sign, *operands]


def _read_size(entry: Any, named: Callable[[str], Size]) -> Size:
    match entry:
        case str():
            return named(entry)
        case int() if type(entry) is int and abs(entry) < 2**63:
            return entry
        case [str(sign), _, _, *_] if sign in _OPERATORS:
            operands = (_short(_read_size(each, named)) for each in entry[1:])
            return functools.reduce(lambda a, b: _short(_OPERATORS[sign](a, b)), operands)
    raise ArgumentError(f"a size is {reprlib.repr(entry)}, expected a 64-bit number, a name or a formula")


def _short(size: Size) -> Size:
    """Each product of sums can square the length of a formula."""
    if len(str(size)) > LONGEST_SIZE:
        raise UnsupportedError(f"a size's formula is past the limit of {LONGEST_SIZE} characters")
    return size


def write_op(op: Op) -> dict[str, Any]:
    """Every attribute is written, so that a file keeps its meaning if a default changes."""
    declared = type(op)
    origin = "nd" if is_built_in(declared) else "overridden" if _stands_for(declared) else "user"
    given = {name: getattr(op, name) for name, field in attribute_fields(declared).items() if field.init}
    with blaming(op.name):
        written = {name: write_attribute(name, value) for name, value in given.items()}
        if origin == "nd" and _built_in(op.name) is not declared:
            raise UnsupportedError("it is internal to nd, and cannot be saved")
        again = declared._build({name: _read_attribute(value) for name, value in written.items()})
        for name, value in given.items():
            back = getattr(again, name)
            if repr(back) != repr(value) and not (type(value) in (bool, int, float) and back == value):
                raise UnsupportedError(f"{name} is {value!r}, which would load as {back!r}; annotate it with its type")
    return dict(name=op.name, origin=origin, attributes=written)


def read_op(entry: Any) -> Op:
    name, origin, attributes = fields("an op", entry, dict(name=str, origin=str, attributes=dict))
    declared = _declared(name, origin)
    with blaming(name):
        if unknown := attributes.keys() - attribute_fields(declared).keys():
            cause = "the op has changed since" if origin == "user" else "a newer nd may have written the file"
            raise UnsupportedError(f"it has no attribute {min(unknown)!r}; {cause}")
        return declared._build({key: _read_attribute(value) for key, value in attributes.items()})


def has_stream(op: Op) -> bool:
    """Whether this is one of nd's random ops, whose `stream` tells apart the sequences of one seed."""
    return is_random(op) and hasattr(op, "stream") and (is_built_in(type(op)) or _stands_for(type(op)))


def _declared(name: str, origin: str) -> type[Op]:
    if origin not in ("nd", "overridden", "user"):
        raise ArgumentError(f"the origin of the op {name!r} is {origin!r}, expected 'nd', 'overridden' or 'user'")
    if origin == "user":
        try:
            declared = registry[name]
        except Error:
            declared = None
        if declared is None or is_built_in(declared) or _stands_for(declared):
            raise UnknownOpError(
                f"the op {name!r} is a user's, and is not registered; import the module that declares it, and then load"
            )
        return declared
    if (built_in := _built_in(name)) is None:
        raise UnknownOpError(f"this nd has no op named {name!r}; a newer one may have written the file")
    return registry[name] if origin == "overridden" and _stands_for(registry[name]) else built_in


def _built_in(name: str) -> type[Op] | None:
    return UNREGISTERED.get(name) or find_built_in(name)


def _stands_for(declared: type[Op]) -> bool:
    """Whether this is a built-in op for which a user has replaced a kernel."""
    return "_stands_for" in vars(declared)


def write_attribute(name: str, value: object) -> Any:
    if isinstance(value, enum.Enum):
        return write_attribute(name, value.value)
    if isinstance(value, tuple):
        return [write_attribute(name, item) for item in value]
    if isinstance(value, np.dtype):
        return {"dtype": write_dtype(value)}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, NoneType | int | float | str):
        return value
    kinds = "None, a bool, a number, text, an enum, a dtype or a tuple of them"
    raise UnsupportedError(f"{name} holds a {type(value).__name__}, which cannot be saved; expected {kinds}")


def _read_attribute(value: Any) -> Any:
    match value:
        case list():
            return tuple(map(_read_attribute, value))
        case {"dtype": name} if len(value) == 1:
            return read_dtype(name)
        case {"float": "inf" | "-inf" | "nan" as text} if len(value) == 1:
            return float(text)
        case dict():
            raise ArgumentError(
                f"an attribute is {reprlib.repr(value)}, expected an object only for a dtype or a float"
            )
    return value
