"""Dense, Embedding, Masking, TimeDistributed, and the layers that act only in training."""

from typing import Any

from nd._core import own_ops as ops

from .activations import activate
from .kinds import Flow, Scope, kernel_and_bias, kind, of_each_rank
from .masks import any_along, differs


@kind("Identity", keeps_integers=True)
def identity(scope: Scope, x: Flow) -> Flow:
    return Flow(x.value) if scope.is_keras_2 else x


@kind("Dropout", "GaussianDropout", "AlphaDropout")
@kind(*of_each_rank("SpatialDropout{}D"), "GaussianNoise", "ActivityRegularization")
def regularization(
    scope: Scope, x: Flow, *, data_format: Any = None, stddev: Any = None, l1: Any = None, l2: Any = None
) -> Flow:
    return x


@kind("Rescaling")
def rescaling(scope: Scope, x: Flow, *, scale: Any, offset: Any = 0.0) -> Flow:
    return Flow(x.value * scope.number(scale) + scope.number(offset), None if scope.is_keras_2 else x.mask)


@kind("Masking")
def masking(scope: Scope, x: Flow, *, mask_value: Any = 0.0) -> Flow:
    mask = any_along(differs(x.value, mask_value), -1)
    return Flow(ops.Where(ops.Unsqueeze(mask, [-1])[0], x.value, scope.number(0))[0], mask)


@kind("Embedding", weights=lambda _: dict(embeddings=True), casts=False)
def embedding(scope: Scope, x: Flow, *, input_dim: int, output_dim: int, mask_zero: bool = False) -> Flow:
    weights = scope.weight("embeddings", (input_dim, output_dim))
    rows = ops.Embedding(weights, x.value, table=f"the layer {scope.layer.name!r}")[0]
    return Flow(rows, differs(x.value, 0) if mask_zero else None)


@kind("Dense", weights=kernel_and_bias)
def dense(scope: Scope, x: Flow, *, units: int, activation: Any = None, use_bias: bool = True) -> Flow:
    y = ops.MatMul(x.value, scope.weight("kernel", (x.value.shape[-1], units)))[0]
    if use_bias:
        y = y + scope.weight("bias", (units,))
    return Flow(activate(scope, activation, y), x.mask)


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
