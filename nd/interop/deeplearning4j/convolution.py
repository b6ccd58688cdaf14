"""Convolution1DLayer."""

from typing import Any

import numpy as np

from nd._core import own_ops as ops
from nd.constants import Array
from nd.errors import ArgumentError, UnsupportedError

from .activations import activation_of
from .configuration import Config
from .kinds import Flow, Scope, kind, layout_of
from .layers import takes_sequence

WEIGHT_ORDERS = ("oik", "kio")
"""Of output channels, input channels and the kernel's taps, in row-major weights."""


@kind("Convolution1DLayer", takes=takes_sequence)
def convolution(scope: Scope, layer: Config, x: Flow) -> Flow:
    if x.mask is not None:
        raise UnsupportedError("its input is masked, and what it makes of a mask is not known; load without masks")
    axes, stride, dilation = layout_of(layer), layer.size("stride"), layer.size("dilation", 1)
    value = x.read_as(axes, layer.size("nin")).transpose(0, 2, 1)
    bias = scope.take(layer.size("nout")) if layer.flag("hasBias", True) else None
    weights = _weights(scope, layer)
    extent = dilation * (layer.size("kernelSize") - 1) + 1
    mode = layer.choice("convolutionMode", ("Truncate", "Strict", "Same", "Causal"))
    padding: dict[str, Any]
    if mode == "Causal":
        padding = dict(pads=[extent - 1, 0])
    elif mode == "Same":
        value, padding = _same_padding(value, extent, stride, dilation)
    else:
        padding = dict(pads=[pad := layer.size("padding", least=0), pad])
        if mode == "Strict" and stride > 1:
            with scope.recording.naming(f"Strict needs a length that windows of {extent} every {stride} fill"):
                value = _needing_whole_strides(value, extent - 2 * pad, stride)
    y = ops.Conv(value, weights, bias, strides=[stride], dilations=[dilation], **padding)[0]
    return x.then(activation_of(layer).apply(y.transpose(0, 2, 1)), axes)


def _weights(scope: Scope, layer: Config) -> Array:
    """As Conv takes them. The order changed between two releases that both write rnnDataFormat."""
    sizes = dict(o=layer.size("nout"), i=layer.size("nin"), k=layer.size("kernelSize"))
    order = scope.conv1d_weights if "rnnDataFormat" in layer.fields else "oik"
    if order is None:
        raise ArgumentError(
            "the file does not tell the order of its weights; load it with conv1d_weights='oik' if "
            "Deeplearning4j 1.0.0-beta7 saved it, or with conv1d_weights='kio' if 1.0.0-M1 or later did"
        )
    return scope.take(*(sizes[axis] for axis in order), order="C").transpose([order.index(axis) for axis in "oik"])


def _same_padding(x: Any, extent: int, stride: int, dilation: int) -> tuple[Any, dict[str, Any]]:
    """The input of the Conv, and its attributes for padding."""
    if stride == 1:
        return x, dict(pads=[(extent - 1) // 2, extent // 2])
    if stride > extent + 1:
        raise UnsupportedError(
            f"convolutionMode Same would pad by less than 0, with windows of {extent} every {stride}"
        )
    if dilation == 1:
        return x, dict(auto_pad="same_upper")
    # onnxruntime takes no auto_pad with a dilation, so the model could not be exported.
    total = np.maximum(extent - 1 - (ops.Shape(x, start=2)[0] - 1) % stride, 0)
    before = ops.Div(total, 2)[0]
    return ops.Pad(x, np.concatenate([before, total - before]), None, [2])[0], {}


def _needing_whole_strides(x: Any, first: int, stride: int) -> Any:
    """x, through a Reshape that fails unless its length is `first` and a whole number of strides."""
    rows, channels, steps = (ops.Shape(x, start=axis, end=axis + 1)[0] for axis in range(3))
    fitting = steps - ops.Mod(steps - first, stride)[0]
    return ops.Reshape(x, ops.Concat(rows, channels, fitting, axis=0)[0], allowzero=True)[0]
