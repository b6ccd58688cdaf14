"""Going straight from a call as the user wrote it to its kernel, when the same form of call comes again.

Binding and planning are cached on their own. This saves the few microseconds that it takes to ask both, which is half
the time of a streaming step.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from numpy import ndarray

from .binding import Binding
from .constants import constant_ids
from .declaration import input_names
from .kernels import Runner, revision
from .ndarray import NDArray
from .settings import preferred_platform

_MOST_SHORTCUTS = 256
_PLAIN = {type(None), bool, int, float, str, tuple}


class Shortcut(NamedTuple):
    arrange: Callable[[list[Any]], Sequence[Any]]
    """From the values of `describe` to the inputs in declared order."""
    run: Runner
    result: type[tuple[Any, ...]]


_shortcuts: dict[object, Shortcut] = {}


def describe(
    op: str, inputs: Any, lists: tuple[Any, Any, Any], outputs: Any, platform: Any, keywords: dict[str, Any]
) -> tuple[object, list[Any], bool]:
    """A key for all that a plan depends on, the arguments' values unwrapped, and whether to wrap the results.

    The key is None for a call with anything out of the ordinary in it.
    """
    if type(inputs) is not list and type(inputs) is not tuple:
        return None, [], False
    key = [op, outputs, platform, preferred_platform(), revision(), len(inputs), *keywords]
    if lists[0] is not None or lists[1] is not None or lists[2] is not None:
        key += [tuple(each) if type(each) is list else each for each in lists]
    values: list[Any] = []
    value: Any
    wrap = False
    for value in (*inputs, *keywords.values(), None):
        kind = type(value)
        if kind is NDArray:
            value, kind = value._array, ndarray
            wrap = wrap or id(value) not in constant_ids
        if kind is ndarray:
            key += (value.dtype, value.shape)
        elif kind in _PLAIN:
            key.append(value)
        else:
            return None, [], False
        values.append(value)
    return tuple(key), values, wrap


def find(key: object) -> Shortcut | None:
    try:
        return _shortcuts.get(key)
    except TypeError:  # something in it is unhashable, such as a list of outputs
        return None


def remember(key: object, values: list[Any], binding: Binding, keywords: list[str], run: Runner, result: Any) -> None:
    """Keep a plan, if every input was an array or None as it came, and no value of one decides a shape."""
    if key is None or binding.shape_giving:
        return
    listed = len(values) - len(keywords) - 1
    named = [listed + keywords.index(name) for name in input_names(type(binding.op)) if name in keywords]
    inputs = [*range(listed), *named, -1]
    if all((type(value) is ndarray) == (at in inputs) or value is None for at, value in enumerate(values)):
        sources = [inputs[source] for source in binding.sources]
        arrange = itemgetter(*sources) if len(sources) > 1 else lambda values: [values[at] for at in sources]
        if len(_shortcuts) >= _MOST_SHORTCUTS:
            _shortcuts.clear()
        with contextlib.suppress(TypeError):
            _shortcuts[key] = Shortcut(arrange, run, result)
