"""The padding of convolutions and pools, where ONNX's inference or onnxruntime would get it wrong."""

from __future__ import annotations

import operator
from typing import Any

import attrs
import numpy as np

from nd._core.declaration import Op, changed_attributes
from nd.errors import UnsupportedError
from nd.graph.structure import Builder, Value


def without_ceil_mode(build: Builder, op: Any, X: Value) -> Value | Op | None:
    """With ceil_mode no window starts in the padding, which this opset's inference overlooks."""
    strides, _, spans, pads = op._resolved(op.kernel_shape)
    reaches = [after + stride - 1 for stride, (_, after) in zip(strides, pads, strict=True)]
    is_miscounted = op.ceil_mode and op.auto_pad == "notset" and any(map(operator.ge, reaches, spans))
    if not is_miscounted or getattr(op, "count_include_pad", False):
        return with_explicit_pads(build, op, X)
    after = [min(reach, span - 1) for reach, span in zip(reaches, spans, strict=True)]
    floored: Op = attrs.evolve(op, ceil_mode=False, pads=[*(before for before, _ in pads), *after])
    return floored


def with_explicit_pads(build: Builder, op: Any, X: Value, *more: Value | None) -> Value | Op | None:
    """onnxruntime refuses or misplaces the automatic padding of a dilated window."""
    if not op.auto_pad.startswith("same") or all(each == 1 for each in op.dilations or ()):
        return None
    weights = more[0].spec if more and more[0] else None
    kernel = op.kernel_shape or (weights.shape[2:] if weights else [None])
    if not all(isinstance(size, int) for size in kernel):
        raise UnsupportedError("it has auto_pad and dilations, which onnxruntime runs only with a kernel of fixed size")
    strides, _, spans, _ = op._resolved(kernel)
    given = X.spec.shape[2:] if X.spec else [None] * len(kernel)
    sizes = [1 if stride == 1 else size for size, stride in zip(given, strides, strict=True)]  # of no account then
    if all(isinstance(size, int) for size in sizes):
        geometry = op._sliding(tuple(sizes), tuple(kernel))
        explicit: Op = attrs.evolve(op, auto_pad="notset", pads=geometry.before + geometry.after)
        return explicit
    if op.name != "Conv":
        raise UnsupportedError("it has auto_pad, dilations and strides, which onnxruntime runs only on fixed sizes")
    apply = build.apply
    last_start = apply("Mod", apply("Sub", apply("Shape", X, start=2), 1), strides)  # counted from the last element
    total = apply("Max", apply("Sub", np.subtract(spans, 1), last_start), 0)
    halves = [less := apply("Div", total, 2), apply("Sub", total, less)]
    pads = apply("Concat", *(halves if op.auto_pad == "same_upper" else halves[::-1]), axis=0)
    padded = apply("Pad", X, pads, None, 2 + np.arange(len(kernel)))
    return apply("Conv", padded, *more, **changed_attributes(op) | {"auto_pad": "notset"})
