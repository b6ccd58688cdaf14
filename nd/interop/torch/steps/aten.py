"""ATen's other operators in nd's ops. Each rule takes an example of the first result, then the operator's arguments."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from nd import UnsupportedError
from nd._core.own_ops import execute
from nd.ops.tensor.terms import F

from ..tensors import numpy_dtype
from .pointwise import cast, scaled

FACTORIES = frozenset({"zeros_like", "ones_like", "empty_like", "full_like", "new_zeros", "new_ones", "new_empty"})
"""Their results do not depend on their operands' values."""

_MOST_FUSED_GROUPS = 16


def _reshape(out: Tensor, x: Any, *_: Any) -> Any:
    return x if x.shape == out.shape else F.Reshape(x, np.array(out.shape, np.int64), allowzero=True)


def _expand(out: Tensor, x: Any, *_: Any, **__: Any) -> Any:
    x = cast(x, out.dtype) if hasattr(x, "dtype") else np.array(x, numpy_dtype(out.dtype))
    return x if x.shape == out.shape else F.Expand(x, np.array(out.shape, np.int64))


def _permute(_: Tensor, x: Any, order: Sequence[int]) -> Any:
    order = [axis % x.ndim for axis in order]
    return x if order == sorted(order) else F.Transpose(x, perm=order)


def _transpose(out: Tensor, x: Any, first: int = 0, second: int = -1) -> Any:
    order = [*range(x.ndim)]
    if order:
        order[first], order[second] = order[second], order[first]
    return _permute(out, x, order)


def _slice(x: Any, axis: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Any:
    start, end, step = slice(start, end, step).indices(x.shape[axis])
    return x if (start, end, step) == (0, x.shape[axis], 1) else F.Slice(x, [start], [end], [axis], [step])


def _select(out: Tensor, x: Any, axis: int, index: int) -> Any:
    return _reshape(out, _slice(x, axis, index, index + 1 or None))


def _split(_: Tensor, x: Any, sizes: Any, axis: int = 0) -> Any:
    if isinstance(sizes, int):
        sizes = [min(sizes, x.shape[axis] - start) for start in range(0, x.shape[axis], sizes)]
    return execute("Split", [x, sizes], axis=axis)


def _concat(out: Tensor, parts: Sequence[Any], axis: int = 0) -> Any:
    filled = [cast(part, out.dtype) for part in parts if 0 not in part.shape]
    return F.Concat(*filled or parts, axis=axis)


def _stack(out: Tensor, parts: Sequence[Any], axis: int = 0) -> Any:
    return _concat(out, [F.Unsqueeze(part, [axis]) for part in parts], axis)


def _slice_scatter(
    out: Tensor, x: Any, part: Any, axis: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Any:
    if step != 1:
        raise UnsupportedError(f"it writes to a slice with a step of {step}")
    start, end, _ = slice(start, end).indices(x.shape[axis])
    return _concat(out, [_slice(x, axis, 0, start), part, _slice(x, axis, max(start, end))], axis)


def _flip(_: Tensor, x: Any, axes: Sequence[int]) -> Any:
    return F.Slice(x, [-1] * len(axes), [-x.shape[axis] - 1 for axis in axes], axes, [-1] * len(axes))


def _roll(out: Tensor, x: Any, shifts: Sequence[int], axes: Sequence[int] = ()) -> Any:
    x = x if axes else F.Reshape(x, [-1])
    for shift, axis in zip(shifts, axes or [0], strict=True):
        edge = -shift % x.shape[axis]
        x = _concat(out, [_slice(x, axis, edge), _slice(x, axis, 0, edge)], axis)
    return _reshape(out, x)


def _repeat(_: Tensor, x: Any, counts: Sequence[int]) -> Any:
    return F.Tile(F.Reshape(x, [1] * (len(counts) - x.ndim) + [*x.shape]), counts)


def _pad(_: Tensor, x: Any, pads: Sequence[int], value: float = 0) -> Any:
    axes = [-1 - at for at in range(len(pads) // 2)]
    return F.Pad(x, [*pads[::2], *pads[1::2]], np.array(value, x.dtype), axes)


def _index(_: Tensor, x: Any, indices: Sequence[Any]) -> Any:
    given = [(axis, each) for axis, each in enumerate(indices) if each is not None]
    if len(given) > 1 or given[0][1].dtype.kind != "i":
        raise UnsupportedError("an index may hold one tensor, of whole numbers")
    return F.Gather(x, given[0][1], axis=given[0][0])


def _index_put(_: Tensor, x: Any, indices: Sequence[Any], value: Any, accumulate: bool = False) -> Any:
    mask, *others = indices
    if others or accumulate or mask.dtype.kind != "b" or value.ndim:
        raise UnsupportedError("only a single value can be assigned by an index, through a mask")
    return F.Where(F.Reshape(mask, [*mask.shape] + [1] * (x.ndim - mask.ndim)), value, x)


def _embedding(_: Tensor, table: Any, index: Any, padding: int = -1, by_frequency: bool = False, *__: Any) -> Any:
    if by_frequency:
        raise UnsupportedError("it has scale_grad_by_freq")
    rows = F.Gather(table, index)
    return rows if padding < 0 else F.Where(F.Unsqueeze(index == padding, [-1]), F.StopGradient(rows), rows)


def _add_product(_: Tensor, x: Any, a: Any, b: Any, beta: float = 1, alpha: float = 1) -> Any:
    product = scaled(a @ b, alpha)
    return product + scaled(x, beta) if beta else product


def _convolve(_: Tensor, x: Any, weight: Any, bias: Any, strides: Any, pads: Any, dilations: Any, *rest: Any) -> Any:
    is_transposed, output_padding, group = rest
    strides, pads, dilations = ([*each] * ((x.ndim - 2) // len(each)) for each in (strides, pads, dilations))
    options = dict(strides=strides, pads=pads * 2, dilations=dilations, group=group)
    if is_transposed:
        return F.ConvTranspose(x, weight, bias, output_padding=output_padding, **options)
    return F.Conv(x, weight, bias, **options)


def _reduce(name: str, x: Any, axes: Any, keepdim: bool) -> Any:
    return getattr(F, f"Reduce{name}")(x, [axes] if isinstance(axes, int) else axes or None, keepdims=keepdim)


def _reducing(name: str) -> Callable[..., Any]:
    return lambda out, x, axes=None, keepdim=False, dtype=None: _reduce(name, cast(x, out.dtype), axes, keepdim)


def _extreme(name: str) -> Callable[..., Any]:
    def rule(out: Tensor, x: Any, axis: int | None = None, keepdim: bool = False) -> Any:
        if axis is None:
            return _reduce(name, x, None, False)
        return _reduce(name, x, axis, keepdim), getattr(F, f"Arg{name}")(x, axis=axis, keepdims=keepdim)

    return rule


def _placing(name: str) -> Callable[..., Any]:
    return lambda out, x, axis=None, keepdim=False: _reshape(
        out, getattr(F, name)(F.Reshape(x, [-1]) if axis is None else x, axis=axis or 0, keepdims=keepdim)
    )


def _variance(out: Tensor, x: Any, axes: Any = None, correction: float | None = None, keepdim: bool = False) -> Any:
    deviation, count = x - _reduce("Mean", x, axes, True), math.prod(x.shape) // out.numel()
    freedom = count - (1 if correction is None else correction)
    return scaled(_reduce("Mean", deviation * deviation, axes, keepdim), count / freedom if freedom > 0 else math.nan)


def _with_mean(rule: Callable[..., Any]) -> Callable[..., Any]:
    return lambda out, x, axes=None, **options: (
        rule(out, x, axes, **options),
        _reduce("Mean", x, axes, options.get("keepdim", False)),
    )


def _deviation(*arguments: Any, **options: Any) -> Any:
    return _root(_variance(*arguments, **options), 2)


def _root(x: Any, order: float) -> Any:
    """Its gradient at 0 is 0, as that of torch's norms is. A state often starts there."""
    is_zero = F.Equal(x, 0)
    x = F.Where(is_zero, 1, x)
    return F.Where(is_zero, 0, F.Sqrt(x) if order == 2 else x ** (1 / order))


def _norm(out: Tensor, x: Any, order: float = 2, axes: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    x = cast(x, out.dtype)
    if order <= 0:
        raise UnsupportedError(f"the order of the norm is {order}, expected more than 0")
    if order in (1, math.inf):
        return _reduce("Sum" if order == 1 else "Max", F.Abs(x), axes, keepdim)
    return _root(_reduce("Sum", x * x if order == 2 else F.Abs(x) ** order, axes, keepdim), order)


def _layer_norm(_: Tensor, x: Any, shape: Sequence[int], weight: Any, bias: Any, epsilon: float) -> Any:
    weight = np.ones(shape, x.dtype) if weight is None else weight
    return F.LayerNormalization(x, weight, bias, axis=-len(shape), epsilon=epsilon), None, None


def _group_norm(out: Tensor, x: Any, weight: Any, bias: Any, *rest: Any) -> Any:
    *_, groups, epsilon = rest
    if x.ndim == 2 and groups <= _MOST_FUSED_GROUPS:  # as parts of a row, which a cell's kernel can normalise
        parts = _split(out, x, x.shape[1] // groups, 1)
        y = _concat(out, [_layer_norm(out, part, part.shape[1:], None, None, epsilon)[0] for part in parts], 1)
        y = y if weight is None else y * weight
        return y if bias is None else y + bias, None, None
    weight = np.ones(x.shape[1], x.dtype) if weight is None else weight
    bias = np.zeros(x.shape[1], x.dtype) if bias is None else bias
    return F.GroupNormalization(x, weight, bias, num_groups=groups, epsilon=epsilon), None, None


def _batch_norm(_: Tensor, x: Any, weight: Any, bias: Any, mean: Any, variance: Any, *rest: Any) -> Any:
    is_training, _momentum, epsilon = rest
    if is_training:
        raise UnsupportedError("it takes statistics of the batch, as in training")

    def by_channel(vector: Any) -> Any:
        return F.Unsqueeze(vector, [*range(1, x.ndim - 1)]) if x.ndim > 2 else vector

    y = (x - by_channel(mean)) * by_channel((1 if weight is None else weight) / F.Sqrt(variance + epsilon))
    return y if bias is None else y + by_channel(bias), None, None


def _glu(out: Tensor, x: Any, axis: int = -1) -> Any:
    value, gate = _split(out, x, x.shape[axis] // 2, axis)
    return value * F.Sigmoid(gate)


_REDUCTIONS = dict(
    sum="Sum", mean="Mean", prod="Prod", amax="Max", amin="Min", logsumexp="LogSumExp", any="Max", all="Min"
)

RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["view", "_unsafe_view", "_reshape_alias", "squeeze", "unsqueeze"], _reshape),
    **dict.fromkeys(["expand", "clone", "alias", "_to_copy"], _expand),
    **dict.fromkeys(["copy", "fill"], lambda out, x, source, *_: _expand(out, source)),
    **dict.fromkeys(["t", "transpose"], _transpose),
    **dict.fromkeys(["split", "unsafe_split", "split_with_sizes", "unsafe_split_with_sizes"], _split),
    **dict.fromkeys(["mm", "bmm", "mv", "dot"], lambda _, a, b: a @ b),
    **dict.fromkeys(["addmm", "baddbmm", "addmv"], _add_product),
    **{name: _reducing(ours) for name, ours in _REDUCTIONS.items()},
    "detach": lambda _, x: F.StopGradient(x),
    "zero": lambda out, x: _expand(out, 0),
    "isnan": lambda _, x: F.IsNaN(x),
    "isinf": lambda _, x: F.IsInf(x),
    "permute": _permute,
    "slice": lambda _, *arguments: _slice(*arguments),
    "select": _select,
    "unbind": lambda out, x, axis=0: [_reshape(out, part) for part in _split(out, x, 1, axis)],
    "cat": _concat,
    "stack": _stack,
    "slice_scatter": _slice_scatter,
    "select_scatter": lambda out, x, part, axis, index: _slice_scatter(
        out, x, F.Unsqueeze(part, [axis]), axis, index, index + 1 or None
    ),
    "flip": _flip,
    "roll": _roll,
    "repeat": _repeat,
    "constant_pad_nd": _pad,
    "tril": lambda _, x, diagonal=0: F.Trilu(x, np.array(diagonal), upper=False),
    "triu": lambda _, x, diagonal=0: F.Trilu(x, np.array(diagonal), upper=True),
    "index": _index,
    "index_put": _index_put,
    "index_select": lambda out, x, axis, index: _reshape(out, F.Gather(x, index, axis=axis)),
    "gather": lambda _, x, axis, index, sparse_grad=False: F.GatherElements(x, index, axis=axis),
    "embedding": _embedding,
    "convolution": _convolve,
    "cumsum": lambda out, x, axis, dtype=None: F.CumSum(cast(x, out.dtype), np.array(axis)),
    "max": _extreme("Max"),
    "min": _extreme("Min"),
    "argmax": _placing("ArgMax"),
    "argmin": _placing("ArgMin"),
    "var": _variance,
    "std": _deviation,
    "var_mean": _with_mean(_variance),
    "std_mean": _with_mean(_deviation),
    "linalg_vector_norm": _norm,
    "_softmax": lambda _, x, axis, half_to_float: F.Softmax(x, axis=axis),
    "_log_softmax": lambda _, x, axis, half_to_float: F.LogSoftmax(x, axis=axis),
    "native_layer_norm": _layer_norm,
    "native_group_norm": _group_norm,
    "native_batch_norm": _batch_norm,
    "glu": _glu,
}
