"""Softmax and LogSoftmax."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from nd._core.executor.buffers import Buffer
from nd._core.executor.table import Table
from nd.call import Call
from nd.ops.tensor.fused import LAST
from nd.shapes.symint import less

from ..language import (
    CACHE_LINE,
    TARGET,
    Arrays,
    Bool,
    Int,
    Operand,
    Pointer,
    Variable,
    Vector,
    context,
    each,
    either,
    flushing_denormals,
    functions,
    least,
    on_stack,
    select,
    splat,
    when,
    where,
)
from ..language.vectors import first_lanes
from ..machine import lowers
from ..runtime.loader import compiled
from .elementwise import launch_steps
from .folding import Fold, folding
from .launching import Extent, declines_dtype, launch

_ELEMENT_COST = 32  # in multiply-adds of the same time
_ABREAST = 4  # vectors at a time, so that no sum waits for the one before
_SHORT_ROW = 8  # elements
_LONG_ROW = 512  # elements; longer rows go one at a time, to stay in the nearest cache


class _Operands(Arrays):
    x: Operand
    out: Operand


def softmax_rows(is_logarithm: Bool, refinements: Int, arrays: _Operands, start: Int, stop: Int) -> None:
    """Compute the rows `start..stop`, which are contiguous. The sums of several share a vector for their logarithm."""
    x, out = arrays.x, arrays.out
    lanes, width = context().lanes, x.size(1)
    peaks, sums = on_stack(TARGET.vector_bytes), on_stack(TARGET.vector_bytes)
    together = select(width > _LONG_ROW, 1, lanes)
    with flushing_denormals():
        for first in each(start, stop, together):
            count = least(stop - first, together)
            sums.store(splat(0.0))
            for row in each(0, count):
                peak = Variable(splat(-math.inf))
                for group in _groups(x.at(first + row), width):
                    peak.value = peak.value.at_least(functools.reduce(Vector.at_least, group.vectors))
                peaks.elements(row).store(_one_lane(peak.value.fold(Vector.at_least)))
            for row in each(0, count):
                top = peaks.elements(row).broadcast()
                total = _weigh(x.at(first + row), out.at(first + row), width, top, together * x.stride(0))
                sums.elements(row).store(_one_lane(total))
            sums.store(where(is_logarithm, _log1p(sums.load(), refinements), 1.0 / (1.0 + sums.load())))
            for row in each(0, count):
                top, scale = peaks.elements(row).broadcast(), sums.elements(row).broadcast()
                for logarithm in either(is_logarithm):
                    for group in _groups((x if logarithm else out).at(first + row), width):
                        results = [vector - top - scale if logarithm else vector * scale for vector in group.vectors]
                        group.store(out.at(first + row), results)


class _Group(NamedTuple):
    """Some vectors of a row that are worked on together. Lanes past its end hold -inf, which has no weight."""

    column: Int
    vectors: list[Vector]
    lanes: Int | None = None
    """Those within the row, if it ends here."""

    def store(self, row: Pointer, vectors: Sequence[Vector]) -> None:
        for number, vector in enumerate(vectors):
            place = row.elements(self.column + number * vector.lanes)
            place.store(vector) if self.lanes is None else place.store_first(self.lanes, vector)


def _groups(row: Pointer, width: Int) -> Iterator[_Group]:
    lanes, start = context().lanes, Int.of(0)
    for count in (_ABREAST, 1):
        stop = width - width % (count * lanes)
        for column in each(start, stop, count * lanes):
            yield _Group(column, [row.elements(column + number * lanes).load() for number in range(count)])
        start = stop
    with when(start < width):
        rest = where(first_lanes(width - start), row.elements(start).load_first(width - start), -math.inf)
        yield _Group(start, [rest], width - start)


def _weigh(row: Pointer, out: Pointer, width: Int, top: Vector, ahead: Int) -> Vector:
    """Store the weights, and return their sum less 1. The peak's is counted apart, as it would swamp small ones.

    The rows that lie `ahead` by so many bytes are fetched meanwhile.
    """
    small, lost, ones = (Variable(splat(0.0)) for _ in range(3))
    for group in _groups(row, width):
        weights, term = [functions.exp(vector - top) for vector in group.vectors], []
        group.store(out, weights)
        for line in range(0, len(weights) * TARGET.vector_bytes, CACHE_LINE):
            for start in (row, out):
                (start.elements(group.column) + ahead + line).prefetch()
        for vector, weight in zip(group.vectors, weights, strict=True):
            term.append(where(is_top := vector - top >= 0.0, 0.0, weight))
            ones.value = where(is_top, ones.value + 1.0, ones.value)
        # Kahan's summation, since a row may be as long as a vocabulary.
        before, added = small.value, functools.reduce(Vector.__add__, term) + lost.value
        small.value = before + added
        lost.value = added - (small.value - before)
    return small.value.fold(Vector.__add__) + (ones.value.fold(Vector.__add__) - 1.0)


def _log1p(x: Vector, refinements: Int) -> Vector:
    """By Halley's method from 0. Each step gains nearly 2 while far off, and then trebles the digits."""
    y = Variable(splat(0.0))
    for _ in each(0, refinements):
        reached = functions.expm1(y.value)
        y.value += 2.0 * (x - reached) / (x + reached + 2.0)
    return y.value


def _one_lane(vector: Vector) -> Vector:
    return splat(0.0, 1).like(vector)


@lowers("Softmax", declines_dtype)
@lowers("LogSoftmax", declines_dtype)
def _lower(table: Table, call: Call, x: Buffer) -> list[Buffer]:
    op: Any = call.op
    axis, is_logarithm = op.axis % x.ndim, op.name == "LogSoftmax"
    order, width = [*(other for other in x.order if other != axis), axis], x.shape[axis]
    if x.size == 0:
        return [table.allocate(x.dtype, x.shape)]
    if not is_logarithm and width < _SHORT_ROW:
        return [_across_vectors(table, x, axis)]
    rows = math.prod(x.shape[other] for other in order[:-1]), width
    # The logarithm of a sum of `width` weights takes a step for each factor of e².
    refinements = 4 + sum(less(int(math.expm1(2 * step)), width) for step in range(16)) if is_logarithm else 0
    x, out = table.dense(x, order), table.allocate(x.dtype, x.shape, order)
    operands = [each.transpose(order).reshape(rows) for each in (x, out)]
    routine = compiled(softmax_rows, x.dtype)
    launch(table, routine, [is_logarithm, refinements], operands, [Extent(rows[0])], out.size * _ELEMENT_COST)
    return [out]


def _across_vectors(table: Table, x: Buffer, axis: int) -> Buffer:
    """Softmax along an axis that would leave most lanes empty."""
    laid_out = folding(table, x, [axis])
    weights = launch_steps(table, x.spec, ("Sub", laid_out.x, laid_out.launch(table, Fold.MAXIMUM)), ("Exp", LAST))
    return launch_steps(table, x.spec, ("Div", weights, folding(table, weights, [axis]).launch(table, Fold.SUM)))
