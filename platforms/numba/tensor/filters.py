"""Which form of the indirect product suits a convolution's filters, and how they are laid out for it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nd._core.executor.buffers import Buffer
from nd._core.executor.table import Table
from nd.constants import Array

from ..language import TARGET
from ..matmul.indirect import WIDEST, Lanes
from ..matmul.packing import Panels

_FOLDING_COST = 4  # of adding up a vector's lanes, in multiply-adds
_LONE_COST = 1.25  # of a multiply-add whose load no other filter shares


class Layout(NamedTuple):
    """Filters in panels. The counts of channels, filters and panels are those of one group."""

    lanes: Lanes
    dtype: np.dtype[Any]
    groups: int
    channels: int
    filters: int
    panel_filters: int
    joins_taps: bool
    """Whether each tap of a line ends in memory where the next begins, so that they are one run."""

    @staticmethod
    def choose(
        dtype: np.dtype[Any], groups: int, channels: int, filters: int, taps: tuple[int, int], dilation_across: int
    ) -> "Layout":
        """The form that takes the fewest multiply-adds of vectors."""
        if groups > 1 and channels == filters == 1:
            return Layout(Lanes.CHANNELS, dtype, 1, groups, groups, groups, False)
        lanes, layout = TARGET.lanes(dtype), Layout.by_filters(dtype, groups, channels, filters, dilation_across)
        vectors = -(-filters // lanes)
        lines, runs, run = layout.window(taps)
        by_depth = filters * (lines * runs * -(-run // lanes) * (_LONE_COST if filters == 1 else 1) + _FOLDING_COST)
        if by_depth < vectors * lines * runs * run * (_LONE_COST if vectors == 1 else 1) and filters < 2 * lanes:
            return layout._replace(lanes=Lanes.DEPTH, panel_filters=_even_part(filters))
        return layout

    @staticmethod
    def by_filters(
        dtype: np.dtype[Any], groups: int, channels: int, filters: int, dilation_across: int = 1
    ) -> "Layout":
        lanes = TARGET.lanes(dtype)
        panel_filters = _even_part(-(-filters // lanes)) * lanes
        return Layout(Lanes.FILTERS, dtype, groups, channels, filters, panel_filters, groups == dilation_across == 1)

    @property
    def panels(self) -> int:
        return -(-self.filters // self.panel_filters)

    def window(self, taps: tuple[int, int]) -> tuple[int, int, int]:
        """The lines of a window, the runs in a line, and the elements in a run."""
        down, across = taps
        if self.lanes is Lanes.CHANNELS:
            return down, across, 1
        return (down, 1, across * self.channels) if self.joins_taps else (down, across, self.channels)

    def panel_bytes(self, taps: tuple[int, int]) -> int:
        lines, runs, run = self.window(taps)
        if self.lanes is Lanes.DEPTH:
            return lines * runs * TARGET.padded(run, self.dtype) * self.panel_filters * self.dtype.itemsize
        return lines * runs * run * TARGET.padded(self.panel_filters, self.dtype) * self.dtype.itemsize

    def packed_bytes(self, taps: tuple[int, int]) -> int:
        return self.groups * self.panels * self.panel_bytes(taps)

    def pack(self, phases: Sequence[Array]) -> Panels:
        """The panels of each phase in turn, from its constant weights [groups, filters, down, across, channels]."""
        packed = Panels.allocate(1, sum(self.packed_bytes(w.shape[2:4]) for w in phases))
        packed.memory.fill(0)
        for source, offset, strides in self._copies(phases, np.reshape):
            np.ndarray(source.shape, self.dtype, packed.memory, offset, strides)[...] = source
        return packed

    def pack_each_run(self, table: Table, phases: Sequence[Buffer]) -> Buffer:
        """As `pack`, for weights that may change."""
        size = sum(self.packed_bytes(w.shape[2:4]) for w in phases)
        packed = table.allocate(self.dtype, (size // self.dtype.itemsize,))
        if self.lanes is Lanes.DEPTH:  # the other forms never store what their padding gives
            table.fill(packed, 0)
        for source, offset, strides in self._copies(phases, table.reshape):
            table.copy(source, packed.strided(source.shape, strides, offset))
        return packed

    def _copies(self, phases: Sequence[Any], reshape: Any) -> Iterator[tuple[Any, int, tuple[int, ...]]]:
        """Parts of the weights, each with the offset and the strides of its place in the panels."""
        start, item, lanes = 0, self.dtype.itemsize, TARGET.lanes(self.dtype)
        for w in phases:
            *_, down, across, channels = w.shape
            # The vectors of a depthwise convolution lie as panels of their own would.
            is_depthwise, (lines, runs, run) = self.lanes is Lanes.CHANNELS, self.window((down, across))
            width = lanes if is_depthwise else self.panel_filters
            panel = down * across * TARGET.vector_bytes if is_depthwise else self.panel_bytes((down, across))
            grouped = reshape(w, (self.groups, self.filters, down, across, channels))
            for first, count, filters in _whole_and_rest(self.filters if w.size else 0, width):
                part, outer = grouped[:, first : first + count * filters], (self.panels * panel, panel)
                offset, leading = start + first // width * panel, (self.groups, count, filters)
                if self.lanes is not Lanes.DEPTH:
                    row = TARGET.padded(filters, self.dtype) * item
                    strides = (*outer, item, across * channels * row, channels * row, row)
                    yield reshape(part, (*leading, down, across, channels)), offset, strides
                    continue
                in_runs, step = reshape(part, (*leading, lines * runs, run)), filters * TARGET.vector_bytes
                strides = (*outer, TARGET.vector_bytes, -(-run // lanes) * step, step, item)
                for at, vectors, length in _whole_and_rest(run, lanes):
                    piece = reshape(in_runs[..., at : at + vectors * length], (*in_runs.shape[:4], vectors, length))
                    yield piece, offset + at // lanes * step, strides
            start += self.packed_bytes((down, across))


def _whole_and_rest(count: int, size: int) -> list[tuple[int, int, int]]:
    """So many items as whole parts and a shorter one: where each kind starts, how many there are, and their size."""
    whole, rest = divmod(count, size)
    return [kind for kind in [(0, whole, size), (whole * size, 1, rest)] if kind[1] * kind[2]]


def _even_part(count: int) -> int:
    """The width of the fewest tiles that share so many vectors about equally."""
    return -(-count // -(-count // WIDEST))
