"""From a binding and its arrays to a prepared kernel, which is kept for the next call with those dtypes and shapes."""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

from nd import kernels
from nd.call import Call, result_type, solve
from nd.constants import Array
from nd.errors import DTypeError, ShapeError
from nd.kernels import Purpose, Runner
from nd.settings import preferred_platform
from nd.shapes import Spec, is_float

from . import dispatch
from .binding import Binding
from .limits import MOST_ITEMS

Plan: TypeAlias = tuple[Call, Runner, type[tuple[Any, ...]]]
"""The last is the type of the result."""


def plan_for(binding: Binding, arrays: list[Any], platform: Any, purpose: Purpose) -> Plan:
    forms: list[Any] = []
    for position in binding.supplied:
        forms += (None, None) if (array := arrays[position]) is None else (array.dtype, array.shape)
    values = [(at, shape_values(binding, at, arrays[at])) for at in binding.shape_giving if arrays[at] is not None]
    if platform is not None and type(platform) is not str:
        platform = str(platform)
    return plan(binding, platform, purpose, preferred_platform(), kernels.revision(), tuple(values), *forms)


@functools.lru_cache(maxsize=1024)
def plan(
    binding: Binding,
    platform: str | None,
    purpose: Purpose,
    _preferred: object,
    _revision: int,
    values: Any,
    *forms: Any,
) -> Plan:
    """`forms` are the dtype and the shape of each supplied input in turn. `values` pairs positions with values."""
    specs: list[Spec | None] = [None] * len(binding.names)
    for position, dtype, shape in zip(binding.supplied, forms[::2], forms[1::2], strict=True):
        specs[position] = None if shape is None else Spec(dtype, shape, dict(values).get(position))
    call = solve(binding.op, specs, binding.outputs)
    run = dispatch.prepare(call, platform, purpose)
    if any(dtype is not None and not dtype.isnative for dtype in forms[::2]):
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
