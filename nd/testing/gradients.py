"""Checking `nd.vjp`: one platform against finite differences, and the others against that one."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from nd._core.declaration import is_random, shape_giving
from nd.call import Call
from nd.constants import Array
from nd.errors import Error, UnsupportedError
from nd.shapes import Spec, is_float

from .case import Case
from .checks import guarded, no_exception
from .comparing import Expectation, Fault, Results
from .sampler import Sampler
from .storage import Stored

_DIFFERENCES = {"float64": ((1e-5, 1e-6, 1e-7), 1e-6), "float32": ((1e-2, 3e-3, 1e-3), 1e-2)}
"""By dtype: the steps to try, and the relative error allowed."""


def check_gradients(sampler: Sampler, case: Case, call: Call, platforms: Sequence[str]) -> int:
    """Check the platforms' gradients of one call. Returns how many of them finite differences confirmed."""
    reference = platforms[0]
    forward = Expectation(case, functools.partial(_forward, reference), call.op)
    seeds = [
        sampler.generator(f"gradient of {name}").normal(size=array.shape)
        if is_float(array.dtype) and not sampler.chance(f"no gradient of {name}", 0.2)
        else None
        for name, array in forward.results.items()
    ]
    dtypes = [spec.dtype for spec in call.outputs.values()]
    expected = Expectation(case, functools.partial(_pull_back, reference, seeds), call.op, through=dtypes)
    given = _cast(seeds, forward.results.values())
    names = [*call.input_names[: len(case.inputs)], *(f"the gradient of {name}" for name in forward.results)]
    stored, count = Stored(sampler, names, [*case.inputs, *given]), len(case.inputs)
    for platform in platforms:
        with guarded(case, f"{platform}'s vjp") as copy:
            made = copy.vjp(platform)[0]._asdict()
        forward.require(made, f"{platform}'s vjp has other outputs than {reference}'s kernel")
        if platform != reference:
            expected.require(_pull_back(platform, seeds, case), f"{platform}'s gradient disagrees with {reference}'s")
        with stored.described(), no_exception(f"{platform}'s vjp"):
            found = case.with_inputs(stored.arrays[:count]).vjp(platform)[1](stored.arrays[count:])
            expected.require(_by_name(case, found), f"{platform}'s gradient depends on how its arrays are stored")
    if is_random(call.op):
        return 0
    precise = _in_float64(case, reference) or case
    return _check_slopes(sampler, precise, reference, seeds)


def _forward(platform: str, case: Case) -> Results:
    try:
        made = case.execute(platform)
    except UnsupportedError:  # the platform has a gradient but no kernel
        made, _ = case.vjp(platform)
    return dict(made._asdict())


def _pull_back(platform: str, seeds: Sequence[Array | None], case: Case) -> Results:
    doer, names = f"{platform}'s vjp", case.validate().input_names
    with guarded(case, doer) as copy:
        made, backward = copy.vjp(platform)
        given = _cast(seeds, made)
        before = [g.tobytes() for g in given if g is not None]
        found, again = ([g if g is None else np.array(g) for g in backward(given)] for _ in range(2))
    if before != [g.tobytes() for g in given if g is not None]:
        raise Fault(f"{doer} changes the gradient of an output")
    for at in case.present:
        array, gradient, repeated = case.inputs[at], found[at], again[at]
        if gradient is not None and (gradient.shape != array.shape or gradient.dtype != array.dtype):
            forms = f"{Spec(gradient.dtype, gradient.shape)}, expected {Spec(array.dtype, array.shape)}"
            raise Fault(f"{doer} returns a gradient unlike its input", f"that of {names[at]} is {forms}")
        if gradient is not None and (repeated is None or gradient.tobytes() != repeated.tobytes()):
            raise Fault(f"{doer} gives another result the second time", f"the gradient of {names[at]}")
    return _by_name(case, found)


def _cast(seeds: Sequence[Array | None], outputs: Iterable[Array]) -> list[Array | None]:
    return [seed if seed is None else seed.astype(y.dtype) for seed, y in zip(seeds, outputs, strict=True)]


def _by_name(case: Case, found: Sequence[Any]) -> Results:
    """The gradient of each float input. None counts as zeros."""
    return {
        f"the gradient of {name}": np.zeros_like(array) if gradient is None else gradient
        for name, array, gradient in zip(case.validate().input_names, case.inputs, found, strict=False)
        if array is not None and is_float(array.dtype)
    }


def _in_float64(case: Case, platform: str) -> Case | None:
    wide = case.with_inputs([a.astype(np.float64) if a is not None and is_float(a.dtype) else a for a in case.inputs])
    try:
        return wide if wide.accepting_platforms("gradient", [platform]) else None
    except Error:
        return None


def _check_slopes(sampler: Sampler, case: Case, platform: str, seeds: Sequence[Array | None]) -> int:
    """Compare each input's gradient with a finite difference along a random direction. Returns how many agree."""
    gradients, confirmed = _pull_back(platform, seeds, case), 0
    giving = shape_giving(type(case.validate().op))
    floats = [at for at in case.present if is_float(case.inputs[at].dtype)]
    made = [spec.dtype for spec in case.validate().outputs.values() if is_float(spec.dtype)]
    for position, (name, gradient) in zip(floats, gradients.items(), strict=True):
        coarsest = min([gradient.dtype, *made], key=lambda dtype: dtype.itemsize)  # which limits what a step can show
        if gradient.size and coarsest.name in _DIFFERENCES and position not in giving:
            direction = sampler.generator(name).normal(size=gradient.shape)
            try:
                confirmed += _confirm(case, platform, seeds, position, direction, gradient, name, coarsest)
            except Error:  # the input holds counts, or sits on a bound
                continue
    return confirmed


def _confirm(
    case: Case,
    platform: str,
    seeds: Sequence[Array | None],
    at: int,
    direction: Array,
    gradient: Array,
    name: str,
    dtype: np.dtype[Any],
) -> bool:
    """Whether a finite difference confirms a gradient. False if it cannot tell, and a Fault if it refutes it.

    A step that crosses a kink gives a wrong estimate, so smaller ones are tried. They refute it only if the
    slopes on both sides, and at the last two steps, are much closer to one another than to the gradient.
    """
    array = case.inputs[at]
    steps, tolerance = _DIFFERENCES[dtype.name]

    def terms(step: float) -> Array:
        made = _forward(platform, case.replacing(at, np.asarray(array + step * direction).astype(array.dtype)))
        pairs = zip(seeds, made.values(), strict=True)
        return np.concatenate(
            [[0.0], *(np.ravel(seed * y.astype(np.float64)) for seed, y in pairs if seed is not None)]
        )

    claimed, slopes = float(np.sum(gradient * direction)), []
    for step in steps:
        above, below = terms(step), terms(-step)
        slopes.append(float(np.sum(above - below)) / (2 * step))
        rounding = 4 * float(np.finfo(dtype).eps) * (1 + float(np.linalg.norm(above))) / step
        if not np.isfinite(slopes[-1] + rounding):
            return False
        if abs(slopes[-1] - claimed) <= tolerance * float(np.linalg.norm(gradient * direction)) + rounding:
            return True
    bend = float(np.sum(above + below - 2 * terms(0))) / step
    if abs(slopes[-1] - claimed) <= 2 * (abs(bend) + abs(slopes[-1] - slopes[-2])):
        return False
    detail = f"along a random direction {name} has the slope {claimed:.9g}, expected {slopes[-1]:.9g}"
    raise Fault(f"{platform}'s gradient disagrees with finite differences", detail)
