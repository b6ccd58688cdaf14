"""LSTMCell, GRUCell and RNNCell: a layer of one step."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from nd.errors import blaming

from .recurrent import Recurrent


class Cell(Recurrent):
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, input: Tensor, hx: Any = None) -> Any:
        """As in `torch.nn`."""
        with blaming(type(self).__name__):
            input = self._checked_input(input, "B")
            state = self._checked_state(hx, tuple(input.shape[:-1]))
            outputs = ("hL", "cL")[: len(self._state_names)]
            if input.ndim == 2:
                final = self._sweep("", input[None], state, outputs=outputs)
            else:
                rows = self._sweep("", input[None, None], [part[None] for part in state], outputs=outputs)
                final = tuple(part[0] for part in rows)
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


class GRUCell(Cell, nn.GRUCell):
    """`torch.nn.GRUCell` on nd's kernels. The further keyword is that of `GRU`."""

    _op = "gruLayer"

    def __init__(self, *arguments: Any, gate_clip: float = 0.0, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._add_options(gate_clip=gate_clip)


class RNNCell(Cell, nn.RNNCell):
    """`torch.nn.RNNCell` on nd's kernels. The further keyword is that of `RNN`."""

    _op = "rnnLayer"

    def __init__(self, *arguments: Any, gate_clip: float = 0.0, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._add_options(gate_clip=gate_clip)
