"""Drawing the parts of a call: attributes by their annotations, sizes, dtypes and the contents of arrays."""

from __future__ import annotations

import functools
import importlib.util
import math
import re
import typing
from collections.abc import Mapping
from types import NoneType
from typing import Any

import attrs
import numpy as np

from nd._core.declaration import Op, attribute_fields
from nd.attributes import alternatives, choices, fixed_length, item_type
from nd.constants import Array
from nd.errors import Error
from nd.shapes import Spec, as_dtype, is_float

from .sampler import Sampler

_BY_TYPE: dict[Any, tuple[Any, ...]] = {
    bool: (True, False),
    int: (1, 0, -1, 2, 3, -2, 4),
    float: (0.5, 0.25, 0.1, 0.9, 1.5, 2.0, 0.0, -0.75),
    str: ("a", ""),
    np.dtype: ("float32", "float64", "float16", "int64", "int32", "uint8", "bool"),
}


def size(sampler: Sampler, name: str) -> int:
    """A random size: mostly small, and sometimes 0 or just past the width of a vector register."""
    return sampler.pick(f"size {name}", (1, 2, 3, 4, 5, 6, 7, 9, 17, 0), (2, 4, 4, 3, 3, 2, 2, 1, 1, 0.6))


def float_dtype(sampler: Sampler) -> np.dtype[Any]:
    names = _float_names()
    return as_dtype(sampler.pick("float dtype", names, (5, 3, 1, 1)[: len(names)]))


def option_rate(sampler: Sampler) -> float:
    """The probability of setting each option of a call. It is often low, since platforms decline many options."""
    return sampler.pick("option rate", (0.08, 0.25, 0.5))


def array(sampler: Sampler, name: str, spec: Spec, low: int | None = None, high: int | None = None) -> Array:
    """Random values within the bounds."""
    generator, shape = sampler.generator(name), spec.sizes
    if not is_float(spec.dtype):
        return whole_array(sampler, name, spec, low, high)
    if low is not None or high is not None:
        values = generator.uniform(*_span(low, high, 2), shape)
    else:  # scaled so that a product of matrices neither saturates an activation nor overflows
        values = generator.normal(0, 1.5 / math.sqrt(max([2, *shape])), shape)
        if sampler.chance("positive", 0.15):
            values = np.abs(values) + 0.01
    return np.asarray(values).astype(spec.dtype)


def whole_array(sampler: Sampler, name: str, spec: Spec, low: int | None = None, high: int | None = None) -> Array:
    if low is None and high is None:
        low, high = sampler.pick(f"range of {name}", ((0, 1), (0, 3), (1, 5), (-2, 2), (-40, 60)), (2, 3, 3, 2, 2))
    low, high = _span(low, high, 7)
    if spec.dtype.kind in "ub":
        low, high = max(low, 0), min(high, 1 if spec.dtype.kind == "b" else high)
    return np.asarray(sampler.generator(name).integers(low, max(low, high), spec.sizes, endpoint=True)).astype(
        spec.dtype
    )


def attributes(sampler: Sampler, declared: type[Op], start: Mapping[str, Any], probability: float) -> dict[str, Any]:
    """`start`, with some attributes drawn afresh.

    Attributes depend on one another, so when the op refuses a choice, the one that its message names is set or unset.
    """
    fields = attribute_fields(declared)
    required = {name for name, field in fields.items() if field.default is attrs.NOTHING}
    values = dict(start)

    def draw(name: str) -> None:
        if (value := _value(sampler, f"attribute {name}", fields[name].type)) is not attrs.NOTHING:
            values[name] = value

    for name in fields:
        if name in required - values.keys() or sampler.chance(f"set {name}", probability):
            draw(name)
    flips = dict.fromkeys(fields, 2)
    while True:
        try:
            declared._build(values)
        except Error as error:
            named = next((word for word in re.findall(r"\w+", str(error)) if flips.get(word)), None)
            if named is None:
                return values
            flips[named] -= 1
            if named in values and named not in required:
                del values[named]
            else:
                draw(named)
        else:
            return values


def _value(sampler: Sampler, name: str, annotation: Any) -> Any:
    """A value of this type, or NOTHING if it is no type that we can draw."""
    member = sampler.pick(f"type of {name}", [each for each in alternatives(annotation) if each is not NoneType])
    kind = typing.get_origin(member) or member
    if kind is tuple:
        length = fixed_length(member) or sampler.pick(f"length of {name}", (1, 2, 3, 4, 0), (4, 4, 2, 1, 1))
        items = tuple(_value(sampler, f"{name}[{at}]", item_type(member, at)) for at in range(length))
        return attrs.NOTHING if attrs.NOTHING in items else items
    options = choices(member) or _BY_TYPE.get(kind)
    return sampler.pick(name, options) if options else attrs.NOTHING


def _span(low: int | None, high: int | None, width: int) -> tuple[int, int]:
    if low is None:
        low = (high or 0) - width
    return low, low + width if high is None else high


@functools.cache
def _float_names() -> tuple[str, ...]:
    return ("float32", "float64", "float16", *(["bfloat16"] if importlib.util.find_spec("ml_dtypes") else []))
