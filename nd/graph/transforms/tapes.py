"""The two ops that stand for a node whose gradient is no graph: a kernel's, a loop's, or one for each call's sizes.

The first runs the node and also gives its tape, which is its backward function. The second calls that.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from nd._core.traits import Body
from nd.ops.control.base import ControlOp
from nd.shapes import Expr, Size, Spec, fresh, is_float

from ..passes.folding import fold
from ..structure import Graph, Node, Value, present

Specs = Sequence[Spec | None]

TAPE = Spec(object, ())


@attrs.frozen(eq=False, slots=False, kw_only=True, repr=False)
class Forward(ControlOp):
    """The outputs of `node`, and then its tape. `vjp` gives those that the node has, and the backward function."""

    name = "Forward"
    subgraph_names = ()
    keeps_inputs = True

    node: Node
    vjp: Callable[..., Any]

    @property
    def own_inputs(self) -> int:
        return len(self.node.inputs)

    def outputs(self, inputs: Specs, results: Sequence[Specs]) -> Specs:
        given = [value and (Value(value.name) if value.data is None else value) for value in self.node.inputs]
        fed = {value: spec for value, spec in zip(given, inputs, strict=True) if value and value.data is None}
        node = attrs.evolve(self.node, inputs=tuple(given))
        made = iter(fold(Graph(tuple(fed), [node], tuple(present(node.outputs))), [*fed.values()]).outputs)
        return [*[next(made).spec if value else None for value in node.outputs], TAPE]

    @functools.cached_property
    def _places(self) -> list[int]:
        return [at for at, value in enumerate(self.node.outputs) if value]

    def run(self, bodies: Sequence[Body], *inputs: Any) -> Sequence[Any]:
        made, backward = self.vjp(*inputs)
        outputs: list[Any] = [None] * len(self.node.outputs)
        for at, array in zip(self._places, made, strict=True):
            outputs[at] = array
        tape = np.empty((), object)
        tape[()] = backward, self._places, inputs, self.node.op.name
        return [*outputs, tape]

    def __repr__(self) -> str:
        return f"Forward({self.node.op!r})"


@attrs.frozen(eq=False, slots=False, kw_only=True, repr=False)
class Backward(ControlOp):
    """The gradients of the inputs at `positions`, which have these `specs`.

    It takes the tape, a gradient or None for each output, and a vector of one size for each of `symbols`.
    """

    name = "Backward"
    subgraph_names = ()

    positions: tuple[int, ...]
    specs: tuple[Spec | None, ...]
    symbols: tuple[Expr, ...]
    gradients: int

    @property
    def own_inputs(self) -> int:
        return 1 + self.gradients + len(self.symbols)

    def outputs(self, inputs: Specs, results: Sequence[Specs]) -> Specs:
        vectors = zip(self.symbols, inputs[1 + self.gradients :], strict=True)
        sizes: dict[Size, Size] = {name: spec.values[0] if spec and spec.values else fresh() for name, spec in vectors}
        return [spec and Spec(spec.dtype, [sizes.get(size, size) for size in spec.shape]) for spec in self.specs]

    def run(self, bodies: Sequence[Body], *inputs: Any) -> Sequence[Any]:
        backward, places, given, name = inputs[0].item()
        found = dict(enumerate(backward(*[inputs[1 + at] for at in places])))
        return [_checked(name, found.get(at), given[at]) for at in self.positions]


def _checked(name: str, gradient: Any, x: Any) -> Any:
    """Compiled kernels will take the gradient to be like its input. One of no floats was not known to be so."""
    if gradient is None:
        return np.zeros(x.shape, x.dtype if is_float(x.dtype) else np.float32)
    if (gradient := np.asarray(gradient, x.dtype)).shape != x.shape:
        raise RuntimeError(f"{name}: its gradient returned the shape {gradient.shape} for an input of shape {x.shape}")
    return gradient
