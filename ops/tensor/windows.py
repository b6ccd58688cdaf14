"""Convolutions and pools, of any rank. A platform asks `op.geometry(*call.inputs)` for their layout."""

import attrs

from nd._core import traits
from nd._core.declaration import Example, attributes, op
from nd.errors import ArgumentError, ShapeError
from nd.shapes import Spec, provably_differ, show_shape

from .geometry import Geometry, Windowed, per_axis
from .gradients import windows
from .rules import FLOAT, NUMBER, Outputs, Sizes, is_negative, need_rank, need_shape
from .streamed_windows import Sliding, SlidingMaximum, SlidingMean, Spreading


@attributes
class _Convolution(Windowed):
    group: int = attrs.field(default=1, validator=attrs.validators.ge(1))
    kernel_shape: tuple[int, ...] | None = None

    def _check(self, X: Spec, W: Spec) -> None:
        need_rank("X", X, 3)
        need_rank("W", W, X.ndim, X.ndim)
        if self.kernel_shape is not None:
            need_shape("W", W, W.shape[:2] + self.kernel_shape, f"kernel_shape is {self.kernel_shape}")
        if provably_differ(W.shape[0] % self.group, 0):
            raise ShapeError(
                f"W has shape {show_shape(W.shape)}, expected a multiple of group = {self.group} on axis 0"
            )


class Correlation(_Convolution):
    """The shapes of Conv, whatever the dtypes."""

    def _shape(self, X: Spec, W: Spec) -> Sizes:
        self._check(X, W)
        if provably_differ(X.shape[1], W.shape[1] * self.group):
            raise ShapeError(
                f"X has shape {show_shape(X.shape)}, expected {W.shape[1] * self.group} channels on axis 1: "
                f"group = {self.group} times axis 1 of W, which has shape {show_shape(W.shape)}"
            )
        return (X.shape[0], W.shape[0], *self.geometry(X, W).output)

    def geometry(self, X: Spec, W: Spec, B: Spec | None = None) -> Geometry:
        return self._sliding(X.shape[2:], W.shape[2:])


@op("Conv")
class Conv(traits.Differentiable, Sliding, traits.TakesEpilogue, Correlation):
    """Correlate X (batch, channels, *spatial) with the filters W (filters, channels / group, *kernel), and add B.

    pads has the amounts before each spatial axis, then those after.
    """

    examples = (
        Example((2, 3, 9), (4, 3, 2), (4,), pads=(1, 2), strides=(2,)),
        Example((2, 4, 7, 8), (6, 2, 3, 2), group=2, dilations=(1, 2)),
    )

    def infer(self, X: Spec, W: Spec, B: Spec | None = None) -> Outputs:
        dtype, shape = FLOAT.shared(X=X, W=W, B=B), self._shape(X, W)
        need_shape("B", B, W.shape[:1], "one for each filter, axis 0 of W")
        return {"Y": Spec(dtype, shape)}

    gradient = windows.convolution


@op("ConvTranspose")
class ConvTranspose(traits.Differentiable, Spreading, traits.TakesEpilogue, _Convolution):
    """The transpose of Conv, with W of shape (channels, filters / group, *kernel).

    pads are cut from the output, and output_padding lengthens its end. Given output_shape, the pads follow from that.
    """

    output_padding: tuple[int, ...] | None = None
    output_shape: tuple[int, ...] | None = None
    examples = (
        Example((2, 3, 5), (3, 4, 2), (4,), pads=(1, 0), strides=(2,)),
        Example((2, 4, 3, 5), (4, 3, 3, 2), group=2, dilations=(1, 2)),
    )

    def infer(self, X: Spec, W: Spec, B: Spec | None = None) -> Outputs:
        FLOAT.shared(X=X, W=W, B=B)
        self._check(X, W)
        need_shape("W", W, (X.shape[1], *W.shape[1:]), "axis 0 has the channels, axis 1 of X")
        filters = W.shape[1] * self.group
        need_shape("B", B, (filters,), "one for each filter, group times axis 1 of W")
        return {"Y": Spec(X.dtype, (X.shape[0], filters, *self.geometry(X, W).output))}

    def geometry(self, X: Spec, W: Spec, B: Spec | None = None) -> Geometry:
        sizes, kernel = X.shape[2:], W.shape[2:]
        strides, dilations, spans, pads = self._resolved(kernel)
        extra = per_axis("output_padding", self.output_padding, len(sizes), 0)
        wanted = per_axis("output_shape", self.output_shape, len(sizes), 1)
        axes = []
        for axis, (size, stride, (before, after)) in enumerate(zip(sizes, strides, pads, strict=True)):
            full = (size - 1) * stride + spans[axis] + extra[axis]
            if self.output_shape or self.auto_pad.startswith("same"):
                count = wanted[axis] if self.output_shape else size * stride
                before, _ = self._halves(full - count)
            else:
                count = full - before - after
            if size == 0 or is_negative(count - 1):
                raise ShapeError(f"axis {axis + 2} of X is {size}, and of the output {count}, expected 1 or more each")
            axes.append((before, full - before - count, count))
        return Geometry(sizes, kernel, strides, dilations, *zip(*axes, strict=True))

    gradient = windows.transposed_convolution


@attributes
class _Pool(Windowed):
    kernel_shape: tuple[int, ...]
    ceil_mode: bool = False
    examples = (
        Example((2, 3, 9), kernel_shape=(3,), pads=(1, 2), strides=(2,)),
        Example((2, 3, 7, 8), kernel_shape=(3, 2), dilations=(1, 2)),
    )

    def geometry(self, X: Spec) -> Geometry:
        need_rank("X", X, 3)
        kernel = per_axis("kernel_shape", self.kernel_shape, X.ndim - 2, 1)
        _, _, spans, pads = self._resolved(kernel)
        if any(max(pair) >= span for pair, span in zip(pads, spans, strict=True)):
            raise ArgumentError(f"pads is {self.pads}, expected less than the span of a window, {show_shape(spans)}")
        return self._sliding(X.shape[2:], kernel, self.ceil_mode, may_be_short=True)


@op("MaxPool")
class MaxPool(traits.Differentiable, SlidingMaximum, _Pool):
    """The maximum of each window of X (batch, channels, *spatial). Padding never wins.

    Indices are places in the flattened X. With storage_order its spatial axes count in column-major order.
    """

    storage_order: bool = False
    opt_in = ("Indices",)

    def infer(self, X: Spec) -> Outputs:
        shape = X.shape[:2] + self.geometry(X).output
        return {"Y": Spec(NUMBER.shared(X=X), shape), "Indices": Spec("int64", shape)}

    gradient = windows.max_pool


@op("AveragePool")
class AveragePool(traits.Differentiable, SlidingMean, _Pool):
    """The mean of each window of X (batch, channels, *spatial). Padding counts as zeros with count_include_pad."""

    count_include_pad: bool = False

    def infer(self, X: Spec) -> Outputs:
        return {"Y": Spec(FLOAT.shared(X=X), X.shape[:2] + self.geometry(X).output)}

    gradient = windows.average_pool
