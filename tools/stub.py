"""The type stub of `nd.ops`, through which editors and mypy see each op's signature."""

import inspect
import textwrap
import types
import typing
from collections.abc import Sequence
from typing import Any

import numpy as np

from nd._core.declaration import Op, attribute_fields, documentation
from nd._core.functions import signature_of
from nd.attributes import alternatives, choices, item_type, plain

_HEAD = '''\
# Generated from the declarations by `make generate`. Do not edit.

from collections.abc import Callable, Sequence
from typing import Any, Literal

from numpy.typing import ArrayLike, DTypeLike

def __getattr__(name: str) -> Callable[..., Any]:
    """An op declared outside nd."""
'''
_OPTIONS = {"outputs": "Sequence[str] | None", "platform": "str | None", "out": "Sequence[Any] | None"}


def stub(ops: Sequence[type[Op]]) -> str:
    return "\n".join([_HEAD, *map(_function, ops)])


def type_text(annotation: Any) -> str:
    """What a caller may pass for an attribute of this type."""
    if len(members := alternatives(annotation)) > 1:
        return " | ".join(map(type_text, members))
    if options := choices(annotation):
        return f"Literal[{', '.join(repr(plain(option)) for option in options)}]"
    kind = typing.get_origin(annotation) or annotation
    if kind is tuple:
        return f"Sequence[{type_text(item_type(annotation))}]"
    names = {np.dtype: "DTypeLike", types.NoneType: "None", bool: "bool", int: "int", float: "float", str: "str"}
    return names.get(kind, "Any")


def default_text(default: object) -> str:
    return repr(default.name if isinstance(default, np.dtype) else plain(default))


def _function(declared: type[Op]) -> str:
    annotations = _OPTIONS | {name: type_text(field.type) for name, field in attribute_fields(declared).items()}
    parameters, starred = [], False
    for name, parameter in signature_of(declared).parameters.items():
        if parameter.kind is inspect.Parameter.VAR_POSITIONAL:
            parameters.append(f"*{name}: ArrayLike")
            starred = True
            continue
        if parameter.kind is inspect.Parameter.KEYWORD_ONLY and not starred:
            parameters.append("*")
            starred = True
        annotation = annotations.get(name, "ArrayLike | None" if parameter.default is None else "ArrayLike")
        default = "" if parameter.default is parameter.empty else f" = {default_text(parameter.default)}"
        parameters.append(f"{name}: {annotation}{default}")
    text = documentation(declared).replace("\\", "\\\\").replace('"', '\\"')
    body = textwrap.indent(f'"""{text}\n"""' if "\n" in text else f'"""{text}"""', "    ")
    return f"def {declared.name}({', '.join(parameters)}) -> Any:\n{body}\n"
