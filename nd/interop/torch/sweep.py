"""One direction of one layer on nd's kernels, from weights as torch holds them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nd._core.own_ops import execute, vjp
from nd._core.sites import Picker, picker

from .autograd import PullBack, no_way_back
from .tensors import Array

_SINGLE_STATE = ("x", "Wx", "Wr", "b", "seqLen", "hI", "br")
_INPUTS = {
    "lstmLayer": ("x", "Wx", "Wr", "b", "seqLen", "hI", "cI", "Wp", "Wproj", "gateGain", "cellGain", "cellBias"),
    "gruLayer": _SINGLE_STATE,
    "rnnLayer": _SINGLE_STATE,
}
_STATES = ("hI", "cI")
_B, _BR = 2, 3
"""The places of the biases among the parameters."""


class Cell(NamedTuple):
    """What a module computes at each step."""

    op: str
    attributes: dict[str, Any]
    weights: tuple[str, ...]
    """The op's names for one direction's parameters, in torch's order."""
    refusal: str | None
    """The start of an error message, if it has options that torch lacks."""

    @property
    def torch_name(self) -> str:
        """Of torch's function for a whole layer: lstm, gru, rnn_tanh or rnn_relu."""
        kind = self.op.removesuffix("Layer")
        return f"rnn_{self.attributes['candidate_activation']}" if kind == "rnn" else kind

    def operands(self, parameters: Sequence[Array]) -> list[Any]:
        """One direction's parameters as the op takes them. An LSTM gets the sum of its biases, and None for br."""
        operands: list[Any] = [each.T for each in parameters]
        if self.op == "lstmLayer" and "br" in self.weights:
            operands[_B], operands[_BR] = operands[_B] + operands[_BR], None
        return operands

    def sweep(
        self,
        x: Array,
        state: Sequence[Array],
        operands: Sequence[Any],
        lengths: Any,
        needed: Sequence[bool],
        **keywords: Any,
    ) -> tuple[Sequence[Array], PullBack]:
        """The op's outputs, and the way back to x, each state and each parameter, as far as they are `needed`."""
        pick, wrt, sources = _wiring(self.op, self.weights, len(state), *needed)
        inputs = pick((x, *state, *operands, lengths, None))
        if not wrt:
            return execute(self.op, inputs, **self.attributes, **keywords), no_way_back
        outputs, backward = vjp(self.op, inputs, wrt=wrt, **self.attributes, **keywords)

        def pull_back(gradients: Sequence[Array | None]) -> list[Array | None]:
            found = backward(gradients)
            return [source and source.arrange(found[source.position]) for source in sources]

        return outputs, pull_back


class _Source(NamedTuple):
    """Of a tensor's gradient, among those of the op's inputs."""

    position: int
    arrange: Callable[[Array], Array]


@functools.lru_cache(maxsize=1024)
def _wiring(
    op: str, weights: tuple[str, ...], states: int, *needed: bool
) -> tuple[Picker, tuple[str, ...], list[_Source | None]]:
    """What picks the op's inputs from x, the states, the operands, the lengths and None; `wrt`; and the way back."""
    order, names = _INPUTS[op], ["x", *_STATES[:states], *weights]
    places = {name: at for at, name in enumerate([*names, "seqLen"])}

    def source(name: str) -> _Source:
        if name not in order:  # an LSTM's biases have equal gradients, but a caller may scale each in place
            return _Source(order.index("b"), np.ndarray.copy)
        return _Source(order.index(name), np.ndarray.transpose if name in weights else lambda same: same)

    sources = [source(name) if is_needed else None for name, is_needed in zip(names, needed, strict=True)]
    wrt = tuple({order[each.position]: None for each in sources if each})
    return picker([places.get(name, -1) for name in order]), wrt, sources
