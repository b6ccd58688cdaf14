"""Deeplearning4j's activations: as functions of features on the last axis, and as options of the recurrent ops."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nd._core import own_ops as ops
from nd.errors import ArgumentError, UnsupportedError

from .configuration import Config, config_of

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


class Activation(NamedTuple):
    apply: Callable[[Any], Any]
    in_cell: dict[str, Any] | None = None
    """What a recurrent op calls it, with its parameters, if it has this one."""
    is_elementwise: bool = True


def _op(name: str, in_cell: str | None = None, **attributes: float) -> Activation:
    options = None if in_cell is None else dict(activation=in_cell, **attributes)
    return Activation(lambda x: ops.execute(name, [x], **attributes)[0], options)


def _relu(config: Config) -> Activation:
    threshold, slope = config.number("threshold", 0), config.number("negativeSlope", 0)
    most = config.number("max", math.inf)
    if threshold:
        unbounded = Activation(lambda x: np.where(x >= threshold, x, slope * (x - threshold)))
    else:
        unbounded = _op("LeakyRelu", "leaky_relu", alpha=slope) if slope else _op("Relu", "relu")
    return unbounded if most == math.inf else Activation(lambda x: np.minimum(unbounded.apply(x), most))


def _gelu(config: Config) -> Activation:
    def precise(x: Any) -> Any:
        scaled = 0.044715 * x  # Deeplearning4j cubes the constant too
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + scaled * scaled * scaled)))

    return Activation(precise if config.flag("precise") else lambda x: x * ops.Sigmoid(1.702 * x)[0])


def _rational_tanh(x: Any) -> Any:
    y = x * (2 / 3)
    square = y * y
    size = 1.7159 * (1 - 1 / (1 + np.abs(y) + square + 1.41645 * square * square))
    return np.where(y < 0, -size, size)


_ACTIVATIONS: dict[str, Activation | Callable[[Config], Activation]] = {
    "Identity": Activation(lambda x: x, dict(activation="identity")),
    "TanH": _op("Tanh", "tanh"),
    "Sigmoid": _op("Sigmoid", "sigmoid"),
    "ReLU": _relu,
    "Softmax": Activation(lambda x: ops.Softmax(x, axis=-1)[0], is_elementwise=False),
    "SoftPlus": _op("Softplus", "softplus"),
    "SoftSign": _op("Softsign", "softsign"),
    "Swish": Activation(lambda x: x * ops.Sigmoid(x)[0]),
    "Mish": _op("Mish"),
    "ReLU6": Activation(lambda x: np.clip(x, 0, 6)),
    "SELU": _op("Selu", alpha=_SELU_ALPHA, gamma=_SELU_SCALE),
    "HardSigmoid": _op("HardSigmoid", "hard_sigmoid", alpha=0.2, beta=0.5),
    "HardTanH": Activation(lambda x: np.clip(x, -1, 1)),
    "RectifiedTanh": Activation(lambda x: ops.Relu(np.tanh(x))[0]),
    "Cube": Activation(lambda x: x * x * x),
    "LReLU": lambda config: _op("LeakyRelu", "leaky_relu", alpha=config.number("alpha", 0.01)),
    "ELU": lambda config: _op("Elu", "elu", alpha=config.number("alpha", 1)),
    "ThresholdedReLU": lambda config: _op("ThresholdedRelu", "thresholded_relu", alpha=config.number("theta", 1)),
    "GELU": _gelu,
    "RationalTanh": Activation(_rational_tanh),
}
_BY_KIND = {name.lower(): each for name, each in _ACTIVATIONS.items()} | {"leakyrelu": _ACTIVATIONS["LReLU"]}


def activation_of(layer: Config) -> Activation:
    """Up to 0.7.1 a layer has just a name for it, under another key."""
    if (entry := layer.get("activationFn", layer.get("activationFunction"))) is None:
        raise ArgumentError("activationFn is missing")
    return _look_up(entry)


def gate_activation_of(layer: Config) -> Activation:
    return _look_up(layer.get("gateActivationFn", "sigmoid"))


def _look_up(entry: Any) -> Activation:
    config = Config(entry, {}) if isinstance(entry, str) else config_of(entry)
    kind = config.kind.removeprefix("activation")
    if kind == "rrelu":
        raise UnsupportedError("the activation is RReLU, whose slope Deeplearning4j documents and computes differently")
    if (known := _BY_KIND.get(kind)) is None:
        raise UnsupportedError(f"the activation is {config.name}, expected one of {', '.join(_ACTIVATIONS)}")
    return known if isinstance(known, Activation) else known(config)
