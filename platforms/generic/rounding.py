"""Dynamic quantisation, which tensor ops and recurrent layers share."""

import numpy as np

from nd.constants import Array


def dynamic_codes(x: Array, axis: int | None) -> tuple[Array, Array, Array]:
    """DynamicQuantizeLinear of all of x, or of each line along an axis: codes, scale and zero point, as floats."""
    low, high = x.min(axis, keepdims=True, initial=0), x.max(axis, keepdims=True, initial=0)
    scale = (high - low) / np.float32(255)
    scale = np.where(scale == 0, 1, scale + scale * 0)  # which turns infinity into NaN
    zero = _as_code(np.rint(-low / scale))
    return _as_code(np.rint(x / scale) + zero), scale, zero


def _as_code(values: Array) -> Array:
    return np.asarray(np.minimum(np.fmax(values, 0), 255))
