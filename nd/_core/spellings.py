"""Recognising a call that is written as an earlier one was, so that its arguments need not be decoded again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any, NamedTuple

from .sites import Site

_MOST_KNOWN = 256


class Spelling(NamedTuple):
    """Where a call's arguments are among its values: the listed inputs, then the keywords' values, and then a None."""

    inputs: Callable[[Sequence[Any]], Sequence[Any]]
    """Picks the inputs in declared order."""
    attributes: Callable[[Sequence[Any]], object]
    sites: dict[object, Site]
    """By the values of the attributes."""


known: dict[object, Spelling] = {}
"""By all of a call but the values: its op and options, the count and names of its arguments, and the settings."""


def frozen(*lists: Any) -> tuple[Any, ...]:
    """iargs, targs and bargs as part of a key. Anything but a list, a tuple or None leaves it without a hash."""
    return tuple([None if each is None else tuple(each) if type(each) in (list, tuple) else [] for each in lists])


def remember(key: object, site: Site, keywords: Sequence[str], values: Sequence[Any]) -> None:
    """Do so unless the inputs' ranks tell which input each is, or a trace must see the call."""
    binding, request = site.binding, site.binding.request
    if binding.random or not isinstance(request.listed, int):
        return
    if (spelling := known.get(key)) is None:
        places = {name: at for at, name in enumerate(keywords, request.listed)}
        given = [*range(request.listed), *map(places.__getitem__, request.named), -1]
        inputs = [given[source] for source in binding.sources]
        pick = itemgetter(*inputs) if len(inputs) > 1 else lambda values: [values[at] for at in inputs]
        spelling = Spelling(pick, itemgetter(*[places[name] for name, _ in request.attributes] or [-1]), {})
        _keep(known, key, spelling)
    with suppress(TypeError):  # an attribute is a list
        _keep(spelling.sites, spelling.attributes(values), site)


def _keep(cache: dict[object, Any], key: object, value: object) -> None:
    if len(cache) >= _MOST_KNOWN:
        cache.clear()
    cache[key] = value
