"""Keras's activations, as tensor ops and as options of the recurrent ops."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nd._core import own_ops as ops
from nd.errors import UnsupportedError

from .kinds import Scope

_LEAK = 0.2
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _clip(x: Any, low: float, high: float) -> Any:
    return ops.Clip(x, np.array(low, x.dtype), np.array(high, x.dtype))[0]


def _silu(x: Any) -> Any:
    return x * ops.Sigmoid(x)[0]


def _hard_silu(x: Any) -> Any:
    return ops.HardSwish(x)[0]


_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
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
    functions = _FUNCTIONS | {"hard_sigmoid": lambda x: _clip(x * _hard_slope(scope) + 0.5, 0, 1)}
    return _look_up(activation, functions)(x)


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
