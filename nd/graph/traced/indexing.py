"""NumPy's indexing, in ops."""

from typing import Any

import numpy as np

from nd._core.operands import holds_traced
from nd._core.results import sole_output
from nd.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError, blaming
from nd.ndarray import as_array
from nd.ops.tensor.rules import need_rank, replaced
from nd.ops.tensor.terms import F, Term
from nd.shapes import Expr, provably_differ

from .layout import broadcast_arrays, broadcast_to, expand_dims, moveaxis, ravel, stack
from .operands import arrays, axis_of, cast, implements, whole

_END = 2**63 - 1
_ALL = slice(None)


class _OutOfRange(ArgumentError, IndexError):
    """Also what NumPy raises."""


def getitem(x: Term, index: Any) -> Term:
    """`x[index]`."""
    with blaming("indexing"):
        index = sole_output(index)
        listed = [*map(_read, index if isinstance(index, tuple) else [index])]
        parts = _one_per_axis(x, listed)
        x = _sliced(x, [part for part in parts if part is not None])
        x = expand_dims(x, [at for at, part in enumerate(parts) if part is None])
        picks = {at: part for at, part in enumerate(parts) if _picks(part)}
        if all(part.ndim == 0 for part in picks.values()):
            for axis, part in reversed(picks.items()):
                x = _gather(x, part, axis)
            return x
        # The axes of the index arrays take the place of those that they pick from, or come first if those lie apart.
        places = [at for at, part in enumerate(listed) if _picks(part)]
        first = min(picks) if places[-1] - places[0] == len(places) - 1 else 0
        if len(picks) == 1:
            return _gather(x, picks[first], first)
        for axis, part in picks.items():
            _check_range(part, x, axis)
        _, *indices = arrays(x, *picks.values())
        tuples = stack(broadcast_arrays(*indices), -1)
        rank = tuples.ndim - 1
        picked = F.GatherND(moveaxis(x, [*picks], range(len(picks))), tuples)
        return moveaxis(picked, range(rank), range(first, first + rank))


def _picks(part: Any) -> bool:
    return not (part is None or part is ... or isinstance(part, slice))


def _read(part: Any) -> Any:
    """One entry of an index. Anything that picks elements becomes an array or a traced value, of int64 or bool."""
    if not _picks(part := sole_output(part)):
        return part
    array = arrays(part)[0] if holds_traced(part) else as_array(part, "the index")
    if array.dtype == bool and (holds_traced(array) or array.ndim == 0):
        raise UnsupportedError(f"the mask {array!r} would decide the shape of the result; use np.where")
    if array.dtype.kind not in "biu" and (holds_traced(array) or array.size):
        raise DTypeError(f"the index is {array.dtype}, expected integers, slices, None, ... or a boolean array")
    return array if array.dtype == bool else array.astype(np.int64)


def _one_per_axis(x: Term, listed: list[Any]) -> list[Any]:
    """The index without an Ellipsis, and with arrays of integers in place of each mask."""

    def width(part: Any) -> int:
        return 0 if part is None or part is ... else part.ndim if _picks(part) and part.dtype == bool else 1

    ellipses, count = sum(part is ... for part in listed), sum(map(width, listed))
    if ellipses > 1 or count > x.ndim:
        raise _OutOfRange(f"the index is for {count} axes and has {ellipses} `...`, but {x!r} has {x.ndim} axes")
    parts: list[Any] = []
    for part in listed if ellipses else [*listed, ...]:
        if part is ...:
            parts += [_ALL] * (x.ndim - count)
        elif _picks(part) and part.dtype == bool:
            sizes = x.shape[sum(each is not None for each in parts) :][: part.ndim]
            if any(map(provably_differ, part.shape, sizes)):
                raise ShapeError(f"the mask has shape {part.shape}, expected {sizes}")
            parts += np.nonzero(part)
        else:
            parts.append(part)
    return parts


def _sliced(x: Term, parts: list[Any]) -> Term:
    cuts = []
    for axis, (part, size) in enumerate(zip(parts, x.shape, strict=True)):
        if not isinstance(part, slice):
            continue
        start, stop = (_bound(each) for each in (part.start, part.stop))
        step = 1 if part.step is None else whole(part.step, "the step of a slice")
        if not isinstance(step, int) or step == 0:
            raise ArgumentError(f"the step of a slice is {step}, expected a number other than 0")
        if step < 0:  # Slice and Python disagree on a backward start that lies before the first element
            x = F.Slice(x, [-1], [-_END], [axis], [-1])
            start, stop, step = None if start is None else -1 - start, None if stop is None else -1 - stop, -step
        if start is not None or stop is not None or step != 1:
            cut = (0 if start is None else start, _END if stop is None else stop, step)
            if all(isinstance(each, int) for each in (size, *cut)):
                cut = slice(*cut).indices(size)
            cuts.append((*cut[:2], axis, step))
    return F.Slice(x, *map(list, zip(*cuts, strict=True))) if cuts else x


def _bound(given: Any) -> Any:
    if holds_traced(given) and not isinstance(given, Expr):
        raise UnsupportedError(f"{given!r} bounds a slice, and so would decide a shape; use nd.ops.Slice")
    return (
        None
        if given is None
        else max(-_END, min(bound, _END))
        if type(bound := whole(given, "a bound")) is int
        else bound
    )


def _check_range(indices: Any, x: Term, axis: int) -> None:
    size = x.shape[axis]
    is_known = isinstance(indices, np.ndarray) and isinstance(size, int)
    if is_known and (outside := indices[(indices < -size) | (indices >= size)]).size:
        raise _OutOfRange(f"the index {outside[0]} is out of range, as axis {axis} of {x!r} is {size}")


def _gather(x: Term, indices: Any, axis: int) -> Term:
    _check_range(indices, x, axis)
    return F.Gather(x, indices, axis=axis)


@implements(np.take)
def take(a: Term, indices: Any, axis: int | None = None) -> Term:
    a, axis = (ravel(a), 0) if axis is None else (a, axis_of(a.ndim, axis))
    return _gather(a, _read(indices), axis)


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Term:
    arr, indices = arrays(arr, indices)
    arr, axis = (ravel(arr), 0) if axis is None else (arr, axis_of(arr.ndim, axis))
    need_rank("indices", indices.spec, arr.ndim, arr.ndim)
    shape = tuple(size if other == 1 else other for size, other in zip(arr.shape, indices.shape, strict=True))
    data, places = (broadcast_to(each, replaced(shape, axis, each.shape[axis])) for each in (arr, indices))
    return F.GatherElements(data, cast(places, np.int64) if places.dtype.kind in "iu" else places, axis=axis)
