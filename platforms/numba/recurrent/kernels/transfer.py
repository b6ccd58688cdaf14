"""Moving rows between the caller's arrays, of any strides and storage, and a working buffer."""

import numpy as np

from ...language import (
    NO,
    Area,
    Bool,
    Int,
    Matrix,
    Number,
    Operand,
    Pointer,
    Storage,
    Vector,
    cases,
    context,
    each,
    either,
    subroutine,
    when,
)
from ...language.copying import copy_run, vectors_of
from ...matmul.int8 import to_code
from .job import Job
from .schedule import FIRST_TIME, ROW, Schedule


class Transfer:
    """Reads and writes the caller's [T, B, width] arrays at one step, or with no step its [B, width] ones.

    A buffer's rows are in the order of the schedule. An array that is absent is skipped.
    """

    def __init__(self, job: Job, schedule: Operand, step: Int | None = None) -> None:
        self._job, self._schedule, self._step = job, schedule, step

    def read(self, into: Matrix, array: Operand, area: Area, storage: Number = 0, adds: Bool = NO) -> None:
        """Copy the area from the caller's array into a buffer, or with `adds`, add it."""
        self._move(array, into, area, 0, Int.of(storage), adds, outward=False)

    def write(
        self,
        array: Operand,
        out_of: Matrix,
        area: Area,
        storage: Number = 0,
        adds: Bool = NO,
        first: Number = 0,
    ) -> None:
        """Copy the area, from row `first` on, from a buffer to the caller's array, or with `adds`, add it."""
        self._move(array, out_of, area, first, Int.of(storage), adds, outward=True)

    def _move(
        self, array: Operand, buffer: Matrix, area: Area, first: Number, storage: Int, adds: Bool, outward: bool
    ) -> None:
        schedule, rank = Schedule(self._schedule), 2 if self._step is None else 3
        with when(array.present):
            stride = array.stride(rank - 1)
            is_plain = storage.equals(Storage.FULL) & stride.equals(context().dtype.itemsize) & ~adds
            for buffer_row in each(first, area.rows):
                time = (
                    []
                    if self._step is None
                    else [schedule.field(buffer_row, FIRST_TIME) + self._step * self._job.time_step]
                )
                theirs, ours = (
                    array.at(*time, schedule.field(buffer_row, ROW), area.start),
                    buffer.at(buffer_row, area.start),
                )
                for copies in either(is_plain):
                    if not copies:
                        _convert(
                            self._job, theirs, stride, ours, area.stop - area.start, storage, adds, outward=outward
                        )
                    else:
                        target, source = (theirs, ours) if outward else (ours, theirs)
                        copy_run(target, source, stride, area.stop - area.start)


@subroutine
def _convert(
    job: Job, row: Pointer, stride: Int, buffer_row: Pointer, count: Int, kind: Int, adds: Bool, *, outward: bool
) -> None:
    """Move one row that is strided, stored at low precision or added to. `outward` is towards the caller."""
    for storage in cases(kind, list(Storage) if context().dtype == np.float32 else [Storage.FULL]):
        for adding in either(adds):
            for column, lanes in vectors_of(count, stride.equals(storage.itemsize)):
                theirs = _Element(job, row + column * stride, storage, lanes)
                ours = _Element(job, buffer_row.elements(column), Storage.FULL, lanes)
                source, target = (ours, theirs) if outward else (theirs, ours)
                target.store(target.load() + source.load() if adding else source.load())


class _Element:
    def __init__(self, job: Job, address: Pointer, storage: Storage, lanes: int) -> None:
        self._job, self._address, self._storage, self._lanes = job, address, storage, lanes

    def load(self) -> Vector:
        stored = self._address.load(self._storage, self._lanes)
        return from_code(self._job, stored) if self._storage is Storage.UINT8 else stored

    def store(self, value: Vector) -> None:
        is_coded = self._storage is Storage.UINT8
        self._address.store(
            to_code(value, self._job.code_scale, self._job.code_shift) if is_coded else value, self._storage
        )


def from_code(job: Job, code: Vector) -> Vector:
    """Dequantise a uint8 code of x or h."""
    return (code - job.code_shift) / job.code_scale
