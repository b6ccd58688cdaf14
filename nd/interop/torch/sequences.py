"""One layer over a sequence, in one direction or both: on nd's kernels, and the same in torch's operations."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from .autograd import PullBack
from .packing import Packing
from .sweep import Cell
from .tensors import Array, as_numpy, can_pack
from .weights import Constants, operands

_DIRECTIONS = ("forward", "reverse")


class LayerCall(NamedTuple):
    """A `Computation` on x [T, B, I], the states [directions, B, H] that were given, and each direction's parameters.

    Its outputs are h and the final states. With a `Packing`, x and h are the data of a PackedSequence.
    """

    cell: Cell
    constants: Constants | None
    layer: int
    directions: int
    state_widths: tuple[int, ...]
    rows: Tensor | Packing | None
    """Each row's length, or how the rows are packed."""
    resets: Tensor | None
    """Bools [T, B]."""
    recurrent_mask: Tensor | None
    """[directions, B, width of h]. Only the kernels can apply it, so the cell has a refusal."""

    @property
    def refusal(self) -> str | None:
        return self.cell.refusal

    def on_kernels(self, tensors: Sequence[Tensor], needed: Sequence[bool]) -> tuple[Sequence[Array], PullBack]:
        """Each direction is a call of its own, so that no weights need joining.

        Arrays are rearranged in NumPy. In torch each change would be a node, and wake its threads to spin beside ours.
        """
        cell, rows, count = self.cell, self.rows, len(self.cell.weights)
        first = len(tensors) - self.directions * count
        x, *state = map(as_numpy, tensors[:first])
        padding = rows.padding if isinstance(rows, Packing) else None
        lengths = as_numpy(rows) if isinstance(rows, Tensor) else padding and padding.lengths
        x = padding.pad(x) if padding else x
        results, pull_backs = [], []
        masks = {} if self.resets is None else {"resets": as_numpy(self.resets)}
        for side in range(self.directions):
            parameters = tensors[first + side * count :][:count]
            weights = operands(cell, self.constants, self.layer * self.directions + side, parameters)
            initial = [part[side] for part in state]
            wanted = [*needed[:first], *needed[first + side * count :][:count]]
            if self.recurrent_mask is not None:
                masks["recurrentMask"] = as_numpy(self.recurrent_mask)[side]
            outputs, pull_back = cell.sweep(
                x, initial, weights, lengths, wanted, direction=_DIRECTIONS[side], keep_idle_state=True, **masks
            )
            results.append(outputs)
            pull_backs.append(pull_back)
        sides, *finals = zip(*results, strict=True)
        sides = tuple(map(padding.pack, sides)) if padding else sides
        h = np.concatenate(sides, -1) if len(sides) > 1 else sides[0]
        width = self.state_widths[0]

        def pull_back_layer(gradients: Sequence[Array | None]) -> list[Array | None]:
            dh, *d_finals = gradients
            dh = padding.pad(dh) if padding and dh is not None else dh
            found: list[Any] = []
            for side, pull_back in enumerate(pull_backs):
                own = None if dh is None else dh[..., side * width : (side + 1) * width]
                found.append(pull_back([own, *(None if each is None else each[side] for each in d_finals)]))
            dx = found[0][0] + found[1][0] if len(found) > 1 and needed[0] else found[0][0]
            dx = padding.pack(dx) if padding and needed[0] else dx
            d_state = [_stacked([each[at] for each in found]) if needed[at] else None for at in range(1, first)]
            return [dx, *d_state, *(part for each in found for part in each[first:])]

        return [h, *map(_stacked, finals)], pull_back_layer

    def in_torch(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        first, rows = len(tensors) - self.directions * len(self.cell.weights), self.rows
        (x, *state), weights = tensors[:first], [*tensors[first:]]
        batch = int(rows.batch_sizes[0]) if isinstance(rows, Packing) else x.shape[1]
        state = state or [x.new_zeros(self.directions, batch, width) for width in self.state_widths]
        if isinstance(rows, Packing):
            return self._packed(x, rows, state, weights)
        if self.resets is not None:
            return self._by_masking(x, torch.full([batch], len(x)) if rows is None else rows, state, weights)
        if rows is None:
            return self._call(x, None, state, weights)
        if can_pack([*tensors, rows]):
            return self._by_packing(x, rows, state, weights)
        return self._by_masking(x, rows, state, weights)

    def _call(self, x: Tensor, batch_sizes: Tensor | None, state: list[Tensor], weights: list[Tensor]) -> list[Tensor]:
        hx = state if len(state) > 1 else state[0]
        # has_biases, num_layers, dropout, train, bidirectional. cuDNN goes back only through a pass in training.
        settings = "b" in self.cell.weights, 1, 0.0, True, len(weights) > len(self.cell.weights)
        layer = getattr(torch, self.cell.torch_name)
        if batch_sizes is None:
            return [*layer(x, hx, weights, *settings, False)]
        return [*layer(x, batch_sizes, hx, weights, *settings)]

    def _packed(self, data: Tensor, order: Any, state: list[Tensor], weights: list[Tensor]) -> list[Tensor]:
        """`order` is a Packing or a PackedSequence."""
        if order.sorted_indices is None:
            return self._call(data, order.batch_sizes, state, weights)
        state = [part.index_select(1, order.sorted_indices) for part in state]
        h, *final = self._call(data, order.batch_sizes, state, weights)
        return [h, *(part.index_select(1, order.unsorted_indices) for part in final)]

    def _by_packing(self, x: Tensor, lengths: Tensor, state: list[Tensor], weights: list[Tensor]) -> list[Tensor]:
        """torch packs no empty row, so such a row takes one step on zeros, which is then thrown away."""
        is_live = (lengths > 0).to(x.device)[:, None]
        packed = pack_padded_sequence(x.where(is_live, 0), lengths.clamp(min=1).cpu(), enforce_sorted=False)
        data, *final = self._packed(packed.data, packed, state, weights)
        h, _ = pad_packed_sequence(packed._replace(data=data), total_length=x.shape[0])
        return [h.where(is_live, 0), *(new.where(is_live, old) for new, old in zip(final, state, strict=True))]

    def _by_masking(self, x: Tensor, lengths: Tensor, state: list[Tensor], weights: list[Tensor]) -> list[Tensor]:
        """One step at a time, so that no shape depends on the lengths, and states can be reset."""
        count, times = len(self.cell.weights), range(x.shape[0])
        is_live = (torch.arange(len(times), device=x.device)[:, None] < lengths.to(x.device))[..., None]
        steps, sides, finals = x.where(is_live, 0).split(1), [], []  # type: ignore[no-untyped-call]
        for side in range(self.directions):
            carried, outputs = [part[side : side + 1] for part in state], {}
            for time in times[:: -1 if side else 1]:
                start = carried
                if self.resets is not None:
                    start = [part.masked_fill(self.resets[time, :, None].to(x.device), 0) for part in carried]
                outputs[time], *fresh = self._call(steps[time], None, start, weights[side * count :][:count])
                carried = [new.where(is_live[time], old) for new, old in zip(fresh, carried, strict=True)]
            sides.append(torch.cat([outputs[time] for time in times]))
            finals.append(carried)
        return [torch.cat(sides, -1).where(is_live, 0), *map(torch.cat, zip(*finals, strict=True))]


def _stacked(parts: Sequence[Array]) -> Array:
    return np.array(parts) if len(parts) > 1 else parts[0][None]
