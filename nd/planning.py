"""From a binding and its arrays to a prepared kernel, which is kept for the next call with those dtypes and shapes."""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

from . import dispatch, kernels
from .binding import Binding
from .call import Call, result_type, solve
from .constants import Array
from .errors import DTypeError, ShapeError
from .kernels import Purpose, Runner
from .limits import MOST_ITEMS
from .settings import preferred_platform
from .shapes import Spec, is_float

Plan: TypeAlias = tuple[Call, Runner, type[tuple[Any, ...]]]
"""The last is the type of the result."""


def plan_for(binding: Binding, arrays: list[Any], platform: Any, purpose: Purpose) -> Plan:
    forms: list[Any] = [None if array is None else (array.dtype, array.shape) for array in arrays]
    for position in binding.shape_giving:
        if arrays[position] is not None:
            forms[position] += (shape_values(binding, position, arrays[position]),)
    if platform is not None and type(platform) is not str:
        platform = str(platform)
    return plan(binding, platform, purpose, preferred_platform(), kernels.revision(), *forms)


@functools.lru_cache(maxsize=1024)
def plan(
    binding: Binding, platform: str | None, purpose: Purpose, _preferred: object, _revision: int, *forms: Any
) -> Plan:
    call = solve(binding.op, [form and Spec(*form) for form in forms], binding.outputs)
    run = dispatch.prepare(call, platform, purpose)
    if any(form and not form[0].isnative for form in forms):
        run = functools.partial(_run_native, run, call)
    return call, run, result_type(call.op.name, tuple(call.outputs))


def _run_native(run: Runner, call: Call, *arrays: Any) -> Any:
    return run(
        *[spec and array.astype(spec.dtype, copy=False) for array, spec in zip(arrays, call.inputs, strict=True)]
    )


def shape_values(binding: Binding, position: int, array: Array) -> tuple[Any, ...]:
    numeric = array.dtype.kind in "biu" or is_float(array.dtype)
    if array.size > MOST_ITEMS or not numeric:
        subject = f"{binding.op.name}: {binding.names[position]} is {Spec(array.dtype, array.shape)}"
        error = ShapeError if numeric else DTypeError
        raise error(f"{subject}, expected at most {MOST_ITEMS} real numbers, as it gives a shape")
    return tuple(array.ravel().tolist())
