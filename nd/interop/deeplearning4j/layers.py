"""The layers that are not recurrent."""

from typing import Any

import numpy as np

from nd._core import own_ops as ops
from nd.errors import ShapeError, UnsupportedError
from nd.shapes import provably_differ

from .activations import activation_of
from .configuration import Config
from .kinds import FLAT, IDS, NCW, NWC, ROWS, Flow, Form, Scope, kind, layout_of


def takes_sequence(layer: Config, asked: Form | None) -> Form:
    return Form(layout_of(layer), layer.size("nin"))


def takes_any_sequence(layer: Config, asked: Form | None) -> Form:
    """For a layer that keeps the number of features."""
    return Form(layout_of(layer), asked and asked.features)


def _biased(scope: Scope, layer: Config, y: Any, has_bias: bool = True) -> Any:
    """Add the bias, which follows the weights, and activate."""
    if layer.flag("hasBias", has_bias):
        y = y + scope.take(layer.size("nout"))
    return activation_of(layer).apply(y)


def _dense(scope: Scope, layer: Config, x: Flow, axes: str) -> Flow:
    product = x.read_as(axes, layer.size("nin")) @ scope.take(layer.size("nin"), layer.size("nout"))
    return x.then(_biased(scope, layer, product), axes)


@kind("DenseLayer", "OutputLayer", takes=lambda layer, _: Form(FLAT, layer.size("nin")))
def dense(scope: Scope, layer: Config, x: Flow) -> Flow:
    return _dense(scope, layer, x, FLAT)


@kind("RnnOutputLayer", takes=takes_sequence)
def rnn_output(scope: Scope, layer: Config, x: Flow) -> Flow:
    return _dense(scope, layer, x, layout_of(layer))


@kind("LossLayer")
@kind("ActivationLayer")
def activation(scope: Scope, layer: Config, x: Flow) -> Flow:
    function = activation_of(layer)
    if not function.is_elementwise and x.axes not in (FLAT, ROWS):
        raise UnsupportedError("it applies Softmax to a sequence, along an axis that is not known; use RnnLossLayer")
    return x._replace(value=function.apply(x.value))


@kind("RnnLossLayer", takes=takes_any_sequence)
def rnn_loss(scope: Scope, layer: Config, x: Flow) -> Flow:
    return x.then(activation_of(layer).apply(x.read_as(layout_of(layer))), layout_of(layer))


@kind("DropoutLayer")
def dropout(scope: Scope, layer: Config, x: Flow) -> Flow:
    return x


@kind("FrozenLayer", "FrozenLayerWithBackprop", wraps=1)
def frozen(scope: Scope, layer: Config, x: Flow) -> Flow:
    return scope.apply(layer.inner[0], x)


def _embedded(scope: Scope, layer: Config, ids: Any, has_bias: bool) -> Any:
    name = layer.get("layerName")
    table = f"the layer {name!r}" if name else "the embedding"
    rows = ops.Embedding(scope.take(layer.size("nin"), layer.size("nout")), ids, table=table)[0]
    return _biased(scope, layer, rows, has_bias)


@kind("EmbeddingLayer", takes=lambda *_: Form(FLAT, 1))
def embedding(scope: Scope, layer: Config, x: Flow) -> Flow:
    return x.then(_embedded(scope, layer, np.squeeze(x.read_as(FLAT, 1), -1), has_bias=True), FLAT)


def _fixed_length(layer: Config) -> int | None:
    is_free = layer.flag("inferInputLength") or layer.get("inputLength") is None
    return None if is_free else layer.size("inputLength")


@kind("EmbeddingSequenceLayer", takes=lambda layer, _: Form(IDS, 1, _fixed_length(layer)))
def embedding_sequence(scope: Scope, layer: Config, x: Flow) -> Flow:
    ids = x.plain().value if x.plain().value.ndim == 2 else np.squeeze(x.read_as(NCW, 1), -1)
    if (length := _fixed_length(layer)) and provably_differ(ids.shape[1], length):
        raise ShapeError(f"its input has {ids.shape[1]} steps, expected its inputLength of {length}")
    return x.then(_embedded(scope, layer, ids, has_bias=False), layout_of(layer, "outputFormat"))


def _pooled_axes(layer: Config) -> tuple[int, ...]:
    axes = layer.get("poolingDimensions", [2])  # even for NWC data
    if axes not in ([1], [2], [1, 2], [2, 1]):
        raise UnsupportedError(f"poolingDimensions is {axes}, expected axes 1 or 2 of a sequence")
    return tuple(axes)


def _takes_pooled(layer: Config, asked: Form | None) -> Form:
    return Form(NWC if _pooled_axes(layer) == (1,) else NCW, asked and asked.features)


@kind("GlobalPoolingLayer", takes=_takes_pooled)
def global_pooling(scope: Scope, layer: Config, x: Flow) -> Flow:
    method, axes = layer.choice("poolingType", ("MAX", "AVG", "SUM", "PNORM")), _pooled_axes(layer)
    value, live = x.read_as(NWC), None  # its axes as they are
    if x.mask is not None:
        if axes != (x.axes.index("T"),):
            raise UnsupportedError(f"it pools a masked sequence along {list(axes)}, expected along time alone")
        live = np.expand_dims(x.mask, x.axes.index("F"))
        value = np.where(live, value, -np.inf if method == "MAX" else 0.0)
    if method == "MAX":
        y = value.max(axes)
    elif method == "SUM":
        y = value.sum(axes)
    elif method == "AVG":
        y = value.mean(axes) if live is None else value.sum(axes) / live.astype(value.dtype).sum(axes)
    else:
        power = layer.size("pnorm")
        y = (np.abs(value) ** power).sum(axes) ** (1 / power)
    if not layer.flag("collapseDimensions", True):
        y = np.expand_dims(y, -1)
    return Flow(y, NCW[: y.ndim])
