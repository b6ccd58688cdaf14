"""The plumbing that makes kernels and gradients of an engine: an outside platform's, or one of nd's own."""

import itertools
from collections.abc import Callable, Collection, Sequence
from itertools import starmap
from typing import Any, Protocol, TypeAlias, cast

import numpy as np

from nd._core.declaration import Op
from nd.call import Call, solve
from nd.constants import Array, constant_ids
from nd.kernels import Runner, gradient, kernel
from nd.ops.cells.recurrence import Recurrence
from nd.ops.cells.scanning import is_wanted
from nd.ops.recurrent.backward import BackwardOp, Saved, forward_call
from nd.ops.recurrent.recurrence import Sweep
from nd.ops.recurrent.views import Arrays
from nd.platforms.working import working_dtype
from nd.shapes import Spec, is_float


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


Prepare: TypeAlias = Callable[[Call], "EngineCall"]
Declines: TypeAlias = Callable[[Call], str | None]


def register_kernel(op: type[Op], platform: str, prepare: Prepare, declines: Declines = lambda _: None) -> None:
    @kernel(op, platform=platform, declines=declines, prepared=True)
    def prepare_kernel(call: Call) -> Runner:
        return prepare(call)


def register_gradients(
    ops: Sequence[type[Op]], platform: str, prepare: Prepare, declines: Declines = lambda _: None
) -> None:
    """Register the gradients of these ops, and the kernel of every backward op. They need only an engine's `record`."""

    def refuses(call: Call) -> str | None:
        return cast(Any, call.op).why_no_gradient or declines(call)

    def prepare_gradient(call: Call) -> Runner:
        return prepare(call).vjp

    for op in ops:
        gradient(op, platform=platform, declines=refuses, prepared=True)(prepare_gradient)

    @kernel(BackwardOp, platform=platform, declines=lambda call: declines(forward_call(call)), prepared=True)
    def prepare_backward(call: Call) -> Runner:
        return (_by_example if cast(BackwardOp, call.op).shared_by_examples else _backward)(call, prepare)


def float_dtype(call: Call, first: Sweep | Recurrence) -> np.dtype[Any]:
    """The dtype of the call's floats."""
    return np.dtype(np.float32) if first.coding else next(iter(call.outputs.values())).dtype


class EngineCall:
    """One call shape of a recurrent op on one engine.

    `matrices` are the positions of the inputs whose gradients the engine can give in Fortran order, if they lie so.
    """

    def __init__(
        self, call: Call, sweeps: Sequence[Sweep] | Sequence[Recurrence], engine: Any, matrices: Collection[int] = ()
    ) -> None:
        self.call, self.engine, self.dtype = call, engine, float_dtype(call, sweeps[0])
        self._working, self._matrices = working_dtype(self.dtype), matrices
        self.outputs = [(spec.sizes, spec.dtype) for spec in call.outputs.values()]
        coding = sweeps[0].coding
        self.allocate: Callable[..., Array] = np.empty
        if any(sweep.lengths for sweep in sweeps):
            self.allocate = coding.zeros if coding else np.zeros
        counts = {view.source for sweep in sweeps for view in (sweep.lengths, sweep.elapsed)}
        self._wanted = [
            (at, spec.sizes, spec.dtype)
            for at, spec in enumerate(call.inputs)
            if spec and is_float(spec.dtype) and at not in counts and is_wanted(call, at)
        ]
        self._to_cast = [(at, dtype) for at, _, dtype in self._wanted if dtype != self._working]

    def __call__(self, *inputs: Array | None) -> list[Array]:
        outputs = [*starmap(self.allocate, self.outputs)]
        self.engine.run((*inputs, *outputs))
        return outputs

    def record(self, *inputs: Array | None) -> tuple[list[Array], Sequence[Tape]]:
        outputs = [*starmap(self.allocate, self.outputs)]
        # Views of our own, so that the shapes which were validated cannot change under the backward pass.
        own = [array if array is None or id(array) in constant_ids else array.view() for array in (*inputs, *outputs)]
        return outputs, self.engine.record(own)

    def vjp(self, *inputs: Array | None) -> tuple[list[Array], Runner]:
        outputs, tapes = self.record(*inputs)
        transposed = [at for at in self._matrices if inputs[at].flags.fnc]  # type: ignore[union-attr]
        return outputs, lambda *gradients: self.backward(tapes, gradients, None, transposed)

    def backward(
        self, tapes: Sequence[Tape], given: Arrays, cell_gradient: Array | None = None, transposed: Collection[int] = ()
    ) -> list[Array | None]:
        """The gradient of each input from those of the outputs. None for one that has none, or is not wanted."""
        working = self._working
        found: list[Any] = [None] * len(self.call.inputs)
        for at, shape, _ in self._wanted:
            found[at] = np.zeros(shape, working, "F" if at in transposed else "C")
        gradients = (
            *found,
            *[each if each is None or each.dtype is working else each.astype(working) for each in given],
        )
        for tape in tapes:
            tape.backward(gradients, cell_gradient)
        for at, dtype in self._to_cast:
            with np.errstate(over="ignore"):  # float16 has a short range
                found[at] = found[at].astype(dtype)
        return found


def _backward(call: Call, prepare: Prepare) -> Runner:
    """A backward op: redo the forward pass, put in the values that the caller hands over, and go back."""
    op, forward, names = cast(BackwardOp, call.op), forward_call(call), call.input_names
    recurrence, returns = prepare(forward), op.returns()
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


def _by_example(call: Call, prepare: Prepare) -> Runner:
    """A backward op that runs on one row at a time, to keep the rows' gradients of a weight apart."""
    shared = cast(BackwardOp, call.op).shared_by_examples
    is_shared = [name in shared for name in call.input_names]
    specs = [
        spec if whole or spec is None else Spec(spec.dtype, (1, *spec.shape[1:]))
        for spec, whole in zip(call.inputs, is_shared, strict=True)
    ]
    run_row = _backward(solve(call.op, specs, tuple(call.outputs)), prepare)

    def run(*inputs: Any) -> list[Array]:
        totals = {name: np.zeros(spec.sizes, working_dtype(spec.dtype)) for name, spec in call.outputs.items()}
        for row in range(len(inputs[0])):
            own = [a if whole or a is None else a[row : row + 1] for a, whole in zip(inputs, is_shared, strict=True)]
            for (name, total), part in zip(totals.items(), run_row(*own), strict=True):
                total[... if name in shared else slice(row, row + 1)] += part
        return [totals[name].astype(spec.dtype, copy=False) for name, spec in call.outputs.items()]

    return run
