"""Functions of tensors that a Functional model holds beside its layers: `x + y`, `x[:, -1]` and `keras.ops`.

Keras 3 stores the name of a class, and Keras 2 that of a TensorFlow function. Each ends the mask.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from nd._core import own_ops as ops
from nd._core.own_ops import execute
from nd.errors import UnsupportedError

from . import activations, tensors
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
    return lambda x1, x2: _op(name)(_flags(x1), _flags(x2))


def _flags(x: Any) -> Any:
    return cast(x, np.bool_)


def _numbers(x: Any) -> Any:
    return promoted(x, 0)[0]


def _axes(x: Any, axis: Any) -> list[int]:
    return list(range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim))


def _along(x: Any, axis: int | None) -> tuple[Any, int]:
    """NumPy's rule that no axis means the flattened array."""
    return (ops.Reshape(x, [-1])[0], 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))


def _reduction(name: str, prepare: _Function = _numbers) -> _Function:
    return lambda x, axis=None, keepdims=False: execute(name, [prepare(x), _axes(x, axis)], keepdims=keepdims)[0]


_mean = _reduction("ReduceMean", floating)


def _variance(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    centred = floating(x) - _mean(x, axis, True)
    return _mean(centred * centred, axis, keepdims)


def _position(name: str) -> _Function:
    def find(x: Any, axis: int | None = None, keepdims: bool = False, dtype: str = "int32") -> Any:
        rank, (x, at) = x.ndim, _along(x, axis)
        found = cast(execute(name, [x], axis=at, keepdims=keepdims)[0], np.dtype(dtype))
        return expanded(found, *range(rank - 1)) if keepdims and axis is None else found

    return find


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord not in (None, "euclidean", "fro") and (ord not in (1, 2) or len(_axes(x, axis)) > 1):
        raise UnsupportedError(f"ord is {ord!r}, expected the Euclidean norm, or 1 along one axis")
    return _reduction("ReduceL1" if ord == 1 else "ReduceL2", floating)(x, axis, keepdims)


def _normalize(x: Any, axis: Any = -1, order: int = 2, epsilon: float = 1e-7) -> Any:
    if order != 2:
        raise UnsupportedError(f"order is {order!r}, expected 2")
    return tensors.unit_length(floating(x), _axes(x, axis), epsilon**2)


def _matmul(x1: Any, x2: Any, transpose_a: bool = False, transpose_b: bool = False) -> Any:
    pairs = zip(promoted(x1, x2), (transpose_a, transpose_b), strict=True)
    return ops.MatMul(*(tensors.moved(x, -1, -2) if turn else x for x, turn in pairs))[0]


def _dot(x1: Any, x2: Any) -> Any:
    x1, x2 = promoted(x1, x2)
    if x2.ndim > 2:
        raise UnsupportedError(f"the second operand has {x2.ndim} axes, expected at most 2; use matmul or einsum")
    return _op("MatMul" if x1.ndim and x2.ndim else "Mul")(x1, x2)


def _get_item(x: Any, key: Any) -> Any:
    items = key if isinstance(key, list) else [key]
    return tensors.indexed(x, [slice(i["start"], i["stop"], i["step"]) if isinstance(i, dict) else i for i in items])


def _split(x: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    if isinstance(indices_or_sections, int):
        return list(ops.Split(x, axis=axis, num_outputs=indices_or_sections))
    before = [slice(None)] * normalize_axis_index(axis, x.ndim)
    return [tensors.indexed(x, [*before, slice(*ends)]) for ends in itertools.pairwise([0, *indices_or_sections, None])]


def _split_by_sizes(x: Any, num_or_size_splits: Any, axis: int = 0) -> list[Any]:
    sizes = num_or_size_splits
    if isinstance(sizes, int):
        return _split(x, sizes, axis)
    rest = sizes.index(-1) if -1 in sizes else len(sizes)  # the cuts after it count from the end
    return _split(x, [sum(sizes[:at]) if at <= rest else -sum(sizes[at:]) for at in range(1, len(sizes))], axis)


def _unstack(x: Any, num: int | None = None, axis: int = 0) -> list[Any]:
    count = num or x.shape[axis]
    if not isinstance(count, int):
        raise UnsupportedError(f"axis {axis} has the open size {count}, expected a fixed one")
    return [ops.Gather(x, at, axis=axis)[0] for at in range(count)]


def _swapaxes(x: Any, axis1: int, axis2: int) -> Any:
    order = list(range(x.ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return tensors.transposed(x, order)


def _repeat(x: Any, repeats: Any, axis: int | None = None) -> Any:
    x, axis = _along(x, axis)
    if not isinstance(repeats, int):
        raise UnsupportedError("repeats is an array, expected one constant")
    return tensors.repeated(x, [repeats if each == axis else 1 for each in range(x.ndim)])


def _tile(x: Any, repeats: Any) -> Any:
    repeats = [repeats] if isinstance(repeats, int) else repeats
    if isinstance(repeats, list):
        x, repeats = expanded(x, *range(len(repeats) - x.ndim)), [*[1] * (x.ndim - len(repeats)), *repeats]
    return ops.Tile(x, _sizes(repeats))[0]


def _pad(x: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Any:
    if mode.lower() not in ("constant", "reflect"):
        raise UnsupportedError(f"mode is {mode!r}, expected constant or reflect")
    return tensors.padded(x, np.broadcast_to(pad_width, (x.ndim, 2)).tolist(), mode.lower(), constant_values)


def _take(x: Any, indices: Any, axis: int | None = None) -> Any:
    x, axis = _along(promoted(x)[0], axis)
    return ops.Gather(x, cast(indices, np.int64), axis=axis)[0]


def _cumsum(x: Any, axis: int | None = None, exclusive: bool = False, reverse: bool = False) -> Any:
    return ops.CumSum(*_along(_numbers(x), axis), exclusive=exclusive, reverse=reverse)[0]


def _one_hot(x: Any, num_classes: int, axis: int = -1, dtype: str = "float32") -> Any:
    hits = expanded(cast(x, np.int64), -1) == np.arange(num_classes)
    return tensors.moved(cast(hits, np.dtype(dtype)), -1, axis)


def _like(value: int) -> _Function:
    return lambda x, dtype=None, optimize=True: tensors.filled(ops.Shape(x)[0], value, dtype or x.dtype)


def _range(start: Any, limit: Any = None, delta: Any = 1, dtype: str | None = None) -> Any:
    steps = ops.Range(*promoted(*((0, start) if limit is None else (start, limit)), delta))[0]
    return cast(steps, np.dtype(dtype or steps.dtype))


def _sizes(shape: Any) -> Any:
    return cast([shape] if isinstance(shape, int) else shape, np.int64)


def _broadcast_to(x: Any, shape: Any) -> Any:
    open_as_one = [1 if size is None else size for size in shape] if isinstance(shape, list) else shape
    return ops.Expand(promoted(x)[0], _sizes(open_as_one))[0]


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
    "Matmul linalg.matmul": _matmul,
    "Dot": _dot,
    "Einsum": lambda *operands, subscripts: ops.Einsum(*promoted(*operands), equation=subscripts)[0],
    **{f"{name} math.{name.lower()}": _unary(_op(name)) for name in _SAME_NAMES},
    "Abs Absolute math.abs": _unary(_op("Abs"), _numbers),
    "Negative math.negative": _unary(_op("Neg"), _numbers),
    "Sign math.sign": _unary(_op("Sign"), _numbers),
    "Square math.square": _unary(lambda x: x * x, _numbers),
    "Rsqrt math.rsqrt": _unary(lambda x: 1 / ops.Sqrt(x)[0]),
    "Round math.round": _unary(_op("Round")),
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
    "LogicalNot math.logical_not": _unary(_op("Not"), _flags),
    "Where where": lambda condition, x1, x2: tensors.where(condition, x1, x2),
    "Sum math.reduce_sum": _reduction("ReduceSum"),
    "Prod math.reduce_prod": _reduction("ReduceProd"),
    "Max Amax math.reduce_max": _reduction("ReduceMax"),
    "Min Amin math.reduce_min": _reduction("ReduceMin"),
    "Mean Average": _mean,
    "math.reduce_mean": lambda x, axis=None, keepdims=False: cast(_mean(x, axis, keepdims), x.dtype),
    "Var math.reduce_variance": _variance,
    "Std math.reduce_std": lambda x, axis=None, keepdims=False: ops.Sqrt(_variance(x, axis, keepdims))[0],
    "Logsumexp math.reduce_logsumexp": _reduction("ReduceLogSumExp", floating),
    "Any math.reduce_any": lambda x, axis=None, keepdims=False: any_along(_flags(x), _axes(x, axis), keepdims),
    "All math.reduce_all": lambda x, axis=None, keepdims=False: ops.Not(
        any_along(ops.Not(_flags(x))[0], _axes(x, axis), keepdims)
    )[0],
    "Argmax": _position("ArgMax"),
    "Argmin": _position("ArgMin"),
    "math.argmax": functools.partial(_position("ArgMax"), axis=0, dtype="int64"),
    "math.argmin": functools.partial(_position("ArgMin"), axis=0, dtype="int64"),
    "Cumsum": _cumsum,
    "math.cumsum": functools.partial(_cumsum, axis=0),
    "Norm norm": _norm,
    "Normalize": lambda x, axis=None, order=2, epsilon=1e-7: _normalize(x, axis, order, epsilon),
    "math.l2_normalize": lambda x, axis=None, epsilon=1e-12: _normalize(x, axis, 2, math.sqrt(epsilon)),
    "Softmax": lambda x, axis=None: activations.softmax(floating(x), _axes(x, axis)),
    "nn.softmax": lambda x, axis=-1: activations.softmax(x, [axis]),
    "LogSoftmax nn.log_softmax": lambda x, axis=-1: ops.LogSoftmax(floating(x), axis=axis)[0],
    "ReLU": activations.rectified,
    "LeakyRelu nn.leaky_relu": lambda x, negative_slope=0.2: activations.rectified(floating(x), negative_slope),
    "Elu nn.elu": lambda x, alpha=1.0: ops.Elu(floating(x), alpha=alpha)[0],
    "Gelu nn.gelu": lambda x, approximate=False: ops.Gelu(floating(x), approximate="tanh" if approximate else "none")[
        0
    ],
    "GetItem __operators__.getitem": _get_item,
    "Take": _take,
    "gather": functools.partial(_take, axis=0),
    "Concatenate concat": lambda xs, axis=0: ops.Concat(*promoted(*xs), axis=axis)[0],
    "Stack stack": lambda xs, axis=0: ops.Concat(*(expanded(x, axis) for x in promoted(*xs)), axis=axis)[0],
    "Split": _split,
    "split": _split_by_sizes,
    "Unstack unstack": _unstack,
    "Reshape": lambda x, newshape: ops.Reshape(x, _sizes(newshape), allowzero=True)[0],
    "reshape": lambda x, shape: ops.Reshape(x, _sizes(shape), allowzero=True)[0],
    "ExpandDims expand_dims": lambda x, axis: expanded(x, *np.atleast_1d(axis).tolist()),
    "Squeeze squeeze": lambda x, axis=None: ops.Squeeze(x, None if axis is None else _axes(x, axis))[0],
    "Transpose transpose": lambda x, axes=None: tensors.transposed(x, axes or range(x.ndim)[::-1]),
    "Swapaxes": _swapaxes,
    "Moveaxis": lambda x, source, destination: tensors.transposed(
        x, np.moveaxis(np.empty(range(x.ndim)), source, destination).shape
    ),
    "Flip reverse": lambda x, axis=None: tensors.flipped(x, *_axes(x, axis)),
    "Repeat repeat": _repeat,
    "Tile tile": _tile,
    "Pad pad": _pad,
    "BroadcastTo broadcast_to": _broadcast_to,
    "Cast cast": lambda x, dtype: cast(x, np.dtype(dtype)),
    "OneHot one_hot": _one_hot,
    "ZerosLike zeros_like": _like(0),
    "OnesLike ones_like": _like(1),
    "Copy StopGradient identity stop_gradient": lambda x: ops.Identity(x)[0],
    "ConvertToTensor convert_to_tensor": lambda x, dtype=None: cast(x, np.dtype(dtype or x.dtype)),
    "shape": lambda x, dtype="int32": cast(ops.Shape(x)[0], np.dtype(dtype)),
    "range": _range,
    "zeros": lambda shape, dtype="float32": tensors.filled(_sizes(shape), 0, dtype),
    "ones": lambda shape, dtype="float32": tensors.filled(_sizes(shape), 1, dtype),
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
