"""Between a PackedSequence and the padded, time-major batch that the ops take."""

import functools

import numpy as np
from torch.nn.utils.rnn import PackedSequence

from nd import ShapeError

from .tensors import Array, as_numpy


class Packing:
    """The order of a PackedSequence's rows, without its data."""

    def __init__(self, packed: PackedSequence) -> None:
        self.count = packed.data.shape[0]
        _, self.batch_sizes, self.sorted_indices, self.unsorted_indices = packed

    @functools.cached_property
    def padding(self) -> "Padding":
        return Padding(self)


class Padding:
    """Where each packed row belongs in the padded batch, whose rows are in the caller's order."""

    def __init__(self, packed: Packing) -> None:
        sizes = as_numpy(packed.batch_sizes)
        if not len(sizes) or sizes.sum() != packed.count or (sizes[1:] > sizes[:-1]).any() or sizes[-1] < 1:
            raise ShapeError(f"input.batch_sizes must be positive, never rise, and add up to {packed.count}")
        self.shape = (len(sizes), int(sizes[0]))
        ranks = np.arange(self.shape[1])
        order = ranks if packed.sorted_indices is None else as_numpy(packed.sorted_indices)
        if not np.array_equal(np.sort(order), ranks):
            raise ShapeError(f"input.sorted_indices must name each of the {len(ranks)} rows once")
        times, ranked = (ranks < sizes[:, None]).nonzero()
        rows = order[ranked]
        self.places, self.lengths = times * self.shape[1] + rows, np.bincount(rows)

    def pad(self, data: Array) -> Array:
        """The padding is left as it comes, since no op reads it."""
        padded = np.empty((self.shape[0] * self.shape[1], data.shape[1]), data.dtype)
        padded[self.places] = data
        return padded.reshape(*self.shape, -1)

    def pack(self, padded: Array) -> Array:
        return padded.reshape(-1, padded.shape[2]).take(self.places, axis=0)
