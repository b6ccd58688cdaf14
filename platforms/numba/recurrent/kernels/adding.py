"""Adding a sum that a backward pass has made to a gradient, in whichever order that lies."""

from ...language import Matrix, Operand, context, each, either, least, transposed, when
from ...language.copying import vectors_of


def add_matrix(target: Operand, source: Operand) -> None:
    """target += source, for matrices of one shape. The rows of the source are contiguous."""
    itemsize = context().dtype.itemsize
    by_rows = target.stride(1).equals(itemsize)
    for is_transposed in either(~by_rows & target.stride(0).equals(itemsize)):
        if is_transposed:
            _add_transposed(target, source)
            continue
        for row in each(0, target.size(0)):
            ours, theirs, stride = source.at(row), target.at(row), target.stride(1)
            for column, lanes in vectors_of(target.size(1), by_rows):
                place = theirs + column * stride
                place.store(place.load(lanes=lanes) + ours.elements(column).load(lanes=lanes))


def _add_transposed(target: Operand, source: Operand) -> None:
    rows, columns, lanes = target.size(0), target.size(1), context().lanes
    ours, theirs = Matrix(source.data, source.stride(0)), Matrix(target.data, target.stride(1))
    for column in each(0, columns, lanes):
        for top in each(0, rows, lanes):
            square = [
                ours.at(least(top + lane, rows - 1), column).load_first(columns - column) for lane in range(lanes)
            ]
            for offset, vector in enumerate(transposed(square)):
                with when(column + offset < columns):
                    place = theirs.at(column + offset, top)
                    place.store_first(rows - top, place.load_first(rows - top) + vector)
