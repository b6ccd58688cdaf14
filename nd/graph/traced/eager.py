"""NumPy's functions in ops, run at once on arrays. The operators and reductions of an NDArray come here."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nd._core.scalars import as_scalar
from nd._core.traced import Traced, current_trace
from nd.constants import Array
from nd.ndarray import NDArray

from .operands import FUNCTIONS, lifted


class _NoRecording(Traced):
    """Hands out NDArrays where a recording hands out traced values, so that each op runs as it is called."""

    def __bool__(self) -> bool:
        return False

    def tracer(self, name: str, given: Any) -> NDArray:
        return given if type(given) is NDArray else NDArray(given)

    def number(self, name: str, given: Any, dtype: Any) -> Array:
        return as_scalar(given, dtype, name)


_NO_RECORDING = _NoRecording()


def compute(function: Callable[..., Any], *arguments: Any, **options: Any) -> Array:
    """The result of one of NumPy's functions, which shares no memory with its arguments."""
    arrays = [each for each in arguments if type(each) is np.ndarray]
    token = current_trace.set(_NO_RECORDING)
    try:
        made = FUNCTIONS[function](*[NDArray(x) if type(x) is np.ndarray else x for x in arguments], **options)
    finally:
        current_trace.reset(token)
    result = np.asarray(made)
    return result.copy() if any(result is each or np.may_share_memory(result, each) for each in arrays) else result


def traced(array: NDArray) -> Any:
    """The array as a value of the current trace."""
    trace: Any = current_trace.get()
    return trace.apply_to_data(_lifted, array)


def _lifted(array: Any) -> Any:
    return lifted(array)[0]
