"""Running a small plan again and again on arrays that stay in place.

In a streaming graph each kernel takes microseconds, so allocating, making views and calling through Python would take
most of the time. Here all that is done once. What is left for a call is a list of kernels with their arguments tied.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nd.constants import Array
from nd.errors import Error, blaming
from nd.kernels import Bound
from nd.settings import thread_limit

from .limits import MOST_REPLAYED_BYTES
from .program import Step
from .structure import Graph, Node, Value, label, present

Program = Callable[..., tuple[Array, ...]]

_VIEWS = {"Flatten", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"}
"""Ops whose outputs, where they share memory with the input, do so whatever it holds."""

_CALLS_BEFORE_BINDING = 2  # so that a shape which comes once or twice pays nothing


def replaying(graph: Graph, steps: Sequence[Step], program: Program) -> Program:
    """`program`, or a faster one with the same results if the plan is small and has fixed shapes."""
    arrays = [*graph.inputs, *(value for step in steps for value in present(step.node.outputs))]
    if not all(value.spec and value.spec.is_concrete for value in arrays):
        return program
    specs: list[Any] = [value.spec for value in arrays]
    is_small = sum(spec.size * spec.dtype.itemsize for spec in specs) <= MOST_REPLAYED_BYTES
    return _Replay(graph, steps, program) if is_small else program


class _Replay:
    def __init__(self, graph: Graph, steps: Sequence[Step], program: Program) -> None:
        self._graph, self._steps, self._program = graph, steps, program
        self._calls = 0
        # By the thread limit, which decides what a kernel can bind. Taken out while in use, so that none is shared.
        self._spare: dict[int, Any] = {}

    def __call__(self, *inputs: Array) -> tuple[Array, ...]:
        bound = self._spare.pop(threads := thread_limit(), None)
        if bound is None:
            self._calls += 1
            if self._calls % (_CALLS_BEFORE_BINDING + 1):
                return self._program(*inputs)
            bound = self._bind(inputs)
        else:
            for position, place in bound[0]:
                place[...] = inputs[position]
            for kernel in bound[1]:
                kernel()
        results = tuple([output.copy() for output in bound[2]])
        self._spare[threads] = bound
        return results

    def _bind(self, inputs: Sequence[Array]) -> tuple[Any, ...]:
        """Run the plan once. Returns where each input goes, the kernels, and where the outputs appear."""
        graph = self._graph
        arrays = {value: array.copy() for value, array in zip(graph.inputs, inputs, strict=True) if value.data is None}

        def array_of(value: Value | None) -> Any:
            return value and (arrays[value] if value.data is None else value.data)

        kernels: list[Callable[[], object]] = []
        for step in self._steps:
            bound = _bind_and_run(step, list(map(array_of, step.arguments)))
            arrays.update(zip(present(step.node.outputs), bound.outputs, strict=True))
            kernels += bound.steps
        places = [(position, arrays[value]) for position, value in enumerate(graph.inputs) if value in arrays]
        return places, kernels, list(map(array_of, graph.outputs))


def _bind_and_run(step: Step, arguments: list[Any]) -> Bound:
    bound: Bound | None = step.run.bind(*arguments) if hasattr(step.run, "bind") else None
    if bound:
        for kernel in bound.steps:
            kernel()
        return bound
    with blaming(label(step.node)):
        outputs = step.run(*arguments)
    is_fixed = isinstance(step.node, Node) and all(value.data is not None for value in present(step.arguments[1:]))
    if is_fixed and step.node.kind in _VIEWS and all(np.may_share_memory(each, arguments[0]) for each in outputs):
        return Bound(outputs, [])
    places = [output.copy("K") for output in outputs]
    return Bound(places, [functools.partial(_run_into, places, step, arguments)])


def _run_into(places: Sequence[Array], step: Step, arguments: Sequence[Any]) -> None:
    try:
        outputs = step.run(*arguments)
    except Error:
        with blaming(label(step.node)):
            raise
    for place, output in zip(places, outputs, strict=True):
        place[...] = output
