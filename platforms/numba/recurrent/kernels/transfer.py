"""Moving rows between the caller's arrays, of any strides and storage, and a working buffer.

Every kernel calls the one routine here, and so stays small.
"""

import numpy as np

from ...language import (
    Bool,
    Int,
    Matrix,
    Operand,
    Pointer,
    Record,
    Storage,
    Vector,
    cases,
    context,
    each,
    either,
    select,
    splat,
    subroutine,
    when,
)
from ...language.copying import vectors_of
from ...matmul.int8 import to_code
from .chunks import Chunk
from .job import Job
from .schedule import FIRST_TIME, ROW, Schedule


class Move(Record):
    """The columns `start..stop` of a chunk's rows, which in the buffer are in the order of the schedule."""

    job: Pointer
    schedule: Pointer
    first: Int
    steps: Int
    offsets: Pointer
    array: Pointer
    """If it is absent, it reads as zeros and is not written."""
    buffer: Pointer
    stride: Int
    start: Int
    stop: Int
    storage: Int
    adds: Bool
    outward: Bool
    """Towards the caller."""


def time_stride(array: Operand) -> Int:
    """An array of one time serves all."""
    return select(array.size(0).equals(1), 0, array.stride(0))


def move_rows(move: Move) -> None:
    array, buffer, count = Operand(move.array), Matrix(move.buffer, move.stride), move.stop - move.start
    chunk, schedule, job = Chunk(move.first, move.steps, move.offsets), Schedule(Operand(move.schedule)), Job(move.job)
    with when(~array.present & ~move.outward):
        for row in each(0, chunk.row(chunk.steps)):
            for column in each(move.start, move.stop, context().lanes):
                buffer[row, column] = splat(0.0)
    with when(array.present):
        by_time, by_row, by_column = time_stride(array), array.stride(1), array.stride(2)
        start = array.data + move.start * by_column
        is_plain = move.storage.equals(Storage.FULL) & (by_column.equals(context().dtype.itemsize) | count.equals(1))
        way = select(is_plain, select(move.outward, select(move.adds, 2, 1), 0), 3)
        for copy in cases(way, [_read, _write, _add, None]):
            for step in each(0, chunk.steps):
                passed, top = (chunk.first + step) * job.time_step, chunk.row(step)
                for row in each(0, chunk.rows(step)):
                    time = schedule.field(row, FIRST_TIME) + passed
                    theirs = start + time * by_time + schedule.field(row, ROW) * by_row
                    ours = buffer.at(top + row, move.start)
                    if copy:
                        copy(theirs, ours, count)
                    else:
                        _convert(move, theirs, by_column, ours)


def _read(theirs: Pointer, ours: Pointer, count: Int) -> None:
    whole = count - count % context().lanes
    for column in each(0, whole, context().lanes):
        ours.elements(column).store(theirs.elements(column).load())
    with when(whole < count):
        ours.elements(whole).store(theirs.elements(whole).load_first(count - whole))


def _write(theirs: Pointer, ours: Pointer, count: Int) -> None:
    lanes = context().lanes
    for is_short in either(count < lanes):
        if is_short:
            theirs.store_first(count, ours.load())
            continue
        for column in each(0, count - lanes, lanes):
            theirs.elements(column).store(ours.elements(column).load())
        theirs.elements(count - lanes).store(ours.elements(count - lanes).load())  # which may overlap the one before


def _add(theirs: Pointer, ours: Pointer, count: Int) -> None:
    whole = count - count % context().lanes
    for column in each(0, whole, context().lanes):
        theirs.elements(column).store(theirs.elements(column).load() + ours.elements(column).load())
    with when(whole < count):
        tail = theirs.elements(whole)
        tail.store_first(count - whole, tail.load_first(count - whole) + ours.elements(whole).load())


@subroutine
def _convert(move: Move, row: Pointer, stride: Int, buffer_row: Pointer) -> None:
    """Move one row that is strided or stored at low precision."""
    job = Job(move.job)
    for storage in cases(move.storage, Storage):
        if context().dtype != np.float32 and storage in (Storage.FLOAT16, Storage.BFLOAT16):
            continue
        for way in cases(select(move.outward, select(move.adds, 2, 1), 0), ["read", "write", "add"]):
            for column, lanes in vectors_of(move.stop - move.start, stride.equals(storage.itemsize)):
                theirs = _Element(job, row + column * stride, storage, lanes)
                ours = _Element(job, buffer_row.elements(column), Storage.FULL, lanes)
                source, target = (theirs, ours) if way == "read" else (ours, theirs)
                target.store(target.load() + source.load() if way == "add" else source.load())


class _Element:
    def __init__(self, job: Job, address: Pointer, storage: Storage, lanes: int) -> None:
        self._job, self._address, self._storage, self._lanes = job, address, storage, lanes

    def load(self) -> Vector:
        stored = self._address.load(self._storage, self._lanes)
        return (stored - self._job.code_shift) / self._job.code_scale if self._storage is Storage.UINT8 else stored

    def store(self, value: Vector) -> None:
        is_coded = self._storage is Storage.UINT8
        self._address.store(
            to_code(value, self._job.code_scale, self._job.code_shift) if is_coded else value, self._storage
        )
