"""The kernel that reduces the middle axis of an array of three, and the way to see any reduction so."""

import enum
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from nd._core.executor.buffers import Buffer
from nd._core.executor.table import Table

from ..language import (
    Bool,
    Int,
    Pointer,
    Record,
    Variable,
    Vector,
    cases,
    context,
    each,
    either,
    fma,
    least,
    on_stack,
    splat,
    when,
    where,
)
from ..language.vectors import first_lanes
from ..runtime.loader import compiled
from .launching import Extent, launch

_ELEMENT_COST = 6  # in multiply-adds of the same time
_SHORT_RUN = 8  # elements; fewer are reduced across vectors rather than within one
_ABREAST = 4  # partial results, so that no addition waits for the one before
_RUN = 256  # vectors of a row that are summed plainly. The sums of those are compensated.
_ROWS, _TILE_BYTES = 32, 2048  # of a tile of columns, likewise


class Fold(enum.IntEnum):
    SUM = 0
    SQUARES = enum.auto()
    """The sum of the squared distances from a centre."""
    PRODUCT = enum.auto()
    MAXIMUM = enum.auto()
    MINIMUM = enum.auto()


_COMBINATIONS: dict[Fold, tuple[float, Callable[[Vector, Vector], Vector]]] = {
    Fold.SUM: (0.0, Vector.__add__),
    Fold.SQUARES: (0.0, Vector.__add__),
    Fold.PRODUCT: (1.0, Vector.__mul__),
    Fold.MAXIMUM: (-math.inf, Vector.maximum),
    Fold.MINIMUM: (math.inf, Vector.minimum),
}


class _Reduction(Record):
    """The source is (outer, length, inner), and contiguous along `inner` or, if that is 1, along `length`."""

    fold: Int
    source: Pointer
    outer_stride: Int
    length: Int
    stride: Int
    inner: Int
    is_along_rows: Bool
    target: Pointer
    centres: Pointer  # laid out as the target, or the address 0
    divisor: Int


def fold_axis(r: _Reduction, _: Pointer, first: Int, last: Int, left: Int, right: Int) -> None:
    """Compute the results for `first..last` of the outer axis and `left..right` of the inner."""
    for fold in cases(r.fold, Fold):
        for is_along_rows in either(r.is_along_rows):
            for outer in each(first, last):
                if is_along_rows:
                    _fold_row(r, fold, outer)
                    continue
                width = _TILE_BYTES // context().dtype.itemsize
                for column in each(left, right, width):
                    _fold_columns(r, fold, outer, column, least(right - column, width))


def _fold_row(r: _Reduction, fold: Fold, outer: Int) -> None:
    lanes, (neutral, combine) = context().lanes, _COMBINATIONS[fold]
    row, whole = r.source + outer * r.outer_stride, r.length // lanes
    centre, total, lost = Variable(splat(0.0)), Variable(splat(neutral)), Variable(splat(0.0))
    with when(~r.centres.address.equals(0)):
        centre.value = r.centres.elements(outer).broadcast()
    with when(whole * lanes < r.length):
        rest = r.length - whole * lanes
        taken = _take(fold, total.value, row.elements(whole * lanes).load_first(rest), centre.value)
        total.value = where(first_lanes(rest), taken, neutral)
    for start in each(0, whole, _RUN):
        part = _fold_run(fold, lambda at: row.elements(at * lanes).load(), start, least(start + _RUN, whole), centre)
        total.value, lost.value = _accumulate(fold, total.value, lost.value, part)
    r.target.elements(outer).store(splat(0.0, 1).like(total.value.fold(combine)) / splat(r.divisor, 1))


def _fold_columns(r: _Reduction, fold: Fold, outer: Int, left: Int, width: Int) -> None:
    lanes, place = context().lanes, outer * r.inner + left
    totals, losses = on_stack(_TILE_BYTES), on_stack(_TILE_BYTES)
    for at in each(0, width, lanes):
        totals.elements(at).store(splat(_COMBINATIONS[fold][0]))
        losses.elements(at).store(splat(0.0))
    for top in each(0, r.length, _ROWS):
        for at in each(0, width, lanes):
            start, centre = (r.source + outer * r.outer_stride).elements(left + at), Variable(splat(0.0))
            with when(~r.centres.address.equals(0)):
                centre.value = r.centres.elements(place + at).load_first(width - at)
            part = Variable(splat(0.0))
            for is_whole in either(width - at >= lanes):

                def load(row: Int, start: Pointer = start, count: Int | None = None if is_whole else width - at) -> Any:
                    return (
                        (start + row * r.stride).load() if count is None else (start + row * r.stride).load_first(count)
                    )

                part.value = _fold_run(fold, load, top, least(top + _ROWS, r.length), centre)
            total, lost = _accumulate(fold, totals.elements(at).load(), losses.elements(at).load(), part.value)
            totals.elements(at).store(total)
            losses.elements(at).store(lost)
    for at in each(0, width, lanes):
        total = totals.elements(at).load()
        r.target.elements(place + at).store_first(width - at, total / splat(r.divisor))


def _fold_run(fold: Fold, load: Callable[[Int], Vector], start: Int, stop: Int, centre: Variable[Vector]) -> Vector:
    neutral, combine = _COMBINATIONS[fold]
    parts, middle = [Variable(splat(neutral)) for _ in range(_ABREAST)], stop - (stop - start) % _ABREAST
    for at in each(start, middle, _ABREAST):
        for number, part in enumerate(parts):
            part.value = _take(fold, part.value, load(at + number), centre.value)
    for at in each(middle, stop):
        parts[0].value = _take(fold, parts[0].value, load(at), centre.value)
    return combine(combine(parts[0].value, parts[1].value), combine(parts[2].value, parts[3].value))


def _take(fold: Fold, total: Vector, x: Vector, centre: Vector) -> Vector:
    return fma(x - centre, x - centre, total) if fold is Fold.SQUARES else _COMBINATIONS[fold][1](total, x)


def _accumulate(fold: Fold, total: Vector, lost: Vector, part: Vector) -> tuple[Vector, Vector]:
    """The new total, and for a sum what rounding has lost of it, as in Kahan's method."""
    if fold not in (Fold.SUM, Fold.SQUARES):
        return _COMBINATIONS[fold][1](total, part), lost
    term = part + lost
    new = total + term
    return new, where(abs(new) < math.inf, term - (new - total), 0.0)


class Folding(NamedTuple):
    """An array, laid out for reductions over some of its axes."""

    x: Buffer
    """With its own axes. It is a copy if the reduced ones did not lie together."""
    cube: Buffer
    """The same as (outer, length, inner)."""
    kept: tuple[Any, ...]
    """The shape with 1 for each reduced axis."""
    order: Sequence[int]

    def launch(self, table: Table, fold: Fold, centres: Buffer | None = None, is_mean: bool = False) -> Buffer:
        """The result, of the shape `kept`. `centres` is an earlier one."""
        (outer, length, inner), dtype = self.cube.shape, self.x.dtype
        out = table.allocate(dtype, self.kept, self.order)
        words = _Reduction.words(
            fold=int(fold),
            source=table.address(self.cube),
            outer_stride=self.cube.strides[0],
            length=length,
            stride=self.cube.strides[1],
            inner=inner,
            is_along_rows=inner == 1,
            target=table.address(out),
            centres=table.address(centres) if centres else 0,
            divisor=length if is_mean else 1,
        )
        extents, work = [Extent(outer), Extent(inner, 64)], self.cube.size * _ELEMENT_COST
        launch(table, compiled(fold_axis, dtype), [table.record(words)], [], extents, work)
        return out


def folding(table: Table, x: Buffer, axes: Collection[int]) -> Folding:
    """Lay `x` out for reductions over these axes."""
    kept, length = tuple(1 if a in axes else n for a, n in enumerate(x.shape)), math.prod(x.shape[a] for a in axes)
    reduced, others = ([axis for axis in x.order if (axis in axes) == side] for side in (True, False))
    walked = [axis for axis in x.order if x.shape[axis] != 1]
    last = max((at for at, axis in enumerate(walked) if axis in axes), default=-1)
    inner = walked[last + 1 :]
    if not inner and length < _SHORT_RUN:
        inner = others
    outer = [axis for axis in others if axis not in inner]
    order = [*outer, *reduced, *inner]
    shape = math.prod(x.shape[axis] for axis in outer), length, math.prod(x.shape[axis] for axis in inner)
    cube: Any = x.transpose(order).reshape(shape)
    if cube is None or cube.strides[1 if shape[2] == 1 else 2] != x.dtype.itemsize:
        x = table.dense(x, order)
        cube = x.transpose(order).reshape(shape)
    return Folding(x, cube, kept, order)
