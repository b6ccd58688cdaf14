"""Recognising a call that is written as an earlier one was, so that its arguments need not be decoded again."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from numpy import ndarray

from nd.ndarray import NDArray

from .binding import NOT_GIVEN, Binding
from .sites import Picker, Site, picker

_MOST_KNOWN = 256
_PLAIN = (ndarray, NDArray, type(None))


class Spelling(NamedTuple):
    """Where a call's arguments are among its values: the listed inputs, then the keywords' values, and then a None."""

    inputs: Picker
    """Picks the inputs in declared order."""
    handles: tuple[tuple[int, int], ...]
    """For each NDArray: its place among the values, and among the inputs."""
    attributes: Picker | None
    sites: dict[object, Site]
    """By the values of the attributes."""


known: dict[object, Spelling] = {}
"""By all of a call but the values: its op and options, the names and types of its arguments, and the settings."""


def frozen(iargs: Any, targs: Any, bargs: Any, dargs: Any) -> tuple[Any, ...]:
    """The four lists as part of a key. Anything but a list, a tuple or None leaves it without a hash."""
    return (
        tuple(iargs) if type(iargs) is list else iargs if type(iargs) in _HASHABLE else [],
        tuple(targs) if type(targs) is list else targs if type(targs) in _HASHABLE else [],
        tuple(bargs) if type(bargs) is list else bargs if type(bargs) in _HASHABLE else [],
        tuple(dargs) if type(dargs) is list else dargs if type(dargs) in _HASHABLE else [],
    )


_HASHABLE = (tuple, type(None), type(NOT_GIVEN))


def remember(key: object, site: Site, keywords: Sequence[str], values: Sequence[Any], arrays: Sequence[Any]) -> None:
    """`arrays` are the call's inputs in declared order."""
    if spelling := known.get(key) or _spelling(site.binding, keywords, values, arrays):
        _keep(known, key, spelling)
        with suppress(TypeError):  # an attribute is a list
            _keep(spelling.sites, spelling.attributes and spelling.attributes(values), site)


def _spelling(
    binding: Binding, keywords: Sequence[str], values: Sequence[Any], arrays: Sequence[Any]
) -> Spelling | None:
    """None if an input must be converted, if inputs' shapes or values decide the binding, or if a trace must see it."""
    request, listed = binding.request, len(values) - len(keywords) - 1
    if binding.random or type(binding.op).convention.by_shapes or (request.decoded and request.decoded.last_input):
        return None
    if binding.accumulator is not None:  # an input may be the array in `out`
        return None
    if len(request.named) + len(request.attributes) != len(keywords):  # the op has its own `dargs`
        return None
    places = {name: at for at, name in enumerate(keywords, listed)}
    given = [*range(listed), *map(places.__getitem__, request.named), len(values) - 1]
    if not all(type(values[at]) in _PLAIN for at in given):
        return None
    inputs = [given[source] for source in binding.sources]
    fed = {position: arrays[position] for position, wins in binding.fed if wins or values[inputs[position]] is None}
    for at, position in enumerate(fed, len(values)):
        inputs[position] = at
    pick, extra = picker(inputs), [*fed.values()]
    handles = tuple((at, position) for position, at in enumerate(inputs) if type([*values, *extra][at]) is NDArray)
    attributes = [places[name] for name, _ in request.attributes]
    pick_all: Picker = (lambda values: pick([*values, *extra])) if extra else pick
    return Spelling(pick_all, handles, picker(attributes) if attributes else None, {})


def _keep(cache: dict[object, Any], key: object, value: object) -> None:
    if len(cache) >= _MOST_KNOWN and key not in cache:
        cache.clear()
    cache[key] = value
