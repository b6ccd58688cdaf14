"""The DynamicQuantizeLSTM of onnxruntime's domain, as dynamicQuantizedLstmLayer."""

from __future__ import annotations

import functools

from onnx import defs

from nd.errors import ArgumentError
from nd.graph.structure import Builder, Value

from .recurrent import RECURRENT
from .source import Source

DYNAMIC_LSTM = ("com.microsoft", "DynamicQuantizeLSTM")
_CODING = ("W_scale", "W_zero_point", "R_scale", "R_zero_point")


@functools.cache
def dynamic_lstm_schema() -> defs.OpSchema:
    """That of LSTM, with four more inputs."""
    lstm, (domain, name) = defs.get_schema("LSTM", 11), DYNAMIC_LSTM
    inputs = [*lstm.inputs, *(defs.OpSchema.FormalParameter(each, "T") for each in _CODING)]
    types = [(each.type_param_str, each.allowed_type_strs, "") for each in lstm.type_constraints]
    parts = dict(inputs=inputs, outputs=lstm.outputs, attributes=list(lstm.attributes.values()))
    return defs.OpSchema(name, domain, 1, type_constraints=types, **parts)  # type: ignore[arg-type]


def _translate_dynamic_lstm(source: Source, build: Builder) -> None:
    """W and R are stored transposed. A scale or a zero point is one for each direction, or for each of its columns."""
    x, W, R, *rest = source.inputs
    if not all([x, W, R, *(coding := rest[-len(_CODING) :])]):
        raise ArgumentError(f"{source.kind}: one of X, W, R, {', '.join(_CODING)} is missing")
    columns = build.apply("Shape", W, start=-1)
    spread = [build.apply("Expand", build.apply("Reshape", each, [0, -1]), columns) for each in coding]
    dtype = next((each.spec.dtype.name for each in (W, R, coding[1]) if each.spec), "int8")
    x, W = _with_one_range(build, x, W, spread[1])
    source.inputs = [x, *(build.apply("Transpose", each, perm=(0, 2, 1)) for each in (W, R)), *rest[: -len(_CODING)]]
    RECURRENT["LSTM"](source, build, "dynamicQuantizedLstmLayer", spread, weight_dtype=dtype)


def _with_one_range(build: Builder, x: Value, W: Value, zero: Value) -> tuple[Value, Value]:
    """onnxruntime quantises all of X with one scale, and the layer each row with its own.

    So every row gets the least and the greatest of X as two more features, whose weights are zero.
    """
    extremes = [build.apply(kind, x) for kind in ("ReduceMin", "ReduceMax")]
    shape = build.apply("Concat", build.apply("Shape", x, end=-1), [2], axis=0)
    features = build.apply("Expand", build.apply("Concat", *extremes, axis=-1), shape)
    unused = build.apply("Unsqueeze", zero, [1])
    return build.apply("Concat", x, features, axis=-1), build.apply("Concat", W, unused, unused, axis=1)


QUANTIZED = {DYNAMIC_LSTM[1]: _translate_dynamic_lstm}
