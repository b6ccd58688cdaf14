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


def symmetric_codes(values: Array, peak: int, axis: int) -> tuple[Array, Array]:
    """Quantise symmetrically to ±`peak` along an axis. Returns the integers, exact in float64, and their scales."""
    wide = values.astype(np.float64)
    largest = np.abs(wide).max(axis, keepdims=True, initial=0)
    return np.rint(wide * peak / np.where(largest == 0, 1, largest)), largest / peak
