"""The low-precision formats of recurrent layers. `recurrence.Sweep` says how a computation uses them."""

import enum
from typing import Any

import numpy as np

from nd._core import startup
from nd.constants import Array, derived
from nd.errors import ArgumentError

__all__ = ["Coding", "Precision"]

LARGEST_CODE = 255
INT8_WEIGHT_PEAK = 63  # so that two products of a weight and a byte sum within 16 bits, as AVX2 needs
INT8_ROW_PEAK = 127
INT16_LENGTH = 32767  # of a row or a column: each element then fits an int16, and their dot product an int32
FLOAT16_OVERFLOW = 65520.0  # the least magnitude that rounds to infinity


class Precision(enum.StrEnum):
    """The format in which a layer holds Wx and Wr."""

    FULL = "full"
    FLOAT16 = "float16"
    INT8 = "int8"
    INT16 = "int16"

    @property
    def is_integer(self) -> bool:
        """Whether the rows that meet the weights are rounded too, and the products are of integers."""
        return self in (Precision.INT8, Precision.INT16)


@startup.frozen
class Coding:
    """How a uint8 code stands for a value: code = rint(value * scale + shift). The code of zero is `shift`."""

    scale: float
    shift: int
    in_outputs: bool = False
    """Whether h and h_last hold codes, and not their values."""

    def encode(self, values: Array) -> Array:
        """Quantise values to the nearest uint8 codes."""
        codes: Array = np.rint(values * np.float32(self.scale) + np.float32(self.shift)).clip(0, LARGEST_CODE)
        return codes.astype(np.uint8)

    def zeros(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        """An array that stands for zeros: filled with the code of zero if the dtype is uint8."""
        return np.full(shape, self.shift if dtype == np.uint8 else 0, dtype)

    def decode(self, codes: Array) -> Array:
        """The float32 values that uint8 codes stand for."""
        values: Array = (codes.astype(np.float32) - np.float32(self.shift)) / np.float32(self.scale)
        return values


def symmetric_codes(values: Array, precision: Precision, axis: int, are_weights: bool = False) -> tuple[Array, Array]:
    """Quantise each line along an axis as `Sweep` defines it. Returns the integers, in float64, and the scales."""
    wide = values.astype(np.float64)
    if precision is Precision.INT16:
        size, target = np.sqrt(np.square(wide).sum(axis, keepdims=True)), INT16_LENGTH
    else:
        size = np.abs(wide).max(axis, keepdims=True, initial=0)
        target = INT8_WEIGHT_PEAK if are_weights else INT8_ROW_PEAK
    return np.rint(wide * target / np.where(size == 0, 1, size)), size / target


def finite_range(array: Array) -> tuple[float, float]:
    """The least and the greatest of zero and the finite values. A constant is scanned once."""

    def scan() -> tuple[float, float]:
        low, high = float(array.min(initial=0)), float(array.max(initial=0))
        return (low, high) if np.isfinite(high - low) else finite_range(array[np.isfinite(array)])

    return derived([array], finite_range, scan)


def check_fits_float16(name: str, weights: Array) -> None:
    if abs(peak := max(finite_range(weights), key=abs)) >= FLOAT16_OVERFLOW:
        limit = float(np.finfo(np.float16).max)
        raise ArgumentError(f"{name} holds {peak:g}, expected at most ±{limit:g} with weight_precision='float16'")
