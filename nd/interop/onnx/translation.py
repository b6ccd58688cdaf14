"""ONNX's tensor ops as ours, which have their names and the form of the current opset."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np

from nd._core.declaration import attribute_fields, input_names
from nd._core.registry import built_in_first as registry
from nd.errors import ArgumentError, UnsupportedError, blaming
from nd.graph.structure import Builder

from .source import Source
from .tensors import dtype_of


def translate(source: Source, build: Builder) -> None:
    with blaming(source.kind):
        _attributes_to_inputs(source)
        if adapt := _ADAPTERS.get(source.kind):
            adapt(source)
    if source.kind in ("Softmax", "LogSoftmax") and source.opset < 13 and source.attributes.get("axis") != -1:
        _softmax_of_matrix(source, build)
        return
    attributes = {re.sub("([A-Z])", r"_\1", name).lower(): value for name, value in source.attributes.items()}
    if unknown := [name for name in attributes if name not in attribute_fields(registry[source.kind])]:
        raise UnsupportedError(f"{source.kind}: the attribute {unknown[0]} is not supported")
    try:
        build.add(source.kind, source.inputs, source.outputs, **attributes)
    except ArgumentError as error:  # listed with the rest, since ONNX may well allow the value
        raise UnsupportedError(*error.args) from None


_NOW_INPUTS = {"axes": np.int64, "split": np.int64, "ratio": np.float32}
"""Attributes that later opsets turned into the second input."""


def _attributes_to_inputs(source: Source) -> None:
    for name, dtype in _NOW_INPUTS.items():
        if name in source.attributes and name in input_names(registry[source.kind]):
            source.inputs.append(np.array(source.attributes.pop(name), dtype))


def _softmax_of_matrix(source: Source, build: Builder) -> None:
    """Before opset 13 it ran over all the axes from `axis` on."""
    (x,) = source.inputs
    rows = build.apply(source.kind, build.apply("Flatten", x, axis=source.attributes.get("axis", 1)))
    build.add("Reshape", [rows, build.apply("Shape", x)], source.outputs, allowzero=True)


def _cast(source: Source) -> None:
    source.attributes["to"] = dtype_of(source.attributes["to"])


def _constant_of_shape(source: Source) -> None:
    value = source.attributes.get("value", np.float32(0))
    if value.size != 1:
        raise ArgumentError(f"value has shape {value.shape}, expected a single element")
    number = int(value.item()) if value.dtype.kind in "biu" else float(value.item())
    source.attributes.update(value=number, dtype=value.dtype)


def _split(source: Source) -> None:
    if source.input(1) is None:
        source.attributes.setdefault("num_outputs", len(source.outputs))


def _batch_normalization(source: Source) -> None:
    if source.opset < 14 and any(source.outputs[1:]):
        raise UnsupportedError("the outputs for training are supported from opset 14")


_ADAPTERS: dict[str, Callable[[Source], None]] = {
    "BatchNormalization": _batch_normalization,
    "Cast": _cast,
    "ConstantOfShape": _constant_of_shape,
    "Split": _split,
}
