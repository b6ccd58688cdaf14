"""The gradients of ops that cut, pad or repeat."""

from typing import Any

from nd._core import own_ops

from ..terms import F, Term, Terms, filled, fixed, listed, listed_axes, reshaped
from .indexing import added_along

_BEFORE_ALL = -(2**62)
_WIDEST_GAP = 1024


def _entries(vector: Term) -> list[Any]:
    """Each element of an integer vector: a number where it is known, and otherwise a traced scalar."""
    (count,) = fixed(vector.shape[0])
    known = vector.spec.values or [None] * count
    return [n if isinstance(n, int) else F.Gather(F.Cast(vector, to="int64"), at) for at, n in enumerate(known)]


def split(op: Any, gradients: Any, y: Any, x: Term, sizes: Term = None) -> Terms:
    if not isinstance(gradients, tuple):
        return gradients, None
    parts = own_ops.Split(x, sizes, axis=op.axis, num_outputs=op.num_outputs)  # only their shapes are read
    pairs = zip(gradients, parts, strict=True)
    return F.Concat(*[filled(part) if g is None else g for g, part in pairs], axis=op.axis), None


def slice_(op: Any, g: Term, y: Term, data: Term, starts: Term, ends: Term, axes: Term, steps: Term) -> Terms:
    firsts = _entries(starts)
    cut, strides = listed_axes(data.ndim, axes, len(firsts)), [1] * len(firsts) if steps is None else listed(steps)
    before, after = [], []
    for axis, start, step in zip(cut, firsts, strides, strict=True):
        size, count = data.shape[axis], y.shape[axis]
        if abs(step) > _WIDEST_GAP:  # it may be longer than the axis, and then is not to be filled
            fixed(size, count)
        gap = 1 if count in (0, 1) else abs(step)
        first = _place(start, size, size if step > 0 else size - 1)
        if step < 0:
            g, first = F.Slice(g, [-1], [_BEFORE_ALL], [axis], [-1]), _minus(first, (count - 1) * gap)
        if gap > 1:
            spaced = F.Pad(F.Unsqueeze(g, [axis + 1]), [0, gap - 1], None, [axis + 1])
            g = reshaped(spaced, (*g.shape[:axis], count * gap, *g.shape[axis + 1 :]))
        before.append(first)
        after.append(_minus(size - count * gap, first))
    return F.Pad(g, [*before, *after], None, [*cut]) if cut else g, None, None, None, None


def _minus(a: Any, b: Any) -> Any:
    """Of two sizes or traced scalars."""
    return F.Sub(a, b) if hasattr(a, "spec") or hasattr(b, "spec") else a - b


def _place(start: Any, size: Any, last: Any) -> Any:
    """Where a slice starts, from 0 to `last`."""
    if isinstance(start, int) and isinstance(size, int):
        return max(min(start + size if start < 0 else start, last), 0)
    if isinstance(start, int):
        start = max(start, _BEFORE_ALL)
        return F.Max(F.Min(size + start if start < 0 else start, last), 0) if start else 0
    return F.Max(F.Min(F.Add(start, F.Where(start < 0, size, 0)), last), 0)


def pad(op: Any, g: Term, y: Term, data: Term, pads: Term, value: Term, axes: Term) -> Terms:
    if op.mode == "constant":
        is_padding = F.Pad(filled(data, dtype=bool), pads, True, axes)
        of_value = F.ReduceSum(F.Where(is_padding, g, 0), keepdims=False)
        return F.Pad(g, -pads, None, axes), None, of_value, None
    amounts, padded = _entries(pads), listed_axes(data.ndim, axes, data.ndim)
    for at, axis in enumerate(padded):
        if not all(isinstance(each, int) and each == 0 for each in amounts[at :: len(padded)]):
            sources = F.Pad(F.Range(0, data.shape[axis], 1), amounts[at :: len(padded)], mode=op.mode)
            like = filled(g, shape=(*g.shape[:axis], data.shape[axis], *g.shape[axis + 1 :]))
            g = added_along(axis, g, sources, like)
    return g, None, None, None


def tile(op: Any, g: Term, y: Term, x: Term, repeats: Term) -> Terms:
    shape: list[Any] = []
    axes = []
    for size, count in zip(x.shape, _entries(repeats), strict=True):
        if not isinstance(count, int) or count != 1:
            axes.append(len(shape))
            shape.append(count)
        shape.append(size)
    return F.ReduceSum(F.Reshape(g, shape, allowzero=True), axes, keepdims=False) if axes else g, None
