"""LSTMCell, GRUCell and RNNCell: a layer of one step."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from nd.errors import blaming

from .autograd import with_axes
from .recurrent import STATES, GateClipped, Recurrent

_CROSSINGS_BY_RANK = {2: {"x": with_axes(1)}, 1: {"x": with_axes(2)} | dict.fromkeys(STATES, with_axes(1))}


class Cell(Recurrent):
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, input: Tensor, hx: Any = None) -> Any:
        """As in `torch.nn`."""
        with blaming(type(self).__name__):
            input = self._checked_input(input, "B")
            state = self._checked_state(hx, tuple(input.shape[:-1]))
            outputs = ("hL", "cL")[: len(self._state_names)]
            final = self._sweep("", input, state, _CROSSINGS_BY_RANK[input.ndim], outputs=outputs)
        return final if len(final) > 1 else final[0]

    def _suffixes(self) -> Sequence[str]:
        return ("",)


class LSTMCell(Cell, nn.LSTMCell):
    """`torch.nn.LSTMCell` on nd's kernels. The further keywords are those of `LSTM`."""

    _op = "lstmLayer"
    _state_names = ("h_0", "c_0")

    def __init__(
        self,
        *arguments: Any,
        peepholes: bool = False,
        layer_norm: bool = False,
        gate_clip: float = 0.0,
        cell_clip: float = 0.0,
        **keywords: Any,
    ) -> None:
        super().__init__(*arguments, **keywords)
        self._add_options(peepholes=peepholes, layer_norm=layer_norm, gate_clip=gate_clip, cell_clip=cell_clip)


class GRUCell(Cell, GateClipped, nn.GRUCell):
    """`torch.nn.GRUCell` on nd's kernels. The further keyword is that of `GRU`."""

    _op = "gruLayer"


class RNNCell(Cell, GateClipped, nn.RNNCell):
    """`torch.nn.RNNCell` on nd's kernels. The further keyword is that of `RNN`."""

    _op = "rnnLayer"
