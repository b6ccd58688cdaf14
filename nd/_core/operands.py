"""Reading the inputs of a call that are not plain arrays: results, Python numbers, lists and traced values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from numpy import ndarray

from nd.constants import is_constant
from nd.errors import blaming
from nd.ndarray import NDArray, as_array
from nd.shapes import Expr, Spec

from .limits import MOST_ITEMS
from .results import Result, sole_output
from .scalars import OWN_DTYPES, Form, as_scalar, number_dtypes, number_form
from .traced import Traced, current_trace

if TYPE_CHECKING:
    from .binding import Binding


def unwrap(binding: Binding, values: list[Any], specs: bool = False) -> bool | Traced:
    """Turn the values into NumPy arrays in place, leaving Specs if `specs` allows them.

    Returns whether to wrap the results as NDArrays or, if the call belongs in a graph, what will record it.
    """
    wrap, others = False, []
    for position, value in enumerate(values):
        if value is None or type(value) is ndarray:
            continue
        if isinstance(value, Result):
            with blaming(binding.op.name):
                value = values[position] = sole_output(value, binding.names[position])
        if isinstance(value, NDArray):
            array = values[position] = value._array
            wrap = wrap or not is_constant(array)
        elif isinstance(value, Traced) and not specs:
            return value
        elif type(value) is not ndarray and not (specs and isinstance(value, Spec)):
            others.append(position)
    trace = (others or binding.random) and not specs and current_trace.get()
    if trace and (binding.random or any(holds_traced(values[position]) for position in others)):
        return trace
    if others:
        with blaming(binding.op.name):
            _convert(binding, values, others)
    return wrap


def holds_traced(value: object) -> bool:
    """Whether this is a traced value or a symbolic size, or has one at any depth of lists, tuples and results."""
    return any(map(holds_traced, value)) if isinstance(value, list | tuple) else isinstance(value, Traced | Expr)


def _convert(binding: Binding, values: list[Any], positions: list[int]) -> None:
    numbers = []
    for position in positions:
        if type(values[position]) in OWN_DTYPES:
            numbers.append(position)
        else:
            values[position] = as_array(values[position], binding.names[position])
    if numbers:
        forms = tuple([_form(value, position in binding.shape_giving) for position, value in enumerate(values)])
        for position, dtype in zip(numbers, number_dtypes(binding.op, forms), strict=True):
            values[position] = as_scalar(values[position], dtype, binding.names[position])


def _form(value: Any, shape_giving: bool) -> Form | None:
    if value is None:
        return None
    if type(value) in OWN_DTYPES:
        return number_form(value, shape_giving)
    if isinstance(value, Spec):
        return value.dtype, value.shape, value.values
    has_values = shape_giving and value.size <= MOST_ITEMS and not value.dtype.hasobject
    return value.dtype, value.shape, tuple(value.ravel().tolist()) if has_values else None
