"""Keras's activations: as tensor ops, as layers, and as options of the recurrent ops."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nd._core import own_ops as ops
from nd.errors import UnsupportedError

from .description import Layer, layer_of
from .kinds import Flow, Scope, kind
from .tensors import cast, where

_LEAK = 0.2
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _clip(x: Any, low: float, high: float) -> Any:
    return ops.Clip(x, np.array(low, x.dtype), np.array(high, x.dtype))[0]


def _silu(x: Any) -> Any:
    return x * ops.Sigmoid(x)[0]


def _hard_silu(x: Any) -> Any:
    return ops.HardSwish(x)[0]


FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "linear": lambda x: x,
    "relu": lambda x: ops.Relu(x)[0],
    "relu6": lambda x: _clip(x, 0, 6),
    "leaky_relu": lambda x: ops.LeakyRelu(x, alpha=_LEAK)[0],
    "elu": lambda x: ops.Elu(x)[0],
    "celu": lambda x: ops.Elu(x)[0],
    "selu": lambda x: ops.Selu(x, alpha=_SELU_ALPHA, gamma=_SELU_SCALE)[0],
    "gelu": lambda x: ops.Gelu(x)[0],
    "silu": _silu,
    "swish": _silu,
    "hard_silu": _hard_silu,
    "hard_swish": _hard_silu,
    "mish": lambda x: x * ops.Tanh(ops.Softplus(x)[0])[0],
    "tanh": lambda x: ops.Tanh(x)[0],
    "hard_tanh": lambda x: _clip(x, -1, 1),
    "sigmoid": lambda x: ops.Sigmoid(x)[0],
    "log_sigmoid": lambda x: -ops.Softplus(-x)[0],
    "softplus": lambda x: ops.Softplus(x)[0],
    "softsign": lambda x: ops.Softsign(x)[0],
    "softmax": lambda x: ops.Softmax(x, axis=-1)[0],
    "log_softmax": lambda x: ops.LogSoftmax(x, axis=-1)[0],
    "exponential": lambda x: ops.Exp(x)[0],
}

_IN_CELLS: dict[str, dict[str, Any]] = {
    **{name: dict(activation=name) for name in ("tanh", "sigmoid", "relu", "softsign", "softplus")},
    "linear": dict(activation="identity"),
    "leaky_relu": dict(activation="leaky_relu", alpha=_LEAK),
    "elu": dict(activation="elu", alpha=1.0),
    "celu": dict(activation="elu", alpha=1.0),
}


def activate(scope: Scope, activation: Any, x: Any) -> Any:
    if isinstance(activation, dict) and (layer := _as_layer(activation)):
        return scope.tracing.apply(layer, Flow(x))[0].value
    functions = FUNCTIONS | {"hard_sigmoid": lambda x: _clip(x * _hard_slope(scope) + 0.5, 0, 1)}
    return _look_up(activation, functions)(x)


def _as_layer(activation: dict[str, Any]) -> Layer | None:
    """The layer that stands as another's activation, if it is one of Keras's and has no weights."""
    layer = layer_of(activation) if isinstance(activation["config"], dict) else None
    return layer if layer and layer.kind in ("ReLU", "LeakyReLU", "ELU", "ThresholdedReLU", "Softmax") else None


def is_elementwise(activation: Any) -> bool:
    return "softmax" not in str(activation["class_name"] if isinstance(activation, dict) else activation).lower()


def rectified(x: Any, negative_slope: float = 0.0, max_value: float | None = None, threshold: float = 0.0) -> Any:
    if threshold:
        y = where(x > cast(threshold, x.dtype), x, (x - float(threshold)) * float(negative_slope))
    else:
        y = ops.LeakyRelu(x, alpha=negative_slope)[0] if negative_slope else ops.Relu(x)[0]
    return y if max_value is None else ops.Min(y, cast(max_value, x.dtype))[0]


def softmax(x: Any, axes: list[int], live: Any = None, zero_for_mask: bool = False) -> Any:
    """Where nothing along the axes is live, the shares are equal, or zero under `zero_for_mask`."""
    if live is not None:
        x = where(live, x, -3e4 if x.dtype == np.float16 else -1e9)
    y = ops.Softmax(x, axis=axes[0])[0] if len(axes) == 1 else ops.Exp(x - ops.ReduceLogSumExp(x, axes)[0])[0]
    return y * cast(live, y.dtype) if live is not None and zero_for_mask else y


@kind("Activation")
def activation_layer(scope: Scope, x: Flow, *, activation: Any) -> Flow:
    return Flow(activate(scope, activation, x.value), x.mask)


@kind("ReLU")
def relu(
    scope: Scope, x: Flow, *, negative_slope: float = 0.0, max_value: float | None = None, threshold: float = 0.0
) -> Flow:
    return Flow(rectified(x.value, negative_slope, max_value, threshold), x.mask)


@kind("LeakyReLU")
def leaky_relu(scope: Scope, x: Flow, *, negative_slope: float = 0.3, alpha: float | None = None) -> Flow:
    return Flow(rectified(x.value, negative_slope if alpha is None else alpha), x.mask)


@kind("ThresholdedReLU")
def thresholded_relu(scope: Scope, x: Flow, *, theta: float) -> Flow:
    return Flow(rectified(x.value, threshold=theta), x.mask)


@kind("ELU")
def elu(scope: Scope, x: Flow, *, alpha: float = 1.0) -> Flow:
    return Flow(ops.Elu(x.value, alpha=alpha)[0], x.mask)


@kind("PReLU", weights=lambda _: dict(alpha=True))
def prelu(scope: Scope, x: Flow, *, shared_axes: list[int] | None = None) -> Flow:
    shape = list(x.value.shape[1:])
    for axis in shared_axes or ():
        shape[axis - 1] = 1
    return Flow(ops.PRelu(x.value, scope.weight("alpha", shape))[0], x.mask)


@kind("Softmax")
def softmax_layer(scope: Scope, x: Flow, *, axis: int | list[int] = -1) -> Flow:
    axes = [axis] if isinstance(axis, int) else axis
    return Flow(softmax(x.value, axes, x.mask, zero_for_mask=scope.tracing.version >= (3, 10)), x.mask)


def cell_attributes(scope: Scope, role: str, activation: Any) -> dict[str, Any]:
    """The attributes that give a recurrent op this activation in the role "gate", "candidate" or "output"."""
    known = _IN_CELLS | {"hard_sigmoid": dict(activation="hard_sigmoid", alpha=_hard_slope(scope), beta=0.5)}
    return {f"{role}_{name}": value for name, value in _look_up(activation, known).items()}


def _hard_slope(scope: Scope) -> float:
    return 0.2 if scope.is_keras_2 else 1 / 6


def _look_up(activation: Any, known: dict[str, Any]) -> Any:
    if isinstance(activation, dict):  # a layer, or a function of the user's own
        name = activation["config"] if activation["class_name"] == "function" else activation["class_name"]
        raise UnsupportedError(f"the activation is the custom object {name!r}, expected the name of one of Keras's")
    if (activation or "linear") not in known:
        raise UnsupportedError(f"the activation is {activation!r}, expected one of {', '.join(known)}")
    return known[activation or "linear"]
