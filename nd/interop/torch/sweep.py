"""One direction of one layer on nd's kernels, from weights as torch holds them."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from nd._core.own_ops import execute, vjp

from .autograd import PullBack, no_way_back
from .tensors import Array

_SINGLE_STATE = ("x", "Wx", "Wr", "b", "seqLen", "hI", "br")
_INPUTS = {
    "lstmLayer": ("x", "Wx", "Wr", "b", "seqLen", "hI", "cI", "Wp", "Wproj", "gateGain", "cellGain", "cellBias"),
    "gruLayer": _SINGLE_STATE,
    "rnnLayer": _SINGLE_STATE,
}
_STATES = ("hI", "cI")


class Cell(NamedTuple):
    """What a module computes at each step."""

    op: str
    attributes: dict[str, Any]
    weights: Sequence[str]
    """The op's names for one direction's parameters, in torch's order."""
    refusal: str | None
    """The start of an error message, if it has options that torch lacks."""

    @property
    def torch_name(self) -> str:
        """Of torch's function for a whole layer: lstm, gru, rnn_tanh or rnn_relu."""
        kind = self.op.removesuffix("Layer")
        return f"rnn_{self.attributes['candidate_activation']}" if kind == "rnn" else kind

    def operands(self, parameters: Sequence[Array]) -> dict[str, Any]:
        """One direction's parameters as the op takes them."""
        named = {name: each.T for name, each in zip(self.weights, parameters, strict=True)}
        if self.op == "lstmLayer" and "br" in named:
            named["b"] = named["b"] + named.pop("br")
        return named

    def sweep(
        self,
        x: Array,
        state: Sequence[Array],
        operands: dict[str, Any],
        lengths: Any,
        needed: Sequence[bool],
        **keywords: Any,
    ) -> tuple[Sequence[Array], PullBack]:
        """The op's outputs, and the way back to x, each state and each parameter, as far as they are `needed`."""
        order, states = _INPUTS[self.op], _STATES[: len(state)]
        named = dict(zip(states, state, strict=True), x=x, seqLen=lengths, **operands)
        inputs = [*map(named.get, order)]
        if not any(needed):
            return execute(self.op, inputs, **self.attributes, **keywords), no_way_back
        names = ["x", *states, *self.weights]
        sources = [name if name in named else "b" for name in names]  # an LSTM is given the sum of its biases
        wrt = tuple(dict.fromkeys(itertools.compress(sources, needed)))
        outputs, backward = vjp(self.op, inputs, wrt=wrt, **self.attributes, **keywords)

        def pull_back(gradients: Sequence[Array | None]) -> list[Array | None]:
            found = dict(zip(order, backward([*gradients]), strict=False))
            if "br" not in found and "b" in wrt:
                found["br"] = found["b"].copy()  # equal, but a caller may scale each in place
            return [
                (found[name].T if name in self.weights else found[name]) if is_needed else None
                for name, is_needed in zip(names, needed, strict=True)
            ]

        return outputs, pull_back
