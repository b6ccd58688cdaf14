"""Launching the convolution kernel, which also serves matrix products: those are convolutions with one tap."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nd._core.executor.buffers import Buffer
from nd._core.executor.table import Table
from nd.constants import Array, derived, is_constant
from nd.shapes.symint import maximum, minimum

from ..language import CACHE_LINE, TARGET, address_of
from ..language.buffers import shape_for
from ..matmul.kernel import FEW_ROWS, Form, product_routine
from ..matmul.packing import Panels, pack_beside
from ..runtime.loader import compiled
from ..runtime.tasks import as_word
from .launching import Extent, launch
from .windows import Convolution, Filters, convolve

_WINDOWS_AT_ONCE = 48  # windows gathered at a time


class Axis(NamedTuple):
    outputs: Any
    taps: Any = 1
    stride: int = 1
    dilation: int = 1
    pad: Any = 0


class Sliding:
    """One convolution of x [N, H, W, C]. The kernel writes a row of all the filters' results for each position."""

    def __init__(self, table: Table, x: Buffer, down: Axis, across: Axis, groups: int, filters: Any) -> None:
        """`filters` are those of one group."""
        self.table, self.x, self.dtype, channels = table, x, x.dtype, x.shape[3] // groups
        self.is_depthwise = bool(groups > 1 and channels == filters == 1)
        if self.is_depthwise:
            groups, channels, filters = 1, groups, groups
        self.positions, self.columns = x.shape[0] * down.outputs * across.outputs, groups * filters
        self.depth = down.taps * across.taps * channels
        self.work = self.positions * self.depth * (TARGET.lanes(x.dtype) if self.is_depthwise else self.columns)
        # Threads that divide the filters each read their own weights. The depthwise loop cannot be divided so.
        self.filters = Extent(0 if self.is_depthwise else filters, CACHE_LINE // 4)
        fields = dict(groups=groups, channels=channels, filters=filters, is_depthwise=self.is_depthwise)
        self.record = table.record(describe(down, across, **fields))

    def pack(self, weights: Buffer, key: str, matrices: Callable[[Array], Sequence[Array]]) -> Any:
        """The word for `windows.Filters`. `matrices` gives a matrix [depth, filters] for each group."""
        dtype, is_depthwise = self.dtype, self.is_depthwise
        reads_in_place = not weights.is_constant and self.positions <= FEW_ROWS

        def pack(W: Array) -> tuple[int, object]:
            is_kept = is_constant(W)
            packed = derived([W], key, lambda: _lay_out(matrices(W), dtype, is_depthwise, is_kept, reads_in_place))
            return as_word(packed[0]), packed

        return self.table.derive(pack, weights)

    def operands(self, bias: Buffer | None) -> list[Buffer]:
        """Those of `windows.ConvOperands` that threads share, with a new output last."""
        table = self.table
        bias = bias or table.constant(np.zeros(self.columns if type(self.columns) is int else (), self.dtype))
        return [
            self.x,
            table.dense(bias.broadcast_to((self.columns,))),
            table.allocate(self.dtype, (self.positions, self.columns)),
        ]

    def launch(self, filters: Any, bias: Buffer | None) -> Buffer:
        """The rows of output."""
        windows = shape_for(maximum(minimum(self.positions, _WINDOWS_AT_ONCE), 1), self.depth, self.dtype)
        operands, extents = self.operands(bias), [Extent(self.positions), self.filters]
        routine = compiled(convolve, self.dtype)
        launch(self.table, routine, [self.record, filters], operands, extents, self.work, [(self.dtype, windows)])
        return operands[-1]


def _lay_out(
    matrices: Sequence[Array], dtype: np.dtype[Any], is_depthwise: bool, is_kept: bool, reads_in_place: bool
) -> tuple[bytes, object]:
    """`windows.Filters`, and the memory behind it."""
    first = matrices[0]
    if is_depthwise:
        panels = Panels.holding(np.pad(np.hstack(matrices), ((0, 0), (0, TARGET.lanes(dtype)))))
        return Filters.pack(start=panels.address, stride=panels.stride), panels
    if reads_in_place and not is_kept and len(matrices) == 1 and first.strides[1] == first.itemsize:
        unpacked = dict(start=address_of(first), stride=first.strides[0], vector_pitch=TARGET.vector_bytes)
        return Filters.pack(routine=product_routine(Form.ROWS, dtype), **unpacked), first
    panels = pack_beside(matrices, dtype, is_kept).panels
    placed = dict(start=panels.address, stride=panels.stride, vector_pitch=panels.stride)
    routine = product_routine(Form.PACKED, dtype)
    return Filters.pack(routine=routine, group_stride=panels.memory.size // len(matrices), **placed), panels


def describe(down: Axis, across: Axis, **more: Any) -> list[Any]:
    """The words of a `windows.Convolution`."""
    return Convolution.words(
        **dict(zip(["out_height", "taps_down", "stride_down", "dilation_down", "pad_top"], down, strict=True)),
        **dict(zip(["out_width", "taps_across", "stride_across", "dilation_across", "pad_left"], across, strict=True)),
        **more,
    )
