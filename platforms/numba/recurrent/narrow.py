"""Weights in fewer bits. At a small batch a step's time is that of reading them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nd.constants import Array
from nd.ops.recurrent.precision import INT8_WEIGHT_PEAK, Coding

from .. import integers
from ..language import TARGET
from ..packing import Panels, pack_beside
from ..product import Form
from .weights import Prepared, in_panels, packed


@np.errstate(all="ignore")
def as_float16(blocks: Sequence[Array], dtype: np.dtype[Any]) -> Prepared:
    wide = pack_beside(blocks, dtype).rows()[:, : len(blocks[0]) * TARGET.vector_bytes]
    return in_panels(Panels.holding(wide.view(dtype).astype(np.float16)), len(blocks), Form.FLOAT16, dtype)


@np.errstate(all="ignore")
def as_int8(blocks: Sequence[Array], dtype: np.dtype[Any]) -> Prepared:
    weights = _beside(blocks, dtype).astype(np.float64)
    largest = abs(weights).max(axis=0, initial=0)
    codes = np.nan_to_num(np.rint(weights * INT8_WEIGHT_PEAK / largest))
    worth = np.where(np.isfinite(largest), largest / INT8_WEIGHT_PEAK, np.nan)
    return in_panels(Panels.holding(integers.panels(codes, worth)), len(blocks), Form.INT8, dtype)


@np.errstate(all="ignore")
def from_codes(coding: Coding, blocks_and_scales: Sequence[Array], dtype: np.dtype[Any]) -> Prepared:
    """Weights that come as int8. Those that the integer kernel could saturate on are multiplied as floats."""
    gates = len(blocks_and_scales) // 2
    blocks, scales = blocks_and_scales[:gates], blocks_and_scales[gates:]
    codes = _beside(blocks, dtype)
    if len(codes) > integers.DEEPEST or abs(codes.astype(np.int16)).max(initial=0) > integers.LARGEST_WEIGHT:
        return packed([block / scale for block, scale in zip(blocks, scales, strict=True)], dtype)
    (worth,) = _beside([1 / scale[None] for scale in scales], dtype)
    rounding = integers.Rounding.pack(fixed=True, scale=coding.scale, shift=coding.shift)
    return in_panels(Panels.holding(integers.panels(codes, worth)), gates, Form.INT8, dtype, rounding)


def _beside(blocks: Sequence[Array], dtype: np.dtype[Any]) -> Array:
    """Padded as `pack_beside` pads them."""
    columns = blocks[0].shape[1]
    return np.hstack(
        [np.pad(block, ((0, 0), (0, TARGET.padded(max(columns, 1), dtype) - columns))) for block in blocks]
    )
