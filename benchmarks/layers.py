"""A recurrent layer to time, with its data, and nd's ways to run it."""

import functools
from typing import Any, Literal

import attrs
import numpy as np

import nd

from .timing import Runner


@attrs.frozen
class Layer:
    T: int
    B: int
    I: int
    H: int
    cell: Literal["LSTM", "GRU"] = "LSTM"
    dtype: str = "float32"
    directions: int = 1
    peepholes: bool = False
    projection: int = 0
    ragged: bool = False

    def __str__(self) -> str:
        return f"{self.T}, {self.B}, {self.I}, {self.H}"

    @property
    def gates(self) -> int:
        return 4 if self.cell == "LSTM" else 3

    @property
    def multiply_adds(self) -> int:
        steps = int(self.lengths().sum()) * self.directions
        return steps * self.H * (self.gates * (self.I + (self.projection or self.H)) + self.projection)

    def lengths(self) -> np.ndarray:
        """If ragged: spread evenly from T/20 to T, in no order."""
        lengths = np.linspace(self.T // 20 if self.ragged else self.T, self.T, self.B).round().astype(np.int32)
        return np.random.default_rng(0).permutation(lengths)

    def gradient_of_h(self) -> np.ndarray:
        return np.random.default_rng(1).standard_normal((self.T, self.B, self.H), np.float32)

    def draw(self) -> "Data":
        """Random inputs and states, and weights of the size that torch starts with."""
        random = np.random.default_rng(0)
        D, G, out = self.directions, self.gates * self.H, self.projection or self.H
        shapes = dict(Wx=(self.I, G), Wr=(out, G), b=(G,), hI=(self.B, out))
        shapes |= dict(cI=(self.B, self.H)) if self.cell == "LSTM" else dict(br=(G,))
        shapes |= dict(Wp=(3 * self.H,)) if self.peepholes else {}
        shapes |= dict(Wproj=(self.H, out)) if self.projection else {}
        data = {name: random.uniform(-1, 1, (D, *shape)) / self.H**0.5 for name, shape in shapes.items()}
        data["x"] = random.standard_normal((self.T, self.B, self.I), np.float32)
        return {name: array.astype(self.dtype, copy=False) for name, array in data.items()}


Data = dict[str, np.ndarray]
"""Arrays under nd's names and in its gate order. All but x have a leading axis of directions."""

STATES = ("hI", "cI")


def arguments(layer: Layer, data: Data, constant: bool) -> tuple[str, list[Any], dict[str, Any]]:
    """The op's name, inputs and keywords."""
    named: dict[str, Any] = {"x": data["x"]}
    for name, array in data.items():
        if name != "x":
            array = array if layer.directions == 2 else array[0]
            named[name] = nd.constant(array) if constant and name not in STATES else array
    named |= dict(seqLen=layer.lengths()) if layer.ragged else {}
    named |= dict(direction="concat") if layer.directions == 2 else {}
    return f"{layer.cell.lower()}Layer", [named.pop(name) for name in ("x", "Wx", "Wr")], named


def inference(layer: Layer, data: Data, *, constant: bool = True, **options: Any) -> Runner:
    op, inputs, keywords = arguments(layer, data, constant)
    return Runner(functools.partial(nd.execute, op, inputs, **keywords, **options))


def training(layer: Layer, data: Data, gradient: np.ndarray) -> Runner:
    """Forward, and back to x, Wx, Wr, b, hI and cI."""
    op, inputs, keywords = arguments(layer, data, constant=False)

    def step() -> list[Any]:
        outputs, backward = nd.vjp(op, inputs, **keywords)
        return backward([gradient] + [None] * (len(outputs) - 1))

    return Runner(step, lambda gradients: [array for array in gradients if array is not None])
