"""The checks of one call. Each raises a Fault if it fails."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from nd._core.binding import bind, encode
from nd.call import Call
from nd.errors import ArgumentError, Error, UnsupportedError
from nd.positional import LISTS
from nd.shapes import Expr, Size, Spec, provably_differ, substitute

from .case import Case
from .comparing import Expectation, Fault, Results
from .sampler import Sampler
from .storage import Stored


@contextmanager
def no_exception(doer: str) -> Iterator[None]:
    """Turn any exception raised inside into a Fault that names `doer`."""
    try:
        yield
    except Fault:
        raise
    except Exception as error:
        raise Fault(f"{doer} raises {type(error).__name__}", str(error)) from error


@contextmanager
def guarded(case: Case, doer: str) -> Iterator[Case]:
    """A copy of the call for a platform to run, which must neither raise nor write to it."""
    copy = case.with_inputs([None if array is None else array.copy() for array in case.inputs])
    with no_exception(doer):
        yield copy
    for position in case.present:
        if copy.inputs[position].tobytes() != case.inputs[position].tobytes():
            raise Fault(f"{doer} changes an input", case.validate().input_names[position])


def run(platform: str, case: Case) -> Results:
    """The outputs by name, once they are seen to have the inferred dtypes and shapes."""
    inferred = case.infer()
    with guarded(case, platform) as copy:
        made = copy.execute(platform)
    for name, spec, array in zip(inferred._fields, inferred, made, strict=False):
        if not isinstance(array, np.ndarray):
            raise Fault(f"{platform} returns no array", f"{name} is a {type(array).__name__}")
        if array.dtype != spec.dtype or _conflict(spec.shape, array.shape):
            raise Fault(f"{platform} contradicts inference", f"{name} is {Spec(array.dtype, array.shape)}, not {spec}")
        if spec.values is not None and not np.array_equal(spec.values, array.ravel().tolist(), equal_nan=True):
            raise Fault(f"{platform} contradicts inference", f"{name} holds {array.tolist()}, not {spec.values}")
    if len(made) != len(inferred):
        raise Fault(f"{platform} contradicts inference", f"it returns {len(made)} outputs, not {len(inferred)}")
    return dict(zip(inferred._fields, made, strict=True))


def check_platforms(sampler: Sampler, case: Case, call: Call, platforms: Sequence[str]) -> None:
    """Check that each platform agrees with the first, for inputs of any strides, byte order and alignment."""
    reference = platforms[0]
    expected = Expectation(case, functools.partial(run, reference), call.op)
    stored = Stored(sampler, call.input_names, case.inputs)
    for platform in platforms:
        if platform != reference:
            expected.require(run(platform, case), f"{platform} disagrees with {reference}")
        with stored.described():
            for _ in range(2 if stored.has_constant else 1):  # the second call finds what the first cached
                with no_exception(platform):
                    found = case.with_inputs(stored.arrays).execute(platform)._asdict()
                expected.require(found, f"{platform} depends on how its inputs are stored")


def check_refusal(case: Case, platforms: Sequence[str]) -> None:
    """Check that `execute` refuses this invalid call on every platform."""
    for platform in platforms:
        with guarded(case, platform) as copy:
            try:
                copy.execute(platform)
            except Error:
                continue
        raise Fault(f"{platform} runs a call that inference refuses")


def check_symbolic(case: Case, call: Call) -> None:
    """Check that inference accepts the call with names for its sizes, and gives shapes that fit the real ones."""
    numbers: dict[str, Size] = {f"n{n}": n for at in case.present for n in case.inputs[at].shape if n > 1}
    specs = [
        spec
        if spec is None or name in call.op.shape_giving
        else Spec(spec.dtype, [f"n{size}" if f"n{size}" in numbers else size for size in spec.shape])
        for name, spec in zip(call.input_names, call.inputs, strict=True)
    ]
    with no_exception("inference on named sizes"):
        try:
            inferred = case.with_inputs(specs).infer()
        except UnsupportedError:  # such as a rank that depends on a size
            return
        for (name, real), named in zip(call.outputs.items(), inferred, strict=True):
            shape = [substitute(size, numbers) for size in named.shape]
            if named.dtype != real.dtype or _conflict(shape, real.shape):
                raise Fault("inference on named sizes is wrong", f"{name} is {named}, but {real} on the numbers")


def check_round_trip(case: Case, call: Call) -> None:
    """Check that encoding the call as iargs, targs, bargs and dargs and decoding it gives the same call."""
    if not any(call.op.convention.lists().values()) and not call.op.convention.by_shapes:
        return
    check = "the positional arguments do not round-trip"
    with no_exception("libnd4j's convention"):
        try:
            listed, keywords = encode(call.op, case.inputs, list(call.outputs))
        except ArgumentError:  # libnd4j has no number for this mode
            return
        lists = tuple(keywords.pop(key) for key in LISTS)
        binding, arrays = bind(case.name, listed, lists, keywords.pop("outputs", None), keywords)
    if binding.op != call.op:
        raise Fault(check, f"{lists} reads as {binding.op}")
    if [(at, id(a)) for at, a in enumerate(arrays) if a is not None] != [(n, id(case.inputs[n])) for n in case.present]:
        raise Fault(check, f"under {lists} the inputs change places")
    if binding.outputs not in (None, tuple(call.outputs)):
        raise Fault(check, f"{lists} returns {binding.outputs}")


def _conflict(first: Sequence[Size], second: Sequence[Size]) -> bool:
    """Whether two shapes certainly differ. A size that depends on the data conflicts with nothing."""
    pairs = zip(first, second, strict=False)
    return len(first) != len(second) or any(not isinstance(b, Expr) and provably_differ(a, b) for a, b in pairs)
