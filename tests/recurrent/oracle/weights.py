"""A sweep's weights as linear maps. Each `back` adds to its weight's gradient and returns that of its argument."""

from typing import Any, TypeVar, cast

import numpy as np

from nd.constants import Array
from nd.ops.recurrent.precision import INT8_ROW_PEAK, INT8_WEIGHT_PEAK, Precision
from nd.ops.recurrent.recurrence import Sweep
from nd.ops.recurrent.views import ABSENT, Arrays, Gates, View
from nd.platforms.generic.rounding import dynamic_codes


class Weight:
    """One weight, copied in the working dtype so that a tape is safe from changes to the caller's array."""

    def __init__(self, view: View, arrays: Arrays, dtype: np.dtype[Any]) -> None:
        self.view = view
        self.value: Any = np.array(view.of(arrays), dtype, order="C") if view else None

    def __bool__(self) -> bool:
        return self.value is not None

    def add_gradient(self, gradients: Arrays, amount: Array) -> None:
        self.view.of(gradients)[...] += amount


class Matrix(Weight):
    """A weight matrix: calling it gives v @ W, or 0 if W is absent."""

    def __call__(self, v: Array) -> Any:
        return v @ self.value if self else 0

    def back(self, v: Array, dy: Array, gradients: Arrays) -> Any:
        if not self:
            return np.zeros_like(v)
        self.add_gradient(gradients, v.T @ dy)
        return dy @ self.value.T


class Float16Matrix(Matrix):
    def __init__(self, view: View, arrays: Arrays, dtype: np.dtype[Any]) -> None:
        super().__init__(view, arrays, dtype)
        self.value = self.value.astype(np.float16).astype(dtype)


class Int8Matrix(Matrix):
    def __init__(self, view: View, arrays: Arrays, dtype: np.dtype[Any]) -> None:
        super().__init__(view, arrays, dtype)
        self.value, self.steps = _integers(self.value, INT8_WEIGHT_PEAK, axis=0)

    def __call__(self, v: Array) -> Any:
        rows, steps = _integers(v, INT8_ROW_PEAK, axis=1)
        return (rows @ self.value * steps * self.steps).astype(v.dtype)


class DynamicMatrix:
    """8-bit weights with a scale and a zero point for each column, by which quantised rows are multiplied."""

    def __init__(self, codes: Array, scale: Array, zero: Array) -> None:
        self.value, self.scale = codes.astype(np.float64) - zero, scale

    def __call__(self, v: Array) -> Any:
        codes, scale, zero = dynamic_codes(v, axis=1)
        return ((codes - zero) @ self.value).astype(v.dtype) * (scale * self.scale)


def _integers(values: Array, peak: int, axis: int) -> tuple[Array, Array]:
    """Quantise symmetrically to ±`peak` along an axis. Returns the integers, exact in float64, and their scales."""
    wide = values.astype(np.float64)
    largest = np.abs(wide).max(axis, keepdims=True, initial=0)
    return np.rint(wide * peak / np.where(largest == 0, 1, largest)), largest / peak


_MATRICES = {Precision.FULL: Matrix, Precision.FLOAT16: Float16Matrix, Precision.INT8: Int8Matrix}


class Scale(Weight):
    """An elementwise weight: calling it gives v * w, or 0 if w is absent."""

    def __call__(self, v: Array) -> Any:
        return v * self.value if self else 0

    def back(self, v: Array, dy: Array, gradients: Arrays) -> Any:
        if not self:
            return 0
        self.add_gradient(gradients, (v * dy).sum(axis=0))
        return dy * self.value


class Bias(Weight):
    """A bias: calling it gives b, or 0 if b is absent."""

    def __call__(self) -> Any:
        return self.value if self else 0

    def back(self, dy: Array, gradients: Arrays) -> None:
        if self:
            self.add_gradient(gradients, dy.sum(axis=0))


class Block:
    """Stands in for a gate's Wx where x already holds the sums: it picks that gate's columns."""

    def __init__(self, position: int, units: int) -> None:
        self.columns = slice(position * units, (position + 1) * units)

    def __call__(self, v: Array) -> Any:
        return v[:, self.columns]

    def back(self, v: Array, dy: Array, gradients: Arrays) -> Any:
        dv = np.zeros_like(v)
        dv[:, self.columns] = dy
        return dv


Kind = TypeVar("Kind", bound=Weight)


class Weights:
    """The weights of a Sweep under the same names, with those of the gates by letter."""

    def __init__(self, sweep: Sweep, arrays: Arrays, dtype: np.dtype[Any]) -> None:
        def by_gate(kind: type[Kind], views: Gates, letters: str = sweep.cell.gates) -> dict[str, Kind]:
            views = views or (ABSENT,) * len(letters)
            return {letter: kind(view, arrays, dtype) for letter, view in zip(letters, views, strict=True)}

        blocks = {letter: Block(position, sweep.units) for position, letter in enumerate(sweep.x_gates)}
        Wx, self.Wr = (by_gate(_MATRICES[sweep.weight_precision], views) for views in (sweep.Wx, sweep.Wr))
        for letter, scales in zip(sweep.cell.gates, sweep.weight_scales, strict=False):
            Wx[letter].value /= scales.of(arrays)
            self.Wr[letter].value /= scales.of(arrays)
        for matrices, coding in ((Wx, sweep.Wx_coding), (self.Wr, sweep.Wr_coding)):
            for letter, scale, zero in zip(sweep.cell.gates, coding, coding[len(matrices) :], strict=False):
                matrices[letter] = cast(
                    Matrix, DynamicMatrix(matrices[letter].value, scale.of(arrays), zero.of(arrays))
                )
        self.Wx = blocks or Wx
        self.b = by_gate(Bias, sweep.b)
        self.br = by_gate(Bias, sweep.br)
        self.peepholes = by_gate(Scale, sweep.peepholes, "ifo")
        self.projection = Matrix(sweep.projection, arrays, dtype)
        self.gate_gain = by_gate(Scale, sweep.gate_gain)
        self.cell_gain = Scale(sweep.cell_gain, arrays, dtype)
        self.cell_bias = Bias(sweep.cell_bias, arrays, dtype)
