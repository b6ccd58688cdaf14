"""Reading an attribute's value by its annotation, so that a declaration needs no converters."""

import enum
import math
import numbers
import reprlib
import types
import typing
from collections.abc import Callable
from typing import Any, Literal, cast

import attrs
import numpy as np

from ._core.limits import MOST_ITEMS
from .errors import ArgumentError, UnsupportedError, suggest
from .shapes import as_dtype

__all__ = ["MAY_BE_NAN"]

MAY_BE_NAN = {"may be NaN": True}
"""Metadata for a field that may be NaN. Any other field refuses NaN, which would pass every test of its range."""

_WORDS = {bool: "True or False", int: "a whole number", float: "a number", str: "text", np.dtype: "a dtype"}


def with_converters(cls: type, fields: "list[attrs.Attribute[Any]]") -> "list[attrs.Attribute[Any]]":
    """An attrs field transformer: each field reads its value as its annotation says."""
    hints = typing.get_type_hints(cls) if any(isinstance(field.type, str) for field in fields) else {}
    typed = [field.evolve(type=hints[field.name]) if field.name in hints else field for field in fields]
    return [field if field.converter else field.evolve(converter=_converter(field)) for field in typed]


def choices(annotation: Any) -> tuple[Any, ...]:
    """The values of an enum or a Literal. Empty for any other type."""
    if typing.get_origin(annotation) is Literal:
        return typing.get_args(annotation)
    return tuple(annotation) if isinstance(annotation, enum.EnumMeta) else ()


def alternatives(annotation: Any) -> tuple[Any, ...]:
    """The members of a union, or the type alone."""
    is_union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    return typing.get_args(annotation) if is_union else (annotation,)


def item_type(annotation: Any, position: int = 0) -> Any:
    """The annotation of the item at this position of a tuple's annotation."""
    return (*typing.get_args(annotation), Any)[position if fixed_length(annotation) else 0]


def fixed_length(annotation: Any) -> int | None:
    """The length that a tuple's annotation fixes: 2 for `tuple[int, int]`, and None for `tuple[int, ...]`."""
    items = typing.get_args(annotation)
    return len(items) if items and ... not in items else None


def plain(value: object) -> object:
    """An attribute's value as a user writes it."""
    return value.value if isinstance(value, enum.Enum) else value


def describe(annotation: Any) -> str:
    """What an annotation allows, in words for an error message."""
    if len(members := alternatives(annotation)) > 1:
        return " or ".join(map(describe, members))
    if options := choices(annotation):
        return "one of " + ", ".join(repr(plain(option)) for option in options)
    if typing.get_origin(annotation) is tuple:
        length = fixed_length(annotation)
        return f"a sequence{f' of {length}' if length else ''} (each {describe(item_type(annotation))})"
    kind = typing.get_origin(annotation) or annotation
    return "None" if kind is types.NoneType else _WORDS.get(kind) or f"a {kind.__name__}"


def read(name: str, annotation: Any, value: object) -> Any:
    """`value` as the annotated type. Values that compare equal read alike, because they share a cached plan."""
    for member in alternatives(annotation):
        try:
            return _read(member, value)
        except (TypeError, ValueError, OverflowError) as error:
            if isinstance(error.__cause__, ImportError):  # a dtype from an extra, which the message names
                raise UnsupportedError(f"{name}: {error}") from None
    names = [str(plain(option)) for member in alternatives(annotation) for option in choices(member)]
    raise ArgumentError(f"{name} is {reprlib.repr(value)}, expected {describe(annotation)}{suggest(value, names)}")


def _converter(field: "attrs.Attribute[Any]") -> Callable[[object], Any]:
    name, annotation, default = field.name, field.type or Any, field.default
    if any((typing.get_origin(member) or member) in (list, set, dict) for member in alternatives(annotation)):
        raise ArgumentError(f"the attribute {name} is declared as {annotation}, expected an immutable type: a tuple")

    def convert(value: object) -> Any:
        if MAY_BE_NAN.items() <= field.metadata.items() and isinstance(value, numbers.Real) and value != value:
            return math.nan
        return value if value is default else read(name, annotation, value)

    return convert


def _read(annotation: Any, value: Any) -> Any:
    kind = typing.get_origin(annotation) or annotation
    if kind is Any:
        return value
    if isinstance(kind, enum.EnumMeta):
        return kind(value)
    if kind is Literal:
        return choices(annotation)[choices(annotation).index(value)]
    if kind is tuple and isinstance(value, tuple | list | range | np.ndarray):
        if len(value) > MOST_ITEMS or fixed_length(annotation) not in (None, len(value)):
            raise ValueError
        return tuple(_read(item_type(annotation, position), item) for position, item in enumerate(value))
    if hasattr(kind, "_fields") and type(value) in (tuple, list):  # a NamedTuple
        hints = typing.get_type_hints(kind)
        return kind(*(_read(hints.get(name, Any), item) for name, item in zip(kind._fields, value, strict=True)))
    if kind is np.dtype and value is not None:
        return as_dtype(value)
    if kind in (bool, int, float):
        if isinstance(value, numbers.Number | np.bool_) and (number := kind(cast(Any, value).real)) == value:
            return number
    elif isinstance(value, kind):
        return value
    raise TypeError
