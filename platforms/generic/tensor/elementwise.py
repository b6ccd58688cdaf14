"""Kernels that treat each element alone."""

import functools
import math
from typing import Any

import numpy as np

from nd.call import Call
from nd.constants import Array
from nd.kernels import Runner
from nd.platforms.working import working_dtype

from .gaussian import erf, normal_cdf
from .preparing import Prepare, computes, given, made, moves


def _sigmoid(x: Array) -> Any:
    return np.reciprocal(np.exp(-x) + 1)


def _softplus(x: Array) -> Any:
    return np.logaddexp(x, 0)


def _elu(x: Array, alpha: Any) -> Any:
    return np.where(x > 0, x, alpha * np.expm1(x))


def _gelu(x: Array) -> Any:
    return x * normal_cdf(x)


def _gelu_by_tanh(x: Array) -> Any:
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def _clip(x: Array, low: Array | None, high: Array | None) -> Any:
    y = x.copy() if low is None else np.maximum(x, low.reshape(()))
    return y if high is None else np.minimum(y, high.reshape(()))


def _hard_sigmoid(x: Array, alpha: Any, beta: Any) -> Any:
    return np.clip(alpha * x + beta, 0, 1)


def _float_power(x: Array, y: Array) -> Any:
    return x * x if y.shape == () and y == 2 else np.power(x, y)  # the bits of a fused square


def _truncating_divide(a: Array, b: Array) -> Any:
    return (a - np.fmod(a, b)) // b


def _folding(function: Runner) -> Runner:
    return lambda first, *others: functools.reduce(function, others, first) if others else first.copy()


_FUNCTIONS: dict[str, Runner] = {
    "Abs": np.abs, "Neg": np.negative, "Sign": np.sign, "Not": np.logical_not, "IsNaN": np.isnan,
    "Ceil": np.ceil, "Floor": np.floor, "Round": np.rint,
    "Reciprocal": np.reciprocal, "Sqrt": np.sqrt, "Exp": np.exp, "Log": np.log,
    "Sin": np.sin, "Sinh": np.sinh, "Asin": np.arcsin, "Asinh": np.arcsinh,
    "Cos": np.cos, "Cosh": np.cosh, "Acos": np.arccos, "Acosh": np.arccosh,
    "Tan": np.tan, "Tanh": np.tanh, "Atan": np.arctan, "Atanh": np.arctanh,
    "Add": np.add, "Sub": np.subtract, "Mul": np.multiply,
    "And": np.logical_and, "Or": np.logical_or, "Xor": np.logical_xor,
    "Equal": np.equal, "Less": np.less, "Greater": np.greater,
    "LessOrEqual": np.less_equal, "GreaterOrEqual": np.greater_equal,
    "Min": _folding(np.minimum), "Max": _folding(np.maximum), "Sum": _folding(np.add),
    "Mean": lambda *data: functools.reduce(np.add, data) / len(data),
    "Erf": erf,
    "Relu": lambda x: np.maximum(x, 0),
    "PRelu": lambda x, slope: np.where(x > 0, x, slope * x),
    "Sigmoid": _sigmoid,
    "Softplus": _softplus,
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "Mish": lambda x: x * np.tanh(_softplus(x)),
    "Clip": _clip,
    "Where": np.where,
}  # fmt: skip

_PREPARED: dict[str, Prepare] = {
    "Elu": lambda op, _: lambda x: _elu(x, op.alpha),
    "Celu": lambda op, _: lambda x: np.where(x > 0, x, op.alpha * np.expm1(x / op.alpha)),
    "Selu": lambda op, _: lambda x: op.gamma * _elu(x, op.alpha),
    "LeakyRelu": lambda op, _: lambda x: np.where(x > 0, x, op.alpha * x),
    "ThresholdedRelu": lambda op, _: lambda x: np.where(x > op.alpha, x, 0),
    "HardSigmoid": lambda op, _: lambda x: _hard_sigmoid(x, op.alpha, op.beta),
    "Swish": lambda op, _: lambda x: x * _sigmoid(op.alpha * x),
    "Gelu": lambda op, _: _gelu_by_tanh if op.approximate == "tanh" else _gelu,
    "IsInf": lambda op, _: lambda x: np.isinf(x) & np.where(x > 0, op.detect_positive, op.detect_negative),
    "Mod": lambda op, _: np.fmod if op.fmod else np.mod,
    "Div": lambda _, call: _truncating_divide if made(call).dtype.kind in "iu" else np.divide,
}

for _name in _FUNCTIONS:
    computes(_name)(lambda op, _: _FUNCTIONS[op.name])
for _name, _prepare in _PREPARED.items():
    computes(_name)(_prepare)


@computes("Pow")
def _power(op: Any, call: Call) -> Runner:
    if given(call, 0).dtype.kind in "iu" and given(call, 1).dtype.kind in "iu":
        # Products wrap alike with or without a sign, and mixed signs would send NumPy to float64.
        return lambda x, y: np.power(x.astype(np.uint64), y.astype(np.uint64))
    return _float_power


STEP_FUNCTIONS: dict[str, Runner] = _FUNCTIONS | {
    "Div": np.divide,
    "Pow": _float_power,
    "Gelu": _gelu,
    "GeluTanh": _gelu_by_tanh,
    "Elu": _elu,
    "Clip": lambda x, low, high: np.minimum(np.maximum(x, low), high),
    "HardSigmoid": _hard_sigmoid,
}


@computes("Elementwise")
def _chain(op: Any, call: Call) -> Runner:
    dtype = working_dtype(made(call).dtype)
    steps, shape = op.instructions(len(call.inputs)), made(call).sizes

    def run(*inputs: Array) -> Any:
        values = list(inputs)
        for name, operands in steps:
            values.append(np.asarray(STEP_FUNCTIONS[name](*[values[operand] for operand in operands]), dtype))
        return values[-1] if values[-1].shape == shape else np.broadcast_to(values[-1], shape).copy()

    return run


@computes("Cast")
@computes("CastLike")
def _cast(op: Any, call: Call) -> Runner:
    dtype = made(call).dtype
    return lambda x, *_: x.astype(dtype)


@moves("Dropout")
def _dropout(op: Any, call: Call) -> Runner:
    return lambda data, *_: [np.ones(data.shape, bool) if name == "mask" else data.copy() for name in call.outputs]
