"""The dtypes and ranks in which ONNX's ops take their inputs, where nd's take more."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from nd._core.traits import Control, Measuring, Reshaping
from nd.graph.structure import Builder, Node, Value

from .nodes import schema_of

_RANKS: dict[str, dict[int, int]] = {
    "Clip": {1: 0, 2: 0},
    "CumSum": {1: 0},
    "DFT": {1: 0, 2: 0},
    "Dropout": {1: 0, 2: 0},
    "Pad": {2: 0},
    "Range": {0: 0, 1: 0, 2: 0},
    "STFT": {1: 0, 3: 0},
    "TopK": {1: 1},
    "Trilu": {1: 0},
    "Unsqueeze": {1: 1},
    **{kind: {0: 0} for kind in ("BlackmanWindow", "HannWindow")},
}
"""The rank of each input that nd takes as a scalar or as a vector of one, by its position."""

_ONNX_NAMES = {"float32": "float", "float64": "double"}
_WIDER = dict.fromkeys(["bool", "int8", "uint8", "int16", "uint16"], "int32") | {"uint32": "int64"}
_WIDENED = (
    *("ArgMax", "ArgMin", "Clip", "CumSum", "Einsum", "MatMul", "Max", "Min"),
    *("NonZero", "Pad", "Pow", "Range", "Relu", "TopK", "Trilu", "Where"),
)
"""With the reductions, the ops for which ONNX or onnxruntime lacks some of those dtypes."""


def in_onnx_form(node: Node, build: Builder) -> Sequence[Value | None] | None:
    """The outputs of the same op on inputs that are cast or reshaped, or None if none needs to be."""
    if isinstance(node.op, Control):
        return None
    schema: Any = schema_of(node.op.name)
    inputs = list(node.inputs)
    for at, value in enumerate(node.inputs):
        if value and value.spec:
            declared = schema.inputs[min(at, len(schema.inputs) - 1)]
            if (dtype := _dtype_for(node, declared, value.spec.dtype)) != value.spec.dtype:
                inputs[at] = build.apply("Cast", value, to=dtype)
            if (rank := _RANKS.get(node.op.name, {}).get(at, value.spec.ndim)) != value.spec.ndim:
                inputs[at] = build.apply("Reshape", inputs[at], np.ones(rank, np.int64))
            if (node.op.name, at, value.spec.ndim) == ("STFT", 0, 2):  # a real signal
                inputs[at] = build.apply("Unsqueeze", inputs[at], [2])
    if not build.nodes:
        return None
    made = tuple(value and Value(value.name) for value in node.outputs)
    build.nodes.append(Node(node.name, node.op, tuple(inputs), made))
    pairs = zip(node.outputs, made, strict=True)
    return [build.apply("Cast", new, to=old.spec.dtype) if old and old.spec else new for old, new in pairs]


def _dtype_for(node: Node, declared: Any, dtype: np.dtype[Any]) -> Any:
    kind, allowed = node.op.name, declared.types
    if kind in ("Cast", "CastLike") or (isinstance(node.op, Reshaping | Measuring) and declared.type_str == "T"):
        return dtype
    if dtype.name == "bfloat16" or (kind == "MelWeightMatrix" and dtype.kind == "f"):  # for want of kernels
        return "float32"
    if dtype.kind in "biu":
        if kind == "Slice" and declared.type_str == "Tind":  # which must be one dtype for all four
            return "int64"
        if (kind in _WIDENED or kind.startswith("Reduce")) and declared.name != "condition" and dtype.name in _WIDER:
            return _WIDER[dtype.name]
    if f"tensor({_ONNX_NAMES.get(dtype.name, dtype.name)})" in allowed:
        return dtype
    fallback = "int64" if dtype.kind in "iu" else "float32"
    is_exact = dtype.kind in "iu" or dtype.itemsize < 4 or len(allowed) == 1
    return fallback if is_exact and f"tensor({_ONNX_NAMES.get(fallback, fallback)})" in allowed else dtype
