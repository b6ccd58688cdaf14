"""Conv in one and two dimensions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nd._core.executor.buffers import Buffer
from nd._core.executor.table import Table
from nd.call import Call
from nd.constants import Array
from nd.shapes.symint import maximum, minimum

from ..language import TARGET
from ..language.buffers import shape_for
from ..machine import lowers
from ..runtime.loader import compiled
from .launching import Extent, declines_dtype, launch, output_of
from .sliding import Axis, Sliding, describe
from .winograd import FILTERS_AT_ONCE, PATCH, POINTS, TILE, convolve_tiles, filters_at_points

# With less, the transforms and the fourfold weights cost more than Winograd's method saves.
_FEWEST_CHANNELS = 16
_FEWEST_POSITIONS = 64  # in one image

_TILES_AT_ONCE = 48


def _declines(call: Call) -> str | None:
    (spec,) = call.outputs.values()
    return declines_dtype(call) or (f"it slides over one or two axes, not {spec.ndim - 2}" if spec.ndim > 4 else None)


@lowers("Conv", _declines)
def _lower(table: Table, call: Call, X: Buffer, W: Buffer, B: Buffer | None) -> list[Buffer]:
    """The output has its channels innermost."""
    op: Any = call.op
    at, groups = op.geometry(*call.inputs), op.group
    axes = list(map(Axis, at.output, map(int, at.kernel), at.strides, at.dilations, at.before))
    taps = [_taps_that_meet_data(axis, size) for axis, size in zip(axes, at.input, strict=True)]
    used = [
        axis._replace(taps=each.stop - each.start, pad=axis.pad - each.start * axis.dilation)
        for axis, each in zip(axes, taps, strict=True)
    ]
    x = X.transpose((0, 2, 3, 1)) if X.ndim == 4 else X.transpose((0, 2, 1))[:, None]
    sliding = Sliding(table, x, used[0] if len(used) == 2 else Axis(1), used[-1], groups, W.shape[0] // groups)

    def matrices(weights: Array) -> Sequence[Array]:
        taps_first = np.moveaxis(weights[:, :, *taps], 1, -1)
        return np.split(taps_first.reshape(len(weights), np.prod(taps_first.shape[1:])).T, groups, axis=1)

    filters = sliding.pack(W, f"Conv {groups} {taps}", matrices)
    rows = _by_winograd(sliding, at, W, filters, B) if _suits_winograd(op, at, W) else sliding.launch(filters, B)
    images, channels, *spatial = output_of(call).shape
    return [table.reshape(rows, (images, *spatial, channels)).transpose((0, 3, 1, 2) if X.ndim == 4 else (0, 2, 1))]


def _suits_winograd(op: Any, at: Any, W: Buffer) -> bool:
    """Weights that are not constant would be transformed on every call, and float64 is chosen for the least error."""
    is_plain = (at.kernel, at.strides, at.dilations, op.group) == ((3, 3), (1, 1), (1, 1), 1)
    if not (W.is_constant and W.dtype == np.float32 and is_plain and min(W.shape[:2]) >= _FEWEST_CHANNELS):
        return False
    return math.prod(at.output) >= _FEWEST_POSITIONS and all(size >= TILE for size in at.output)


def _by_winograd(sliding: Sliding, at: Any, W: Buffer, filters: Any, B: Buffer | None) -> Buffer:
    table, dtype, (images, *_, channels) = sliding.table, sliding.dtype, sliding.x.shape
    down, across = (Axis(-(-size // TILE), PATCH, TILE, 1, pad) for size, pad in zip(at.output, at.before, strict=True))
    tiles = images * down.outputs * across.outputs
    rows = maximum(minimum(tiles, _TILES_AT_ONCE), 1)
    widths = [(TILE, channels), (rows, TARGET.padded(channels, dtype)), (rows, FILTERS_AT_ONCE)]
    at_points = sliding.pack(W, "Conv at points", filters_at_points)
    settings = [table.record(describe(down, across, channels=channels)), at_points, sliding.record, filters]
    operands, scratch = sliding.operands(B), [(dtype, shape_for(n, POINTS * width, dtype)) for n, width in widths]
    routine = compiled(convolve_tiles, dtype)
    launch(table, routine, settings, operands, [Extent(tiles), sliding.filters], sliding.work, scratch)
    return operands[-1]


def _taps_that_meet_data(axis: Axis, size: Any) -> slice:
    """Leaves out those at either end that fall in the padding for every output, as on the short rows of a stream."""
    first = int(maximum(-((axis.stride * (axis.outputs - 1) - axis.pad) // axis.dilation), 0))
    last = int(minimum(-(-(size + axis.pad) // axis.dilation), axis.taps))
    return slice(first, last) if first < last else slice(0, 1)
