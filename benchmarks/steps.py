"""Cells that no library ships, each written once for NumPy, JAX and torch, and nd's ways to run them."""

import functools
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

import attrs
import numpy as np

import nd

from .layers import Data
from .timing import Runner

EPSILON = 1e-5

# Each cell takes a library's functions, the weights, the state, and z = x @ Wx + b. It returns the state and h.


def lstm(lib: Any, w: Any, state: Any, z: Any) -> Any:
    h, c = state
    i, f, g, o = lib.split(z + h @ w["Wr"], 4)
    c = lib.sigmoid(f) * c + lib.sigmoid(i) * lib.tanh(g)
    h = lib.sigmoid(o) * lib.tanh(c)
    return (h, c), h


def ln_lstm(lib: Any, w: Any, state: Any, z: Any) -> Any:
    h, c = state
    i, f, g, o = lib.split(lib.norm(z + h @ w["Wr"]) * w["gain"], 4)
    c = lib.sigmoid(f) * c + lib.sigmoid(i) * lib.tanh(g)
    h = lib.sigmoid(o) * lib.tanh(lib.norm(c))
    return (h, c), h


def slstm(lib: Any, w: Any, state: Any, z: Any) -> Any:
    h, c, n, m = state
    i, f, g, o = lib.split(z + h @ w["Wr"], 4)
    largest = lib.maximum(f + m, i)
    i, f = lib.exp(i - largest), lib.exp(f + m - largest)
    c, n = f * c + i * lib.tanh(g), f * n + i
    h = lib.sigmoid(o) * c / n
    return (h, c, n, largest), h


def ligru(lib: Any, w: Any, state: Any, z: Any) -> Any:
    (h,) = state
    u, n = lib.split(z + h @ w["Wr"], 2)
    u = lib.sigmoid(u)
    h = u * h + (1 - u) * lib.relu(n)
    return (h,), h


def mingru(lib: Any, w: Any, state: Any, z: Any) -> Any:
    (h,) = state
    u, n = lib.split(z, 2)
    u = lib.sigmoid(u)
    h = (1 - u) * h + u * n
    return (h,), h


def lem(lib: Any, w: Any, state: Any, z: Any) -> Any:
    y, s = state
    a, b, c, d = lib.split(z, 4)
    ra, rb, rc = lib.split(y @ w["Wr"], 3)
    slow, fast = lib.sigmoid(a + ra), lib.sigmoid(b + rb)
    s = (1 - fast) * s + fast * lib.tanh(c + rc)
    y = (1 - slow) * y + slow * lib.tanh(s @ w["Wz"] + d)
    return (y, s), y


def elman(lib: Any, w: Any, state: Any, z: Any) -> Any:
    h = lib.tanh(z + state[0] @ w["Wr"])
    return (h,), h


@attrs.frozen
class Cell:
    step: Callable[..., Any]
    states: int
    blocks: int
    """The width of z, in units of H."""
    weights: Mapping[str, tuple[int, ...]]
    """The shape of each weight besides Wx and b, in units of H."""


CELLS = {
    "lstm": Cell(lstm, 2, 4, dict(Wr=(1, 4))),
    "ln_lstm": Cell(ln_lstm, 2, 4, dict(Wr=(1, 4), gain=(4,))),
    "slstm": Cell(slstm, 4, 4, dict(Wr=(1, 4))),
    "ligru": Cell(ligru, 1, 2, dict(Wr=(1, 2))),
    "mingru": Cell(mingru, 1, 2, {}),
    "lem": Cell(lem, 2, 4, dict(Wr=(1, 3), Wz=(1, 1))),
}
ELMAN = Cell(elman, 1, 1, dict(Wr=(1, 1)))
SIZES = {"single": (200, 1, 64, 64), "small": (100, 8, 32, 64), "batch": (100, 32, 128, 128)}


@attrs.frozen
class Recurrence:
    cell: Cell
    T: int
    B: int
    I: int
    H: int

    def __str__(self) -> str:
        return f"{self.T}, {self.B}, {self.I}, {self.H}"

    def draw(self) -> Data:
        """x, then weights of the size that torch starts with. Gradients are wanted for all of them, in this order."""
        random, G = np.random.default_rng(0), self.cell.blocks * self.H
        shapes = dict(Wx=(self.I, G), b=(G,))
        shapes |= {name: tuple(self.H * each for each in units) for name, units in self.cell.weights.items()}
        data = dict(x=random.standard_normal((self.T, self.B, self.I)))
        data |= {name: random.uniform(-1, 1, shape) / self.H**0.5 for name, shape in shapes.items()}
        if "gain" in data:
            data["gain"] += 1
        return {name: array.astype(np.float32) for name, array in data.items()}

    def state(self) -> tuple[np.ndarray, ...]:
        return tuple(np.zeros((self.B, self.H), np.float32) for _ in range(self.cell.states))

    def gradient_of_h(self) -> np.ndarray:
        return np.random.default_rng(1).standard_normal((self.T, self.B, self.H), np.float32)


@functools.cache
def numpy_functions() -> Any:
    return SimpleNamespace(
        split=functools.partial(np.split, axis=-1),
        norm=functools.partial(nd.math.layer_norm, epsilon=EPSILON),
        sigmoid=nd.math.sigmoid,
        relu=nd.math.relu,
        tanh=np.tanh,
        exp=np.exp,
        maximum=np.maximum,
    )


def whole_step(cell: Cell, lib: Any, w: Any) -> Callable[[Any, Any], Any]:
    """The step as a user writes it, with the product of x inside."""
    return lambda state, x: cell.step(lib, w, state, x @ w["Wx"] + w["b"])


def scan(recurrence: Recurrence, x: Any, **weights: Any) -> Any:
    return nd.scan(whole_step(recurrence.cell, numpy_functions(), weights), recurrence.state(), x)[1]


def eager(recurrence: Recurrence, data: Data) -> Runner:
    weights = {name: nd.constant(array) for name, array in data.items() if name != "x"}
    step = whole_step(recurrence.cell, numpy_functions(), weights)
    return Runner(functools.partial(nd.scan, step, recurrence.state(), data["x"]), lambda result: [result[1]])


def inference(recurrence: Recurrence, data: Data) -> Runner:
    """A traced model that holds its weights."""
    model = nd.trace(lambda x: scan(recurrence, **data | dict(x=x)), data["x"])
    return Runner(functools.partial(model, data["x"]))


def training(recurrence: Recurrence, data: Data) -> Runner:
    """A traced model that takes its weights as inputs."""
    model, gradient = nd.trace(functools.partial(scan, recurrence), **data), recurrence.gradient_of_h()

    def step() -> Any:
        _, backward = nd.vjp(model, [*data.values()])
        return backward([gradient])

    return Runner(step)


def first_call(name: str, trains: bool) -> None:
    """All that a new process does when compiling is timed."""
    recurrence = Recurrence(CELLS.get(name, ELMAN), *SIZES["small"])
    (training if trains else inference)(recurrence, recurrence.draw()).call()
