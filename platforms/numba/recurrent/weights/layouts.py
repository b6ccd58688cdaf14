"""Laying out a sweep's weight matrices for the matrix kernel."""

import enum
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nd.constants import Array

from ...language import TARGET, address_of
from ...matmul.int8 import Rounding
from ...matmul.kernel import Form, depth_stride, product_routine
from ...matmul.packing import Blocks, Panels, pack_below, pack_beside
from ..kernels.weights import Weights

_UNROUNDED = Rounding.pack()


class Arrangement(enum.Enum):
    """The order of the gates' columns, in the packed matrix and so in a product with it."""

    INTERLEAVED = enum.auto()
    """A vector of units of each gate in turn, so that any range of units is one product."""
    JOINED = enum.auto()
    """Gate after gate with no padding between them, which saves much of a narrow layer's work. It cannot be divided."""
    APART = enum.auto()
    """Gate after gate, each padded, and each a product of its own."""

    def of(self, blocks: Blocks, dtype: np.dtype[Any]) -> Array:
        """Join the gates' blocks in this order, as one matrix whose rows are whole vectors."""
        blocks = [np.hstack([*blocks])] if self is Arrangement.JOINED else blocks
        (depth, columns), lanes = blocks[0].shape, TARGET.lanes(dtype)
        vectors = -(-max(columns, 1) // lanes)
        padded = [
            np.pad(each, ((0, 0), (0, vectors * lanes - columns))).reshape(depth, vectors, lanes) for each in blocks
        ]
        return np.stack(padded, 2 if self is Arrangement.INTERLEAVED else 1).reshape(
            depth, len(blocks) * vectors * lanes
        )

    def fields(self, gates: int, columns: int, dtype: np.dtype[Any]) -> dict[str, int]:
        """The fields of `Weights` that describe this arrangement."""
        if self is Arrangement.INTERLEAVED:
            return dict(is_one_product=True, gate_offset=TARGET.lanes(dtype), spread=gates)
        if self is Arrangement.JOINED:
            return dict(is_one_product=True, gate_offset=columns, spread=1)
        return dict(gate_offset=TARGET.padded(columns, dtype), spread=1)


class Prepared(NamedTuple):
    """A weight matrix that is ready for the kernel."""

    header: Array
    """A `Weights` record and what follows it, which is what the kernel gets."""
    memory: Any
    """The memory that the header points into, which must outlive its use."""
    refill: Callable[[Blocks], object] | None = None
    """For panels that serve one call only: packs the next call's blocks in their place."""


def in_panels(
    panels: Panels,
    blocks: Blocks,
    arrangement: Arrangement,
    form: Form,
    dtype: np.dtype[Any],
    rounding: bytes = _UNROUNDED,
    routine: int | None = None,
) -> Prepared:
    """Make the header for panels that already hold these blocks. By default the form's own routine reads them."""
    gates = len(blocks)
    fields = Weights.pack(
        routine=routine or product_routine(form, dtype),
        stride=panels.stride,
        vector_pitch=panels.stride,
        depth_pitch=depth_stride(form),
        **arrangement.fields(gates, blocks[0].shape[1], dtype),
    )
    pitch = panels.memory.size // gates
    return _prepared(fields + rounding, [panels.address + gate * pitch for gate in range(gates)], panels)


def packed(arrangement: Arrangement, blocks: Blocks, dtype: np.dtype[Any], is_kept: bool = True) -> Prepared:
    """Pack the gates' blocks at full precision. Unless `is_kept`, the panels serve one call."""

    def arranged(each: Blocks) -> Blocks:
        return [np.hstack([*each])] if arrangement is Arrangement.JOINED else each

    packing = pack_beside(arranged(blocks), dtype, is_kept, in_turn=arrangement is Arrangement.INTERLEAVED)
    prepared = in_panels(packing.panels, blocks, arrangement, Form.PACKED, dtype)
    return prepared if is_kept else prepared._replace(refill=lambda each: packing.fill(arranged(each)))


def unpacked(blocks: Blocks, dtype: np.dtype[Any]) -> Prepared:
    """Let the kernel read the blocks in place, which beats packing for a few steps. Strided rows are packed."""
    stride = blocks[0].strides[0]
    if any(block.strides != (stride, dtype.itemsize) or block.dtype != dtype for block in blocks):
        return packed(Arrangement.APART, blocks, dtype, is_kept=False)
    fields = Weights.pack(
        routine=product_routine(Form.ROWS, dtype),
        stride=stride,
        vector_pitch=TARGET.vector_bytes,
        depth_pitch=stride,
        **Arrangement.APART.fields(len(blocks), blocks[0].shape[1], dtype),
    )
    return _prepared(fields + _UNROUNDED, [address_of(block) for block in blocks], [*blocks])


def packed_transposed(blocks: Blocks, dtype: np.dtype[Any], is_kept: bool = True) -> Prepared:
    """Pack the transposes of the gates' blocks, by which the backward pass multiplies."""
    packing = pack_below(_transposes(blocks), dtype, is_kept)
    panels, pitch = packing.panels, packing.pitch
    fields = Weights.pack(stride=panels.stride, routine=product_routine(Form.PACKED, dtype))
    prepared = _prepared(fields + _UNROUNDED, [panels.address + gate * pitch for gate in range(len(blocks))], panels)
    return prepared if is_kept else prepared._replace(refill=lambda each: packing.fill(_transposes(each)))


def _transposes(blocks: Blocks) -> Blocks:
    return blocks.swapaxes(1, 2) if isinstance(blocks, np.ndarray) else [block.T for block in blocks]


def _prepared(fields: bytes, addresses: Sequence[int], memory: object) -> Prepared:
    return Prepared(np.frombuffer(fields + struct.pack(f"{len(addresses)}q", *addresses), np.int64), memory)
