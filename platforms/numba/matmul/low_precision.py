"""Rounding weights to float16 or to integers, in the panels of the matrix kernel."""

import numpy as np

from nd.constants import Array
from nd.ops.recurrent.precision import Precision, symmetric_codes

from ..language import TARGET
from .kernel import INTEGERS, Form, depth_stride
from .packing import Panels

FORMS = {Precision.FLOAT16: Form.FLOAT16, Precision.INT8: Form.INT8, Precision.INT16: Form.INT16}

_LANES = TARGET.lanes(np.dtype(np.float32))


@np.errstate(all="ignore")
def pack_rounded(weights: Array, precision: Precision) -> Panels:
    """The panels of a matrix whose rows are whole vectors. In integers each column has a scale of its own."""
    depth, columns = weights.shape
    if precision is Precision.FLOAT16:
        panels = weights.astype(np.float16).reshape(depth, columns // _LANES, _LANES).transpose(1, 0, 2)
        return Panels.holding(np.ascontiguousarray(panels).reshape(columns // _LANES, depth * _LANES))
    codes, scales = symmetric_codes(weights, precision, axis=0, are_weights=True)
    module = INTEGERS[FORMS[precision]]
    return Panels.holding(module.panels(np.nan_to_num(codes), np.where(np.isfinite(scales[0]), scales[0], np.nan)))


def panel_stride(depth: int, precision: Precision) -> int:
    """The bytes from each of those panels to the next."""
    vectors = depth if precision is Precision.FLOAT16 else INTEGERS[FORMS[precision]].panel_vectors(depth)
    return Panels.stride_for(vectors * depth_stride(FORMS[precision]))
