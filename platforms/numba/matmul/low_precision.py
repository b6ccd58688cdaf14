"""Rounding weights to float16 or int8, in the panels of the matrix kernel."""

import numpy as np

from nd.constants import Array
from nd.ops.recurrent.precision import INT8_WEIGHT_PEAK, Precision

from ..language import TARGET
from . import int8
from .kernel import Form, depth_stride
from .packing import Panels

FORMS = {Precision.FLOAT16: Form.FLOAT16, Precision.INT8: Form.INT8}

_LANES = TARGET.lanes(np.dtype(np.float32))


@np.errstate(all="ignore")
def pack_rounded(weights: Array, precision: Precision) -> Panels:
    """The panels of a matrix whose rows are whole vectors. In int8 each column has a scale of its own."""
    depth, columns = weights.shape
    if precision is Precision.FLOAT16:
        panels = weights.astype(np.float16).reshape(depth, columns // _LANES, _LANES).transpose(1, 0, 2)
        return Panels.holding(np.ascontiguousarray(panels).reshape(columns // _LANES, depth * _LANES))
    wide = weights.astype(np.float64)
    largest = abs(wide).max(axis=0, initial=0)
    codes = np.nan_to_num(np.rint(wide * INT8_WEIGHT_PEAK / largest))
    return Panels.holding(int8.panels(codes, np.where(np.isfinite(largest), largest / INT8_WEIGHT_PEAK, np.nan)))


def panel_stride(depth: int, precision: Precision) -> int:
    """The bytes from each of those panels to the next."""
    vectors = depth if precision is Precision.FLOAT16 else -(-depth // 4) + 2  # with the scales and the sums
    return Panels.stride_for(vectors * depth_stride(FORMS[precision]))
