"""The checks that tensor ops share: dtypes, axes, broadcasting, and inputs that give shapes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nd._core.limits import MOST_AXES
from nd.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError
from nd.shapes import Size, Spec, fresh, is_float, provably_at_least, provably_differ, show_shape

Outputs: TypeAlias = dict[str, Spec]
Sizes: TypeAlias = tuple[Size, ...]


class DTypes(NamedTuple):
    """A set of dtypes: its name in error messages, and its test."""

    words: str
    admits: Callable[[np.dtype[Any]], bool]

    def shared(self, **inputs: Spec | None) -> np.dtype[Any]:
        """The dtype of the inputs that are present, which must be one and the same of these."""
        (first, dtype), *others = [(name, spec.dtype) for name, spec in inputs.items() if spec is not None]
        if not self.admits(dtype):
            raise DTypeError(f"{first} is {dtype}, expected {self.words}")
        for name, other in others:
            if other != dtype:
                raise DTypeError(f"{name} is {other}, expected {dtype} like {first}; cast it with astype('{dtype}')")
        return dtype


FLOAT = DTypes("float16, bfloat16, float32 or float64", is_float)
NUMBER = DTypes("an integer or float dtype", lambda dtype: dtype.kind in "iu" or is_float(dtype))
ANY = DTypes("a boolean, integer or float dtype", lambda dtype: dtype.kind in "biu" or is_float(dtype))
BOOL = DTypes("bool", lambda dtype: dtype.kind == "b")
INDEX = DTypes("int32 or int64", lambda dtype: dtype.kind == "i" and dtype.itemsize >= 4)


def need_rank(name: str, spec: Spec, least: int, most: int | None = None) -> None:
    if spec.ndim < least or (most is not None and spec.ndim > most):
        expected = f"{least} or more" if most is None else least if least == most else f"{least} to {most}"
        raise ShapeError(f"{name} has shape {show_shape(spec.shape)} of rank {spec.ndim}, expected rank {expected}")


def need_shape(name: str, spec: Spec | None, expected: Sequence[Size], why: str) -> None:
    if spec is not None and (spec.ndim != len(expected) or any(map(provably_differ, spec.shape, expected))):
        raise ShapeError(f"{name} has shape {show_shape(spec.shape)}, expected {show_shape(expected)}: {why}")


def need_scalars(**inputs: Spec | None) -> None:
    """Refuse any input that is not a single value. Exporters write one with either of the shapes () and (1,)."""
    for name, spec in inputs.items():
        if spec is not None and (spec.ndim > 1 or provably_differ(spec.size, 1)):
            raise ShapeError(f"{name} has shape {show_shape(spec.shape)}, expected a single value")


def is_negative(size: Size) -> bool:
    """Whether a size is negative for every value of its names."""
    return provably_at_least(-1, size)


def axis_in(rank: int, axis: int, of: str, name: str = "axis is") -> int:
    """An axis as a non-negative index, checked against the rank of the array that `of` names."""
    if not -rank <= axis < rank:
        expected = f"expected {-rank} to {rank - 1}, as" if rank else "but"
        raise ArgumentError(f"{name} {axis}, {expected} {of} has rank {rank}")
    return axis % rank


def axes_in(rank: int, axes: Sequence[int], of: str) -> tuple[int, ...]:
    found = tuple(axis_in(rank, axis, of, "axes has") for axis in axes)
    if len(set(found)) < len(found):
        raise ArgumentError(f"axes is {list(axes)}, expected each axis of {of} at most once")
    return found


def entries(name: str, spec: Spec) -> Sizes | None:
    """The values of an integer vector, where they are known."""
    INDEX.shared(**{name: spec})
    need_rank(name, spec, 1, 1)
    return () if spec.size == 0 else spec.values


def numbers(name: str, spec: Spec) -> tuple[int, ...] | None:
    """The values of an integer vector, where each is known as a number."""
    values: Any = entries(name, spec)
    return values if values is not None and all(isinstance(value, int) for value in values) else None


def length(name: str, spec: Spec) -> int:
    """The length of a vector that decides the rank or the number of the outputs."""
    if not isinstance(count := spec.shape[0], int):
        raise UnsupportedError(f"{name} has the length {count}, which must be a number to tell the form of the result")
    return count


def sizes_in(name: str, spec: Spec) -> Sizes:
    """The sizes that a vector gives, with a fresh symbol for each if they are unknown."""
    values = entries(name, spec)
    if values is None:
        if length(name, spec) > MOST_AXES:
            raise ShapeError(f"{name} has {spec.size} entries, expected at most {MOST_AXES}")
        return unknown(length(name, spec))
    if any(map(is_negative, values)):
        raise ArgumentError(f"{name} is {list(values)}, expected no negative entry")
    return values


def unknown(rank: int) -> Sizes:
    """A shape of this rank whose sizes only the data will tell."""
    return tuple(fresh() for _ in range(rank))


def replaced(shape: Sizes, axis: int, *sizes: Size) -> Sizes:
    """The shape with one axis replaced by these sizes, or removed if there are none."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def broadcast(**shapes: Sizes) -> Sizes:
    """The shape that these broadcast to, as in NumPy. Two different symbols give a fresh one, as either may be 1."""
    result: list[Size] = [1] * max(map(len, shapes.values()))
    origins = [""] * len(result)
    for name, shape in shapes.items():
        for axis in range(-len(shape), 0):
            size, other = shape[axis], result[axis]
            if size in (1, other):
                continue
            if provably_differ(size, other) and provably_differ(size, 1) and provably_differ(other, 1):
                raise ShapeError(
                    f"{name} has shape {show_shape(shape)}, which does not broadcast with "
                    f"{show_shape(shapes[origins[axis]])} of {origins[axis]}: "
                    f"axis {axis} is {size}, expected {other} or 1"
                )
            if other == 1 or isinstance(size, int):
                result[axis], origins[axis] = size, name
            elif not isinstance(other, int):
                result[axis] = fresh()
    return tuple(result)


def need_broadcast_to(name: str, spec: Spec | None, target: Sizes, of: str) -> None:
    if spec is None:
        return
    pairs = zip(reversed(spec.shape), reversed(target), strict=False)
    if spec.ndim > len(target) or any(provably_differ(a, b) and provably_differ(a, 1) for a, b in pairs):
        raise ShapeError(
            f"{name} has shape {show_shape(spec.shape)}, expected one that broadcasts to {show_shape(target)} of {of}"
        )
