"""A chain of elementwise ops as one op, so that a platform can pass over memory once."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nd._core import traits
from nd._core.declaration import Example, Op, op
from nd.call import Call
from nd.constants import Array
from nd.errors import ArgumentError
from nd.shapes import Spec

from .gradients.chains import as_ops
from .rules import FLOAT, Outputs, broadcast
from .terms import Term, pull_back

BASIC_STEPS = {
    **dict.fromkeys(["Abs", "Neg", "Relu", "Sigmoid", "Softplus", "Sqrt", "Tanh"], 1),
    **dict.fromkeys(["Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu"], 2),
}
"""All that a kernel from outside nd is given. This table never grows."""

STEPS = BASIC_STEPS | {
    **dict.fromkeys(["Exp", "Log", "Erf", "Gelu", "GeluTanh", "Sin", "Cos"], 1),
    **dict.fromkeys(["Floor", "Ceil", "Round", "HardSwish", "Softsign"], 1),
    **dict.fromkeys(["Pow", "Elu", "Less", "LessOrEqual", "Equal"], 2),
    **dict.fromkeys(["Clip", "HardSigmoid", "Where"], 3),
}
"""What a step can be, and how many operands each takes."""

FLOAT32_STEPS = frozenset(["Erf", "Gelu", "GeluTanh", "Sin", "Cos", "Pow"])
"""These are compiled, and so fused, in float32 alone."""

SLOW_STEPS = FLOAT32_STEPS | {"Sigmoid", "Softplus", "Sqrt", "Tanh", "Div", "Exp", "Log", "Softsign", "Elu"}
"""These take tens of instructions, where the others take one or two."""

COMPARISONS = ("Less", "LessOrEqual", "Equal", "Greater", "GreaterOrEqual")

MOST_VALUES = 32
"""Inputs and steps together. A kernel keeps a block of each in the nearest cache."""


class Instruction(NamedTuple):
    op: str
    operands: tuple[int, ...]


Step: TypeAlias = tuple[Any, ...]
"""A name and its operands. Each is the position of an input, `LAST`, or a new constant as a float or an array."""

LAST = -1
"""The result of the step before."""

COMPOSITES: dict[str, Callable[[Any], list[Step]]] = {
    "Reciprocal": lambda _: [("Div", 1.0, 0)],
    "LeakyRelu": lambda op: [("PRelu", 0, float(op.alpha))],
    "ThresholdedRelu": lambda op: [("Less", float(op.alpha), 0), ("Where", LAST, 0, 0.0)],
    "Elu": lambda op: [("Elu", 0, float(op.alpha))],
    "Selu": lambda op: [("Elu", 0, float(op.alpha)), ("Mul", LAST, float(op.gamma))],
    "HardSigmoid": lambda op: [("HardSigmoid", 0, float(op.alpha), float(op.beta))],
    "Gelu": lambda op: [("GeluTanh" if op.approximate == "tanh" else "Gelu", 0)],
    "Mish": lambda _: [("Softplus", 0), ("Tanh", LAST), ("Mul", 0, LAST)],
    "Swish": lambda op: [
        *([("Sigmoid", 0)] if op.alpha == 1 else [("Mul", 0, float(op.alpha)), ("Sigmoid", LAST)]),
        ("Mul", 0, LAST),
    ],
    "Greater": lambda _: [("Less", 1, 0)],
    "GreaterOrEqual": lambda _: [("LessOrEqual", 1, 0)],
}
_FOLDS = {"Sum": "Add", "Mean": "Add", "Max": "Max", "Min": "Min"}

FUSIBLE = frozenset([*STEPS, *COMPOSITES, *_FOLDS, "BatchNormalization"]) - {"GeluTanh"}
"""The ops that `as_steps` knows."""


def as_steps(call: Call, constants: Sequence[Array | None] = ()) -> list[Step]:
    """A call of a built-in op as steps in float32 or float64, or none if it cannot be put so.

    `constants` has the array of each input that is one. A truth value, given or made, is 1 or 0 in that dtype.
    """
    if call.op.name not in FUSIBLE:
        return []
    dtype, known = step_dtype(call), [*constants, *[None] * len(call.inputs)]
    if dtype not in (np.float32, np.float64):  # narrower floats round after every op
        return []
    if call.op.name == "Pow" and known[1] is not None and known[1].shape == () and known[1] in (1, 2):
        return [("Mul", 0, 0 if known[1] == 2 else np.ones((), dtype))]
    if any(spec and spec.dtype != dtype for spec in call.inputs[call.op.name == "Where" :]):
        return []
    steps = _steps(call.op, call.inputs, known)
    if dtype != np.float32 and any(name in FLOAT32_STEPS for name, *_ in steps):
        return []
    with np.errstate(over="ignore"):
        return [tuple(np.array(each, dtype) if type(each) is float else each for each in step) for step in steps]


def step_dtype(call: Call) -> np.dtype[Any]:
    """What the steps of this call compute in."""
    spec = call.inputs[call.op.name == "Where"]
    assert spec is not None
    return spec.dtype


def _steps(op: Any, inputs: Sequence[Any], constants: Sequence[Any]) -> list[Step]:
    if op.name in COMPOSITES:
        return COMPOSITES[op.name](op)
    if op.name in _FOLDS:
        steps = [(_FOLDS[op.name], LAST if at > 1 else 0, at) for at in range(1, len(inputs))]
        mean = [("Div", LAST, float(len(inputs)))] if op.name == "Mean" else []
        return [*steps, *mean] if 1 < len(inputs) < MOST_VALUES // 2 else []
    if op.name == "Clip":
        if any(bound and bound.ndim > inputs[0].ndim for bound in inputs[1:]):
            return []
        return [("Clip", 0, 1 if inputs[1] else -np.inf, 2 if inputs[2] else np.inf)]
    if op.name == "BatchNormalization":
        if op.training_mode or any(each is None for each in constants[1:5]):
            return []
        scale, bias, mean, variance = (each.reshape(len(each), *[1] * (inputs[0].ndim - 2)) for each in constants[1:5])
        with np.errstate(all="ignore"):
            return [("Sub", 0, mean), ("Mul", LAST, scale / np.sqrt(variance + op.epsilon)), ("Add", LAST, bias)]
    return [(op.name, *range(len(inputs)))]


@op("Elementwise")
class Elementwise(traits.Differentiable, traits.Broadcasting, traits.Extended, Op):
    """Several elementwise ops in one pass over the inputs, which broadcast. Graphs fuse chains into this op.

    Each of `steps` is an op's name and its operands: Abs, Neg, Relu, Sigmoid, Softplus, Sqrt or Tanh with one, and
    Add, Sub, Mul, Div, Max, Min or PRelu with two. An operand is a number that counts the inputs from 0, and then the
    results of the steps. Y is the last result: `steps=("Sigmoid 0", "Mul 0 1")` gives x * σ(x).

    Only nd's own kernels get these further steps: Exp, Log, Erf, Gelu, GeluTanh, Sin, Cos, Floor, Ceil, Round,
    HardSwish and Softsign with one operand; Pow, Elu (x, alpha), Less, LessOrEqual and Equal with two; Clip,
    HardSigmoid (x, alpha, beta) and Where with three. A comparison gives 1 or 0, and Where takes all but 0 as true.
    """

    steps: tuple[str, ...]
    examples = (
        Example((2, 3, 5), steps=("Sigmoid 0", "Mul 0 1")),
        Example((2, 3, 5), (3, 1), (), steps=("Add 0 1", "PRelu 3 2", "Tanh 4", "Max 5 1", "Neg 6")),
        Example((4, 3), (3,), steps=("Softplus 0", "Sqrt 2", "Div 1 3", "Relu 4", "Sub 5 0", "Min 6 1", "Abs 7")),
        Example((4, 3), (4, 1), steps=("Less 0 1", "Elu 0 1", "Softsign 1", "Where 2 3 4", "Clip 5 4 0")),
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
            if STEPS.get(name) != len(operands) or not set(operands) <= set(map(str, range(known))):
                expected = f"one of {', '.join(STEPS)}, and then its operands as numbers below {known}"
                raise ArgumentError(f"steps has {step!r}, expected {expected}")
            parsed.append(Instruction(name, tuple(map(int, operands))))
        return parsed

    def gradient(self, g: Term, y: Term, *inputs: Term) -> list[Term]:
        return pull_back(lambda *given: as_ops(self.instructions(len(given)), given, y.shape), inputs, [g])

    def extension(self) -> str | None:
        return next((f"the step {step!r}" for step in self.steps if step.split(" ")[0] not in BASIC_STEPS), None)
