"""The declarations of the built-in ops. Every registered op is also a function here: `nd.ops.lstmLayer(x, Wx, Wr)`."""

from collections.abc import Callable as _Callable
from typing import Any as _Any

from nd._core.registry import on_change as _on_change
from nd._core.registry import registry as _registry
from nd.errors import UnknownOpError as _UnknownOpError


class _NoSuchOp(_UnknownOpError, AttributeError):
    """Also an AttributeError, as `hasattr` and the import system expect."""


def __getattr__(name: str) -> _Callable[..., _Any]:
    if name.startswith("__"):
        raise AttributeError(name)
    from nd._core.functions import function_for  # a program that only runs models never needs it

    try:
        function = globals()[name] = function_for(_registry[name])
    except _UnknownOpError as error:
        raise _NoSuchOp(*error.args) from None
    return function


def _forget_functions() -> None:
    for name, member in list(globals().items()):
        if hasattr(member, "__signature__"):  # an op's function, which `__getattr__` will make again
            del globals()[name]


_on_change.append(_forget_functions)


def __dir__() -> list[str]:
    return list(_registry)
