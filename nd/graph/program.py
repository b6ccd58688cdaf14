"""A straight line of calls as one Python function, so that next to nothing runs between two kernels."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from nd._core.limits import out_of_memory
from nd._core.writing import function_from
from nd.constants import Array
from nd.errors import blaming
from nd.kernels import Runner

from .structure import Graph, If, Node, Value, Values, label, present

_CHEAP_TO_COPY = 16 * 1024  # bytes: less work than asking whether the copy is needed
_FIRST_STEP_LINE = 3  # in the source that `link` writes


class Step(NamedTuple):
    node: Node | If
    run: Runner
    """Takes `arguments`, and returns the outputs that the node has."""
    arguments: Values


def link(graph: Graph, steps: Sequence[Step]) -> Callable[..., tuple[Array, ...]]:
    """A function from the graph's inputs to its outputs. It drops each array after its last use.

    Its source is the same for most plans of one model:

        def program(v0):
            try:
                v1, = run0(v0, c2, None)
                v3, = run1(v1); del v1
                return own((v3, ), (v0, ))
            except Exception as error:
                fail(error)
    """
    namespace: dict[str, Any] = {"own": _own, "fail": functools.partial(_fail, [step.node for step in steps])}
    names: dict[Value | None, str] = {None: "None"}

    def name(value: Value | None) -> str:
        if value is not None and value not in names:
            names[value] = f"{'v' if value.data is None else 'c'}{len(names)}"
            if value.data is not None:
                namespace[names[value]] = value.data
        return names[value]

    def listed(values: Sequence[Value | None]) -> str:
        return "".join(f"{name(value)}, " for value in values)

    # An input that the plan holds as a constant still takes its place.
    inputs = [value if value.data is None else Value(value.name) for value in graph.inputs]
    parameters = listed(inputs)
    lines = []
    for index, (step, spent) in enumerate(zip(steps, _spent(graph, steps), strict=True)):
        namespace[f"run{index}"] = step.run
        line = f"{listed(present(step.node.outputs))}= run{index}({listed(step.arguments)})"
        lines.append(f"{line}; del {listed(spent)}" if spent else line)
    body = "".join(f"  {line}\n" for line in [*lines, f"return own(({listed(graph.outputs)}), ({parameters}))"])
    source = f"def program({parameters}):\n try:\n{body} except Exception as error:\n  fail(error)"
    return function_from(source, namespace)


def _spent(graph: Graph, steps: Sequence[Step]) -> list[list[Value]]:
    """For each step, the intermediates that no later step reads."""
    last_use = {value: at for at, step in enumerate(steps) for value in present(step.arguments + step.node.outputs)}
    kept = {*graph.inputs, *graph.outputs}
    spent: list[list[Value]] = [[] for _ in steps]
    for value, at in last_use.items():
        if value.data is None and value not in kept:
            spent[at].append(value)
    return spent


def _own(outputs: Sequence[Array], taken: tuple[Array, ...]) -> tuple[Array, ...]:
    """The outputs as the caller's own: in C order, and no view of a weight, of what is `taken`, or of each other."""
    owned = []
    for array in outputs:
        if (
            array.nbytes <= _CHEAP_TO_COPY
            or not array.flags.carray
            or any(np.may_share_memory(array, x) for x in taken)
        ):
            array = array.copy()
        else:
            taken += (array,)
        owned.append(array)
    return tuple(owned)


def _fail(nodes: Sequence[Node | If], error: Exception) -> NoReturn:
    """Raise the error again, naming the node whose line it came from."""
    index = error.__traceback__.tb_lineno - _FIRST_STEP_LINE  # type: ignore[union-attr]
    culprit = label(nodes[index]) if index < len(nodes) else "the outputs"
    if isinstance(error, MemoryError):
        raise out_of_memory(culprit, error) from None
    with blaming(culprit):
        raise error
