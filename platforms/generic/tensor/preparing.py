"""The two forms of a tensor kernel. Both are `prepare(op, call)`, and return a function of the input arrays."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from nd._core.declaration import Op
from nd.call import Call
from nd.kernels import Runner, kernel
from nd.platforms.working import working_dtype
from nd.shapes import Spec

Prepare: TypeAlias = Callable[[Any, Call], Runner]


def moves(op: str | type[Op]) -> Callable[[Prepare], Prepare]:
    """Register a kernel that only moves elements. Its function returns a sequence of the outputs asked for."""

    def register(prepare: Prepare) -> Prepare:
        kernel(op, platform="generic", prepared=True)(lambda call: prepare(call.op, call))
        return prepare

    return register


def computes(op: str | type[Op]) -> Callable[[Prepare], Prepare]:
    """Register a kernel that does arithmetic. Its function returns the output, or a sequence of all that are declared.

    It gets 16-bit floats as float32, and its results are cast to their dtypes. Overflow and NaN raise no warning.
    """

    def register(prepare: Prepare) -> Prepare:
        moves(op)(lambda op, call: np.errstate(all="ignore")(_finished(prepare(op, call), call)))
        return prepare

    return register


def given(call: Call, position: int = 0) -> Spec:
    """The Spec of an input that cannot be absent."""
    spec = call.inputs[position]
    assert spec is not None
    return spec


def made(call: Call) -> Spec:
    """The Spec of the first output asked for."""
    return next(iter(call.outputs.values()))


def _finished(compute: Runner, call: Call) -> Runner:
    if any(spec and working_dtype(spec.dtype) != spec.dtype for spec in call.inputs):
        compute = _widened(compute, [spec and working_dtype(spec.dtype) for spec in call.inputs])
    if len(call.declared_outputs) == 1:
        dtype = made(call).dtype
        return lambda *inputs: (np.asarray(compute(*inputs), dtype),)
    wanted = [(call.declared_outputs.index(name), spec.dtype) for name, spec in call.outputs.items()]

    def run(*inputs: Any) -> list[Any]:
        results = compute(*inputs)
        return [np.asarray(results[position], dtype) for position, dtype in wanted]

    return run


def _widened(compute: Runner, dtypes: list[Any]) -> Runner:
    return lambda *inputs: compute(
        *[None if x is None else x.astype(dtype, copy=False) for x, dtype in zip(inputs, dtypes, strict=True)]
    )
