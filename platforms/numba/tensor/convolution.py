"""Conv in one and two dimensions."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nd.call import Call
from nd.constants import Array, is_constant
from nd.kernels import kernel

from ..language import TARGET
from ..language.buffers import shape_for
from ..runtime import workspace
from ..runtime.loader import compiled
from .launching import WorkItem, declines_dtype
from .sliding import Axis, PackedFilters, Sliding, describe, sizes
from .winograd import FILTERS_AT_ONCE, PATCH, POINTS, TILE, convolve_tiles, filters_at_points

# With less, the transforms and the fourfold weights cost more than Winograd's method saves.
_FEWEST_CHANNELS = 16
_FEWEST_POSITIONS = 64  # in one image

_TILES_AT_ONCE = 48


def _declines(call: Call) -> str | None:
    (spec,) = call.outputs.values()
    return declines_dtype(call) or (f"it slides over one or two axes, not {spec.ndim - 2}" if spec.ndim > 4 else None)


@kernel("Conv", platform="numba", declines=_declines, prepared=True)
def prepare(call: Call) -> Sliding:
    op: Any = call.op
    at, (filters, channels, *_) = op.geometry(*call.inputs), sizes(call)[1]
    suits_tiles = (at.kernel, at.strides, at.dilations, op.group) == ((3, 3), (1, 1), (1, 1), 1)
    is_large = min(filters, channels) >= _FEWEST_CHANNELS and math.prod(at.output) >= _FEWEST_POSITIONS
    is_single = call.outputs["Y"].dtype == np.float32  # whoever asks for float64 wants the least error
    return (TiledConv if suits_tiles and is_large and is_single and min(at.output) >= TILE else Conv)(call)


class Conv(Sliding):
    def __init__(self, call: Call) -> None:
        super().__init__(call)
        op: Any = call.op
        (images, *_), (filters, channels, *_), _ = sizes(call)
        at = op.geometry(*call.inputs)
        axes = list(map(Axis, at.output, at.kernel, at.strides, at.dilations, at.before))
        self._taps = [_taps_that_meet_data(axis, size) for axis, size in zip(axes, at.input, strict=True)]
        used = [
            axis._replace(taps=taps.stop - taps.start, pad=axis.pad - taps.start * axis.dilation)
            for axis, taps in zip(axes, self._taps, strict=True)
        ]
        self._groups, self._key = op.group, f"Conv {op.group} {self._taps}"
        self.configure(
            images, used[0] if len(used) == 2 else Axis(1), used[-1], op.group, channels, filters // op.group
        )

    def work_items(self, count: int, *inputs: Any) -> tuple[Array, Sequence[WorkItem]]:
        X, W, B = inputs
        x = X.transpose(0, 2, 3, 1) if X.ndim == 4 else X.transpose(0, 2, 1)[:, None]
        rows, work_items = self.convolve(count, x, W, B)
        images, filters, *spatial = self.shape
        return rows.reshape(images, *spatial, filters).transpose((0, 3, 1, 2) if X.ndim == 4 else (0, 2, 1)), work_items

    def convolve(self, count: int, x: Array, W: Array, B: Array | None) -> tuple[Array, list[WorkItem]]:
        return self.slide(count, x, self.direct_filters(W), B)

    def direct_filters(self, W: Array) -> PackedFilters:
        return self.filters(W, self._key, lambda: self._matrices(W))

    def reads_in_place(self, *inputs: Any) -> bool:
        return all(each is None or is_constant(each) for each in inputs[1:])

    def _matrices(self, W: Array) -> Sequence[Array]:
        taps_first = np.moveaxis(W[:, :, *self._taps], 1, -1)
        return np.split(taps_first.reshape(len(W), np.prod(taps_first.shape[1:])).T, self._groups, axis=1)


class TiledConv(Conv):
    """By Winograd's method. Weights that are not constant would have to be transformed anew on every call."""

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        op: Any = call.op
        at, (images, channels, *_) = op.geometry(*call.inputs), sizes(call)[0]
        down, across = (
            Axis(-(-size // TILE), PATCH, TILE, 1, pad) for size, pad in zip(at.output, at.before, strict=True)
        )
        self._tiling, self._tiles = describe(down, across, channels=channels), images * down.outputs * across.outputs
        rows, width = max(min(self._tiles, _TILES_AT_ONCE), 1), TARGET.padded(channels, self.dtype)
        self._buffers = [
            shape_for(count, POINTS * each, self.dtype)
            for count, each in [(TILE, channels), (rows, width), (rows, FILTERS_AT_ONCE)]
        ]

    def convolve(self, count: int, x: Array, W: Array, B: Array | None) -> tuple[Array, list[WorkItem]]:
        if not is_constant(W):
            return super().convolve(count, x, W, B)
        at_points, direct = self.filters(W, "Conv at points", lambda: filters_at_points(W)), self.direct_filters(W)
        run, arrays = compiled(convolve_tiles, self.dtype).run, self.operands(x, B)
        return arrays[-1], [
            functools.partial(
                run,
                self._tiling,
                at_points[0],
                self._record,
                direct[0],
                (*arrays, *[workspace.empty(shape, self.dtype) for shape in self._buffers], at_points, direct),
                *part,
            )
            for part in self.parts(count, self._tiles)
        ]


def _taps_that_meet_data(axis: Axis, size: int) -> slice:
    """Leaves out those at either end that fall in the padding for every output, as on the short rows of a stream."""
    first = max(-((axis.stride * (axis.outputs - 1) - axis.pad) // axis.dilation), 0)
    last = min(-(-(size + axis.pad) // axis.dilation), axis.taps)
    return slice(first, last) if first < last else slice(0, 1)
