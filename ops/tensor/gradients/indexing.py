"""The gradients of ops that read or write by index: each is the other's."""

from collections.abc import Callable
from typing import Any

from ..terms import F, Term, Terms, filled, moved, reshaped
from .reductions import product_of_others, without_zeros


def added_along(axis: int, g: Term, indices: Term, like: Term) -> Term:
    """Zeros in the shape of `like`, plus each slice of g at its index along the axis."""
    rows = moved(g, range(axis, axis + indices.ndim), 0)
    sums = F.ScatterND(moved(filled(like), [axis], 0), F.Unsqueeze(indices, [-1]), rows, reduction="add")
    return moved(sums, [0], axis)


def gather_nd(op: Any, g: Term, y: Term, data: Term, indices: Term) -> Terms:
    grid, places = [*indices.shape[:-1], 1], []
    for axis in range(op.batch_dims):
        numbers = F.Unsqueeze(F.Range(0, grid[axis], 1), [*range(1, indices.ndim - axis)])
        places.append(numbers + filled(indices, shape=grid, dtype="int64"))
    tuples = F.Concat(*places, F.Cast(indices, to="int64"), axis=-1) if places else indices
    return F.ScatterND(filled(data), tuples, g, reduction="add"), None


def scatter_elements(op: Any, g: Term, y: Term, data: Term, indices: Term, updates: Term) -> Terms:
    def scatter(into: Term, values: Term, reduction: str) -> Term:
        return F.ScatterElements(into, indices, values, axis=op.axis, reduction=reduction)

    return _of_scatter(op.reduction, g, y, data, updates, scatter, lambda x: F.GatherElements(x, indices, axis=op.axis))


def scatter_nd(op: Any, g: Term, y: Term, data: Term, indices: Term, updates: Term) -> Terms:
    def scatter(into: Term, values: Term, reduction: str) -> Term:
        return F.ScatterND(into, indices, values, reduction=reduction)

    return _of_scatter(op.reduction, g, y, data, updates, scatter, lambda x: F.GatherND(x, indices))


def _of_scatter(
    reduction: str, g: Term, y: Term, data: Term, updates: Term, scatter: Callable[..., Term], gather: Any
) -> Terms:
    if reduction == "none":  # of several updates to one place, only the last counts
        numbers = reshaped(F.Range(0, updates.spec.size, 1), updates.shape)
        winners = gather(scatter(filled(data, dtype="int64"), numbers, "none"))
        return scatter(g, filled(updates), "none"), None, F.Where(F.Equal(winners, numbers), gather(g), 0)
    if reduction == "mul":
        zeros, factors = zip(without_zeros(data), without_zeros(updates), strict=True)
        product, count = scatter(*factors, "mul"), scatter(*zeros, "add")
        of_updates = gather(g) * product_of_others(updates, gather(product), gather(count))
        return g * product_of_others(data, product, count), None, of_updates
    if reduction in ("max", "min"):  # ties share equally
        kept, written = (F.Cast(F.Equal(a, b), to=g.dtype) for a, b in ((data, y), (updates, gather(y))))
        share = g / scatter(kept, written, "add")
        return kept * share, None, written * gather(share)
    share = g / scatter(filled(data, 1), filled(updates, 1), "add") if reduction == "mean" else g
    return share, None, gather(share)
