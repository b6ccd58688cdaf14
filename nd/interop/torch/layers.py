"""LSTM, GRU and RNN."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout
from torch.nn.utils.rnn import PackedSequence

from nd import ArgumentError
from nd.errors import blaming
from nd.interop.weights.layouts import torch_suffixes

from . import costs
from .autograd import apply
from .checks import check_input, check_shape, checked_lengths, checked_resets
from .packing import Packing, Padding
from .recurrent import Recurrent
from .sequences import LayerCall
from .tensors import obstacle
from .weights import Weights

_HAS_ONEDNN = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
_LAYERS: dict[str, Any] = {"LSTM": torch.lstm, "GRU": torch.gru, "RNN_TANH": torch.rnn_tanh, "RNN_RELU": torch.rnn_relu}
_cached_suffixes = functools.cache(torch_suffixes)


class Layer(Recurrent):
    mode: str
    _flat_weights_names: list[str]
    num_layers: int
    batch_first: bool
    dropout: float
    bidirectional: bool

    def forward(
        self, input: Any, hx: Any = None, *, lengths: Tensor | Sequence[int] | None = None, resets: Tensor | None = None
    ) -> Any:
        """As in `torch.nn`. With `lengths`, a padded batch gives what its PackedSequence would, padded with zeros.

        `resets` has a bool for each step of each row, laid out like the input. True zeroes the state before the step.
        """
        keywords: dict[str, Any] = {} if lengths is None else {"lengths": lengths}
        if resets is not None:
            keywords["resets"] = resets
        return self._forward(input, hx, keywords)

    def _suffixes(self) -> tuple[str, ...]:
        return _cached_suffixes(self.num_layers, self.bidirectional)

    def _fastest(self, input: Any) -> costs.Route:
        is_packed = isinstance(input, PackedSequence)
        data = input.data if is_packed else input
        shape = data.shape
        if len(shape) < 2:
            return "kernels"  # to be refused
        steps = len(input.batch_sizes) if is_packed else shape[-2 if self.batch_first else 0]
        is_ragged = is_packed and steps > 0 and shape[0] < steps * int(input.batch_sizes[0])
        return costs.fastest(
            self._op,
            data.dtype,
            self.input_size,
            self.hidden_size,
            data.numel(),
            self._gradients(data),
            self._constants is not None,
            torch.get_num_threads(),
            steps,
            self.proj_size,
            self.num_layers,
            1 + self.bidirectional,
            is_packed,
            _HAS_ONEDNN and not is_ragged and torch._C._get_mkldnn_enabled(),
        )

    def _call_torch(self, input: Any, hx: Any, route: costs.Route) -> Any:
        if type(input) is PackedSequence:
            return self._call_torch_packed(input, hx)
        own, names, shape = self._parameters, self._flat_weights_names, input.shape
        is_usual = len(shape) == 3 and shape[2] == self.input_size and not self.proj_size
        if not is_usual or [*own] != names:
            return self._namesake.forward(self, input, hx)
        expected = (self.num_layers * (1 + self.bidirectional), shape[not self.batch_first], self.hidden_size)
        is_lstm = self._op == "lstmLayer"
        if hx is None:
            zeros = input.new_zeros(expected)
            hx = (zeros, zeros) if is_lstm else zeros
        elif not (len(hx) == 2 and hx[0].shape == hx[1].shape == expected if is_lstm else hx.shape == expected):
            return self._namesake.forward(self, input, hx)
        if route == "torch's cell" and hx[1].dtype is input.dtype:  # the cell would promote c
            time = int(self.batch_first)
            h, c = torch.lstm_cell(input.squeeze(time), (hx[0].squeeze(0), hx[1].squeeze(0)), *own.values())  # type: ignore[arg-type]
            # Copies, so that each can be changed or detached in place.
            return torch.unsqueeze_copy(h, time), (torch.unsqueeze_copy(h, 0), torch.unsqueeze_copy(c, 0))
        settings = self.bias, self.num_layers, self.dropout, self.training, self.bidirectional, self.batch_first
        results = _LAYERS[self.mode](input, hx, [*own.values()], *settings)
        return (results[0], results[1:]) if is_lstm else results

    def _call_torch_packed(self, input: PackedSequence, hx: Any) -> Any:
        try:
            return self._namesake.forward(self, input, hx)
        except (RuntimeError, IndexError):
            if not obstacle([input.data]):
                with blaming(type(self).__name__):
                    Padding(Packing(input))  # refuses one that is malformed
            raise

    def _check_shapes(self, input: Any, state: Sequence[Tensor]) -> None:
        if isinstance(input, PackedSequence):
            check_input(input.data, ["steps"], self.input_size)
            rows = tuple(map(int, input.batch_sizes[:1])) if state else ()
        else:
            check_input(input, "BT" if self.batch_first else "TB", self.input_size)
            rows = (input.shape[0 if self.batch_first else 1],) if input.ndim == 3 else ()
        depth, widths = self.num_layers * (1 + self.bidirectional), self._state_widths()
        for name, part, width in zip(self._state_names, state, widths, strict=False):
            check_shape(name, part, (depth, *rows, width))

    def _state_widths(self) -> tuple[int, ...]:
        return (self.proj_size or self.hidden_size, self.hidden_size)[: len(self._state_names)]

    def _run(self, input: Any, state: Sequence[Tensor], weights: Weights, on_kernels: bool, **keywords: Any) -> Any:
        lengths, resets = keywords.get("lengths"), keywords.get("resets")
        if isinstance(input, PackedSequence):
            if lengths is not None:
                raise ArgumentError("lengths is given, but input is a PackedSequence, which has its own")
            if resets is not None:
                raise ArgumentError("resets is given with a PackedSequence, expected a padded batch and lengths=")
            data, final = self._run_stack(input.data, state, Packing(input), None, weights, on_kernels)
            output: Any = input._replace(data=data)
        else:
            is_batched = input.ndim == 3
            x = input[:, None] if not is_batched else input.transpose(0, 1) if self.batch_first else input
            state = state if is_batched else [part[:, None] for part in state]
            lengths = None if lengths is None else checked_lengths(lengths, *x.shape[:2])
            if resets is not None:
                resets = checked_resets(resets, input)
                resets = resets[:, None] if not is_batched else resets.T if self.batch_first else resets
            output, final = self._run_stack(x, state, lengths, resets, weights, on_kernels)
            output = output[:, 0] if not is_batched else output.transpose(0, 1) if self.batch_first else output
            final = final if is_batched else [part[:, 0] for part in final]
        return output, tuple(final) if len(final) > 1 else final[0]

    def _run_stack(
        self,
        x: Tensor,
        state: Sequence[Tensor],
        rows: Tensor | Packing | None,
        resets: Tensor | None,
        weights: Weights,
        on_kernels: bool,
    ) -> tuple[Tensor, list[Tensor]]:
        """Every layer in turn, time-major."""
        directions, widths = 1 + self.bidirectional, self._state_widths()
        count = directions * len(weights.cell.weights)
        initial = [part.split(directions) if self.num_layers > 1 else [part] for part in state]  # type: ignore[no-untyped-call]
        finals = []
        for layer in range(self.num_layers):
            if layer and self.dropout and self.training:
                # The mask is drawn over the same elements as in torch, so a seed gives the same one.
                x = dropout(x, self.dropout)
            mask = None
            if self.recurrent_dropout and self.training:
                batch = rows.padding.shape[1] if isinstance(rows, Packing) else x.shape[1]
                mask = dropout(x.new_ones(directions, batch, widths[0]), self.recurrent_dropout)
            call = LayerCall(weights.cell, weights.constants, layer, directions, widths, rows, resets, mask)
            tensors = [x, *(part[layer] for part in initial), *weights.tensors[layer * count : (layer + 1) * count]]
            x, *final = apply(call, tensors) if on_kernels else call.in_torch(tensors)
            finals.append(final)
        return x, [torch.cat(parts) for parts in zip(*finals, strict=True)] if len(finals) > 1 else finals[0]


class LSTM(Layer, nn.LSTM):
    """`torch.nn.LSTM` on nd's kernels, with these further keywords.

    - `peepholes` lets the gates see the cell state, through the parameters `weight_peephole_l<k>`.
    - `layer_norm` normalises each gate and the cell, with `gate_gain_l<k>`, `cell_gain_l<k>` and `cell_bias_l<k>`.
    - `gate_clip`, `cell_clip` and `projection_clip` bound the gates' sums, c and the projected h. 0 is off.
    - `recurrent_dropout` is the share of h that the recurrent product loses in training, the same at every step.
    """

    _namesake = nn.LSTM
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
        recurrent_dropout: float = 0.0,
        **keywords: Any,
    ) -> None:
        super().__init__(*arguments, **keywords)
        self._add_options(
            peepholes=peepholes,
            layer_norm=layer_norm,
            gate_clip=gate_clip,
            cell_clip=cell_clip,
            projection_clip=projection_clip,
            recurrent_dropout=recurrent_dropout,
        )


class _SingleState(Layer):
    def __init__(
        self, *arguments: Any, gate_clip: float = 0.0, recurrent_dropout: float = 0.0, **keywords: Any
    ) -> None:
        super().__init__(*arguments, **keywords)
        self._add_options(gate_clip=gate_clip, recurrent_dropout=recurrent_dropout)


class GRU(_SingleState, nn.GRU):
    """`torch.nn.GRU` on nd's kernels. `gate_clip` and `recurrent_dropout` are as in `LSTM`."""

    _namesake = nn.GRU
    _op = "gruLayer"


class RNN(_SingleState, nn.RNN):
    """`torch.nn.RNN` on nd's kernels. `gate_clip` and `recurrent_dropout` are as in `LSTM`."""

    _namesake = nn.RNN
    _op = "rnnLayer"
