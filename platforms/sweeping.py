"""What a platform supplies to run every recurrent op, and the plumbing that makes kernels and gradients of it."""

import itertools
from collections.abc import Callable, Sequence
from itertools import starmap
from typing import Any, Protocol, TypeAlias, cast

import numpy as np

from nd.call import Call, solve
from nd.constants import Array, is_constant
from nd.kernels import Runner, gradient, kernel
from nd.ops.recurrent.backward import BackwardOp, Saved, forward_call
from nd.ops.recurrent.recurrence import RecurrentOp, Sweep, sweeps_of
from nd.ops.recurrent.views import Arrays
from nd.platforms.working import working_dtype
from nd.shapes import Spec, is_float

__all__ = ["Engine", "EngineMaker", "Saved", "Tape", "register"]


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
        """As `run`, and return a tape for each sweep. One that has no rows needs none."""


EngineMaker: TypeAlias = Callable[[Sequence[Sweep], np.dtype[Any]], Engine]
"""Takes the sweeps, and the float dtype of the call."""


def register(
    platform: str,
    make_engine: EngineMaker,
    declines: Callable[[Call], str | None] = lambda _: None,
    declines_gradient: Callable[[Call], str | None] | None = None,
) -> None:
    """Give a platform a kernel and a gradient for every recurrent op, and a kernel for each of their backward ops.

    `declines_gradient` takes the place of `declines` for the last two. Both are given the forward call.
    """

    @kernel(RecurrentOp, platform=platform, declines=declines, prepared=True)
    def prepare_kernel(call: Call) -> Runner:
        return Recurrence(call, make_engine)

    register_gradients(platform, make_engine, declines_gradient or declines)


def register_gradients(platform: str, make_engine: Any, no_way_back: Callable[[Call], str | None]) -> None:
    """The part of `register` that needs only an engine's `record`."""

    def refuses_gradient(call: Call) -> str | None:
        return cast(RecurrentOp, call.op).why_no_gradient or no_way_back(call)

    @gradient(RecurrentOp, platform=platform, declines=refuses_gradient, prepared=True)
    def prepare_gradient(call: Call) -> Runner:
        return Recurrence(call, make_engine).vjp

    @kernel(BackwardOp, platform=platform, declines=lambda call: no_way_back(forward_call(call)), prepared=True)
    def prepare_backward(call: Call) -> Runner:
        apart = cast(BackwardOp, call.op).shared_by_examples
        return (_by_example if apart else _backward)(call, make_engine)


class Recurrence:
    """One call shape of a recurrent op on one engine."""

    def __init__(self, call: Call, make_engine: EngineMaker) -> None:
        sweeps = sweeps_of(call)
        self.call = call
        self.outputs = [(spec.sizes, spec.dtype) for spec in call.outputs.values()]
        coding = sweeps[0].coding
        self.dtype = np.dtype(np.float32) if coding else self.outputs[0][1]
        self.engine = make_engine(sweeps, self.dtype)
        self.allocate: Callable[..., Array] = np.empty
        if any(sweep.lengths for sweep in sweeps):
            self.allocate = coding.zeros if coding else np.zeros
        self.counts = {view.source for sweep in sweeps for view in (sweep.lengths, sweep.elapsed)}

    def __call__(self, *inputs: Array | None) -> list[Array]:
        outputs = [*starmap(self.allocate, self.outputs)]
        self.engine.run((*inputs, *outputs))
        return outputs

    def record(self, *inputs: Array | None) -> tuple[list[Array], Sequence[Tape]]:
        outputs = [*starmap(self.allocate, self.outputs)]
        # Views of our own, so that the shapes which were validated cannot change under the backward pass.
        own = [array if array is None or is_constant(array) else array.view() for array in (*inputs, *outputs)]
        return outputs, self.engine.record(own)

    def vjp(self, *inputs: Array | None) -> tuple[list[Array], Runner]:
        outputs, tapes = self.record(*inputs)
        return outputs, lambda *gradients: self.backward(tapes, gradients)

    @np.errstate(over="ignore")  # float16 has a short range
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
        pairs = zip(found, self.call.inputs, strict=True)
        return [each.astype(spec.dtype, copy=False) if spec and each is not None else None for each, spec in pairs]


def _backward(call: Call, make_engine: EngineMaker) -> Runner:
    """A backward op: redo the forward pass, put in the values that the caller hands over, and go back."""
    op, forward, names = cast(BackwardOp, call.op), forward_call(call), call.input_names
    recurrence, returns = Recurrence(forward, make_engine), op.returns()
    dtype, working = recurrence.dtype, working_dtype(recurrence.dtype)

    def run(*inputs: Array | None) -> list[Array]:
        given: dict[str, Any] = dict(zip(names, inputs, strict=True))
        read = [
            None if spec is None else np.zeros(spec.sizes, dtype) if array is None else array
            for spec, array in zip(forward.inputs, inputs, strict=True)
        ]
        _, tapes = recurrence.record(*read)
        handed = {saved: values.astype(working) for saved, values in op.handed(given).items()}
        if "c" in handed and "squashed" not in handed:
            handed["squashed"] = np.tanh(handed["c"])
        for tape, (saved, values) in itertools.product(tapes, handed.items()):
            tape.overwrite(saved, values)
        gradients = [np.full(spec.sizes, given[f"g{name}"], working) for name, spec in forward.outputs.items()]
        cell_gradient = np.zeros_like(handed["c"], order="C") if op.cell_gradient else None
        found = dict(zip(names, recurrence.backward(tapes, gradients, cell_gradient), strict=True))
        results = [found[returns[name]] if name in returns else cell_gradient for name in call.outputs]
        return [
            np.zeros(spec.sizes, dtype) if result is None else result.astype(dtype, copy=False).reshape(spec.sizes)
            for result, spec in zip(results, call.outputs.values(), strict=True)
        ]

    return run


def _by_example(call: Call, make_engine: EngineMaker) -> Runner:
    """A backward op that runs on one row at a time, to keep the rows' gradients of a weight apart."""
    shared = cast(BackwardOp, call.op).shared_by_examples
    is_shared = [name in shared for name in call.input_names]
    specs = [
        spec if whole or spec is None else Spec(spec.dtype, (1, *spec.shape[1:]))
        for spec, whole in zip(call.inputs, is_shared, strict=True)
    ]
    run_row = _backward(solve(call.op, specs, tuple(call.outputs)), make_engine)

    def run(*inputs: Any) -> list[Array]:
        totals = {name: np.zeros(spec.sizes, working_dtype(spec.dtype)) for name, spec in call.outputs.items()}
        for row in range(len(inputs[0])):
            own = [a if whole or a is None else a[row : row + 1] for a, whole in zip(inputs, is_shared, strict=True)]
            for (name, total), part in zip(totals.items(), run_row(*own), strict=True):
                total[... if name in shared else slice(row, row + 1)] += part
        return [totals[name].astype(spec.dtype, copy=False) for name, spec in call.outputs.items()]

    return run
