"""A graph executor that knows only the names of ops and their lists of arguments, as SameDiff's does.

It infers a model's shapes without running it, and then trains it with the backward ops and adam_updater.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import nd

Values = dict[str, Any]
LSTM = dict(iargs=[0, 0, 2, 0, 0], targs=[0.0], bargs=[True, False, False, False, False, True, False, False])
GRAPH = [  # the output, the op, its inputs and its arguments
    ("h", "lstmLayer", ["x", "Wx", "Wr", "b"], LSTM),
    ("mean", "reduce_mean", ["h"], dict(iargs=[0], bargs=[False])),
    ("product", "matmul", ["mean", "W"], dict(iargs=[0, 0, 0], targs=[1.0, 0.0])),
    ("logits", "add", ["product", "bias"], {}),
    ("p", "softmax", ["logits"], dict(iargs=[-1])),
    ("loss", "log_loss", ["p", "weight", "labels"], dict(iargs=[3], targs=[1e-7])),
]
ADAM = [0.02, 0.9, 0.999, 1e-8]  # the learning rate, beta1, beta2 and epsilon


def forward(call: Callable[..., Any], values: Values) -> Values:
    """Every value of the graph: arrays if `call` is nd.execute, and Specs if it is nd.infer."""
    values = dict(values)
    for output, op, inputs, arguments in GRAPH:
        (values[output],) = call(op, [values[name] for name in inputs], **arguments)
    return values


def backward(values: Values) -> Values:
    """The gradient of the loss for every value. A loss has a _grad op, and the others a _bp op."""
    gradients = {}
    for output, op, inputs, arguments in reversed(GRAPH):
        suffix, incoming = ("_bp", [gradients[output]]) if output in gradients else ("_grad", [])
        found = nd.execute(op + suffix, [values[name] for name in inputs] + incoming, **arguments)
        for name, gradient in zip(inputs, found, strict=True):
            gradients[name] = gradients.get(name, 0) + gradient
    return gradients


def train(parameters: Values, data: Values, steps: int) -> Iterator[float]:
    """Update the parameters, and yield the loss before each step."""
    states = {name: [np.zeros_like(array)] * 2 for name, array in parameters.items()}
    for step in range(steps):
        values = forward(nd.execute, parameters | data)
        gradients = backward(values)
        for name, state in states.items():
            update, *states[name] = nd.execute("adam_updater", [gradients[name], *state], iargs=[step], targs=ADAM)
            parameters[name] = parameters[name] - update
        yield float(values["loss"])


def problem(T: int = 12, B: int = 64, I: int = 5, H: int = 16, classes: int = 3) -> tuple[Values, Values]:
    """First parameters, and sequences whose class is the one of their first features that has the largest sum."""
    random = np.random.default_rng(0)
    shapes = dict(Wx=(I, 4 * H), Wr=(H, 4 * H), b=(4 * H,), W=(H, classes), bias=(classes,))
    parameters = {name: random.normal(0, 0.2, shape).astype("float32") for name, shape in shapes.items()}
    x = random.normal(size=(T, B, I)).astype("float32")
    labels = np.eye(classes, dtype="float32")[x.sum(0)[:, :classes].argmax(1)]
    return parameters, dict(x=x, labels=labels, weight=np.ones((), "float32"))


def main() -> None:
    parameters, data = problem()
    placeholders = dict(x=nd.Spec("float32", ("T", "B", 5)), labels=nd.Spec("float32", ("B", 3)))
    specs = forward(nd.infer, parameters | data | placeholders)
    for output, op, *_ in GRAPH:
        print(f"{op:12} {output:8} {specs[output]}")
    for step, loss in list(enumerate(train(parameters, data, 61)))[::10]:
        print(f"step {step:2}  loss {loss:.4f}")


if __name__ == "__main__":
    main()
