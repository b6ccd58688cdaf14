"""Attention, AdditiveAttention and MultiHeadAttention."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from nd._core import own_ops as ops
from nd.errors import ArgumentError, UnsupportedError

from .activations import softmax
from .description import PROJECTION
from .kinds import Flow, Options, Scope, kernel_and_bias, kind, listed
from .masks import all_of
from .tensors import expanded, moved, transposed, where


def _attention_weights(options: Options) -> dict[str, Any]:
    return dict(scale=options.get("use_scale"), concat_score_weight=options.get("score_mode") == "concat")


def _lags(scores: Any) -> Any:
    """For each query and key, how many steps the key lies before the query."""
    queries, keys = (ops.Range(0, ops.Gather(ops.Shape(scores)[0], axis)[0], 1)[0] for axis in (-2, -1))
    return expanded(queries, 1) - keys


def _with_axis(mask: Any, axis: int) -> Any:
    return None if mask is None else expanded(mask, axis)


@kind("Attention", "AdditiveAttention", weights=_attention_weights)
def attention(
    scope: Scope,
    inputs: list[Flow],
    return_attention_scores: bool = False,
    use_causal_mask: bool = False,
    *,
    use_scale: bool,
    score_mode: str = "dot",
    causal: bool = False,
) -> list[Flow]:
    query, value, key = [*listed(inputs, 2, 3), inputs[1]][:3]
    is_additive = scope.layer.kind == "AdditiveAttention"
    scale = scope.weight("scale", query.value.shape[-1:] if is_additive else ())
    if is_additive or score_mode == "concat":
        sums = expanded(query.value, -2) + expanded(key.value, -3)
        terms = ops.Tanh(sums if is_additive or scale is None else sums * scale)[0]
        factor = scale if is_additive else scope.weight("concat_score_weight", ())
        column = np.broadcast_to(scope.number(1 if factor is None else factor), terms.shape[-1:])[:, None]
        scores = ops.Squeeze(terms @ column, [-1])[0]
    elif score_mode == "dot":
        scores = query.value @ moved(key.value, -1, -2)
        scores = scores if scale is None else scores * scale
    else:
        raise UnsupportedError(f"score_mode is {score_mode!r}, expected dot or concat")
    allowed = all_of([_with_axis(value.mask, -2), _lags(scores) >= 0 if causal or use_causal_mask else None])
    shares = softmax(scores, [-1], allowed, zero_for_mask=scope.tracing.version >= (3, 16))
    y = shares @ value.value
    y = y if query.mask is None else where(expanded(query.mask, -1), y, 0)
    return [Flow(y, query.mask), *[Flow(shares)] * return_attention_scores]


@kind(PROJECTION, weights=kernel_and_bias)
def projection(scope: Scope, x: Flow, taken: list[int], made: list[int], gain: float = 1, *, use_bias: bool) -> Flow:
    """A dense layer from the last axes of x, which have the sizes `taken`, to axes of the sizes `made`."""
    kept = [0] * (x.value.ndim - len(taken))
    rows = x.value if len(taken) == 1 else ops.Reshape(x.value, [*kept, math.prod(taken)])[0]
    y = rows @ (scope.weight("kernel", [*taken, *made]).reshape(math.prod(taken), -1) * gain)
    y = y + scope.weight("bias", made).reshape(-1) * gain if use_bias else y
    return Flow(y if len(made) == 1 else ops.Reshape(y, [*kept, *made])[0])


@kind("MultiHeadAttention")
def multi_head_attention(
    scope: Scope,
    query: Flow,
    value: Flow,
    key: Flow | None = None,
    query_mask: Flow | None = None,
    value_mask: Flow | None = None,
    key_mask: Flow | None = None,
    attention_mask: Any = None,
    return_attention_scores: bool = False,
    use_causal_mask: bool = False,
    *,
    num_heads: int,
    key_dim: int,
    value_dim: int | None = None,
    output_shape: int | list[int] | None = None,
    attention_axes: int | list[int] | None = None,
    sliding_window: int | None = None,
    dropout: float = 0.0,
    use_gate: bool = False,
    # The rest are read with the file, or say what the inputs do.
    use_bias: bool = True,
    query_shape: Any = None,
    key_shape: Any = None,
    value_shape: Any = None,
) -> list[Flow]:
    tracing, rank, key, value_dim = scope.tracing, query.value.ndim, key or value, value_dim or key_dim
    projections = {layer.name: layer for layer in scope.layer.inner}
    attended = list(range(1, rank - 1) if attention_axes is None else normalize_axis_tuple(attention_axes, rank))
    if not attended or not set(attended) <= set(range(1, rank - 1)):
        raise ArgumentError(f"attention_axes is {attention_axes}, expected axes between the batch and the features")
    apart = [axis for axis in range(rank) if axis not in attended]  # the last of these is the heads'
    order = [*apart, *attended, rank]

    def heads(name: str, x: Flow, width: int, gain: float = 1) -> Any:
        (y,) = tracing.apply(projections[name], x, x.value.shape[-1:], [num_heads, width], gain)
        return transposed(y.value, order)

    def as_steps(x: Any) -> Any:
        return x if len(attended) == 1 else ops.Reshape(x, [*[0] * len(apart), -1, x.shape[-1]])[0]

    q, k, v = (
        heads("query", query, key_dim, key_dim**-0.5),
        heads("key", key, key_dim),
        heads("value", value, value_dim),
    )
    scores = as_steps(q) @ moved(as_steps(k), -1, -2)

    sides = [
        (query, query_mask if tracing.version < (3, 8) else None, -1),
        (value, value_mask, -2),
        (key, key_mask, -2),
    ]
    masks = [_with_axis(x.mask if given is None else given.value, axis) for x, given, axis in sides]
    if key is value and key_mask is None:
        masks.pop()
    masks += [attention_mask.value if isinstance(attention_mask, Flow) else attention_mask]
    masks += [_lags(scores) >= 0] if use_causal_mask else []
    masks += [ops.Abs(_lags(scores))[0] < sliding_window] if sliding_window else []
    allowed = all_of(masks)
    if allowed is not None and len(attended) > 1:
        raise UnsupportedError(f"it has a mask and the attention_axes {attended}, expected one axis under a mask")
    while allowed is not None and 2 < allowed.ndim < scores.ndim:
        allowed = expanded(allowed, -3)
    # A query with nothing to attend to gets the mean of the values, or zeros where Keras 3.10 uses its Softmax layer.
    uses_softmax_layer = dropout > 0 or return_attention_scores or rank != 3
    shares = softmax(scores, [-1], allowed, zero_for_mask=tracing.version >= (3, 10) and uses_softmax_layer)

    y = shares @ as_steps(v)
    if len(attended) > 1:
        y = ops.Reshape(y, [*q.shape[:-1], value_dim], allowzero=True)[0]
        shares = ops.Reshape(shares, [*q.shape[:-1], *k.shape[len(apart) : -1]], allowzero=True)[0]
    if use_gate:
        y = y * ops.Sigmoid(heads("gate", query, value_dim))[0]
    y = transposed(y, [order.index(axis) for axis in range(rank + 1)])
    made = [output_shape] if isinstance(output_shape, int) else output_shape or query.value.shape[-1:]
    (output,) = tracing.apply(projections["attention_output"], Flow(y), [num_heads, value_dim], made)
    if tracing.version >= (3, 8):
        tracing.unmasked |= {id(x.value): x.value for x in (query, value, key)}
    return [Flow(output.value, query.mask), *[Flow(shares)] * return_attention_scores]
