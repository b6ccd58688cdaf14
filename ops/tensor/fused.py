"""A chain of elementwise ops as one op, so that a platform can pass over memory once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nd._core import traits
from nd._core.declaration import Example, Op, op
from nd.constants import Array
from nd.errors import ArgumentError
from nd.shapes import Spec

from .rules import FLOAT, Outputs, broadcast

FUSIBLE = {
    **dict.fromkeys(["Abs", "Neg", "Relu", "Sigmoid", "Softplus", "Sqrt", "Tanh"], 1),
    **dict.fromkeys(["Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu"], 2),
}
"""The ops that a step can be, and how many operands each takes."""

MOST_VALUES = 32
"""Inputs and steps together. A kernel keeps a block of each in the nearest cache."""


class Instruction(NamedTuple):
    op: str
    operands: tuple[int, ...]


def as_step(op: Any, constants: Sequence[Array | None], dtype: np.dtype[Any]) -> tuple[str, list[int | Array]] | None:
    """A built-in op as one step: its name, and as each operand the position of an input or a new constant.

    `constants` has the array of each input that is one. None if no step does what the op does.
    """
    if FUSIBLE.get(op.name) == len(constants):
        return op.name, [*range(len(constants))]
    if op.name == "Pow" and (power := constants[1]) is not None and power.shape == () and power == 2:
        return "Mul", [0, 0]
    if op.name == "LeakyRelu":
        return "PRelu", [0, np.array(op.alpha, dtype)]
    return None


@op("Elementwise")
class Elementwise(traits.Broadcasting, Op):
    """Several elementwise ops in one pass over the inputs, which broadcast. Graphs fuse chains into this op.

    Each of `steps` is an op's name and its operands: Abs, Neg, Relu, Sigmoid, Softplus, Sqrt or Tanh with one, and
    Add, Sub, Mul, Div, Max, Min or PRelu with two. An operand is a number that counts the inputs from 0, and then the
    results of the steps. Y is the last result: `steps=("Sigmoid 0", "Mul 0 1")` gives x * σ(x).
    """

    steps: tuple[str, ...]
    examples = (
        Example((2, 3, 5), steps=("Sigmoid 0", "Mul 0 1")),
        Example((2, 3, 5), (3, 1), (), steps=("Add 0 1", "PRelu 3 2", "Tanh 4", "Max 5 1", "Neg 6")),
        Example((4, 3), (3,), steps=("Softplus 0", "Sqrt 2", "Div 1 3", "Relu 4", "Sub 5 0", "Min 6 1", "Abs 7")),
    )

    def infer(self, *inputs: Spec) -> Outputs:
        if not inputs or not self.steps or len(inputs) + len(self.steps) > MOST_VALUES:
            counts = f"{len(inputs)} inputs and {len(self.steps)} steps"
            raise ArgumentError(f"there are {counts}, expected at least one of each and at most {MOST_VALUES} in all")
        self.instructions(len(inputs))
        named = {f"inputs[{index}]": spec for index, spec in enumerate(inputs)}
        return {"Y": Spec(FLOAT.shared(**named), broadcast(**{name: spec.shape for name, spec in named.items()}))}

    def instructions(self, input_count: int) -> list[Instruction]:
        parsed = []
        for known, step in enumerate(self.steps, input_count):
            name, *operands = step.split(" ")
            if FUSIBLE.get(name) != len(operands) or not set(operands) <= set(map(str, range(known))):
                expected = f"one of {', '.join(FUSIBLE)}, and then its operands as numbers below {known}"
                raise ArgumentError(f"steps has {step!r}, expected {expected}")
            parsed.append(Instruction(name, tuple(map(int, operands))))
        return parsed
