"""The functions of neural networks that NumPy lacks. Each takes arrays or traced values, and returns one."""

import functools
from collections.abc import Callable
from typing import Any, Literal, TypeVar, cast

import numpy as np

from ._core.own_ops import execute
from ._core.results import sole_output
from ._core.traced import Traced
from .errors import ArgumentError, blaming
from .ndarray import as_array
from .shapes import is_float

__all__ = [
    "elu",
    "erf",
    "gelu",
    "hard_sigmoid",
    "layer_norm",
    "leaky_relu",
    "log_sigmoid",
    "log_softmax",
    "logsumexp",
    "mish",
    "relu",
    "rms_norm",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "softsign",
]

Function = TypeVar("Function", bound=Callable[..., Any])


def _traceable(function: Function) -> Function:
    """Give the function a NumPy array or a traced value as `x`, and let a traced value skip what it has seen."""

    def named(x: Any, /, *others: Any, **options: Any) -> Any:
        with blaming(f"nd.math.{function.__name__}"):
            x = sole_output(x, "x")
            return function(x if isinstance(x, Traced) else as_array(x, "x"), *others, **options)

    @functools.wraps(function)
    def public(x: Any, *others: Any, **options: Any) -> Any:
        if not isinstance(x, Traced):
            return named(x, *others, **options)
        return x.apply(named, x, *others, **options) if others or options else x.apply_to_self(named)

    return cast(Function, public)


def _floats(x: Any) -> Any:
    """Integers become floats, as they do in np.exp."""
    return x if is_float(x.dtype) else x.astype(np.result_type(x.dtype, np.float16))


def _op(name: str, x: Any, *others: Any, **attributes: Any) -> Any:
    """An op on a traced value, and its reference in NumPy on an array."""
    return execute(name, [x, *others], platform=None if isinstance(x, Traced) else "generic", **attributes)[0]


@_traceable
def sigmoid(x: Any) -> Any:
    """1 / (1 + exp(-x))."""
    return _op("Sigmoid", _floats(x))


@_traceable
def log_sigmoid(x: Any) -> Any:
    """log(sigmoid(x)), without its underflow."""
    return -softplus(-_floats(x))


@_traceable
def hard_sigmoid(x: Any) -> Any:
    """clip(x / 6 + 1/2, 0, 1)."""
    return _op("HardSigmoid", _floats(x), alpha=1 / 6)


@_traceable
def relu(x: Any) -> Any:
    """max(x, 0)."""
    return _op("Relu", x)


@_traceable
def leaky_relu(x: Any, negative_slope: float = 0.01) -> Any:
    """x where it is positive, else negative_slope * x."""
    return _op("LeakyRelu", _floats(x), alpha=negative_slope)


@_traceable
def elu(x: Any, alpha: float = 1.0) -> Any:
    """x where it is positive, else alpha * (exp(x) - 1)."""
    return _op("Elu", _floats(x), alpha=alpha)


@_traceable
def softplus(x: Any) -> Any:
    """log(1 + exp(x))."""
    return _op("Softplus", _floats(x))


@_traceable
def softsign(x: Any) -> Any:
    """x / (1 + abs(x))."""
    return _op("Softsign", _floats(x))


@_traceable
def silu(x: Any) -> Any:
    """x * sigmoid(x), also called swish."""
    return _op("Swish", _floats(x))


@_traceable
def mish(x: Any) -> Any:
    """x * tanh(softplus(x))."""
    return _op("Mish", _floats(x))


@_traceable
def gelu(x: Any, approximate: Literal["none", "tanh"] = "none") -> Any:
    """x times the normal distribution function of x, or times its approximation by tanh."""
    return _op("Gelu", _floats(x), approximate=approximate)


@_traceable
def erf(x: Any) -> Any:
    """The error function."""
    return _op("Erf", _floats(x))


@_traceable
def softmax(x: Any, axis: int = -1) -> Any:
    """exp(x), divided by its sum along an axis."""
    return _op("Softmax", _floats(x), axis=axis)


@_traceable
def log_softmax(x: Any, axis: int = -1) -> Any:
    """log(softmax(x)), without its underflow."""
    return _op("LogSoftmax", _floats(x), axis=axis)


@_traceable
def logsumexp(x: Any, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Any:
    """log(sum(exp(x))) over some axes or all, without its overflow."""
    axes = np.array(range(x.ndim) if axis is None else axis, ndmin=1)
    return _op("ReduceLogSumExp", _floats(x), axes, keepdims=keepdims) if axes.size else _floats(x)


@_traceable
def layer_norm(x: Any, gain: Any = None, bias: Any = None, *, axis: Any = -1, epsilon: float = 1e-5) -> Any:
    """(x - mean) / sqrt(variance + epsilon) * gain + bias, with the statistics of each row, or over other axes."""
    x = _floats(x)
    wide = _widened(x)
    return _scaled(x, wide - wide.mean(axis, keepdims=True), gain, bias, axis, epsilon)


@_traceable
def rms_norm(x: Any, gain: Any = None, *, axis: Any = -1, epsilon: float = 1e-5) -> Any:
    """x / sqrt(mean(x²) + epsilon) * gain, with the mean of each row, or over other axes."""
    x = _floats(x)
    return _scaled(x, _widened(x), gain, None, axis, epsilon)


def _widened(x: Any) -> Any:
    """The squares of 16-bit floats overflow."""
    return x.astype(np.float32) if x.dtype.itemsize < 4 else x


def _scaled(x: Any, centred: Any, gain: Any, bias: Any, axis: Any, epsilon: float) -> Any:
    if not epsilon >= 0:
        raise ArgumentError(f"epsilon is {epsilon}, expected 0 or more")
    y = centred / np.sqrt((centred * centred).mean(axis, keepdims=True) + float(epsilon))
    y = y.astype(x.dtype, copy=False)
    y = y if gain is None else y * gain
    return y if bias is None else y + bias
