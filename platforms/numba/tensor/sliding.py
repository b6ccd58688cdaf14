"""Preparing the convolution kernel, which also serves matrix products: those are convolutions with one tap."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nd.call import Call
from nd.constants import Array, derived, is_constant

from ..language import CACHE_LINE, TARGET, address_of
from ..language.buffers import shape_for
from ..matmul.kernel import FEW_ROWS, Form, product_routine
from ..matmul.packing import Panels, pack_beside
from ..runtime import workspace
from ..runtime.loader import compiled
from .launching import Launcher, WorkItem, split_range
from .windows import Convolution, Filters, convolve

_WINDOWS_AT_ONCE = 48  # windows gathered at a time

PackedFilters: TypeAlias = tuple[bytes, object]
"""`windows.Filters`, and the memory behind it."""


class Axis(NamedTuple):
    outputs: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    pad: int = 0


class Sliding(Launcher):
    """The kernel writes a row of channels for each position. So its output is a view with the channels innermost."""

    def configure(self, images: int, down: Axis, across: Axis, groups: int, channels: int, filters: int) -> None:
        """`channels` and `filters` are those of one group."""
        self._is_depthwise = groups > 1 and channels == filters == 1
        if self._is_depthwise:
            groups, channels, filters = 1, groups, groups
        self._positions, self._filters, self._columns = (
            images * down.outputs * across.outputs,
            filters,
            groups * filters,
        )
        depth = down.taps * across.taps * channels
        self.work = self._positions * depth * (TARGET.lanes(self.dtype) if self._is_depthwise else self._columns)
        self._windows = shape_for(max(min(self._positions, _WINDOWS_AT_ONCE), 1), depth, self.dtype)
        self._no_bias = np.zeros(self._columns, self.dtype)
        self._kernel = compiled(convolve, self.dtype).run
        self._record = describe(
            down, across, groups=groups, channels=channels, filters=filters, is_depthwise=self._is_depthwise
        )

    def slide(self, count: int, x: Array, filters: PackedFilters, bias: Array | None) -> tuple[Array, list[WorkItem]]:
        """The rows of output for x [N, H, W, C], and the pieces that fill them."""
        arrays = self.operands(x, bias)
        return arrays[-1], [
            functools.partial(
                self._kernel,
                self._record,
                filters[0],
                (*arrays, workspace.empty(self._windows, self.dtype), filters),
                *part,
            )
            for part in self.parts(count, self._positions)
        ]

    def operands(self, x: Array, bias: Array | None) -> tuple[Array, Array, Array]:
        """Those of `windows.Operands` that all pieces share, with a new output."""
        out = np.empty((self._positions, self._columns), self.dtype)
        return x, self._no_bias if bias is None else np.ascontiguousarray(bias), out

    def parts(self, count: int, positions: int) -> list[tuple[int, int, int, int]]:
        """The ranges of positions and of filters for about `count` pieces."""
        if count == 1:
            return [(0, positions, 0, self._filters)]
        if self._filters > positions and not self._is_depthwise:  # then each thread reads its own weights
            return [(0, positions, *span) for span in split_range(self._filters, count, CACHE_LINE // 4)]
        return [(*span, 0, self._filters) for span in split_range(positions, count)]

    def filters(self, source: Array, key: str, matrices: Callable[[], Sequence[Array]]) -> PackedFilters:
        """From a matrix [depth, filters] for each group."""
        return derived([source], key, lambda: self._lay_out(matrices(), is_constant(source)))

    def _lay_out(self, matrices: Sequence[Array], is_kept: bool) -> PackedFilters:
        first = matrices[0]
        if self._is_depthwise:
            taps = np.hstack(matrices)
            panels = Panels.holding(np.pad(taps, ((0, 0), (0, TARGET.lanes(self.dtype)))))
            return Filters.pack(start=panels.address, stride=panels.stride), panels
        if not is_kept and self._positions <= FEW_ROWS and len(matrices) == 1 and first.strides[1] == first.itemsize:
            routine = product_routine(Form.ROWS, self.dtype)
            unpacked = dict(start=address_of(first), stride=first.strides[0], vector_pitch=TARGET.vector_bytes)
            return Filters.pack(routine=routine, **unpacked), first
        panels = pack_beside(matrices, self.dtype, is_kept).panels
        placed = dict(start=panels.address, stride=panels.stride, vector_pitch=panels.stride)
        routine = product_routine(Form.PACKED, self.dtype)
        return Filters.pack(routine=routine, group_stride=panels.memory.size // len(matrices), **placed), panels


def describe(down: Axis, across: Axis, **more: int) -> bytes:
    """A `windows.Convolution`."""
    return Convolution.pack(
        **dict(zip(["out_height", "taps_down", "stride_down", "dilation_down", "pad_top"], down, strict=True)),
        **dict(zip(["out_width", "taps_across", "stride_across", "dilation_across", "pad_left"], across, strict=True)),
        **more,
    )


def sizes(call: Call) -> list[Any]:
    return [spec and spec.sizes for spec in call.inputs]
