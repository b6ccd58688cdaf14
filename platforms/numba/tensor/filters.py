"""Which form of the indirect product suits a convolution's filters, and how they are laid out for it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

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
        return math.prod(self._panel_shape(taps, self.panel_filters)) * self.dtype.itemsize

    def pack(self, phases: Sequence[Array], is_kept: bool) -> Panels:
        """The panels of each phase in turn, from its weights [groups, filters, down, across, channels]."""
        sizes = [self.groups * self.panels * self.panel_bytes(w.shape[2:4]) for w in phases]
        packed = Panels.allocate(1, sum(sizes), is_kept)
        packed.memory.fill(0)
        for w, part in zip(phases, np.split(packed.memory, np.cumsum(sizes)), strict=False):
            panels = part.view(self.dtype).reshape(self.groups, self.panels, -1)
            grouped = w.reshape(self.groups, self.filters, *w.shape[2:])
            for panel, first in enumerate(range(0, self.filters if w.size else 0, self.panel_filters)):
                self._fill(panels[:, panel], grouped[:, first : first + self.panel_filters])
        return packed

    def _panel_shape(self, taps: tuple[int, int], filters: int) -> tuple[int, ...]:
        lanes, (lines, runs, run) = TARGET.lanes(self.dtype), self.window(taps)
        return {
            Lanes.FILTERS: (lines * runs, run, TARGET.padded(filters, self.dtype)),
            Lanes.DEPTH: (lines * runs, -(-run // lanes), filters, lanes),
            Lanes.CHANNELS: (-(-filters // lanes), lines * runs, lanes),
        }[self.lanes]

    def _fill(self, memory: Array, w: Array) -> None:
        """Lay out one panel of every group."""
        groups, filters, down, across, _ = w.shape
        shape, lanes = self._panel_shape((down, across), filters), TARGET.lanes(self.dtype)
        panel = memory[:, : math.prod(shape)].reshape(groups, *shape)
        if self.lanes is Lanes.FILTERS:
            panel.reshape(groups, *w.shape[2:], -1)[..., :filters] = np.moveaxis(w, 1, -1)
        elif self.lanes is Lanes.DEPTH:
            panel[...] = np.moveaxis(_in_vectors(w.reshape(groups, filters, shape[0], -1), lanes), 1, 3)
        else:
            panel[0] = _in_vectors(w.reshape(filters, -1).T, lanes).swapaxes(0, 1)


def _even_part(count: int) -> int:
    """The width of the fewest tiles that share so many vectors about equally."""
    return -(-count // -(-count // WIDEST))


def _in_vectors(array: Array, lanes: int) -> Array:
    """The array with its last axis padded with zeros and cut into vectors."""
    *outer, size = array.shape
    padded = np.zeros((*outer, size + -size % lanes), array.dtype)
    padded[..., :size] = array
    return padded.reshape(*outer, -1, lanes)
