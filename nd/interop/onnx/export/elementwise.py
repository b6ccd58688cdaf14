"""The steps of the op Elementwise as ONNX's ops, for that op and for those that onnxruntime lacks in some dtype."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from nd.graph.structure import Builder, Node, Value, present
from nd.ops.tensor.fused import COMPARISONS, LAST, as_steps

_LACKING_IN_FLOAT64 = (
    *("Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mean", "Mish"),
    *("PRelu", "Selu", "Softplus", "Softsign", "ThresholdedRelu"),
)


def cast_like(build: Builder, value: Any, model: Value) -> Value:
    """A value or a number in the dtype of another."""
    return build.apply("Cast", value, to=model.spec.dtype) if model.spec else build.apply("CastLike", value, model)


def in_steps(node: Node, build: Builder) -> Value | None:
    """The node's output, if it is to be written as steps."""
    op: Any = node.op
    values: list[Any] = present(node.inputs)

    def cast(value: Any) -> Value:
        return cast_like(build, value, values[0])

    if op.name == "Elementwise":
        for name, operands in op.instructions(len(values)):
            values.append(step(build, name, [values[each] for each in operands], cast))
    elif op.name in _LACKING_IN_FLOAT64 and node.call and values[0].spec.dtype == "float64":
        for name, *parts in as_steps(node.call):
            given = [values[-1 if each == LAST else each] if type(each) is int else each for each in parts]
            values.append(step(build, name, given, cast))
    return values[-1] if build.nodes else None


def step(build: Builder, name: str, operands: list[Any], cast: Callable[[Any], Any]) -> Value:
    """`cast` gives a value or a number in the dtype of the steps. A truth value is 1 or 0 in that dtype."""
    apply, (x, *others) = build.apply, operands
    match name:
        case "Where":
            return apply("Where", apply("Cast", x, to="bool"), *others)
        case "GeluTanh":
            return apply("Gelu", x, approximate="tanh")
        case "Clip":
            return apply("Min", apply("Max", x, others[0]), others[1])
        case "HardSigmoid":
            return apply("Clip", apply("Add", apply("Mul", x, others[0]), others[1]), cast(0), cast(1))
        case "HardSwish":
            return apply("Mul", x, step(build, "HardSigmoid", [x, cast(1 / 6), cast(0.5)], cast))
        case "Softsign":
            return apply("Div", x, apply("Add", apply("Abs", x), cast(1)))
        case "Softplus":
            tail = apply("Log", apply("Add", apply("Exp", apply("Neg", apply("Abs", x))), cast(1)))
            return apply("Add", apply("Relu", x), tail)
        case "PRelu" | "Elu":
            below = x if name == "PRelu" else apply("Sub", apply("Exp", x), cast(1))
            return apply("Where", apply("Less", x, cast(0)), apply("Mul", below, others[0]), x)
    made = apply(name, *operands)
    return cast(made) if name in COMPARISONS else made
