"""Launching the convolution kernel: its phases, its blocks and its packed filters."""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from nd._core.executor.buffers import Buffer
from nd._core.executor.table import Table
from nd.constants import Array, derived
from nd.shapes.symint import maximum, minimum

from ..language import TARGET
from ..language.buffers import shape_for
from ..matmul.indirect import Lanes, multiply_windows
from ..matmul.packing import Panels
from ..runtime.loader import compiled
from .blocking import MOST_POSITIONS, Convolution, Phase
from .epilogue import Finish
from .filters import Layout
from .launching import Extent, launch
from .windows import convolve

_BLOCK_BYTES = 192 * 1024  # of input and output, which stay in the second-level cache beside a panel
_VAST_BYTES = 2**20  # of one position, from which a padded block of many would mostly hold what the strides skip
_WHOLE_TILES = 24  # positions that every height of tile divides
_FEWEST_POSITIONS = 96  # in a block, so that it pays for reading the weights
_SEGMENT_BYTES = 3072  # a block's rows are no shorter, so that the CPU sees them coming
_SPARSE_SPAN = 8  # rows that a dilated window skips; with more, a block is one row and only its taps are padded


class Taps(NamedTuple):
    """Those of one phase along an axis."""

    weights: range
    """Where they are in the kernel."""
    skip: int = 0
    """From the start of a position's window to the first of them."""


class Axis(NamedTuple):
    outputs: Any
    phases: tuple[Taps, ...] = (Taps(range(1)),)
    stride: int = 1
    dilation: int = 1
    pad: Any = 0
    pool: int = 1

    @property
    def positions(self) -> Any:
        return (self.outputs + len(self.phases) - 1) // len(self.phases)

    @property
    def taps(self) -> int:
        """The most that a phase has."""
        return max(len(phase.weights) for phase in self.phases)

    @property
    def span(self) -> int:
        """Of a position's window, which has those of all its phases."""
        return max(1, *(phase.skip + (len(phase.weights) - 1) * self.dilation + 1 for phase in self.phases))

    def reach(self, positions: Any) -> Any:
        """The extent of the input that so many positions read."""
        return (positions - 1) * self.stride + self.span


class Filters(NamedTuple):
    weights: Buffer
    shape: tuple[int, ...]
    axes: tuple[int, ...]
    """Under that shape, and with the axes in this order, the weights are [groups, filters, down, across, channels]."""
    layout: Layout


class Sliding:
    """One convolution, of arrays [N, H, W, C] whose channels are contiguous."""

    def __init__(self, table: Table, down: Axis, across: Axis, filters: Filters) -> None:
        self.table, self.down, self.across, self.filters = table, down, across, filters
        self.layout = layout = filters.layout
        self.channels, self.columns = layout.groups * layout.channels, layout.groups * layout.filters
        self._phases = list(itertools.product(down.phases, across.phases))
        self._taps = tuple((first.weights, second.weights) for first, second in self._phases)

    def launch(self, x: Buffer, bias: Buffer, out: Buffer, finish: Finish) -> None:
        down, across, dtype = self.down, self.across, x.dtype
        is_sparse = len(down.phases) == 1 and down.dilation > 1 and down.span - down.taps >= _SPARSE_SPAN
        height, width = self._block(is_sparse)
        counts = parts(down.positions, height), parts(across.positions, width)
        padded = shape_for(down.taps if is_sparse else down.reach(height), across.reach(width) * self.channels, dtype)
        settings = [self.describe((height, width), counts, is_sparse), self.pack(), finish.record()]
        extents = [Extent(x.shape[0] * math.prod(counts)), Extent(self.layout.groups * self.layout.panels)]
        scratch, work = [(dtype, padded), (dtype, self.unpooled(height, width))], self.work(x.shape[0]) + finish.work
        launch(self.table, compiled(convolve, dtype), settings, [x, bias, out], extents, work, scratch)

    @property
    def is_pooled(self) -> bool:
        return self.down.pool * self.across.pool > 1

    def unpooled(self, height: Any, width: Any) -> tuple[Any, Any]:
        """The shape of the scratch array in which so many outputs wait for the pool."""
        return shape_for(height, width * self.columns, self.layout.dtype) if self.is_pooled else (0, 0)

    def work(self, images: Any) -> Any:
        """In multiply-adds, with those of idle lanes."""
        layout, taps = self.layout, (self.down.taps, self.across.taps)
        each = layout.packed_bytes(taps) // layout.dtype.itemsize
        slowness = 3 if layout.lanes is Lanes.CHANNELS else 2 if layout.filters == 1 else 1  # these wait for loads
        outputs = images * self.down.outputs * self.across.outputs
        return outputs * (each * slowness + 8 * TARGET.padded(self.columns, layout.dtype))

    def _block(self, is_one_row: bool) -> tuple[Any, Any]:
        """The height and the width of a block, in positions."""
        down, across, itemsize = self.down, self.across, self.layout.dtype.itemsize
        each = (self.channels * down.stride * across.stride + self.columns * len(self._phases)) * itemsize
        if each > _VAST_BYTES:
            return down.pool, across.pool
        most = min(max(_BLOCK_BYTES // each, _FEWEST_POSITIONS), MOST_POSITIONS) // _WHOLE_TILES * _WHOLE_TILES
        # Blocks share the rows between them, so where windows are tall, a block is too.
        segment = min(max(_SEGMENT_BYTES // max(self.channels * itemsize, 1), _WHOLE_TILES), most // 4)
        widest = most if is_one_row or down.taps == 1 else maximum(most // down.positions, segment)
        width = even_part(across.positions, minimum(widest, most // down.pool), 8)
        tallest = maximum(most // (width * down.pool), 1) * down.pool
        return 1 if is_one_row else even_part(down.positions, tallest, down.pool), width

    def describe(self, sizes: tuple[Any, Any], counts: tuple[Any, Any], skips_rows: bool) -> Any:
        """The `windows.Convolution` for so many blocks each way. A block of one row may skip rows of x."""
        layout = self.layout
        fields: dict[str, Any] = {}
        for name, axis, size, count in zip(("down", "across"), (self.down, self.across), sizes, counts, strict=True):
            own = dict(outputs=axis.outputs, stride=axis.stride, dilation=axis.dilation, pad=axis.pad, span=axis.span)
            own |= dict(phases=len(axis.phases), block=size, blocks=count, pool=axis.pool)
            fields |= {f"{field}_{name}": value for field, value in own.items()}
        if skips_rows:
            fields |= dict(dilation_down=1, span_down=self.down.taps)
        words = Convolution.words(
            routine=compiled(multiply_windows, layout.dtype, lanes=layout.lanes).address,
            phases=self.table.record(self._phase_words()),
            channels=layout.channels,
            filters=layout.filters,
            panel_filters=layout.panel_filters,
            panels=layout.panels,
            pitch=self.channels * layout.dtype.itemsize,
            out_pitch=self.columns * layout.dtype.itemsize,
            is_pooled=self.is_pooled,
            row_step=self.down.dilation if skips_rows else 1,
            **fields,
        )
        return self.table.record(words)

    def _phase_words(self) -> list[int]:
        words, offset, layout = [], 0, self.layout
        for number, (down, across) in enumerate(self._phases):
            taps = len(down.weights), len(across.weights)
            (row, column), (lines, runs, run) = divmod(number, len(self.across.phases)), layout.window(taps)
            place = dict(row=row, column=column, skip_down=down.skip, skip_across=across.skip)
            size = layout.panel_bytes(taps)
            words += Phase.words(**place, lines=lines, runs=runs, run=run, weights=offset, panel_bytes=size)
            offset += layout.packed_bytes(taps)
        return words

    def pack(self) -> Any:
        """The word for the address of the panels."""
        weights, shape, axes, layout = self.filters
        if weights.is_constant:
            return self.pack_once(layout, layout.pack)
        phases = _split(self.table.reshape(weights, shape).transpose(axes), self._taps)
        return self.table.address(layout.pack_each_run(self.table, phases))

    def pack_once(self, key: Hashable, pack: Callable[[list[Array]], Panels]) -> Any:
        """The word for the address of what `pack` makes of each phase's constant weights."""
        (weights, shape, axes, _), taps = self.filters, self._taps

        def derive(W: Array) -> tuple[int, object]:
            panels = derived(
                [W], (key, shape, axes, taps), lambda: pack(_split(W.reshape(shape).transpose(axes), taps))
            )
            return panels.address, panels

        return self.table.derive(derive, weights)


def _split(weights: Any, taps: Sequence[tuple[range, range]]) -> list[Any]:
    """The weights of each phase."""
    return [weights[:, :, *map(_as_slice, each)] for each in taps]


def _as_slice(taps: range) -> slice:
    return slice(taps.start, taps.stop if taps.stop >= 0 else None, taps.step) if taps else slice(0)


def parts(count: Any, size: Any) -> Any:
    return (count + size - 1) // size


def even_part(count: Any, most: Any, multiple: int) -> Any:
    """The size of the fewest parts, of at most `most`, that share the count about equally."""
    return maximum(minimum(parts(parts(count, maximum(parts(count, most), 1)), multiple) * multiple, count), 1)
