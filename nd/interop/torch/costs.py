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
    ("nd", "all"): Terms(1620, 1470, 367, 0, 12.6, 0, 0.15, 6.36, 8.4, 93.5),
    ("nd", "frozen"): Terms(237, 219, 375, 0, 0.374, 0.158, 0.0823, 2.76, 1.9, 25.4),
    ("nd", "inputs"): Terms(1400, 1390, 576, 2.16, 8.15, 0, 0.222, 9.71, 10.8, 76.6),
    ("nd", "none"): Terms(318, 243, 424, 0, 1.58, 0.366, 0, 3.02, 1.76, 23.7),
    ("native", "all"): Terms(352, 210, 85.4, 265, 0.51, 1.14, 2.1, 13.2, 4.16, 49.7),
    ("native", "inputs"): Terms(248, 133, 122, 169, 0, 0.198, 0.565, 14.2, 1.94, 32.5),
    ("native", "none"): Terms(81.6, 29.6, 55.8, 34.4, 0.0825, 0.126, 0.298, 5.3, 0.708, 24.3),
    ("onednn", "all"): Terms(915, 0, 138, 1.44, 5.83, 5.89, 0.546, 10.3, 5.03, 68.4),
    ("onednn", "inputs"): Terms(821, 0, 56.2, 37, 3.71, 6.68, 0.433, 12.2, 12.8, 36.4),
    ("onednn", "none"): Terms(268, 0, 45.4, 0.531, 0.845, 0.98, 0.157, 2.4, 0.676, 20.1),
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
