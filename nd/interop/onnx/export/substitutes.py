"""Tensor ops that ONNX lacks, or that onnxruntime runs otherwise, in terms of other ops.

Each function takes a Builder, the op and its inputs. It returns the output, or another op for the same node, or None.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import attrs
import numpy as np

from nd._core.declaration import Op
from nd.errors import UnsupportedError
from nd.graph.structure import Builder, Node, Value
from nd.shapes import is_float

from .elementwise import cast_like
from .products import product
from .windows import with_explicit_pads, without_ceil_mode

Function = TypeVar("Function", bound=Callable[..., Value | Op | None])

SUBSTITUTES: dict[str, Callable[..., Value | Op | None]] = {
    **dict.fromkeys(["Conv", "ConvInteger"], with_explicit_pads),
    **dict.fromkeys(["MaxPool", "AveragePool"], without_ceil_mode),
}


def _substitute(*kinds: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        SUBSTITUTES.update(dict.fromkeys(kinds, function))
        return function

    return register


def _again(build: Builder, op: Any, *inputs: Value | None, **changes: Any) -> Value:
    made = Value(f"{build.name}/{op.name}")
    build.nodes.append(Node(build.name, attrs.evolve(op, **changes), inputs, (made,)))
    return made


@_substitute("LowPrecisionMatMul")
def _low_precision_product(build: Builder, op: Any, A: Value, B: Value) -> Value:
    a, weights = (build.apply("Cast", each, to="float32") for each in (A, B))
    if A.spec and A.spec.ndim == 1:
        row = product(build, build.apply("Unsqueeze", a, [0]), weights, op.weight_precision)
        return cast_like(build, build.apply("Squeeze", row, [-2]), B)
    return cast_like(build, product(build, a, weights, op.weight_precision), B)


@_substitute("Gemm")
def _gemm(build: Builder, op: Any, A: Value, B: Value, C: Value | None = None) -> Value | None:
    """ONNX's takes only a matrix as A, and onnxruntime's only floats."""
    if not A.spec or (A.spec.ndim == 2 and is_float(A.spec.dtype)):
        return None

    def scaled(value: Value, factor: float) -> Value:
        return value if factor == 1 else build.apply("Mul", value, cast_like(build, factor, A))

    if not is_float(A.spec.dtype) and not (op.alpha.is_integer() and op.beta.is_integer()):
        return None
    order = [*range(A.spec.ndim)]
    a = build.apply("Transpose", A, perm=order[:-2] + order[-2:][::-1]) if op.trans_a else A
    b = build.apply("Transpose", B) if op.trans_b else B
    made = scaled(build.apply("MatMul", a, b), op.alpha)
    return build.apply("Add", made, scaled(C, op.beta)) if C and op.beta else made


@_substitute("Einsum")
def _einsum(build: Builder, op: Any, *inputs: Any) -> Value | None:
    """In ONNX every "..." stands for equally many axes."""
    terms = op.equation.replace(" ", "").partition("->")[0].split(",")
    pairs = enumerate(zip(terms, inputs, strict=False))
    hidden = {at: x.spec.ndim - len(term) + len("...") for at, (term, x) in pairs if x.spec and "..." in term}
    widened = list(inputs)
    for at, count in hidden.items():
        if missing := max(hidden.values()) - count:
            widened[at] = build.apply("Unsqueeze", inputs[at], terms[at].index("...") + np.arange(missing))
    return _again(build, op, *widened) if build.nodes else None


@_substitute("Embedding")
def _embedding(build: Builder, _: Any, weights: Value, ids: Value) -> Value:
    return build.apply("Gather", weights, build.apply("Cast", ids, to="int64"))


@_substitute("Identity", "Concat")
def _idle(build: Builder, _: Any, first: Value, *others: Value) -> Value | None:
    return None if others else first


@_substitute("Cast")
def _cast(build: Builder, op: Any, input: Value) -> Value | None:
    return input if input.spec and input.spec.dtype == op.to else None


@_substitute("CastLike")
def _cast_like(build: Builder, _: Any, input: Value, target: Value) -> Value | None:
    return cast_like(build, input, target) if target.spec else None


@_substitute("Swish")
def _swish(build: Builder, op: Any, x: Value) -> Value:
    scaled = x if op.alpha == 1 else build.apply("Mul", x, cast_like(build, op.alpha, x))
    return build.apply("Mul", x, build.apply("Sigmoid", scaled))


@_substitute("Relu")
def _relu(build: Builder, _: Any, x: Value) -> Value | None:
    return build.apply("Max", x, cast_like(build, 0, x)) if x.spec and not is_float(x.spec.dtype) else None


@_substitute("Sum")
def _sum(build: Builder, _: Any, first: Value, *others: Value) -> Value | None:
    is_whole = first.spec and not is_float(first.spec.dtype)
    return functools.reduce(functools.partial(build.apply, "Add"), others, first) if is_whole else None


@_substitute("RMSNormalization")
def _rms_normalization(build: Builder, op: Any, X: Value, scale: Value) -> Value:
    if op.axis >= 0 and X.spec is None:
        raise UnsupportedError("the rank of X is unknown, expected a negative axis then")
    axes = list(range(op.axis, X.spec.ndim if X.spec and op.axis >= 0 else 0))
    dtype = np.dtype("float64" if X.spec and X.spec.dtype == "float64" else "float32")
    x = build.apply("Cast", X, to=dtype)
    mean = build.apply("ReduceMean", build.apply("Mul", x, x), axes)
    normalised = build.apply("Div", x, build.apply("Sqrt", build.apply("Add", mean, dtype.type(op.epsilon))))
    return build.apply("Mul", cast_like(build, normalised, scale), scale)


@_substitute("HammingWindow")
def _hamming_window(build: Builder, op: Any, size: Value) -> Value:
    """α - β cos is a Hann window, ½ - ½ cos, scaled and raised."""
    hann = build.apply("HannWindow", size, periodic=op.periodic, output_datatype="float64")
    window = build.apply("Add", build.apply("Mul", hann, 2.0 * op.beta), float(op.alpha - op.beta))
    return build.apply("Cast", window, to=op.output_datatype)


@_substitute("Mod")
def _mod(build: Builder, op: Any, A: Value, B: Value) -> Value | None:
    """Of floats, ONNX has only the remainder with the sign of A."""
    if op.fmod or not A.spec or not is_float(A.spec.dtype):
        return None
    rest = build.apply("Mod", A, B, fmod=True)
    differs = build.apply("Less", build.apply("Mul", rest, build.apply("Sign", B)), cast_like(build, 0, A))
    return build.apply("Where", differs, build.apply("Add", rest, B), rest)


@_substitute("OneHot")
def _one_hot(build: Builder, op: Any, indices: Value, depth: Value, values: Value) -> Value | None:
    """onnxruntime has kernels for few combinations of the three dtypes."""
    if all(not each.spec or each.spec.dtype == "int64" for each in (indices, depth, values)):
        return None
    whole = (build.apply("Cast", each, to="int64") for each in (indices, depth))
    return build.apply("Gather", values, build.apply("OneHot", *whole, [0, 1], axis=op.axis))


@_substitute("Bernoulli")
def _bernoulli(build: Builder, op: Any, input: Value) -> Value:
    """onnxruntime's own gives 0 with the probability of the input."""
    chance = build.apply("Cast", input, to="float32")
    drawn = build.apply("Less", build.apply("RandomUniformLike", chance, seed=op.seed), chance)
    return cast_like(build, drawn, input) if op.dtype is None else build.apply("Cast", drawn, to=op.dtype)


@_substitute("ScatterElements", "ScatterND")
def _scatter(build: Builder, op: Any, *_: Value) -> None:
    if op.reduction == "mean":
        raise UnsupportedError("reduction is 'mean', which ONNX's op lacks")


@_substitute("SpaceToDepth")
def _space_to_depth(build: Builder, op: Any, input: Value) -> Value | None:
    if op.mode == "dcr":
        return None
    blocks = _again(build, op, input, mode="dcr")
    sizes = build.apply("Shape", input, start=1, end=2), build.apply("Shape", blocks, start=2)
    parts = build.apply("Reshape", blocks, build.apply("Concat", [0, op.blocksize**2], *sizes, axis=0))
    return build.apply("Reshape", build.apply("Transpose", parts, perm=(0, 2, 1, 3, 4)), build.apply("Shape", blocks))


@_substitute("Resize")
def _resize(build: Builder, op: Any, X: Value, *more: Value | None) -> Value | None:
    given = [*more, None, None, None][:3]
    roi, scales, sizes = used = [None if each and each.spec and each.spec.size == 0 else each for each in given]
    if op.nearest_mode != "simple":
        return _again(build, op, X, *used) if used != given else None
    if op.mode != "nearest":
        return _again(build, op, X, *used, nearest_mode="floor")
    if scales is None or sizes:
        raise UnsupportedError("nearest_mode is 'simple', which ONNX can hold only with scales")
    one = cast_like(build, 1, scales)
    if scales.data is None or (scales.data < 1).any():
        X = _again(build, op, X, roi, build.apply("Min", scales, one), nearest_mode="ceil")
    return _again(build, op, X, roi, build.apply("Max", scales, one), nearest_mode="floor")
