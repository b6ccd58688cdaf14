"""From a call as the user wrote it, by position or by keyword, to an op and its inputs in declared order."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from nd.errors import ArgumentError, blaming

from .declaration import Op, attribute_fields, changed_attributes, input_names, inputs_of, is_random, label_inputs
from .limits import MOST_ITEMS
from .positional import Decoded
from .registry import registry
from .results import Result, sole_output


class Request(NamedTuple):
    """Everything in a call but its arrays, in a hashable form: the key of the cache of bindings."""

    declared: type[Op]
    lists: tuple[Any, Any, Any] | None
    outputs: Any
    attributes: tuple[tuple[str, Any], ...]
    named: tuple[str, ...]
    """The inputs given by keyword, whose values follow the listed ones."""
    listed: Hashable
    """How many inputs are given by position, or the rank of each for an op that tells them apart by rank."""


@attrs.frozen(eq=False)
class Binding:
    """What a Request resolves to: the op with its attributes, and where each input is among the arguments."""

    request: Request
    op: Op
    outputs: tuple[str, ...] | None
    names: tuple[str, ...]
    """The names of the inputs, in declared order."""
    sources: tuple[int, ...]
    """The index of each input among the values given. That of an absent one is just past them, where a None is."""
    supplied: tuple[int, ...]
    """The positions of the inputs that are among the values given, if only as None."""
    flagged: tuple[int, ...]
    """The positions of the inputs that bargs say are present."""
    shape_giving: tuple[int, ...]
    given: int
    """How many values the call gives, None included."""
    random: bool
    """Whether the op draws random numbers. Such a call always goes through `unwrap`, since a trace must record it."""


def bind(
    op: str | type[Op], inputs: Sequence[Any], lists: tuple[Any, Any, Any], outputs: Any, keywords: dict[str, Any]
) -> tuple[Binding, list[Any]]:
    """The binding of a call, and its inputs in declared order with None for the absent."""
    declared: Any = op if isinstance(op, type) and issubclass(op, Op) else registry[op]
    name = declared.name
    if not isinstance(inputs, (list, tuple)):
        raise ArgumentError(f"{name}: inputs is a {type(inputs).__name__}, expected a list of arrays")
    values = [*inputs]
    named: tuple[str, ...] = ()
    if keywords:
        named = tuple([key for key in input_names(declared) if key in keywords])
        values += [keywords.pop(key) for key in named]
    values.append(None)
    listed = _ranks(inputs) if declared.convention.by_count else len(inputs)
    iargs, targs, bargs = lists
    try:
        positional = None
        if iargs is not None or targs is not None or bargs is not None:
            positional = (_tuple(iargs), _tuple(targs), _tuple(bargs))
        binding = bind_request(declared, positional, outputs, tuple(keywords.items()), named, listed)
    except TypeError:  # something is unhashable, such as a list of axes
        with blaming(name):
            positional = None if all(each is None for each in lists) else _frozen_lists(lists)
            attributes = tuple((key, _frozen(key, value)) for key, value in keywords.items())
            outputs = _frozen("outputs", outputs)
        binding = bind_request(declared, positional, outputs, attributes, named, listed)
    arranged = [values[source] for source in binding.sources]
    for position in binding.flagged:
        if arranged[position] is None:
            raise ArgumentError(f"{name}: bargs say that {binding.names[position]} is given, but it is None")
    return binding, arranged


def encode(op: Op, inputs: Sequence[Any], outputs: Sequence[str]) -> tuple[list[Any], dict[str, Any]]:
    """A call in libnd4j's convention: the list of inputs, and the keywords of `execute` with iargs, targs and bargs."""
    convention = op.convention
    by_name = dict(zip(label_inputs(type(op), len(inputs)), inputs, strict=False))
    given = {name: value for name, value in by_name.items() if value is not None}
    with blaming(op.name):
        keywords = convention.encode({name: getattr(op, name) for name in attribute_fields(type(op))}, given, outputs)
    decoded = convention.decode(*keywords.values())
    keywords |= {name: value for name, value in changed_attributes(op).items() if name not in decoded.attributes}
    keywords |= {name: value for name, value in given.items() if name in convention.keyword_inputs}
    if [name for name, made in decoded.returned.items() if made] != list(outputs):
        keywords["outputs"] = tuple(name for name in outputs if name not in decoded.returned)
    listed = [by_name.get(name) for name in _positional_names(type(op), decoded, len(inputs))]
    while listed and listed[-1] is None:
        listed.pop()
    counted = [name for name in given if name not in convention.keyword_inputs]
    if convention.by_count and list(convention.by_count([np.ndim(given[n]) for n in counted]) or ()) == counted:
        listed = [given[name] for name in counted]
    return listed, keywords


@functools.lru_cache(maxsize=1024)
def bind_request(*fields: Any) -> Binding:
    request = Request(*fields)
    declared = request.declared
    with blaming(declared.name):
        decoded = declared.convention.decode(*request.lists) if request.lists else Decoded()
        if twice := [name for name, _ in request.attributes if name in decoded.attributes]:
            raise ArgumentError(f"{twice[0]} is given both by position and by keyword")
        op = declared._build(decoded.attributes | dict(request.attributes))
        given = [*_name_listed(request, decoded), *request.named]
        if twice := [name for name in request.named if given.count(name) > 1]:
            raise ArgumentError(f"the input {twice[0]} is given both by position and by keyword")
        if denied := [name for name in request.named if decoded.present.get(name) is False]:
            raise ArgumentError(f"bargs say that {denied[0]} is absent, but it is given by keyword")
        names = _all_names(declared, len(given))
        positions = {name: position for position, name in enumerate(given)}
        sources = tuple(positions.get(name, len(given)) for name in names)
        supplied = tuple(position for position, name in enumerate(names) if name in positions)
        flagged = tuple(names.index(name) for name, present in decoded.present.items() if present)
        shape_giving = tuple(names.index(name) for name in declared.shape_giving)
        outputs = _selected_outputs(request.outputs, decoded.returned)
        return Binding(request, op, outputs, names, sources, supplied, flagged, shape_giving, len(given), is_random(op))


def _name_listed(request: Request, decoded: Decoded) -> Sequence[str]:
    """The name of each input that is given by position."""
    declared, listed = request.declared, request.listed
    count: int = len(listed) if isinstance(listed, tuple) else listed  # type: ignore[assignment]
    by_count = declared.convention.by_count
    if by_count and isinstance(listed, tuple) and None not in listed and (counted := by_count(listed)):
        return counted
    names = _positional_names(declared, decoded, count) if request.lists else _all_names(declared, count)
    promised = [name for name in names[count:] if decoded.present.get(name) and name not in request.named]
    if count > len(names) or promised:
        flags = ", as bargs say" if decoded.present else ""
        raise ArgumentError(f"{count} inputs are given, expected {len(names)}{flags}: {', '.join(names)}")
    return names[:count]


def _all_names(declared: type[Op], count: int) -> tuple[str, ...]:
    return label_inputs(declared, count if any(entry.variadic for entry in inputs_of(declared)) else 0)


def _positional_names(declared: type[Op], decoded: Decoded, count: int) -> tuple[str, ...]:
    skipped = declared.convention.keyword_inputs
    return tuple(n for n in _all_names(declared, count) if n not in skipped and decoded.present.get(n, True))


def _selected_outputs(outputs: Any, returned: Mapping[str, bool]) -> tuple[str, ...] | None:
    """The outputs that bargs ask for, and then those that `outputs=` does."""
    if outputs is None and not returned:
        return None
    names = () if outputs is None else (outputs,) if isinstance(outputs, str) else outputs
    if not isinstance(names, tuple) or not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"outputs is {outputs!r}, expected a sequence of names")
    if twice := [name for name in names if name in returned]:
        raise ArgumentError(f"the output {twice[0]} is chosen both by bargs and by outputs=")
    return (*(name for name, made in returned.items() if made), *names)


def _tuple(arguments: Any) -> tuple[Any, ...]:
    if type(arguments) is range and arguments[MOST_ITEMS:]:
        raise TypeError  # refused by name on the slow path
    return () if arguments is None else tuple(arguments)


def _ranks(inputs: Sequence[Any]) -> tuple[int | None, ...]:
    return tuple([None if value is None else _rank(value) for value in inputs])


def _rank(value: Any) -> int:
    if isinstance(value, Result):  # one with several outputs is refused later, by its input's name
        return _rank(value[0])
    if isinstance(value, (list, tuple)):
        return 1 + (_rank(value[0]) if value else 0)
    return getattr(value, "ndim", 0)


def _frozen_lists(lists: tuple[Any, Any, Any]) -> Any:
    frozen = {label: _frozen(label, each) for label, each in zip(("iargs", "targs", "bargs"), lists, strict=True)}
    for label, arguments in frozen.items():
        if not isinstance(arguments, tuple | None):
            raise ArgumentError(f"{label} is {arguments!r}, expected a list")
    return tuple(map(_tuple, frozen.values()))


def _frozen(name: str, value: Any) -> Any:
    """A hashable form of an argument: arrays and lists become tuples."""
    if isinstance(value := sole_output(value, name), np.ndarray):
        if value.size > MOST_ITEMS:
            raise ArgumentError(f"{name} is an array of shape {value.shape}, expected at most {MOST_ITEMS} items")
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(_frozen(name, item) for item in value)
    if not isinstance(value, Hashable):
        raise ArgumentError(f"{name} is a {type(value).__name__}, expected a number, text or a sequence of them")
    return value
