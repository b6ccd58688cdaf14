"""Softmax and LogSoftmax along the last axis."""

import math
from collections.abc import Iterator
from typing import Any

from nd._core.executor.buffers import Buffer
from nd._core.executor.table import Table
from nd.call import Call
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
    functions,
    least,
    on_stack,
    splat,
    where,
)
from ..machine import lowers
from ..runtime.loader import compiled
from .launching import Extent, declines_dtype, launch

_ELEMENT_COST = 32  # in multiply-adds of the same time


class _Operands(Arrays):
    x: Operand
    out: Operand


def softmax_rows(is_logarithm: Bool, refinements: Int, arrays: _Operands, start: Int, stop: Int) -> None:
    """Compute the rows `start..stop`, which are contiguous. The sums of several share a vector for their logarithm."""
    x, out = arrays.x, arrays.out
    lanes, width = context().lanes, x.size(1)
    peaks, sums = on_stack(TARGET.vector_bytes), on_stack(TARGET.vector_bytes)
    for first in each(start, stop, lanes):
        count = least(stop - first, lanes)
        sums.store(splat(0.0))
        for row in each(0, count):
            peak = Variable(splat(-math.inf))
            for _, vector in _vectors(x.at(first + row), width):
                peak.value = peak.value.at_least(vector)
            top = peak.value.fold(Vector.at_least)
            peaks.elements(row).store(_one_lane(top))
            sums.elements(row).store(_one_lane(_sum_less_one(x.at(first + row), width, top)))
        sums.store(where(is_logarithm, _log1p(sums.load(), refinements), 1.0 / (1.0 + sums.load())))
        for row in each(0, count):
            top, scale = peaks.elements(row).broadcast(), sums.elements(row).broadcast()
            for logarithm in either(is_logarithm):
                for column, vector in _vectors(x.at(first + row), width):
                    result = vector - top - scale if logarithm else functions.exp(vector - top) * scale
                    out.at(first + row).elements(column).store_first(width - column, result)


def _vectors(row: Pointer, width: Int) -> Iterator[tuple[Int, Vector]]:
    """Each with its column. Lanes past the end hold -inf, which has no weight."""
    whole = width - width % context().lanes
    for column in each(0, whole, context().lanes):
        yield column, row.elements(column).load()
    for column in each(whole, width, context().lanes):
        is_inside = splat(1.0).first(width - column) > 0.0
        yield column, where(is_inside, row.elements(column).load_first(width - column), -math.inf)


def _sum_less_one(row: Pointer, width: Int, top: Vector) -> Vector:
    """The sum of the weights, less 1. The weight of the peak is counted apart, as it would swamp the small ones."""
    small, lost, ones = (Variable(splat(0.0)) for _ in range(3))
    for _, vector in _vectors(row, width):
        is_top = vector - top >= 0.0
        # Kahan's summation, since a row may be as long as a vocabulary.
        before, term = small.value, where(is_top, 0.0, functions.exp(vector - top)) + lost.value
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


def _declines(call: Call) -> str | None:
    op: Any = call.op
    (spec,) = call.outputs.values()
    return declines_dtype(call) or (None if op.axis in (-1, spec.ndim - 1) else "it works along the last axis only")


@lowers("Softmax", _declines)
@lowers("LogSoftmax", _declines)
def _lower(table: Table, call: Call, x: Buffer) -> list[Buffer]:
    out, width = table.allocate(x.dtype, x.shape), x.shape[-1]
    if out.size == 0:
        return [out]
    rows = math.prod(x.shape[:-1]), width
    is_logarithm = call.op.name == "LogSoftmax"
    # The logarithm of a sum of `width` weights takes a step for each factor of e².
    refinements = 4 + sum(less(int(math.expm1(2 * step)), width) for step in range(16)) if is_logarithm else 0
    operands = [table.dense(x).reshape(rows), out.reshape(rows)]
    routine = compiled(softmax_rows, x.dtype)
    launch(table, routine, [is_logarithm, refinements], operands, [Extent(rows[0])], out.size * _ELEMENT_COST)
    return [out]
