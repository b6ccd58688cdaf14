"""Which convolutions go by Winograd's method, and launching them."""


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
from .sliding import Sliding, parts
from .winograd import MOST_TILES, PATCH, POINTS, TILE, WIDEST_PANEL, convolve_tiles, filters_at_points

# With less, the transforms and the fourfold weights cost more than the method saves.
_FEWEST_CHANNELS = 16
_FEWEST_POSITIONS = 64  # in one image
_FAR_BYTES = 4 * 2**20


def suits_winograd(sliding: Sliding) -> bool:
    """Weights that are not constant would be transformed on every call, and float64 is chosen for the least error."""
    down, across, layout = sliding.down, sliding.across, sliding.layout
    is_plain = all((len(axis.phases), axis.taps, axis.stride) == (1, 3, 1) for axis in (down, across))
    is_dense = layout.groups == 1 and layout.lanes is not Lanes.CHANNELS
    if not (is_plain and is_dense and across.dilation == 1 and layout.dtype == np.float32):
        return False
    if not sliding.filters.weights.is_constant or min(layout.channels, layout.filters) < _FEWEST_CHANNELS:
        return False
    has_whole_tiles = down.outputs >= TILE * down.dilation and across.outputs >= TILE
    return bool(has_whole_tiles and down.outputs * across.outputs >= _FEWEST_POSITIONS)


def launch_tiles(sliding: Sliding, x: Buffer, bias: Buffer, out: Buffer, finish: Finish) -> None:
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
        sliding.pack_once("at points", _at_points),
    ]
    extents, scratch = [Extent(tiles), Extent(layout.panels)], [(dtype, shape) for shape in shapes]
    routine, work = compiled(convolve_tiles, dtype), direct.work(x.shape[0]) + finish.work
    launch(table, routine, [*settings, finish.record()], [x, bias, out], extents, work, scratch)


def _at_points(phases: list[Array]) -> Panels:
    """The panels of the transformed weights, with a group for each point."""
    at_points = filters_at_points(phases[0][0])
    _, filters, channels = at_points.shape
    return Layout.by_filters(at_points.dtype, POINTS, channels, filters).pack([at_points[:, :, None, None]])
