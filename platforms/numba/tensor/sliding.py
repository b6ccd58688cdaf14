"""Preparing the convolution kernel, which also serves matrix products: those are convolutions with one tap."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nd.call import Call
from nd.constants import Array, derived, is_constant

from .. import pool
from ..buffers import shape_for
from ..language import CACHE_LINE, TARGET, address_of, compiled
from ..packing import Panels, pack_beside
from ..product import FEW_ROWS, Form, product_routine
from .launching import Launcher, Piece, spans
from .windows import Convolution, Filters, convolve

_LINES = 48  # windows gathered at a time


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
        self._windows = shape_for(max(min(self._positions, _LINES), 1), depth, self.dtype)
        self._no_bias = np.zeros(self._columns, self.dtype)
        self._kernel = compiled(convolve, self.dtype).run
        self._record = Convolution.pack(
            groups=groups,
            channels=channels,
            filters=filters,
            is_depthwise=self._is_depthwise,
            **dict(zip(["out_height", "taps_down", "stride_down", "dilation_down", "pad_top"], down, strict=True)),
            **dict(
                zip(["out_width", "taps_across", "stride_across", "dilation_across", "pad_left"], across, strict=True)
            ),
        )

    def slide(
        self, count: int, x: Array, filters: tuple[bytes, object], bias: Array | None
    ) -> tuple[Array, list[Piece]]:
        """The rows of output for x [N, H, W, C], and the pieces that fill them."""
        out = np.empty((self._positions, self._columns), self.dtype)
        bias = self._no_bias if bias is None else np.ascontiguousarray(bias)
        by_filters = (
            self._filters > self._positions and not self._is_depthwise
        )  # then each thread reads its own weights
        rows = spans(self._positions, 1 if by_filters else count)
        columns = spans(self._filters, count if by_filters else 1, CACHE_LINE // 4)
        return out, [
            functools.partial(
                self._kernel,
                self._record,
                filters[0],
                (x, bias, out, pool.empty(self._windows, self.dtype), filters),
                *r,
                *c,
            )
            for r in rows
            for c in columns
        ]

    def filters(self, source: Array, key: str, matrices: Callable[[], Sequence[Array]]) -> tuple[bytes, object]:
        """`windows.Filters` and the memory behind it, from a matrix [depth, filters] for each group."""
        return derived([source], key, lambda: self._lay_out(matrices(), is_constant(source)))

    def _lay_out(self, matrices: Sequence[Array], is_kept: bool) -> tuple[bytes, object]:
        first = matrices[0]
        if self._is_depthwise:
            taps = np.hstack(matrices)
            panels = Panels.holding(np.pad(taps, ((0, 0), (0, TARGET.lanes(self.dtype)))))
            return Filters.pack(start=panels.address, stride=panels.stride), panels
        if not is_kept and self._positions <= FEW_ROWS and len(matrices) == 1 and first.strides[1] == first.itemsize:
            routine = product_routine(Form.ROWS, self.dtype)
            lying = dict(start=address_of(first), stride=first.strides[0], vector_pitch=TARGET.vector_bytes)
            return Filters.pack(routine=routine, **lying), first
        panels = pack_beside(matrices, self.dtype, is_kept)
        placed = dict(start=panels.address, stride=panels.stride, vector_pitch=panels.stride)
        routine = product_routine(Form.PACKED, self.dtype)
        return Filters.pack(routine=routine, group_stride=panels.memory.size // len(matrices), **placed), panels


def sizes(call: Call) -> list[Any]:
    return [spec and spec.sizes for spec in call.inputs]
