"""The operands of a NumPy function as traced values, with the dtypes that NumPy's rules give them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from nd._core.results import sole_output
from nd._core.scalars import OWN_DTYPES
from nd._core.traced import Traced, current_trace
from nd.errors import ArgumentError, UnsupportedError
from nd.ops.tensor.rules import axes_in, axis_in
from nd.ops.tensor.terms import F, Term
from nd.shapes import Expr, Size, Spec, as_dtype, is_float

from ..structure import Value

Function = TypeVar("Function", bound=Callable[..., Any])

FUNCTIONS: dict[Any, Callable[..., Any]] = {}
"""What stands for each of NumPy's functions and ufuncs on traced values."""


def implements(*originals: Callable[..., Any]) -> Callable[[Function], Function]:
    """Register a function in place of these. Its parameters are NumPy's, and any that it lacks is refused by name."""

    def register(function: Function) -> Function:
        FUNCTIONS.update(dict.fromkeys(originals, function))
        return function

    return register


class Parameter:
    """A Python number whose value comes when the model runs: an input for each dtype that it takes."""

    def __init__(self, name: str, kind: type) -> None:
        self.name, self.kind = name, kind
        self.inputs: dict[np.dtype[Any], Value] = {}

    def as_dtype(self, dtype: np.dtype[Any]) -> Value:
        return self.inputs.setdefault(dtype, Value(f"{self.name}.{dtype}", Spec(dtype, ())))


def number_kind(given: object) -> type | None:
    """bool, int or float for what stands for such a Python number, which has no dtype of its own. Otherwise None."""
    if type(given) in OWN_DTYPES:
        return type(given)
    return int if isinstance(given, Expr) else given.kind if isinstance(given, Parameter) else None


def lifted(*operands: Any) -> list[Term]:
    """The operands with every array or list as a traced value, so that no op runs on them now. Numbers stay."""
    recording = _recording_of(operands)
    return [each if number_kind(each) else recording.tracer("an operand", each) for each in operands]


def common_dtype(operands: Sequence[Term]) -> np.dtype[Any]:
    """NumPy's `result_type` of lifted operands."""
    dtypes = {each.dtype for each in operands if not number_kind(each)}
    if len(dtypes) == 1 and is_float(*dtypes):  # NumPy would widen bfloat16 for a number
        return as_dtype(*dtypes)
    return np.result_type(*dtypes, *[kind() for kind in map(number_kind, operands) if kind])


def converted(operands: Sequence[Term], dtypes: Sequence[np.dtype[Any]]) -> list[Term]:
    """Lifted operands as traced values of these dtypes."""
    recording = _recording_of(operands)
    return [
        recording.tracer("the number", recording.number("the number", each, dtype))
        if number_kind(each)
        else cast(each, dtype)
        for each, dtype in zip(operands, dtypes, strict=True)
    ]


def promoted(*operands: Any) -> list[Term]:
    """The operands as traced values of their common dtype."""
    values = lifted(*operands)
    return converted(values, [common_dtype(values)] * len(values))


def arrays(*operands: Any) -> list[Term]:
    """The operands as traced values, each of its own dtype."""
    values = lifted(*operands)
    return converted(values, [OWN_DTYPES[kind] if (kind := number_kind(x)) else x.dtype for x in values])


def cast(x: Term, dtype: Any) -> Term:
    return x if x.dtype == dtype else F.Cast(x, to=dtype)


def vector(numbers: Sequence[Size]) -> Any:
    """Sizes or axes as the input of an op. NumPy would take an empty list for floats."""
    return [*numbers] if len(numbers) else np.zeros(0, np.int64)


def whole(given: Any, name: str) -> Any:
    """An integer, or a symbolic size."""
    if isinstance(given := sole_output(given), Traced):
        (given,) = _known_values(given, name) if given.ndim == 0 else [given.spec]  # type: ignore[attr-defined]
    try:
        return given if isinstance(given, Expr) else operator.index(given)
    except TypeError:
        raise ArgumentError(f"{name} is {given!r}, expected a whole number") from None


def wholes(given: Any, name: str) -> tuple[Any, ...]:
    """One integer or several, as NumPy takes a shape or axes."""
    if isinstance(given := sole_output(given), Traced):
        given = _known_values(given, name)
    is_several = isinstance(given, list | tuple | range) or getattr(given, "ndim", 0) > 0
    return tuple(whole(each, f"an entry of {name}") for each in given) if is_several else (whole(given, name),)


def _known_values(x: Term, name: str) -> tuple[Any, ...]:
    """Those of an input that gives a shape to a defined op, or of arithmetic on sizes."""
    if x.spec.values is None and x.size != 0:
        raise UnsupportedError(f"{name} is {x!r}, expected numbers that are known while tracing")
    return x.spec.values or ()


def axis_of(rank: int, axis: Any) -> int:
    return axis_in(rank, whole(axis, "axis"), "the array")


def axes_of(rank: int, axes: Any) -> tuple[int, ...]:
    """Non-negative axes. None stands for all."""
    return tuple(range(rank)) if axes is None else axes_in(rank, wholes(axes, "axis"), "the array")


def _recording_of(operands: Sequence[Any]) -> Any:
    first: Any = next(_traced_within(operands), None)
    return current_trace.get() if first is None else first._recording


def _traced_within(operands: Sequence[Any]) -> Iterator[Traced]:
    for each in operands:
        if isinstance(each, list | tuple):
            yield from _traced_within(each)
        elif isinstance(each, Traced):
            yield each
