"""Functions written out as straight-line Python, where a loop over a call's arrays would show in its time."""

import functools
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any


def function_from(source: str, namespace: dict[str, Any]) -> Callable[..., Any]:
    """The one function that `source` defines, with these globals.

    The source must hold only numbered names, never a user's text. So it is the same for many calls, and compiled once.
    """
    return FunctionType(_compile(source), namespace)


@functools.lru_cache(maxsize=256)
def _compile(source: str) -> CodeType:
    return next(each for each in compile(source, "<nd>", "exec").co_consts if isinstance(each, CodeType))
