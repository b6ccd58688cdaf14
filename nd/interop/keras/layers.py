"""The layers that have no state."""

from typing import Any

from nd._core import own_ops as ops
from nd.errors import ArgumentError

from .activations import activate
from .kinds import Flow, Options, Scope, kind
from .masks import any_along, differs


def _kernel_and_bias(options: Options) -> dict[str, Any]:
    return dict(kernel=True, bias=options.get("use_bias", True))


@kind("Dropout", "SpatialDropout1D")
def dropout(scope: Scope, x: Flow) -> Flow:
    return x


@kind("Activation")
def activation(scope: Scope, x: Flow, *, activation: Any) -> Flow:
    return Flow(activate(scope, activation, x.value), x.mask)


@kind("Masking")
def masking(scope: Scope, x: Flow, *, mask_value: Any = 0.0) -> Flow:
    mask = any_along(differs(x.value, mask_value), -1)
    return Flow(ops.Where(ops.Unsqueeze(mask, [-1])[0], x.value, scope.number(0))[0], mask)


@kind("Embedding", weights=lambda _: dict(embeddings=True), casts=False)
def embedding(scope: Scope, x: Flow, *, input_dim: int, output_dim: int, mask_zero: bool = False) -> Flow:
    weights = scope.weight("embeddings", (input_dim, output_dim))
    rows = ops.Embedding(weights, x.value, table=f"the layer {scope.layer.name!r}")[0]
    return Flow(rows, differs(x.value, 0) if mask_zero else None)


@kind("Dense", weights=_kernel_and_bias)
def dense(scope: Scope, x: Flow, *, units: int, activation: Any = None, use_bias: bool = True) -> Flow:
    y = ops.MatMul(x.value, scope.weight("kernel", (x.value.shape[-1], units)))[0]
    if use_bias:
        y = y + scope.weight("bias", (units,))
    return Flow(activate(scope, activation, y), x.mask)


@kind("Conv1D", weights=_kernel_and_bias)
def convolution(
    scope: Scope,
    x: Flow,
    *,
    filters: int,
    kernel_size: list[int],
    strides: list[int],
    dilation_rate: list[int],
    padding: str,
    data_format: str = "channels_last",
    groups: int = 1,
    activation: Any = None,
    use_bias: bool = True,
) -> Flow:
    """Keras ends the mask here."""
    (taps,), (dilation,) = kernel_size, dilation_rate
    paddings: dict[str, dict[str, Any]]
    paddings = dict(valid={}, same=dict(auto_pad="same_upper"), causal=dict(pads=((taps - 1) * dilation, 0)))
    if padding not in paddings or data_format not in ("channels_last", "channels_first"):
        raise ArgumentError(f"padding and data_format are {padding!r} and {data_format!r}, expected those of Keras")

    def turn(value: Any) -> Any:
        return ops.Transpose(value, perm=(0, 2, 1))[0] if data_format == "channels_last" else value

    value = turn(x.value)
    kernel = scope.weight("kernel", (taps, value.shape[1] // groups, filters)).T
    bias = scope.weight("bias", (filters,))
    y = ops.Conv(value, kernel, bias, strides=strides, dilations=dilation_rate, group=groups, **paddings[padding])[0]
    return Flow(activate(scope, activation, turn(y)))


@kind("TimeDistributed", casts=False)
def time_distributed(scope: Scope, x: Flow) -> Flow:
    (inner,) = scope.layer.inner
    rows_and_times = x.value.shape[:2]

    def joined(value: Any) -> Any:
        return ops.Reshape(value, [-1, *value.shape[2:]])[0]

    def parted(value: Any) -> Any:
        return ops.Reshape(value, [*rows_and_times, *value.shape[1:]], allowzero=True)[0]

    (y,) = scope.tracing.apply(inner, Flow(joined(x.value), None if x.mask is None else joined(x.mask)))
    mask = x.mask
    if scope.is_keras_2 and y.mask is not None:
        mask = parted(y.mask)
    elif scope.is_keras_2 and mask is not None and mask.ndim > 2:
        mask = any_along(mask, list(range(2, mask.ndim)))
    return Flow(parted(y.value), scope.onward(mask))
