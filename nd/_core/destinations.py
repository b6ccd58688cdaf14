"""`out=`: checking the caller's arrays before a kernel runs, and filling them after."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from nd.call import Call
from nd.constants import Array
from nd.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError, blaming
from nd.ndarray import NDArray
from nd.shapes import as_dtype, show_shape

from .results import sole_output

_OVERLAP_EFFORT = 100_000  # the exact question is NP-complete


def check(call: Call, out: Any) -> list[Array | None]:
    """The array to write each output into, or None."""
    with blaming(call.op.name):
        if not isinstance(out, list | tuple) or len(out) != len(call.outputs):
            got = f"has {len(out)} entries" if isinstance(out, list | tuple) else f"is a {type(out).__name__}"
            raise ArgumentError(
                f"out {got}, expected a list with an array or None for each of {', '.join(call.outputs)}"
            )
        targets = {name: _target(call, name, entry) for name, entry in zip(call.outputs, out, strict=True)}
        given = [(name, target) for name, target in targets.items() if target is not None]
        for position, (name, target) in enumerate(given):
            if shared := [other for other, earlier in given[:position] if _overlap(target, earlier)]:
                raise ArgumentError(f"out for {shared[0]} and out for {name} share memory, expected separate arrays")
        return list(targets.values())


def are_plain(targets: Sequence[Array | None]) -> bool:
    """Whether the targets are native-endian and lie in separate ranges of memory, which is all that a plan checks."""
    given = [target for target in targets if target is not None]
    pairs = itertools.combinations(given, 2)
    return all(target.dtype.isnative for target in given) and not any(itertools.starmap(np.may_share_memory, pairs))


def fill(targets: Sequence[Array | None], results: Sequence[Array]) -> list[Array]:
    """Copy each result into its target. Returns the targets, and the results that have none."""
    safe = apart_from(targets, results)  # a result may be a view of an input that is also a target
    for target, result in zip(targets, safe, strict=True):
        if target is not None:
            target[...] = result
    return [result if target is None else target for target, result in zip(targets, safe, strict=True)]


def result(call: Call, out: Sequence[Any], made: Sequence[Array], wrap: bool) -> Any:
    """The result of a call whose outputs have been filled. It holds the caller's own NDArrays."""
    out = [*map(sole_output, out)]
    if not wrap and not any(isinstance(entry, NDArray) for entry in out):
        return call.result(made)
    return call.result(entry if isinstance(entry, NDArray) else NDArray(a) for entry, a in zip(out, made, strict=True))


def apart_from(targets: Sequence[Array | None], arrays: Sequence[Any]) -> list[Any]:
    """The arrays, with a copy in place of each that filling the targets might change."""
    given = [target for target in targets if target is not None]
    return [a.copy() if any(np.may_share_memory(a, target) for target in given) else a for a in arrays]


def _target(call: Call, name: str, entry: object) -> Array | None:
    if entry is None:
        return None
    if not isinstance(entry := sole_output(entry, f"out for {name}"), np.ndarray | NDArray):
        raise ArgumentError(f"out for {name} is a {type(entry).__name__}, expected a NumPy array or an NDArray")
    array, spec = np.asarray(entry), call.outputs[name]
    if not spec.is_concrete:
        raise UnsupportedError(f"out cannot take {name}, whose shape depends on the data")
    if array.shape != spec.shape:
        raise ShapeError(f"out for {name} has shape {array.shape}, expected {show_shape(spec.shape)}")
    if as_dtype(array.dtype) != spec.dtype:
        raise DTypeError(f"out for {name} is {array.dtype}, expected {spec.dtype}")
    if not array.flags.writeable:
        raise ArgumentError(f"out for {name} is read-only, expected a writable array")
    if array.size and any(size > 1 and _overlap(*np.split(array, [1], axis)) for axis, size in enumerate(array.shape)):
        raise ArgumentError(f"out for {name} has strides {array.strides}, so its elements overlap one another")
    return array


def _overlap(first: Array, second: Array) -> bool:
    try:
        return np.shares_memory(first, second, _OVERLAP_EFFORT)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
