"""Which convolutions go by Winograd's method, and launching them."""

from collections.abc import Callable

import numpy as np

from nd._core.executor.buffers import Buffer
from nd.constants import Array
from nd.shapes.symint import maximum, minimum

from ..language import TARGET
from ..language.buffers import shape_for
from ..matmul.indirect import Lanes
from ..matmul.packing import Panels
from ..runtime.loader import compiled
from .epilogue import Finish
from .filters import Layout
from .launching import Extent, launch
from .sliding import Sliding, even_part, parts
from .winograd import MOST_TILES, PATCH, POINTS, TILE, WIDEST_PANEL, convolve_tiles, taps_to_points
from .winograd_rows import TRIPLE, convolve_rows

# With less, the transforms and the fourfold weights cost more than the method saves.
_FEWEST_CHANNELS = 16
_FEWEST_POSITIONS = 64  # in one image
_FEWEST_IN_ROWS = 64  # channels, where only one axis saves
_SHORTEST_ROW = 192
_MOST_DILATION = 12
_FAR_BYTES = 4 * 2**20


def choose_launch(sliding: Sliding) -> Callable[[Sliding, Buffer, Buffer, Buffer, Finish], None]:
    """Weights that are not constant would be transformed on every call, and float64 is chosen for the least error."""
    down, across, layout = sliding.down, sliding.across, sliding.layout
    is_dense = layout.groups == len(down.phases) == len(across.phases) == 1 and layout.lanes is not Lanes.CHANNELS
    if not (is_dense and across.stride == 1 and layout.dtype == np.float32 and sliding.filters.weights.is_constant):
        return Sliding.launch
    width = min(layout.channels, layout.filters)
    if down.taps == across.taps == 3 and down.stride == across.dilation == 1 and width >= _FEWEST_CHANNELS:
        has_whole_tiles = down.outputs >= TILE * down.dilation and across.outputs >= TILE
        return (
            _launch_tiles if has_whole_tiles and down.outputs * across.outputs >= _FEWEST_POSITIONS else Sliding.launch
        )
    has_enough_taps = across.taps == TRIPLE or across.taps > TRIPLE + 1
    if (
        down.taps == down.pool == 1
        and has_enough_taps
        and across.dilation <= _MOST_DILATION
        and width >= _FEWEST_IN_ROWS
    ):
        return _launch_rows if across.outputs >= _SHORTEST_ROW else Sliding.launch
    return Sliding.launch


def _launch_tiles(sliding: Sliding, x: Buffer, bias: Buffer, out: Buffer, finish: Finish) -> None:
    table, down, across, dtype = sliding.table, sliding.down, sliding.across, x.dtype
    layout = Layout.by_filters(dtype, 1, sliding.channels, sliding.columns)
    direct = Sliding(table, down, across, sliding.filters._replace(layout=layout))
    counts = parts(down.outputs, TILE * down.dilation) * down.dilation, parts(across.outputs, TILE)
    tiles = x.shape[0] * counts[0] * counts[1]
    # A small batch of tiles stays in the cache. Large weights come from memory for each, so theirs are larger.
    is_far = POINTS * layout.channels * layout.filters * dtype.itemsize > _FAR_BYTES
    rows = maximum(minimum(tiles, MOST_TILES if is_far else MOST_TILES // 2), 1)
    shapes = [
        shape_for(PATCH, PATCH * layout.channels, dtype),
        direct.unpooled(TILE, rows * TILE),
        shape_for(rows, POINTS * TARGET.padded(layout.channels, dtype), dtype),
        shape_for(rows, POINTS * WIDEST_PANEL, dtype),
    ]
    settings = [
        direct.describe((TILE, TILE), counts, skips_rows=True),
        direct.pack(),
        sliding.pack_once("tiles", _for_tiles),
    ]
    extents, scratch = [Extent(tiles), Extent(layout.panels)], [(dtype, shape) for shape in shapes]
    routine, work = compiled(convolve_tiles, dtype), direct.work(x.shape[0]) + finish.work
    launch(table, routine, [*settings, finish.record()], [x, bias, out], extents, work, scratch)


def _launch_rows(sliding: Sliding, x: Buffer, bias: Buffer, out: Buffer, finish: Finish) -> None:
    table, down, across, dtype = sliding.table, sliding.down, sliding.across, x.dtype
    layout = Layout.by_filters(dtype, 1, sliding.channels, sliding.columns, across.dilation)
    direct = Sliding(table, down, across, sliding.filters._replace(layout=layout))
    bands = even_part(parts(across.outputs, TILE * across.dilation), MOST_TILES // across.dilation, 1)
    tiles, triples = bands * across.dilation, parts(across.taps, TRIPLE)
    counts = down.outputs, parts(across.outputs, TILE * tiles)
    shapes = [
        shape_for(1, (TILE * tiles + TRIPLE * triples * across.dilation) * layout.channels, dtype),
        direct.unpooled(1, TILE * tiles),
        shape_for(tiles, PATCH * (triples * layout.channels + TARGET.lanes(dtype)), dtype),
        shape_for(tiles, PATCH * WIDEST_PANEL, dtype),
    ]
    record = direct.describe((1, TILE * tiles), counts, skips_rows=False)
    settings = [record, direct.pack(), direct.pack_once("rows", _for_rows), finish.record(), across.taps]
    extents = [Extent(x.shape[0] * counts[0] * counts[1]), Extent(layout.panels)]
    routine, work = compiled(convolve_rows, dtype), direct.work(x.shape[0]) + finish.work
    launch(table, routine, settings, [x, bias, out], extents, work, [(dtype, shape) for shape in shapes])


def _for_tiles(phases: list[Array]) -> Panels:
    (W,), along = phases[0], taps_to_points()
    return _at_points(np.kron(along, along), W.reshape(len(W), 1, TRIPLE * TRIPLE, -1))


def _for_rows(phases: list[Array]) -> Panels:
    W = phases[0][0, :, 0]
    filters, taps, channels = W.shape
    padded = np.pad(W, [(0, 0), (0, -taps % TRIPLE), (0, 0)])
    return _at_points(taps_to_points(), padded.reshape(filters, -1, TRIPLE, channels))


def _at_points(transform: Array, W: Array) -> Panels:
    """W [filters, parts, taps, channels] after a transform [points, taps], in panels with a group for each point."""
    with np.errstate(all="ignore"):
        at_points = np.tensordot(transform, W, (1, 2)).astype(W.dtype).reshape(len(transform), len(W), 1, 1, -1)
    return Layout.by_filters(W.dtype, len(transform), at_points.shape[-1], len(W)).pack([at_points])
