"""Softmax and LogSoftmax."""

import math
from collections.abc import Iterator
from typing import Any

from nd._core.executor.buffers import Buffer
from nd._core.executor.table import Table
from nd.call import Call
from nd.ops.tensor.fused import LAST
from nd.shapes.symint import less

from ..language import (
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
    where,
)
from ..machine import lowers
from ..runtime.loader import compiled
from .elementwise import launch_steps
from .folding import Fold, folding
from .launching import Extent, declines_dtype, launch

_ELEMENT_COST = 32  # in multiply-adds of the same time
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
                for _, vector in _vectors(x.at(first + row), width):
                    peak.value = peak.value.at_least(vector)
                peaks.elements(row).store(_one_lane(peak.value.fold(Vector.at_least)))
            for row in each(0, count):
                total = _weigh(x.at(first + row), out.at(first + row), width, peaks.elements(row).broadcast())
                sums.elements(row).store(_one_lane(total))
            sums.store(where(is_logarithm, _log1p(sums.load(), refinements), 1.0 / (1.0 + sums.load())))
            for row in each(0, count):
                top, scale = peaks.elements(row).broadcast(), sums.elements(row).broadcast()
                for logarithm in either(is_logarithm):
                    for column, vector in _vectors((x if logarithm else out).at(first + row), width):
                        result = vector - top - scale if logarithm else vector * scale
                        out.at(first + row).elements(column).store_first(width - column, result)


def _vectors(row: Pointer, width: Int) -> Iterator[tuple[Int, Vector]]:
    """Each with its column. Lanes past the end hold -inf, which has no weight."""
    whole = width - width % context().lanes
    for column in each(0, whole, context().lanes):
        yield column, row.elements(column).load()
    for column in each(whole, width, context().lanes):
        is_inside = splat(1.0).first(width - column) > 0.0
        yield column, where(is_inside, row.elements(column).load_first(width - column), -math.inf)


def _weigh(row: Pointer, weights: Pointer, width: Int, top: Vector) -> Vector:
    """Store the weights, and return their sum less 1. The peak's is counted apart, as it would swamp small ones."""
    small, lost, ones = (Variable(splat(0.0)) for _ in range(3))
    for column, vector in _vectors(row, width):
        is_top, weight = vector - top >= 0.0, functions.exp(vector - top)
        weights.elements(column).store_first(width - column, weight)
        # Kahan's summation, since a row may be as long as a vocabulary.
        before, term = small.value, where(is_top, 0.0, weight) + lost.value
        small.value = before + term
        lost.value = term - (small.value - before)
        ones.value += where(is_top, 1.0, 0.0)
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
