"""Copying a run of elements without touching anything past its end."""

from collections.abc import Iterator

from . import Bool, Int, Pointer, context, each, either, select, subroutine


def vectors_of(count: Int, is_contiguous: Bool) -> Iterator[tuple[Int, int]]:
    """Loop over `count` elements, yielding a start and a width: whole vectors while they fit, then single lanes."""
    lanes = context().lanes
    vectors_stop = select(is_contiguous, count - count % lanes, 0)
    for column in each(0, vectors_stop, lanes):
        yield column, lanes
    for column in each(vectors_stop, count):
        yield column, 1


@subroutine
def copy_run(target: Pointer, source: Pointer, stride: Int, count: Int) -> None:
    """Copy `count` elements to a contiguous target. Those of the source are `stride` bytes apart, which may be 0."""
    for repeats in either(stride.equals(0)):
        for column, lanes in vectors_of(count, stride.equals(0 if repeats else context().dtype.itemsize)):
            vector = source.broadcast(lanes) if repeats else (source + column * stride).load(lanes=lanes)
            target.elements(column).store(vector)
