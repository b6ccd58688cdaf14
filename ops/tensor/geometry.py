"""Where the windows of a convolution or a pool lie."""

from collections.abc import Sequence
from typing import Any, Literal

import attrs

from nd._core.declaration import Op, attributes
from nd.errors import ArgumentError, ShapeError
from nd.shapes import Size

from .rules import Sizes, is_negative


@attrs.frozen
class Geometry:
    """The sizes, strides, dilations and padding of a convolution or a pool, with an entry for each spatial axis.

    The entries are ints in a call whose shapes are concrete.

    Tap k of output o reads the input at `o * stride + k * dilation - before`, and padding outside it. With ceil_mode
    that can pass `after`. In a transposed convolution, tap k of input o adds to the output at that place.
    """

    input: tuple[Any, ...]
    kernel: tuple[Any, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: tuple[Any, ...]
    after: tuple[Any, ...]
    output: tuple[Any, ...]


@attributes
class Windowed(Op):
    """An op on X of shape (batch, channels, *spatial). pads has the amounts before each axis, then those after."""

    auto_pad: Literal["notset", "same_upper", "same_lower", "valid"] = "notset"
    dilations: tuple[int, ...] | None = None
    pads: tuple[int, ...] | None = None
    strides: tuple[int, ...] | None = None

    def _sliding(self, sizes: Sizes, kernel: Sizes, ceil_mode: bool = False, may_be_short: bool = False) -> Geometry:
        strides, dilations, spans, pads = self._resolved(kernel)
        axes = []
        for axis, (size, stride, span, (before, after)) in enumerate(zip(sizes, strides, spans, pads, strict=True)):
            if self.auto_pad.startswith("same"):
                count = (size + stride - 1) // stride
                before, after = self._halves((count - 1) * stride + span - size)
            else:
                # With ceil_mode the last window may overhang, but it does not start in the padding.
                reach = min(after - span + stride - 1, -1) if ceil_mode else after - span
                count = (size + before + reach) // stride + 1
            is_short = is_negative(count - 1)
            if is_short and may_be_short and size != 0:  # onnxruntime rounds toward zero, which leaves 1 window or 0
                count = 1 - -(size + before + reach) // stride
                is_short = is_negative(count)
            if is_short:
                raise ShapeError(
                    f"axis {axis + 2} of X is {size}, padded to {size + before + after}, "
                    f"expected room for a window that spans {span}"
                )
            axes.append((before, after, count))
        return Geometry(sizes, kernel, strides, dilations, *zip(*axes, strict=True))

    def _resolved(self, kernel: Sizes) -> tuple[tuple[int, ...], tuple[int, ...], list[Any], list[tuple[Any, Any]]]:
        """The strides, the dilations, the span of a window, and the explicit pads."""
        rank = len(kernel)
        if any(is_negative(size - 1) for size in kernel):
            raise ShapeError(f"the kernel has shape {kernel}, expected sizes of 1 or more")
        strides, dilations = per_axis("strides", self.strides, rank, 1), per_axis("dilations", self.dilations, rank, 1)
        pads = per_axis("pads", self.pads, 2 * rank, 0)
        if any(pads) and self.auto_pad != "notset":
            raise ArgumentError(f"pads is {pads}, expected none with auto_pad={self.auto_pad!r}")
        spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
        return strides, dilations, spans, list(zip(pads[:rank], pads[rank:], strict=True))

    def _halves(self, total: Size) -> tuple[Size, Size]:
        total = 0 if is_negative(total) else total
        less, more = total // 2, total - total // 2
        return (less, more) if self.auto_pad == "same_upper" else (more, less)


def per_axis(name: str, values: Sequence[int] | None, count: int, least: int) -> tuple[int, ...]:
    """An attribute with `count` entries, which are by default the least allowed."""
    if values is None:
        return (least,) * count
    if len(values) != count or not all(least <= value < 2**31 for value in values):
        raise ArgumentError(f"{name} is {values}, expected {count} numbers from {least} to 2**31 - 1, to suit X's rank")
    return tuple(values)
