"""LSTMCell, GRUCell and RNNCell: a layer of one step."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from . import costs
from .autograd import PullBack, apply
from .checks import check_input, check_shape
from .recurrent import Recurrent
from .sweep import Cell
from .tensors import Array, as_numpy
from .weights import Constants, Weights, operands

_USUAL_PARAMETERS = {"weight_ih", "weight_hh", "bias_ih", "bias_hh"}
_SINGLE_STATE_STEPS: dict[str | None, Any] = {
    None: torch.gru_cell,
    "tanh": torch.rnn_tanh_cell,
    "relu": torch.rnn_relu_cell,
}
"""By nonlinearity."""


class Step(NamedTuple):
    """A step as a `Computation` on x [B, I], the states [B, H] that were given, and the parameters."""

    cell: Cell
    constants: Constants | None
    hidden_size: int

    @property
    def refusal(self) -> str | None:
        return self.cell.refusal

    def on_kernels(self, tensors: Sequence[Tensor], needed: Sequence[bool]) -> tuple[Sequence[Array], PullBack]:
        cell, first = self.cell, -len(self.cell.weights)
        x, *state = map(as_numpy, tensors[:first])
        weights = operands(cell, self.constants, 0, tensors[first:])
        wanted = ("hL", "cL") if cell.op == "lstmLayer" else ("hL",)
        outputs, pull_back = cell.sweep(x[None], state, weights, None, needed, outputs=wanted)

        def pull_back_step(gradients: Sequence[Array | None]) -> list[Array | None]:
            dx, *rest = pull_back(gradients)
            return [None if dx is None else dx[0], *rest]

        return outputs, pull_back_step

    def in_torch(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        first = -len(self.cell.weights)
        x, *state = tensors[:first]
        state = state or [x.new_zeros(x.shape[0], self.hidden_size)] * 2
        step = getattr(torch, f"{self.cell.torch_name}_cell")
        return (
            step(x, state, *tensors[first:]) if self.cell.op == "lstmLayer" else [step(x, state[0], *tensors[first:])]
        )


class BaseCell(Recurrent):
    def forward(self, input: Tensor, hx: Any = None) -> Any:
        """As in `torch.nn`."""
        return self._forward(input, hx, {})

    def _suffixes(self) -> tuple[str, ...]:
        return ("",)

    def _fastest(self, input: Tensor) -> costs.Route:
        return costs.fastest(
            self._op,
            input.dtype,
            self.input_size,
            self.hidden_size,
            input.numel(),
            self._gradients(input),
            self._constants is not None,
            torch.get_num_threads(),
        )

    def _check_shapes(self, input: Tensor, state: Sequence[Tensor]) -> None:
        check_input(input, "B", self.input_size)
        for name, part in zip(self._state_names, state, strict=False):
            check_shape(name, part, (*input.shape[:-1], self.hidden_size))

    def _run(self, input: Tensor, state: Sequence[Tensor], weights: Weights, on_kernels: bool, **_: Any) -> Any:
        step, is_batched = Step(weights.cell, weights.constants, self.hidden_size), input.ndim == 2
        values = [input, *state] if is_batched else [each[None] for each in (input, *state)]
        final = apply(step, values + weights.tensors) if on_kernels else step.in_torch(values + weights.tensors)
        final = final if is_batched else [each[0] for each in final]
        return tuple(final) if len(final) > 1 else final[0]

    def _call_torch(self, input: Tensor, hx: Any, route: costs.Route) -> Any:
        own = self._parameters
        if hx is not None and own.keys() == _USUAL_PARAMETERS and input.ndim == 2:
            weights = own["weight_ih"], own["weight_hh"], own["bias_ih"], own["bias_hh"]
            if self._op == "lstmLayer":
                if hx[0].ndim == hx[1].ndim == 2:
                    return torch.lstm_cell(input, hx, *weights)  # type: ignore[arg-type]
            elif hx.ndim == 2 and (nonlinearity := vars(self).get("nonlinearity")) in _SINGLE_STATE_STEPS:
                return _SINGLE_STATE_STEPS[nonlinearity](input, hx, *weights)
        return self._namesake.forward(self, input, hx)


class LSTMCell(BaseCell, nn.LSTMCell):
    """`torch.nn.LSTMCell` on nd's kernels. The further keywords mean what they do in `LSTM`."""

    _namesake = nn.LSTMCell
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


class _GateClipped(BaseCell):
    def __init__(self, *arguments: Any, gate_clip: float = 0.0, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._add_options(gate_clip=gate_clip)


class GRUCell(_GateClipped, nn.GRUCell):
    """`torch.nn.GRUCell` on nd's kernels. The further keyword `gate_clip` is that of `GRU`."""

    _namesake = nn.GRUCell
    _op = "gruLayer"


class RNNCell(_GateClipped, nn.RNNCell):
    """`torch.nn.RNNCell` on nd's kernels. The further keyword `gate_clip` is that of `RNN`."""

    _namesake = nn.RNNCell
    _op = "rnnLayer"
