"""A sweep's weights as linear maps. Each `back` adds to its weight's gradient and returns that of its argument."""

from typing import Any, TypeVar

import numpy as np

from nd.constants import Array
from nd.ops.recurrent.recurrence import Sweep
from nd.ops.recurrent.views import ABSENT, Arrays, Gates, View


class Weight:
    """A private copy in the working dtype, so that a tape outlasts changes to the caller's array."""

    def __init__(self, view: View, arrays: Arrays, dtype: np.dtype[Any]) -> None:
        self.view = view
        self.value: Any = np.array(view.of(arrays), dtype, order="C") if view else None

    def __bool__(self) -> bool:
        return self.value is not None

    def add_gradient(self, gradients: Arrays, amount: Array) -> None:
        self.view.of(gradients)[...] += amount


class Matrix(Weight):
    """v @ W, or 0 if W is absent."""

    def __call__(self, v: Array) -> Any:
        return v @ self.value if self else 0

    def back(self, v: Array, dy: Array, gradients: Arrays) -> Any:
        if not self:
            return np.zeros_like(v)
        self.add_gradient(gradients, v.T @ dy)
        return dy @ self.value.T


class Scale(Weight):
    """v * w, or 0 if w is absent."""

    def __call__(self, v: Array) -> Any:
        return v * self.value if self else 0

    def back(self, v: Array, dy: Array, gradients: Arrays) -> Any:
        if not self:
            return 0
        self.add_gradient(gradients, (v * dy).sum(axis=0))
        return dy * self.value


class Bias(Weight):
    """b, or 0 if it is absent."""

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
        self.Wx = blocks or by_gate(Matrix, sweep.Wx)
        self.Wr = by_gate(Matrix, sweep.Wr)
        self.b = by_gate(Bias, sweep.b)
        self.br = by_gate(Bias, sweep.br)
        self.peepholes = by_gate(Scale, sweep.peepholes, "ifo")
        self.projection = Matrix(sweep.projection, arrays, dtype)
        self.gate_gain = by_gate(Scale, sweep.gate_gain)
        self.cell_gain = Scale(sweep.cell_gain, arrays, dtype)
        self.cell_bias = Bias(sweep.cell_bias, arrays, dtype)
