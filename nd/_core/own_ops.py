"""How nd's own code calls ops: as `nd.ops`, `nd.execute` and `nd.vjp` do, but whatever a user has declared."""

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

from .registry import built_in_first


@functools.cache
def _execution() -> Any:
    """Imported late, since declarations import this module, and running a model calls no op."""
    return importlib.import_module("nd._core.execution")


def execute(op: str | type, inputs: Sequence[Any] = (), /, **keywords: Any) -> Any:
    return _execution().execute(built_in_first[op] if isinstance(op, str) else op, inputs, **keywords)


def vjp(op: object, inputs: Sequence[Any] = (), /, **keywords: Any) -> tuple[Any, Callable[[Sequence[Any]], list[Any]]]:
    outputs, backward = _execution().vjp(built_in_first[op] if isinstance(op, str) else op, inputs, **keywords)
    return outputs, backward


def _call(name: str, /, *inputs: Any, **keywords: Any) -> Any:
    return execute(name, inputs, **keywords)


def __getattr__(name: str) -> Callable[..., Any]:
    if name.startswith("_"):
        raise AttributeError(name)
    return functools.partial(_call, name)
