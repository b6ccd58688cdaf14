"""The value of each term of a step, for some rows."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from nd.constants import Array
from nd.ops.cells.step import Step

from ..tensor.elementwise import STEP_FUNCTIONS

_FUNCTIONS: dict[str, Callable[..., Any]] = STEP_FUNCTIONS | {
    "Fma": lambda a, b, c: a * b + c,
    "Expm1": np.expm1,
    "Limit": lambda v, bound: np.where(v > bound, bound, np.where(v < -bound, -bound, v)),
    "Through": lambda _, w: w,
    "Spread": lambda v: v,
    "RowSum": lambda v: v.sum(axis=1, keepdims=True),
    "RowMax": lambda v: v.max(axis=1, keepdims=True),
}


def evaluate(
    step: Step, leaves: Mapping[str, Any], matrices: Sequence[Any], shape: Callable[[int], Any], dtype: np.dtype[Any]
) -> list[Array]:
    """`leaves` has the values of each kind of leaf by index, and `shape` gives the rows and columns of a width."""
    values: list[Array] = []
    for op, operands, width, index in step.terms:
        given = [values[each] for each in operands]
        if op in leaves:
            value = leaves[op][index]
        elif op == "Number":
            value = index
        elif op == "Product":
            value = matrices[index[0]][index[1]](*given)
        elif op == "Transposed":
            value = sum(delta @ gate.weights.T for delta, gate in zip(given, matrices[index], strict=True))
        elif op == "Switch":
            branch = index[int(given[0].item(0))]
            value = evaluate(branch, {"Input": given[1:]}, (), lambda _, own=width: shape(own), dtype)  # type: ignore[misc]
            value = value[branch.outputs[0]]
        else:
            value = _FUNCTIONS[op](*given)
        value = np.asarray(value, dtype)
        values.append(value if value.shape == shape(width) else np.broadcast_to(value, shape(width)))
    return values
