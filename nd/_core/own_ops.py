"""How nd's own code calls ops: as `nd.ops`, `nd.execute` and `nd.vjp` do, but whatever a user has declared."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from . import execution
from .registry import built_in_first


def execute(name: str, inputs: Sequence[Any] = (), /, **keywords: Any) -> Any:
    return execution.execute(built_in_first[name], inputs, **keywords)


def vjp(name: str, inputs: Sequence[Any] = (), /, **keywords: Any) -> tuple[Any, Callable[[Sequence[Any]], list[Any]]]:
    return execution.vjp(built_in_first[name], inputs, **keywords)


def _call(name: str, /, *inputs: Any, **keywords: Any) -> Any:
    return execute(name, inputs, **keywords)


def __getattr__(name: str) -> Callable[..., Any]:
    if name.startswith("_"):
        raise AttributeError(name)
    return functools.partial(_call, name)
