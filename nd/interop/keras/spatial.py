"""Convolution and pooling. Each ends the mask, as in Keras."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nd._core import own_ops as ops
from nd.errors import ArgumentError, ShapeError
from nd.shapes import show_shape

from .activations import activate, is_elementwise
from .kinds import Flow, Options, Scope, kernel_and_bias, kind, of_each_rank
from .tensors import channel_axis, expanded, on_channels_first, where


def _padding(padding: str, kernel_size: list[int], dilation_rate: list[int]) -> dict[str, Any]:
    if padding == "causal" and len(kernel_size) == 1:
        return dict(pads=((kernel_size[0] - 1) * dilation_rate[0], 0))
    if padding not in ("valid", "same"):
        raise ArgumentError(f"padding is {padding!r}, expected valid or same, or causal in one dimension")
    return dict(auto_pad="same_upper") if padding == "same" else {}


def _check_rank(x: Any, window: list[int]) -> None:
    if x.ndim != len(window) + 2:
        raise ShapeError(f"the input has shape {show_shape(x.shape)}, expected {len(window) + 2} axes")


def _kernel(scope: Scope, name: str, shape: list[int]) -> Any:
    """Keras has the taps first, then two axes of channels. The ops have those two first, and swapped."""
    return np.moveaxis(scope.weight(name, shape), (-1, -2), (0, 1))


def _convolved(scope: Scope, convolve: Callable[[Any], Any], x: Flow, data_format: str | None, activation: Any) -> Flow:
    _check_rank(x.value, scope.layer.options["kernel_size"])
    if is_elementwise(activation):  # next to the convolution, where a platform can fuse it
        return Flow(on_channels_first(lambda x: activate(scope, activation, convolve(x)), x.value, data_format))
    return Flow(activate(scope, activation, on_channels_first(convolve, x.value, data_format)))


@kind(*of_each_rank("Conv{}D"), weights=kernel_and_bias)
def convolution(
    scope: Scope,
    x: Flow,
    *,
    filters: int,
    kernel_size: list[int],
    strides: list[int],
    dilation_rate: list[int],
    padding: str,
    data_format: str | None = None,
    groups: int = 1,
    activation: Any = None,
    use_bias: bool = True,
) -> Flow:
    def convolve(x: Any) -> Any:
        kernel = _kernel(scope, "kernel", [*kernel_size, x.shape[1] // groups, filters])
        window = dict(strides=strides, dilations=dilation_rate, **_padding(padding, kernel_size, dilation_rate))
        return ops.Conv(x, kernel, scope.weight("bias", [filters]), group=groups, **window)[0]

    return _convolved(scope, convolve, x, data_format, activation)


def _separable_weights(options: Options) -> dict[str, Any]:
    return dict(depthwise_kernel=True, pointwise_kernel=options.get("filters"), bias=options.get("use_bias", True))


@kind("DepthwiseConv1D", "DepthwiseConv2D", "SeparableConv1D", "SeparableConv2D", weights=_separable_weights)
def separable_convolution(
    scope: Scope,
    x: Flow,
    *,
    kernel_size: list[int],
    strides: list[int],
    dilation_rate: list[int],
    padding: str,
    depth_multiplier: int,
    filters: int | None = None,
    data_format: str | None = None,
    groups: int = 1,  # Keras 2 stores it, and makes no use of it
    activation: Any = None,
    use_bias: bool = True,
) -> Flow:
    def convolve(x: Any) -> Any:
        channels, width = x.shape[1], x.shape[1] * depth_multiplier
        kernel = _kernel(scope, "depthwise_kernel", [*kernel_size, channels, depth_multiplier])
        kernel = kernel.swapaxes(0, 1).reshape(width, 1, *kernel_size)
        window = dict(strides=strides, dilations=dilation_rate, **_padding(padding, kernel_size, dilation_rate))
        if filters is None:
            return ops.Conv(x, kernel, scope.weight("bias", [width]), group=channels, **window)[0]
        pointwise = _kernel(scope, "pointwise_kernel", [*[1] * len(kernel_size), width, filters])
        return ops.Conv(ops.Conv(x, kernel, group=channels, **window)[0], pointwise, scope.weight("bias", [filters]))[0]

    return _convolved(scope, convolve, x, data_format, activation)


@kind(*of_each_rank("Conv{}DTranspose"), weights=kernel_and_bias)
def transposed_convolution(
    scope: Scope,
    x: Flow,
    *,
    filters: int,
    kernel_size: list[int],
    strides: list[int],
    dilation_rate: list[int],
    padding: str,
    data_format: str | None = None,
    groups: int = 1,  # Keras 2 stores it, and makes no use of it
    activation: Any = None,
    use_bias: bool = True,
) -> Flow:
    if padding not in ("valid", "same"):
        raise ArgumentError(f"padding is {padding!r}, expected valid or same")
    # Each input gives `stride` outputs. What the last window adds to those is kept under "valid", and cut under "same".
    overhang = (np.array(kernel_size) - 1) * dilation_rate + 1 - strides
    cut = np.maximum(overhang, 0) * (padding == "same")
    window = dict(
        pads=[*(cut // 2).tolist(), *(cut - cut // 2).tolist()], output_padding=np.maximum(-overhang, 0).tolist()
    )

    def convolve(x: Any) -> Any:
        kernel, bias = _kernel(scope, "kernel", [*kernel_size, filters, x.shape[1]]), scope.weight("bias", [filters])
        return ops.ConvTranspose(x, kernel, bias, strides=strides, dilations=dilation_rate, **window)[0]

    return _convolved(scope, convolve, x, data_format, activation)


@kind(*of_each_rank("MaxPooling{}D"), *of_each_rank("AveragePooling{}D"))
def pooling(
    scope: Scope, x: Flow, *, pool_size: list[int], strides: list[int], padding: str, data_format: str | None = None
) -> Flow:
    _check_rank(x.value, pool_size)
    pool = ops.MaxPool if scope.layer.kind.startswith("Max") else ops.AveragePool
    window = dict(kernel_shape=pool_size, strides=strides, **_padding(padding, pool_size, [1]))
    return Flow(on_channels_first(lambda x: pool(x, **window)[0], x.value, data_format))


@kind(*of_each_rank("GlobalMaxPooling{}D"), *of_each_rank("GlobalAveragePooling{}D"))
def global_pooling(scope: Scope, x: Flow, *, data_format: str | None = None, keepdims: bool = False) -> Flow:
    """Only the average over one axis leaves out masked steps."""
    channels = channel_axis(data_format) % x.value.ndim
    axes = [axis for axis in range(1, x.value.ndim) if axis != channels]
    if scope.layer.kind == "GlobalAveragePooling1D" and x.mask is not None:
        live = expanded(x.mask, channels)
        total, count = (
            ops.ReduceSum(each, axes, keepdims=keepdims)[0] for each in (where(live, x.value, 0), scope.cast(live))
        )
        return Flow(total / count)
    reduce = ops.ReduceMax if "Max" in scope.layer.kind else ops.ReduceMean
    return Flow(reduce(x.value, axes, keepdims=keepdims)[0])
