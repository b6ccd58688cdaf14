"""A weight matrix with a block of columns for each gate: laying it out in Python, and multiplying by it in a kernel."""

import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nd.constants import Array

from ..integers import Rounding
from ..language import (
    NO,
    TARGET,
    Area,
    Bool,
    Int,
    Matrix,
    Number,
    Operand,
    Pointer,
    Record,
    address_of,
    choose,
    each,
    stage,
)
from ..packing import Panels, pack_below, pack_beside
from ..product import Form, multiply, product_routine, term_bytes
from .job import Job


class Weights(Record):
    """An `integers.Rounding` follows it, and then the address of each gate's block."""

    routine: Pointer
    outer_routine: Pointer
    stride: Int
    vector_pitch: Int
    term_pitch: Int
    is_one_piece: Bool
    """The blocks follow one another, so that one product can take several."""

    def block(self, gate: Int, column: Number = 0, term: Number = 0) -> Matrix:
        start = Pointer.to(Rounding(self.tail).tail.word(gate))
        return Matrix(start + Int.of(column) // stage().lanes * self.vector_pitch + term * self.term_pitch, self.stride)


class Prepared(NamedTuple):
    header: Array
    """What the kernel gets."""
    memory: object
    """What the header points into."""


_UNROUNDED = Rounding.pack()


def in_panels(panels: Panels, gates: int, form: Form, dtype: np.dtype[Any], rounding: bytes = _UNROUNDED) -> Prepared:
    pitch = panels.memory.size // gates
    routine = product_routine(form, dtype)
    pitches = dict(vector_pitch=panels.stride, term_pitch=term_bytes(form))
    fields = Weights.pack(routine=routine, stride=panels.stride, is_one_piece=True, **pitches)
    return _prepared(fields + rounding, [panels.address + gate * pitch for gate in range(gates)], panels)


def packed(blocks: Sequence[Array], dtype: np.dtype[Any], is_kept: bool = True) -> Prepared:
    return in_panels(pack_beside(blocks, dtype, is_kept), len(blocks), Form.PACKED, dtype)


def as_they_lie(blocks: Sequence[Array], dtype: np.dtype[Any]) -> Prepared:
    """With no copy if the rows are contiguous, which beats packing for a few steps."""
    stride = blocks[0].strides[0]
    if any(block.strides != (stride, dtype.itemsize) or block.dtype != dtype for block in blocks):
        return packed(blocks, dtype, is_kept=False)
    fields = Weights.pack(
        routine=product_routine(Form.ROWS, dtype), stride=stride, vector_pitch=TARGET.vector_bytes, term_pitch=stride
    )
    return _prepared(fields + _UNROUNDED, [address_of(block) for block in blocks], blocks)


def transposed(blocks: Sequence[Array], dtype: np.dtype[Any], is_kept: bool = True) -> Prepared:
    """For the backward pass."""
    panels = pack_below([block.T for block in blocks], dtype, is_kept)
    pitch = blocks[0].shape[1] * TARGET.vector_bytes
    routines = dict(routine=product_routine(Form.PACKED, dtype), outer_routine=product_routine(Form.OUTER, dtype))
    fields = Weights.pack(stride=panels.stride, is_one_piece=True, **routines)
    return _prepared(fields + _UNROUNDED, [panels.address + gate * pitch for gate in range(len(blocks))], panels)


def _prepared(fields: bytes, addresses: Sequence[int], memory: object) -> Prepared:
    return Prepared(np.frombuffer(fields + struct.pack(f"{len(addresses)}q", *addresses), np.int64), memory)


class Gated(NamedTuple):
    """Some gates of a weight matrix, in a kernel. Their sums or deltas are consecutive blocks of a Matrix."""

    job: Job
    header: Operand
    gates: range
    columns: Int
    """In one block."""

    def apply(
        self,
        a: Matrix,
        terms: tuple[Number, Int],
        area: Area,
        init: Matrix | None,
        out: Matrix,
        scratch: Pointer,
        backwards: Bool = NO,
        apart: Number = 0,
    ) -> None:
        """out = init + a @ W, over the area's columns of each gate, and this range of the rows of W."""
        weights, width = Weights(self.header.data), area.stop - area.start
        gate_pitch = self.job.block // stage().lanes * weights.vector_pitch
        for first, count in self._runs(weights.is_one_piece & width.equals(self.columns), backwards):
            at = first * self.job.block + area.start
            # After these columns of the last gate come the next columns of the first.
            is_last = first.equals(choose(backwards, 0, len(self.gates) - 1))
            onward = choose(
                is_last, width // stage().lanes * weights.vector_pitch - (len(self.gates) - 1) * gate_pitch, gate_pitch
            )
            multiply(
                weights.routine,
                (area.rows, (count - 1) * self.job.block + width, terms[1] - terms[0]),
                a.from_(0, terms[0]),
                weights.block(self.gates.start + first, area.start, terms[0]),
                out.from_(0, at),
                init and init.from_(0, at),
                backwards=backwards,
                rounding=weights.tail,
                scratch=scratch,
                apart=apart,
                next_w=choose(count < len(self.gates), choose(backwards, 0 - onward, onward), 0),
            )

    def apply_transposed(self, deltas: Matrix, area: Area, out: Matrix, adds: bool, backwards: Bool = NO) -> None:
        """out = deltas @ Wᵀ, or with `adds`, out += that."""
        weights = Weights(self.header.data)
        # The padding between blocks holds anything, so a product may cross blocks only where there is none.
        for first, count in self._runs(self.columns.equals(self.job.block)):
            size = (area.rows, area.stop, count * self.columns)
            a, w = deltas.from_(0, first * self.job.block), weights.block(self.gates.start + first)
            multiply(weights.routine, size, a, w, out, out, has_init=1 if adds else first > 0, backwards=backwards)

    def add_gradient(self, total: Matrix, a: Matrix, width: Int, deltas: Matrix, lines: Int) -> None:
        """total += aᵀ @ deltas, for these gates' blocks of total."""
        own = total.from_(0, self.gates.start * self.job.block)
        size = (width, (len(self.gates) - 1) * self.job.block + self.columns, lines)
        multiply(Weights(self.header.data).outer_routine, size, a, deltas, own, own)

    def _runs(self, as_one: Bool, backwards: Bool = NO) -> Iterator[tuple[Int, Int]]:
        """The first gate and the number of gates of each product."""
        count = choose(as_one, len(self.gates), 1)
        for passed in each(0, len(self.gates), count):
            yield choose(backwards, len(self.gates) - count - passed, passed), count
