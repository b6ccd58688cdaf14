"""LSTM, GRU and RNN."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout
from torch.nn.utils.rnn import PackedSequence

from nd.errors import ArgumentError, blaming
from nd.interop.weights.layouts import torch_suffixes

from .autograd import Crossing, with_axes
from .packing import Packing
from .recurrent import STATES, GateClipped, Recurrent, check_tensor

_cached_suffixes = functools.cache(torch_suffixes)
_STACKED_STATES = dict.fromkeys(STATES, with_axes(-1))


class Layer(Recurrent):
    num_layers: int
    batch_first: bool
    dropout: float
    bidirectional: bool

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, input: Any, hx: Any = None, *, lengths: Tensor | Sequence[int] | None = None) -> Any:
        """As in `torch.nn`. With `lengths`, a padded batch gives what its PackedSequence would, padded with zeros."""
        with blaming(type(self).__name__):
            if isinstance(input, PackedSequence):
                output, state = self._run_packed(input, hx, lengths)
            else:
                output, state = self._run_padded(input, hx, lengths)
        return output, tuple(state) if len(state) > 1 else state[0]

    def _suffixes(self) -> Sequence[str]:
        return _cached_suffixes(self.num_layers, self.bidirectional)

    def _run_padded(self, input: Tensor, hx: Any, lengths: Any) -> tuple[Tensor, list[Tensor]]:
        input = self._checked_input(input, "BT" if self.batch_first else "TB")
        if isinstance(lengths, Tensor):
            check_tensor("lengths", lengths)
        depth = len(self._suffixes())
        if input.ndim == 2:
            state = [part[:, None] for part in self._checked_state(hx, (depth,))]
            output, state = self._run(input[:, None], state, lengths)
            return output[:, 0], [part[:, 0] for part in state]
        x = input.transpose(0, 1) if self.batch_first else input
        output, state = self._run(x, self._checked_state(hx, (depth, x.shape[1])), lengths)
        return output.transpose(0, 1) if self.batch_first else output, state

    def _run_packed(self, input: PackedSequence, hx: Any, lengths: Any) -> tuple[Any, list[Tensor]]:
        if lengths is not None:
            raise ArgumentError("lengths is given, but input is a PackedSequence, which has its own")
        data = self._checked_input(input.data, ["steps"])
        packing = Packing(input)
        state = self._checked_state(hx, (len(self._suffixes()), packing.shape[1]))
        packed = dict.fromkeys(("x", "h"), Crossing(packing.pad, packing.pack))
        output, state = self._run(data, state, packing.lengths, _STACKED_STATES | packed)
        return input._replace(data=output), state

    def _run(
        self, x: Tensor, state: list[Tensor], lengths: Any, crossings: Mapping[str, Crossing] = _STACKED_STATES
    ) -> tuple[Tensor, list[Tensor]]:
        """The whole stack, time-major. Each direction is a call of its own, so that no weights need joining."""
        directions = ("forward", "reverse") if self.bidirectional else ("forward",)
        suffixes = self._suffixes()
        last = []
        for first in range(0, len(suffixes), len(directions)):
            if first and self.dropout and self.training:
                # The mask is drawn over the same elements as in torch, so a seed gives the same one.
                x = dropout(x, self.dropout)
            sides = []
            for at, direction in enumerate(directions, first):
                initial = [part[at : at + 1] for part in state] if len(suffixes) > 1 else state
                h, *final = self._sweep(
                    suffixes[at], x, initial, crossings, lengths, direction=direction, keep_idle_state=True
                )
                sides.append(h)
                last.append(final)
            x = _joined(sides, -1)
        return x, [_joined(parts, 0) for parts in zip(*last, strict=True)]


def _joined(parts: Sequence[Tensor], axis: int) -> Tensor:
    return torch.cat([*parts], axis) if len(parts) > 1 else parts[0]


class LSTM(Layer, nn.LSTM):
    """`torch.nn.LSTM` on nd's kernels, with these further keywords.

    - `peepholes` lets the gates see the cell state, through the parameters `weight_peephole_l<k>`.
    - `layer_norm` normalises each gate and the cell, with `gate_gain_l<k>`, `cell_gain_l<k>` and `cell_bias_l<k>`.
    - `gate_clip`, `cell_clip` and `projection_clip` bound the gates' sums, c and the projected h. 0 is off.
    """

    _op = "lstmLayer"
    _state_names = ("h_0", "c_0")

    def __init__(
        self,
        *arguments: Any,
        peepholes: bool = False,
        layer_norm: bool = False,
        gate_clip: float = 0.0,
        cell_clip: float = 0.0,
        projection_clip: float = 0.0,
        **keywords: Any,
    ) -> None:
        super().__init__(*arguments, **keywords)
        self._add_options(
            peepholes=peepholes,
            layer_norm=layer_norm,
            gate_clip=gate_clip,
            cell_clip=cell_clip,
            projection_clip=projection_clip,
        )


class GRU(Layer, GateClipped, nn.GRU):
    """`torch.nn.GRU` on nd's kernels. The further keyword `gate_clip` bounds each activation's argument."""

    _op = "gruLayer"


class RNN(Layer, GateClipped, nn.RNN):
    """`torch.nn.RNN` on nd's kernels. The further keyword `gate_clip` bounds the activation's argument."""

    _op = "rnnLayer"
