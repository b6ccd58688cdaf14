"""The functions of `nd.ops`: one for each op, with the signature and docstring of its declaration."""

import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any

import attrs

from nd.attributes import plain

from .declaration import Op, attribute_fields, documentation, inputs_of, once_per_op
from .execution import execute


@once_per_op
def function_for(declared: type[Op]) -> Callable[..., Any]:
    name = declared.name

    def function(*inputs: Any, **keywords: Any) -> Any:
        return execute(name, inputs, **keywords)

    function.__name__ = function.__qualname__ = name
    function.__module__ = "nd.ops"
    function.__doc__ = documentation(declared)
    function.__signature__ = signature_of(declared)  # type: ignore[attr-defined]
    return function


def signature_of(declared: type[Op]) -> inspect.Signature:
    """Inputs by position or name, then the attributes and the options of every call by name."""
    parameters = []
    default: object = Parameter.empty
    for entry in inputs_of(declared):
        if entry.variadic:
            parameters.append(Parameter(entry.name, Parameter.VAR_POSITIONAL))
            continue
        if entry.optional:  # Python allows no required parameter after this, so the declaration checks those
            default = None
        parameters.append(Parameter(entry.name, Parameter.POSITIONAL_OR_KEYWORD, default=default))
    for name, field in attribute_fields(declared).items():
        default = Parameter.empty if field.default is attrs.NOTHING else plain(field.default)
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default))
    parameters += [Parameter(name, Parameter.KEYWORD_ONLY, default=None) for name in ("outputs", "platform", "out")]
    return inspect.Signature(parameters)
