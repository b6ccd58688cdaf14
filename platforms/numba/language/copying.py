"""Going through a run of elements without touching anything past its end."""

from collections.abc import Iterator

from . import Bool, Int, context, each, select


def vectors_of(count: Int, is_contiguous: Bool) -> Iterator[tuple[Int, int]]:
    """Loop over `count` elements, yielding a start and a width: whole vectors while they fit, then single lanes."""
    lanes = context().lanes
    vectors_stop = select(is_contiguous, count - count % lanes, 0)
    for column in each(0, vectors_stop, lanes):
        yield column, lanes
    for column in each(vectors_stop, count):
        yield column, 1
