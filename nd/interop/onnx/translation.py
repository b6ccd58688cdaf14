"""ONNX's tensor ops as ours, which have their names and the form of the current opset."""

from __future__ import annotations

import re
import secrets
from collections.abc import Callable
from types import NoneType
from typing import Any

import numpy as np

from nd._core.declaration import attribute_fields, input_names
from nd._core.registry import built_in_first as registry
from nd.attributes import alternatives
from nd.errors import ArgumentError, UnsupportedError, blaming
from nd.graph.structure import Builder
from nd.ops.tensor.sampling import Sampling

from .source import Source
from .tensors import dtype_of

RETIRED = ("Upsample",)
"""Ops that load as the op that has replaced them."""


def translate(source: Source, build: Builder) -> None:
    with blaming(source.kind):
        if source.kind == "Upsample" or (source.kind == "Resize" and source.opset < 11):
            _upsample(source)
        _attributes_to_inputs(source)
        if adapt := _ADAPTERS.get(source.kind):
            adapt(source)
        _common_attributes(source)
    if source.kind == "GroupNormalization" and source.opset < 21:
        _spread_over_channels(source, build)
    if source.kind in ("Softmax", "LogSoftmax") and source.opset < 13 and source.attributes.get("axis") != -1:
        _softmax_of_matrix(source, build)
        return
    attributes = {snake_case(name): value for name, value in source.attributes.items()}
    if unknown := [name for name in attributes if name not in attribute_fields(registry[source.kind])]:
        raise UnsupportedError(f"{source.kind}: the attribute {unknown[0]} is not supported")
    try:
        build.add(source.kind, source.inputs, source.outputs, **attributes)
    except ArgumentError as error:  # listed with the rest, since ONNX may well allow the value
        raise UnsupportedError(*error.args) from None


def snake_case(name: str) -> str:
    """Our name for one of ONNX's attributes."""
    return re.sub("([A-Z])", r"_\1", name).lower()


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


def _common_attributes(source: Source) -> None:
    """Turn ONNX's codes into dtypes, and give a seeded node a stream of its own."""
    given, fields = source.attributes, attribute_fields(registry[source.kind])
    for name, code in list(given.items()):
        kinds = alternatives(fields[name].type) if name in fields else ()
        if isinstance(code, int) and np.dtype[Any] in kinds:
            given[name] = None if code == 0 and NoneType in kinds else dtype_of(code)
    if "seed" in given and issubclass(registry[source.kind], Sampling):
        given["stream"] = secrets.randbits(62)  # each node of each loaded model starts its sequence afresh


def _spread_over_channels(source: Source, build: Builder) -> None:
    """Before opset 21 GroupNormalization had one scale and one bias for each group."""
    x, *parameters = source.inputs
    groups = source.attributes["num_groups"]
    members = build.apply("Div", build.apply("Shape", x, start=1, end=2), [max(groups, 1)])
    shape = build.apply("Concat", [groups], members, axis=0)
    for position, values in enumerate(parameters, 1):
        spread = values and build.apply("Expand", build.apply("Reshape", values, [groups, -1]), shape)
        source.inputs[position] = spread and build.apply("Reshape", spread, [-1])


def _upsample(source: Source) -> None:
    """Upsample, and Resize of opset 10, which has its form."""
    given = source.attributes
    scales = np.array(given.pop("scales"), np.float32) if "scales" in given else source.input(1)
    source.kind, source.inputs = "Resize", [source.inputs[0], None, scales]
    given.update(coordinate_transformation_mode="asymmetric", nearest_mode="simple")
    if given.get("mode") == "bilinear":
        given["mode"] = "linear"


def _hamming_window(source: Source) -> None:
    if source.opset < 29:
        source.attributes.update(alpha=25 / 46, beta=21 / 46)


def _dft(source: Source) -> None:
    if source.opset < 20:
        source.inputs = [source.input(0), source.input(1), np.array(source.attributes.pop("axis", 1))]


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


def _pool(source: Source) -> None:
    """As in onnxruntime, auto_pad overrules pads."""
    if source.attributes.get("auto_pad", "notset") != "notset":
        source.attributes.pop("pads", None)


_ADAPTERS: dict[str, Callable[[Source], None]] = {
    "AveragePool": _pool,
    "BatchNormalization": _batch_normalization,
    "ConstantOfShape": _constant_of_shape,
    "DFT": _dft,
    "HammingWindow": _hamming_window,
    "MaxPool": _pool,
    "Split": _split,
}
