"""One node, of an op that ONNX has, under ONNX's names and types."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import AttributeProto, defs, helper, numpy_helper

from nd._core.declaration import attribute_fields
from nd.errors import UnsupportedError
from nd.shapes import is_float

from ..translation import snake_case

OPSET = 21
"""The oldest in which nearly all of nd's ops have their form. In the next, onnxruntime lacks the random ops."""

_UNWRITTEN = ("stream", "saturate", "round_mode")
"""ONNX gives each node a stream of its own, and the others concern only floats of 8 bits."""

_IN_CAPITALS = frozenset(["notset", "same_upper", "same_lower", "valid", "dcr", "crd"])


@functools.cache
def schema_of(kind: str) -> defs.OpSchema | None:
    return defs.get_schema(kind, OPSET) if defs.has(kind, OPSET) else None


def code_of(dtype: np.dtype[Any]) -> int:
    if dtype.kind not in "biu" and not is_float(dtype) and dtype.name not in ("complex64", "complex128"):
        raise UnsupportedError(f"ONNX has no dtype {dtype}")
    return int(helper.np_dtype_to_tensor_dtype(dtype))


def attributes_of(op: Any, schema: defs.OpSchema) -> Iterator[AttributeProto]:
    """An op of ONNX's name has its attributes in snake_case, and its defaults."""
    if op.name == "ConstantOfShape":
        with np.errstate(over="ignore"):
            yield helper.make_attribute("value", numpy_helper.from_array(np.array([op.value]).astype(op.dtype)))
        return
    known = {snake_case(name): each for name, each in schema.attributes.items()}
    for name, field in attribute_fields(type(op)).items():
        value, declared = getattr(op, name), known.get(name)
        is_default = value is field.default if isinstance(value, np.dtype) else value == field.default
        if value is None or name in _UNWRITTEN or (is_default and not (declared and declared.required)):
            continue
        if declared is None:
            raise UnsupportedError(f"{name} is {value!r}, and ONNX's op has no such attribute in opset {OPSET}")
        kind = AttributeProto.AttributeType.Value(declared.type.name)  # type: ignore[attr-defined]
        yield helper.make_attribute(declared.name, _converted(name, value, kind), attr_type=kind)


def _converted(name: str, value: Any, kind: int) -> Any:
    if isinstance(value, np.dtype):
        return code_of(value)
    if kind == AttributeProto.STRING:
        return value.upper() if value in _IN_CAPITALS and name != "equation" else value
    if kind == AttributeProto.INT:
        return min(max(int(value), -(2**63)), 2**63 - 1)
    return float(value) if kind == AttributeProto.FLOAT else list(value)
