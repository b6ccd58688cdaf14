"""Between a PackedSequence and the padded, time-major batch that the ops take."""

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from nd.errors import ShapeError


class Packing:
    """Where each packed row belongs in the padded batch, whose rows are in the caller's order.

    One gather each way: the backward pass of `pad_packed_sequence` copies the batch once for every distinct length.
    """

    def __init__(self, packed: PackedSequence) -> None:
        sizes = packed.batch_sizes
        if not len(sizes) or sizes.sum() != len(packed.data) or (sizes.diff() > 0).any() or sizes[-1] < 1:
            raise ShapeError(f"input.batch_sizes must be positive, never rise, and add up to {len(packed.data)}")
        self.shape = (len(sizes), int(sizes[0]))
        ranks = torch.arange(self.shape[1])
        times, rows = (ranks < sizes[:, None]).nonzero(as_tuple=True)
        if packed.sorted_indices is not None:
            if not torch.equal(packed.sorted_indices.sort().values, ranks):
                raise ShapeError(f"input.sorted_indices must name each of the {len(ranks)} rows once")
            rows = packed.sorted_indices[rows]
        self.places = times * self.shape[1] + rows
        self.lengths = torch.bincount(rows)

    def pad(self, data: Tensor) -> Tensor:
        padded = data.new_zeros(self.shape[0] * self.shape[1], data.shape[1])
        return padded.index_copy_(0, self.places, data).view(*self.shape, -1)

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self.places)
