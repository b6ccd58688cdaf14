"""Estimates of the time that nd's kernels and torch's own code would take for a call, so that the faster can run.

The choice depends on the call alone and never on a clock, so a program gives the same bits on every run.
"""

import functools
import operator
from typing import Literal, NamedTuple, TypeAlias

import torch

Gradients: TypeAlias = Literal["none", "inputs", "all"]
"""Which gradients the call may be asked for."""

Route: TypeAlias = Literal["kernels", "torch", "torch's cell"]
"""The last is for one step of an LSTM, where torch's layer spends most of its time on setting up oneDNN."""

_MARGIN = 1.1
"""How much faster than torch's own choice another must be expected to be, as the estimates are rough."""

_GATES = {"lstmLayer": 4, "gruLayer": 3, "rnnLayer": 1}

_CACHED_WEIGHTS = 2**18
"""About as many as stay in a core's cache."""


class Terms(NamedTuple):
    """What the time of a call is made of: the amount of each, or the microseconds that one of each takes."""

    sequences: float
    """Calls of one layer in one direction."""
    cells: float
    packings: float
    steps: float
    weights: float
    """In thousands, as are the next four. A float64 counts as two."""
    uncached_weights: float
    weights_in_steps: float
    """The recurrent ones, once for each step."""
    gate_values: float
    input_values: float
    multiply_adds: float
    """In millions."""


# Fitted by `python -m benchmarks.costs`, on one thread. "onednn" is torch's fused LSTM, and "native" its other code.
MICROSECONDS = {
    ("nd", "all"): Terms(407, 361, 267, 0, 2.58, 0.116, 0.0437, 2.85, 0.976, 36.8),
    ("nd", "frozen"): Terms(88.7, 71.6, 72.8, 0, 0.101, 0.145, 0.0171, 0.774, 0.299, 12.9),
    ("nd", "inputs"): Terms(353, 324, 241, 0.0552, 1.34, 0, 0.0403, 2.67, 1.48, 26.7),
    ("nd", "none"): Terms(122, 103, 84.7, 0, 0.388, 0.341, 0.0212, 0.772, 0.218, 13.1),
    ("native", "all"): Terms(114, 53.6, 87.5, 93.7, 0.461, 0.161, 0.678, 5.56, 0.278, 32.2),
    ("native", "inputs"): Terms(64.1, 27.4, 29.5, 72, 0.00391, 0.261, 0.158, 5.73, 0.563, 21.6),
    ("native", "none"): Terms(31.5, 15.7, 16.7, 14.7, 0, 0.152, 0.0901, 2.05, 0, 14.8),
    ("onednn", "all"): Terms(371, 0, 0, 1.31, 2.61, 0.674, 0.15, 3.94, 2.95, 30.3),
    ("onednn", "inputs"): Terms(332, 0, 13.8, 1.67, 2.09, 0.852, 0.106, 4.51, 2.52, 32.7),
    ("onednn", "none"): Terms(96.3, 0, 14.5, 0.271, 0.45, 0.218, 0.0621, 1.06, 0.616, 11.8),
}


class Call(NamedTuple):
    """All that the choice depends on."""

    op: str
    dtype: torch.dtype
    input_size: int
    hidden_size: int
    elements: int
    """Of the input."""
    gradients: Gradients
    is_frozen: bool
    threads: int
    steps: int | None = None
    """None for a cell."""
    proj_size: int = 0
    layers: int = 1
    directions: int = 1
    is_packed: bool = False
    is_fused: bool = False
    """Whether torch may use oneDNN."""

    @property
    def contenders(self) -> tuple[tuple[str, str], tuple[str, str]]:
        """The rows of `MICROSECONDS` for nd and for torch."""
        is_fused = self.is_fused and self.op == "lstmLayer" and self.dtype is not torch.float64 and not self.proj_size
        ours = "frozen" if self.is_frozen and self.gradients == "none" else self.gradients
        return ("nd", ours), ("onednn" if is_fused else "native", self.gradients)

    def microseconds(self, row: tuple[str, str]) -> float:
        costs = MICROSECONDS[row]
        return float(sum(sum(map(operator.mul, costs, self.terms(layer))) for layer in range(self.layers)))

    def terms(self, layer: int = 0) -> Terms:
        """For one direction of one layer. Only the arithmetic is shared among threads."""
        size, gates = 2 if self.dtype is torch.float64 else 1, _GATES[self.op] * self.hidden_size
        width, steps, lines = self.proj_size or self.hidden_size, self.steps or 1, self.elements // self.input_size
        inputs = width * self.directions if layer else self.input_size
        recurrent = size * (gates * width + self.proj_size * self.hidden_size)
        weights = size * gates * inputs + recurrent
        return Terms(
            sequences=self.steps is not None,
            cells=self.steps is None,
            packings=self.is_packed,
            steps=steps / 2 if self.op == "rnnLayer" else steps,  # its step has half as many operations
            weights=weights / 1e3,
            uncached_weights=max(0, weights - _CACHED_WEIGHTS) / 1e3,
            weights_in_steps=steps * recurrent / 1e3 / self.threads,
            gate_values=size * lines * gates / 1e3,
            input_values=size * lines * inputs / 1e3,
            multiply_adds=lines * weights / 1e6 / self.threads,
        )


@functools.lru_cache(maxsize=4096)
def fastest(*fields: object) -> Route:
    """Takes the fields of a `Call`, which are quicker to look up than to build one from."""
    call = Call(*fields)  # type: ignore[arg-type]
    if not call.elements:
        return "kernels"  # torch refuses a sequence of no steps
    if call.dtype.itemsize < 4 and _multiplies_in(call.dtype):
        return "torch"
    ours, theirs = call.contenders
    times: dict[Route, float] = {"torch": call.microseconds(theirs), "kernels": _MARGIN * call.microseconds(ours)}
    if theirs[0] == "onednn" and call.steps == call.layers == call.directions == 1 and not call.is_packed:
        times["torch's cell"] = _MARGIN * call.microseconds(("native", call.gradients))
    return min(times, key=times.__getitem__)


def _multiplies_in(dtype: torch.dtype) -> bool:
    """Whether the CPU has instructions for this 16-bit type. torch uses them, where nd computes in float32."""
    feature = "_is_avx512_bf16_supported" if dtype is torch.bfloat16 else "_is_amx_fp16_supported"
    return bool(getattr(torch.cpu, feature)())
