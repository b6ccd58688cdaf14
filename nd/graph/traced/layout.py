"""NumPy's functions that reshape, join, cut and fill arrays, in ops."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nd._core import own_ops
from nd.errors import ArgumentError, ShapeError, UnsupportedError
from nd.ops.tensor.rules import broadcast, need_broadcast_to, need_rank, replaced
from nd.ops.tensor.terms import F, Term
from nd.shapes import Expr, as_dtype, provably_differ, show_shape

from . import operands
from .operands import (
    FUNCTIONS,
    arrays,
    axes_of,
    axis_of,
    cast,
    converted,
    implements,
    lifted,
    promoted,
    vector,
    whole,
    wholes,
)


@implements(np.reshape)
def reshape(a: Term, /, shape: Any) -> Term:
    sizes = [*wholes(shape, "shape")]
    known = math.prod(size for size in sizes if size != -1)
    if sizes.count(-1) == 1 and known != 0 and isinstance(rest := a.size // known, int) and rest * known == a.size:
        sizes[sizes.index(-1)] = rest
    if tuple(sizes) == a.shape:
        return a
    if 0 in sizes:
        return F.Reshape(a, sizes, allowzero=True)
    # 0 keeps a size, so that the shape of `h.reshape(B, 4, 8)` is a constant.
    kept = [isinstance(size, Expr) and a.shape[at : at + 1] == (size,) for at, size in enumerate(sizes)]
    if any(isinstance(size, Expr) and not is_kept for size, is_kept in zip(sizes, kept, strict=True)):
        return F.Reshape(a, sizes, allowzero=True)
    return F.Reshape(a, vector([0 if is_kept else size for size, is_kept in zip(sizes, kept, strict=True)]))


@implements(np.ravel)
def ravel(a: Term) -> Term:
    return reshape(a, -1)


@implements(np.transpose)
def transpose(a: Term, axes: Any = None) -> Term:
    order = axes_of(a.ndim, axes)[:: -1 if axes is None else 1]
    return a if order == tuple(range(a.ndim)) else F.Transpose(a, perm=order)


@implements(np.swapaxes)
def swapaxes(a: Term, axis1: int, axis2: int) -> Term:
    first, second = axis_of(a.ndim, axis1), axis_of(a.ndim, axis2)
    return transpose(a, [{first: second, second: first}.get(axis, axis) for axis in range(a.ndim)])


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Term, /) -> Term:
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Term, source: Any, destination: Any) -> Term:
    sources, places = axes_of(a.ndim, source), axes_of(a.ndim, destination)
    if len(sources) != len(places):
        raise ArgumentError(f"source has {len(sources)} axes, expected {len(places)} as destination has")
    moved, rest = dict(zip(places, sources, strict=True)), (axis for axis in range(a.ndim) if axis not in sources)
    return transpose(a, [moved[place] if place in moved else next(rest) for place in range(a.ndim)])


@implements(np.squeeze)
def squeeze(a: Term, axis: Any = None) -> Term:
    return F.Squeeze(a, None if axis is None else vector(axes_of(a.ndim, axis)))


@implements(np.expand_dims)
def expand_dims(a: Term, axis: Any) -> Term:
    return F.Unsqueeze(a, [*axes]) if (axes := wholes(axis, "axis")) else a


@implements(np.atleast_1d)
def atleast_1d(a: Term, /) -> Term:
    return expand_dims(a, range(1 - a.ndim))


@implements(np.atleast_2d)
def atleast_2d(a: Term, /) -> Term:
    return expand_dims(a, range(2 - a.ndim))


@implements(np.broadcast_to)
def broadcast_to(array: Term, shape: Any) -> Term:
    need_broadcast_to("the array", array.spec, sizes := wholes(shape, "shape"), "shape")
    return array if sizes == array.shape else F.Expand(array, vector(sizes))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> tuple[Term, ...]:
    values = arrays(*args)
    shape = broadcast(**{f"args[{at}]": each.shape for at, each in enumerate(values)})
    if any(isinstance(size, Expr) and all(size not in each.shape for each in values) for size in shape):
        return tuple(functools.reduce(lambda x, y: F.Expand(x, F.Shape(y)), values, each) for each in values)
    return tuple(broadcast_to(each, shape) for each in values)


@implements(np.concatenate)
def concatenate(parts: Sequence[Any], /, axis: int | None = 0, *, dtype: Any = None) -> Term:
    values = promoted(*arrays(*parts)) if dtype is None else [cast(each, as_dtype(dtype)) for each in arrays(*parts)]
    return F.Concat(*(map(ravel, values) if axis is None else values), axis=whole(axis or 0, "axis"))


@implements(np.stack)
def stack(arrays: Sequence[Any], axis: int = 0, *, dtype: Any = None) -> Term:
    return concatenate([expand_dims(each, axis) for each in operands.arrays(*arrays)], axis, dtype=dtype)


@implements(np.hstack)
def hstack(tup: Sequence[Any]) -> Term:
    values = [*map(atleast_1d, arrays(*tup))]
    return concatenate(values, min(values[0].ndim - 1, 1))


@implements(np.vstack)
def vstack(tup: Sequence[Any]) -> Term:
    return concatenate([*map(atleast_2d, arrays(*tup))])


@implements(np.column_stack)
def column_stack(tup: Sequence[Any]) -> Term:
    return concatenate([each if each.ndim > 1 else reshape(each, (-1, 1)) for each in arrays(*tup)], 1)


@implements(np.array_split)
def array_split(ary: Term, indices_or_sections: Any, axis: int = 0) -> list[Term]:
    size = ary.shape[axis := axis_of(ary.ndim, axis)]
    if _is_count(indices_or_sections):
        if (count := whole(indices_or_sections, "the number of parts")) < 1:
            raise ArgumentError(f"the number of parts is {count}, expected at least 1")
        sizes = [(size + count - 1 - at) // count for at in range(count)]
    else:
        cuts = [*map(slice, (None, *(edges := wholes(indices_or_sections, "indices"))), (*edges, None))]
        is_known = all(isinstance(each, int) for each in (size, *edges))
        sizes = [len(range(size)[cut]) for cut in cuts] if is_known else []
        if not is_known or sum(sizes) != size:
            return [ary[(*[slice(None)] * axis, cut)] for cut in cuts]
    return [*own_ops.Split(ary, sizes, axis=axis)]


@implements(np.split)
def split(ary: Term, indices_or_sections: Any, axis: int = 0) -> list[Term]:
    size = ary.shape[axis_of(ary.ndim, axis)]
    if not _is_count(indices_or_sections) or (count := whole(indices_or_sections, "the number of parts")) < 1:
        return array_split(ary, indices_or_sections, axis)
    if provably_differ(size % count, 0):
        raise ShapeError(f"the array has shape {show_shape(ary.shape)}, expected a multiple of {count} on axis {axis}")
    return [*own_ops.Split(ary, [size // count] * count, axis=axis)]


def _is_count(given: Any) -> bool:
    return not isinstance(given, list | tuple | range) and getattr(given, "ndim", 0) == 0


@implements(np.hsplit)
def hsplit(ary: Term, indices_or_sections: Any) -> list[Term]:
    return split(ary, indices_or_sections, min(ary.ndim - 1, 1))


@implements(np.vsplit)
def vsplit(ary: Term, indices_or_sections: Any) -> list[Term]:
    need_rank("the array", ary.spec, 2)
    return split(ary, indices_or_sections)


@implements(np.flip)
def flip(m: Term, axis: Any = None) -> Term:
    axes = axes_of(m.ndim, axis)
    return m[tuple(slice(None, None, -1 if at in axes else 1) for at in range(m.ndim))]


@implements(np.roll)
def roll(a: Term, shift: Any, axis: Any = None) -> Term:
    if axis is None:
        return reshape(roll(ravel(a), shift, 0), a.shape)
    for by, along in np.broadcast(wholes(shift, "shift"), wholes(axis, "axis")):
        if (size := a.shape[along := axis_of(a.ndim, along)]) != 0:
            moved = whole(by, "shift") % size
            head, tail = own_ops.Split(a, [size - moved, moved], axis=along)
            a = F.Concat(tail, head, axis=along)
    return a


@implements(np.tile)
def tile(A: Term, reps: Any) -> Term:
    counts = wholes(reps, "reps")
    return F.Tile(expand_dims(A, range(len(counts) - A.ndim)), vector([*[1] * (A.ndim - len(counts)), *counts]))


@implements(np.repeat)
def repeat(a: Term, repeats: Any, axis: int | None = None) -> Term:
    a, axis = (ravel(a), 0) if axis is None else (a, axis_of(a.ndim, axis))
    size, counts = a.shape[axis], wholes(repeats, "repeats")
    if len(counts) != 1:
        if size != len(counts):
            raise ShapeError(f"repeats has {len(counts)} entries, expected 1 or {size}, the size of axis {axis}")
        return F.Gather(a, np.repeat(np.arange(size), counts), axis=axis)
    repeated = broadcast_to(expand_dims(a, axis + 1), replaced(a.shape, axis, size, *counts))
    return reshape(repeated, replaced(a.shape, axis, size * counts[0]))


@implements(np.pad)
def pad(array: Term, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Term:
    widths = np.array(pad_width, object)
    if mode not in ("constant", "edge", "reflect", "wrap") or np.ndim(constant_values):
        raise UnsupportedError("only the modes edge, reflect and wrap, or one constant, can be traced")
    if widths.ndim > 2 or any(n not in (1, m) for n, m in zip(widths.shape[::-1], (2, array.ndim), strict=False)):
        raise ShapeError(f"pad_width has shape {widths.shape}, expected one that broadcasts to ({array.ndim}, 2)")
    amounts = wholes([*np.broadcast_to(widths, (array.ndim, 2)).T.flat], "pad_width")
    if any(isinstance(amount, int) and amount < 0 for amount in amounts):
        raise ArgumentError(f"pad_width is {pad_width}, expected no negative entry")
    return F.Pad(array, vector(amounts), full_like(array, constant_values, shape=()), mode=mode)


@implements(np.diff)
def diff(a: Term, n: int = 1, axis: int = -1) -> Term:
    before = [slice(None)] * axis_of(a.ndim, axis)
    if whole(n, "n") < 0:
        raise ArgumentError(f"n is {n}, expected 0 or more")
    for _ in range(n):
        a = (np.not_equal if a.dtype == bool else np.subtract)(a[(*before, slice(1, None))], a[(*before, slice(-1))])
    return a


FUNCTIONS[np.triu] = lambda m, k=0: F.Trilu(m, whole(k, "k"))
FUNCTIONS[np.tril] = lambda m, k=0: F.Trilu(m, whole(k, "k"), upper=False)


@implements(np.full_like)
def full_like(a: Term, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Term:
    dtype = a.dtype if dtype is None else as_dtype(dtype)
    _, filling = converted(lifted(a, fill_value), [a.dtype, dtype])
    return broadcast_to(filling, a.shape if shape is None else shape)


@implements(np.zeros_like, np.empty_like)
def zeros_like(a: Term, dtype: Any = None, *, shape: Any = None) -> Term:
    return full_like(a, 0, dtype, shape=shape)


@implements(np.ones_like)
def ones_like(a: Term, dtype: Any = None, *, shape: Any = None) -> Term:
    return full_like(a, 1, dtype, shape=shape)
