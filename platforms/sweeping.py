"""What a platform supplies to run every recurrent op, and the plumbing that makes kernels and gradients of it."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

from nd.call import Call
from nd.constants import Array
from nd.kernels import Runner, gradient, kernel
from nd.ops.recurrent.recurrence import RecurrentOp, Sweep, sweeps_of
from nd.ops.recurrent.views import Arrays
from nd.shapes import is_float

Saved: TypeAlias = Literal["c", "squashed"] | int
"""A value that the forward pass saves for each step. A number stands for that gate, after its activation."""


class Tape(Protocol):
    """What one sweep saved for its backward pass."""

    def overwrite(self, saved: Saved, values: Array) -> None:
        """Replace a saved value by `values` [T, B, H], for the gradient ops that are handed one."""

    def backward(self, gradients: Arrays, cell_gradient: Array | None = None) -> None:
        """Add this sweep's share to the gradients of the inputs, given those of the outputs.

        All are in the working dtype. An output's may be None. `cell_gradient` [T, B, H] receives the whole gradient
        that reached each step's c.
        """


class Engine(Protocol):
    """A platform's way to run the sweeps of one call shape."""

    def run(self, arrays: Arrays) -> None:
        """Fill the outputs. Those that lengths leave partly unwritten start as zeros."""

    def record(self, arrays: Arrays) -> Sequence[Tape]:
        """As `run`, and return a tape for each sweep."""


EngineMaker: TypeAlias = Callable[[Sequence[Sweep], np.dtype[Any]], Engine]
"""Takes the sweeps, and the float dtype of the call."""


def working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """float16 and bfloat16 are computed in float32."""
    return np.dtype(np.float64 if dtype == np.float64 else np.float32)


def register(platform: str, make_engine: EngineMaker, declines: Callable[[Call], str | None] | None = None) -> None:
    """Give a platform a kernel and a gradient for every recurrent op."""

    @kernel(RecurrentOp, platform=platform, declines=declines, prepared=True)
    def prepare_kernel(call: Call) -> Runner:
        return Recurrence(call, make_engine).run

    @gradient(RecurrentOp, platform=platform, declines=declines, prepared=True)
    def prepare_gradient(call: Call) -> Runner:
        return Recurrence(call, make_engine).vjp


class Recurrence:
    """One call shape of a recurrent op on one engine."""

    def __init__(self, call: Call, make_engine: EngineMaker) -> None:
        sweeps = sweeps_of(call)
        self.call = call
        self.outputs = [(spec.sizes, spec.dtype) for spec in call.outputs.values()]
        self.dtype = self.outputs[0][1]
        self.engine = make_engine(sweeps, self.dtype)
        self.allocate = np.zeros if any(sweep.lengths for sweep in sweeps) else np.empty
        self.counts = {view.source for sweep in sweeps for view in (sweep.lengths, sweep.elapsed)}

    def run(self, *inputs: Array | None) -> list[Array]:
        outputs = [self.allocate(shape, dtype) for shape, dtype in self.outputs]
        self.engine.run((*inputs, *outputs))
        return outputs

    def record(self, *inputs: Array | None) -> tuple[list[Array], Sequence[Tape]]:
        outputs = [self.allocate(shape, dtype) for shape, dtype in self.outputs]
        return outputs, self.engine.record((*inputs, *outputs))

    def vjp(self, *inputs: Array | None) -> tuple[list[Array], Runner]:
        outputs, tapes = self.record(*inputs)
        return outputs, lambda *gradients: self.backward(tapes, gradients)

    def backward(self, tapes: Sequence[Tape], given: Arrays, cell_gradient: Array | None = None) -> list[Array | None]:
        """The gradient of each input from those of the outputs. None for an absent input, and for a count."""
        working = working_dtype(self.dtype)
        found = [
            np.zeros(spec.sizes, working) if spec and is_float(spec.dtype) and at not in self.counts else None
            for at, spec in enumerate(self.call.inputs)
        ]
        gradients = (*found, *[None if each is None else each.astype(working, copy=False) for each in given])
        for tape in tapes:
            tape.backward(gradients, cell_gradient)
        return [None if each is None else each.astype(self.dtype, copy=False) for each in found]
