"""Packing weights as float16 or integers. At a small batch, a step takes as long as reading its weights."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from nd.ops.cells.recurrence import Weights
from nd.ops.recurrent.precision import Coding, Precision

from ...matmul import int8
from ...matmul.bytes import pack_bytes
from ...matmul.dynamic import dynamic_product
from ...matmul.kernel import Form
from ...matmul.low_precision import FORMS, pack_rounded
from ...matmul.packing import Blocks, Panels
from ...runtime.loader import compiled
from .layouts import Arrangement, Prepared, in_panels, packed


def layout_for(
    weights: Weights, coding: Coding | None
) -> Callable[[Arrangement, Blocks, np.dtype[Any]], Prepared] | None:
    """The function that packs the matrix, or None if it is multiplied at full precision."""
    if coding and weights.scales:
        return functools.partial(from_codes, coding)
    if weights.linear:
        return from_linear_codes
    return functools.partial(rounded, weights.precision) if weights.precision in FORMS else None


def rounded(precision: Precision, arrangement: Arrangement, blocks: Blocks, dtype: np.dtype[Any]) -> Prepared:
    panels = pack_rounded(arrangement.of(blocks, dtype), precision)
    return in_panels(panels, blocks, arrangement, FORMS[precision], dtype)


@np.errstate(all="ignore")
def from_codes(coding: Coding, arrangement: Arrangement, blocks_and_scales: Blocks, dtype: np.dtype[Any]) -> Prepared:
    """Pack weights that come as int8. Any that the integer kernel could saturate on are multiplied as floats."""
    gates = len(blocks_and_scales) // 2
    blocks, scales = blocks_and_scales[:gates], blocks_and_scales[gates:]
    codes = arrangement.of(blocks, dtype)
    if len(codes) > int8.DEEPEST or abs(codes.astype(np.int16)).max(initial=0) > int8.LARGEST_WEIGHT:
        return packed(arrangement, [block / scale for block, scale in zip(blocks, scales, strict=True)], dtype)
    (column_scale,) = arrangement.of([1 / scale[None] for scale in scales], dtype)
    rounding = int8.Rounding.pack(fixed=True, scale=coding.scale, shift=coding.shift)
    return in_panels(Panels.holding(int8.panels(codes, column_scale)), blocks, arrangement, Form.INT8, dtype, rounding)


def from_linear_codes(arrangement: Arrangement, blocks_and_coding: Blocks, dtype: np.dtype[Any]) -> Prepared:
    """Pack weights of all eight bits. The gates' blocks are followed by their scales and then their zero points."""
    gates = len(blocks_and_coding) // 3
    blocks, scales, zeros = (blocks_and_coding[at * gates : (at + 1) * gates] for at in range(3))
    centred = arrangement.of([block.astype(np.int16) - zero for block, zero in zip(blocks, zeros, strict=True)], dtype)
    panels = pack_bytes(centred, arrangement.of([scale[None] for scale in scales], dtype)[0])
    return in_panels(panels, blocks, arrangement, Form.INT8, dtype, routine=compiled(dynamic_product, dtype).address)
