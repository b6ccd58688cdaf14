"""Functions of tensors that a Functional model holds beside its layers: `x + y`, `x[:, -1]` and `keras.ops`.

Keras 3 stores the name of a class, and Keras 2 that of a TensorFlow function. Each ends the mask.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nd._core import own_ops as ops
from nd._core.own_ops import execute

from . import activations, functions, tensors
from .kinds import operation
from .masks import any_along
from .tensors import cast, expanded, floating, promoted

_Function = Callable[..., Any]


def _op(name: str) -> _Function:
    return lambda *inputs: execute(name, inputs)[0]


def _unary(function: _Function, prepare: _Function = floating) -> _Function:
    return lambda x: function(prepare(x))


def _binary(name: str, floats: bool = False) -> _Function:
    return lambda x1, x2: _op(name)(*promoted(x1, x2, floats=floats))


def _logical(name: str) -> _Function:
    return lambda x1, x2: _op(name)(functions.as_flags(x1), functions.as_flags(x2))


_SAME_NAMES = ["Exp", "Log", "Sqrt", "Sin", "Cos", "Tan", "Sinh", "Cosh", "Erf", "Floor", "Ceil", "Reciprocal"]

# The classes of Keras 3, each with the TensorFlow functions that do the same.
_OPERATIONS: dict[str, _Function] = {
    "Add math.add __operators__.add": _binary("Add"),
    "Subtract math.subtract": _binary("Sub"),
    "Multiply math.multiply": _binary("Mul"),
    "Divide TrueDivide math.divide math.truediv realdiv": _binary("Div", floats=True),
    "Power math.pow": _binary("Pow"),
    "Maximum math.maximum": _binary("Max"),
    "Minimum math.minimum": _binary("Min"),
    "math.squared_difference": lambda x1, x2: _binary("Sub")(x1, x2) ** 2,
    "math.add_n": lambda xs: functools.reduce(_op("Add"), promoted(*xs)),
    "Matmul linalg.matmul": functions.matmul,
    "Dot": functions.dot,
    "Einsum": lambda *operands, subscripts: ops.Einsum(*promoted(*operands), equation=subscripts)[0],
    **{f"{name} math.{name.lower()}": _unary(_op(name)) for name in _SAME_NAMES},
    "Abs Absolute math.abs": _unary(_op("Abs"), functions.as_numbers),
    "Negative math.negative": _unary(_op("Neg"), functions.as_numbers),
    "Sign math.sign": _unary(_op("Sign"), functions.as_numbers),
    "Square math.square": _unary(lambda x: x * x, functions.as_numbers),
    "Rsqrt math.rsqrt": _unary(lambda x: 1 / ops.Sqrt(x)[0]),
    "Round math.round": functions.rounded,
    "Clip clip_by_value": lambda x, x_min, x_max: _binary("Min")(_binary("Max")(x, x_min), x_max),
    "Equal math.equal __operators__.eq": _binary("Equal"),
    "NotEqual math.not_equal __operators__.ne": lambda x1, x2: ops.Not(_binary("Equal")(x1, x2))[0],
    "Greater math.greater": _binary("Greater"),
    "GreaterEqual math.greater_equal": _binary("GreaterOrEqual"),
    "Less math.less": _binary("Less"),
    "LessEqual math.less_equal": _binary("LessOrEqual"),
    "LogicalAnd math.logical_and": _logical("And"),
    "LogicalOr math.logical_or": _logical("Or"),
    "LogicalXor math.logical_xor": _logical("Xor"),
    "LogicalNot math.logical_not": _unary(_op("Not"), functions.as_flags),
    "Where where": lambda condition, x1, x2: tensors.where(condition, x1, x2),
    "Sum math.reduce_sum": functions.reduction("ReduceSum"),
    "Prod math.reduce_prod": functions.reduction("ReduceProd"),
    "Max Amax math.reduce_max": functions.reduction("ReduceMax"),
    "Min Amin math.reduce_min": functions.reduction("ReduceMin"),
    "Mean Average": functions.mean,
    "math.reduce_mean": lambda x, axis=None, keepdims=False: cast(functions.mean(x, axis, keepdims), x.dtype),
    "Var math.reduce_variance": functions.variance,
    "Std math.reduce_std": lambda x, axis=None, keepdims=False: ops.Sqrt(functions.variance(x, axis, keepdims))[0],
    "Logsumexp math.reduce_logsumexp": functions.reduction("ReduceLogSumExp", floating),
    "Any math.reduce_any": lambda x, axis=None, keepdims=False: any_along(
        functions.as_flags(x), functions.axes_of(x, axis), keepdims
    ),
    "All math.reduce_all": lambda x, axis=None, keepdims=False: ops.Not(
        any_along(ops.Not(functions.as_flags(x))[0], functions.axes_of(x, axis), keepdims)
    )[0],
    "Argmax": functions.position("ArgMax"),
    "Argmin": functions.position("ArgMin"),
    "math.argmax": functools.partial(functions.position("ArgMax"), axis=0, dtype="int64"),
    "math.argmin": functools.partial(functions.position("ArgMin"), axis=0, dtype="int64"),
    "Cumsum": functions.cumsum,
    "math.cumsum": functools.partial(functions.cumsum, axis=0),
    "Norm norm": functions.norm,
    "Normalize": lambda x, axis=None, order=2, epsilon=1e-7: functions.normalize(x, axis, order, epsilon),
    "math.l2_normalize": lambda x, axis=None, epsilon=1e-12: functions.normalize(x, axis, 2, math.sqrt(epsilon)),
    "Softmax": lambda x, axis=None: activations.softmax(floating(x), functions.axes_of(x, axis)),
    "nn.softmax": lambda x, axis=-1: activations.softmax(x, [axis]),
    "LogSoftmax": functions.log_softmax,
    "nn.log_softmax": functools.partial(functions.log_softmax, axis=-1),
    "ReLU": activations.rectified,
    "LeakyRelu nn.leaky_relu": lambda x, negative_slope=0.2: activations.rectified(floating(x), negative_slope),
    "Elu nn.elu": lambda x, alpha=1.0: ops.Elu(floating(x), alpha=alpha)[0],
    "Gelu nn.gelu": lambda x, approximate=False: ops.Gelu(floating(x), approximate="tanh" if approximate else "none")[
        0
    ],
    "GetItem __operators__.getitem": functions.get_item,
    "Take": functions.take,
    "gather": functools.partial(functions.take, axis=0),
    "Concatenate concat": lambda xs, axis=0: ops.Concat(*promoted(*xs), axis=axis)[0],
    "Stack stack": lambda xs, axis=0: ops.Concat(*(expanded(x, axis) for x in promoted(*xs)), axis=axis)[0],
    "Split": functions.split,
    "split": functions.split_by_sizes,
    "Unstack unstack": functions.unstack,
    "Reshape": lambda x, newshape: ops.Reshape(x, functions.as_sizes(newshape), allowzero=True)[0],
    "reshape": lambda x, shape: ops.Reshape(x, functions.as_sizes(shape), allowzero=True)[0],
    "ExpandDims expand_dims": lambda x, axis: expanded(x, *np.atleast_1d(axis).tolist()),
    "Squeeze squeeze": lambda x, axis=None: ops.Squeeze(x, None if axis is None else functions.axes_of(x, axis))[0],
    "Transpose transpose": lambda x, axes=None: tensors.transposed(x, axes or range(x.ndim)[::-1]),
    "Swapaxes": functions.swapaxes,
    "Moveaxis": lambda x, source, destination: tensors.transposed(
        x, np.moveaxis(np.empty(range(x.ndim)), source, destination).shape
    ),
    "Flip reverse": lambda x, axis=None: tensors.flipped(x, *functions.axes_of(x, axis)),
    "Repeat repeat": functions.repeat,
    "Tile tile": functions.tile,
    "Pad pad": functions.pad,
    "BroadcastTo broadcast_to": functions.broadcast_to,
    "Cast cast": lambda x, dtype: cast(x, np.dtype(dtype)),
    "OneHot one_hot": functions.one_hot,
    "ZerosLike zeros_like": functions.like(0),
    "OnesLike ones_like": functions.like(1),
    "Copy StopGradient identity stop_gradient": lambda x: ops.Identity(x)[0],
    "ConvertToTensor convert_to_tensor": lambda x, dtype=None: cast(x, np.dtype(dtype or x.dtype)),
    "shape": lambda x, dtype="int32": cast(ops.Shape(x)[0], np.dtype(dtype)),
    "range": functions.arange,
    "zeros": lambda shape, dtype="float32": tensors.filled(functions.as_sizes(shape), 0, dtype),
    "ones": lambda shape, dtype="float32": tensors.filled(functions.as_sizes(shape), 1, dtype),
    **{
        names: _unary(activations.FUNCTIONS[name])
        for name, names in dict(
            relu="Relu nn.relu",
            relu6="Relu6 nn.relu6",
            selu="Selu nn.selu",
            silu="Silu nn.silu nn.swish",
            hard_silu="HardSilu",
            mish="Mish",
            tanh="Tanh math.tanh",
            hard_tanh="HardTanh",
            sigmoid="Sigmoid math.sigmoid",
            log_sigmoid="LogSigmoid math.log_sigmoid",
            softplus="Softplus math.softplus",
            softsign="Softsign math.softsign nn.softsign",
        ).items()
    },
    "HardSigmoid": _unary(lambda x: ops.HardSigmoid(x, alpha=1 / 6)[0]),
}

_KERAS_NAMES = dict(
    x="x1",
    y="x2",
    b="x2",
    other="x2",
    slice_spec="key",
    perm="axes",
    multiples="repeats",
    paddings="pad_width",
    depth="num_classes",
    clip_value_min="x_min",
    clip_value_max="x_max",
    alpha="negative_slope",
    out_type="dtype",
    output_type="dtype",
)
"""What Keras 3 calls the arguments of TensorFlow's functions."""

for _names, _function in _OPERATIONS.items():
    for _name in _names.split():
        if _name[0].isupper():
            operation(f"keras.ops.{_name}", _function, {})
        else:
            operation(f"tf.{_name}", _function, _KERAS_NAMES)
