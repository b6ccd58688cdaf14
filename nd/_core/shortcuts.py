"""`execute`, written out for one spelling of a call: its op, its options, and the count and names of its arguments.

A shortcut asks the same caches of bindings and plans as `execute`, but has no loop and builds no list. That is most of
the time of a streaming step. It returns None for anything out of the ordinary, such as a list in place of an array.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from numpy import ndarray

from nd.constants import constant_ids
from nd.kernels import revision
from nd.ndarray import NDArray
from nd.settings import preferred_platform

from .binding import Binding, bind_request
from .planning import plan
from .registry import on_change
from .writing import function_from

Shortcut: TypeAlias = Callable[[Sequence[Any], dict[str, Any]], Any]
"""Takes the listed inputs and the keywords."""

known: dict[object, Shortcut] = {}
on_change.append(known.clear)
_MOST_KNOWN = 256

_START = """
def shortcut(inputs, keywords):
    [{listed}] = inputs
    [{named}] = keywords.values()
    wrap = False
"""
_INPUT = """
    if type(v{at}) is ndarray:
        dtype{at}, shape{at} = v{at}.dtype, v{at}.shape
    elif type(v{at}) is NDArray:
        v{at} = v{at}._array
        dtype{at}, shape{at} = v{at}.dtype, v{at}.shape
        wrap = wrap or id(v{at}) not in constant_ids
    elif v{at} is None and {is_optional}:
        dtype{at} = shape{at} = None
    else:
        return None
"""
_ATTRIBUTES = """
    try:
        binding = bind_request(declared, lists, outputs, ({attributes}), named, listed)
    except TypeError:
        return None
"""
_END = """
    _, run, result = plan(binding, platform, "kernel", preferred_platform(), revision(), (), {forms})
    made = run({arrays})
    return new(result, map(NDArray, made) if wrap else made)
"""
_TOOLS = dict(
    ndarray=ndarray,
    NDArray=NDArray,
    constant_ids=constant_ids,
    bind_request=bind_request,
    plan=plan,
    preferred_platform=preferred_platform,
    revision=revision,
    new=tuple.__new__,
)


def frozen(*lists: Any) -> tuple[Any, ...]:
    """iargs, targs and bargs as part of a spelling. Anything but a list, a tuple or None leaves it without a hash."""
    return tuple([None if each is None else tuple(each) if type(each) in (list, tuple) else [] for each in lists])


def remember(spelling: object, binding: Binding, keywords: Sequence[str], platform: str | None) -> None:
    """Write the shortcut, unless the inputs' values decide a shape, or their ranks which input each is."""
    request = binding.request
    if binding.shape_giving or binding.random or not isinstance(request.listed, int):
        return
    places = {name: at for at, name in enumerate(keywords, request.listed)}
    given = [*range(request.listed), *map(places.__getitem__, request.named)]
    declared = [given[source] if source < binding.given else None for source in binding.sources]
    promised = [declared[position] for position in binding.flagged]
    attributes = "".join(
        f"(names[{places[name] - request.listed}], v{places[name]}), " for name, _ in request.attributes
    )
    source = [
        _START.format(listed=_names(range(request.listed)), named=_names([*places.values()])),
        *(_INPUT.format(at=at, is_optional=at not in promised) for at in given),
        _ATTRIBUTES.format(attributes=attributes) if attributes else "",
        _END.format(
            forms=", ".join(f"dtype{at}, shape{at}" for at in declared if at is not None), arrays=_names(declared)
        ),
    ]
    namespace: dict[str, Any] = dict(_TOOLS, **request._asdict(), binding=binding, names=keywords, platform=platform)
    if len(known) >= _MOST_KNOWN:
        known.clear()
    known[spelling] = function_from("".join(source), namespace)


def _names(places: Sequence[int | None]) -> str:
    return ", ".join("None" if at is None else f"v{at}" for at in places)
