"""normalizer.bin: the scaling of inputs, and perhaps of labels, that a network was trained with."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nd.constants import Array
from nd.errors import ArgumentError, ShapeError, UnsupportedError
from nd.shapes import provably_differ, show_shape

from .binary import Reader

_TYPES = ("STANDARDIZE", "MIN_MAX", "MULTI_STANDARDIZE", "MULTI_MIN_MAX")
_LEAST_RANGE = 1e-5


class Scaling(NamedTuple):
    """Takes x to low + (x - origin) / unit, with an origin and a unit for each feature."""

    origin: Array
    unit: Array
    low: float = 0.0

    def apply(self, x: Any) -> Any:
        origin, unit = self._beside(x)
        return (x - origin) / unit + self.low

    def revert(self, y: Any) -> Any:
        origin, unit = self._beside(y)
        return (y - self.low) * unit + origin

    def _beside(self, x: Any) -> list[Array]:
        """Deeplearning4j's normalizers take axis 1 for the features, whatever the layout."""
        if x.ndim < 2 or provably_differ(x.shape[1], len(self.origin)):
            raise ShapeError(f"its shape is {show_shape(x.shape)}, expected {len(self.origin)} features on axis 1")
        return [each.astype(x.dtype).reshape(-1, *[1] * (x.ndim - 2)) for each in (self.origin, self.unit)]


class Normalizer(NamedTuple):
    inputs: Sequence[Scaling] = ()
    outputs: Sequence[Scaling] = ()


def read_normalizer(contents: bytes, inputs: int, outputs: int) -> Normalizer:
    """For a network with so many inputs and outputs."""
    reader = Reader(contents)
    if (header := reader.text()) != "NORMALIZER":
        raise UnsupportedError(f"it starts with {header[:40]!r}, expected 'NORMALIZER'")
    if (version := reader.number(">i4")) != 1:
        raise UnsupportedError(f"its version is {version}, expected 1")
    if (name := reader.text()) not in _TYPES:
        raise UnsupportedError(f"its type is {name[:40]!r}, expected one of {', '.join(_TYPES)}")
    has_labels = bool(reader.number("u1"))
    counts = reader.numbers(">i4", 2).tolist() if name.startswith("MULTI") else [1, 1]
    if counts[0] != inputs:
        raise ArgumentError(f"it scales {counts[0]} inputs, expected the network's {inputs}")
    if has_labels and counts[1] != outputs:
        raise ArgumentError(f"it scales {counts[1]} outputs, expected the network's {outputs}")
    bounds = reader.numbers(">f8", 2).tolist() if name.endswith("MIN_MAX") else None
    scalings = [_scaling(reader, bounds) for _ in range(inputs + has_labels * outputs)]
    return Normalizer(scalings[:inputs], scalings[inputs:])


def _scaling(reader: Reader, bounds: list[float] | None) -> Scaling:
    origin, second = (reader.vector().astype(np.float64) for _ in range(2))
    if len(origin) != len(second):
        raise ArgumentError(f"a pair of its arrays has {len(origin)} and {len(second)} values, expected as many")
    if bounds is None:
        return Scaling(origin, np.where(second == 0, 1, second))
    low, high = bounds
    if low == high:
        raise ArgumentError(f"it scales to the range from {low} to {high}, expected two different bounds")
    return Scaling(origin, np.maximum(second - origin, _LEAST_RANGE) / (high - low), low)
