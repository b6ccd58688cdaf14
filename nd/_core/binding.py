"""From a call as the user wrote it, by position or by keyword, to an op and its inputs in declared order."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np

from nd.constants import Array
from nd.errors import ArgumentError, ShapeError, UnsupportedError, blaming
from nd.ndarray import NDArray, as_array
from nd.positional import LISTS
from nd.shapes import Spec, provably_differ, show_shape

from . import arguments
from .arguments import Decoded
from .declaration import Op, attribute_fields, changed_attributes, input_names, inputs_of, is_random, label_inputs
from .limits import MOST_ITEMS
from .registry import registry
from .results import Result, sole_output
from .traits import Accumulating

Lists: TypeAlias = tuple[Any, ...]
"""iargs, targs, bargs and dargs, as the caller wrote them."""

BY_NAME: Lists = (None, None, None, None)

NOT_GIVEN: Any = type("NotGiven", (), {"__repr__": lambda _: "None"})()
"""The default of `dargs`. An op may have an attribute or an input of that name, for which None is a value."""


class Request(NamedTuple):
    """Everything in a call but its arrays, in a hashable form: the key of the cache of bindings."""

    declared: type[Op]
    decoded: Decoded | None
    """What the lists of a positional call say."""
    outputs: Any
    attributes: tuple[tuple[str, Any], ...]
    named: tuple[str, ...]
    """The inputs given by keyword, whose values follow the listed ones."""
    listed: int | tuple[str, ...]
    """How many inputs are given by position, or their names where the op has told them apart by shape."""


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
    """The positions of the inputs that are among the values given, if only as None, or that arguments give."""
    flagged: tuple[int, ...]
    """The positions of the inputs that bargs say are present."""
    fed: tuple[tuple[int, bool], ...]
    """The position of each input that an argument gives, and whether that wins over a listed input."""
    shape_giving: tuple[int, ...]
    given: int
    """How many values the call gives, None included."""
    random: bool
    """Whether the op draws random numbers. Such a call always goes through `unwrap`, since a trace must record it."""
    accumulator: int | None
    """The position of the input that, where absent, is the array in `out`."""

    @functools.cached_property
    def positions(self) -> list[int]:
        """The position of each value given among the inputs. That of a value which is no input lies past them."""
        read = {source: at for at, source in enumerate(self.sources) if (at, True) not in self.fed}
        return [read.get(source, len(self.names)) for source in range(self.given)]

    def accumulate(self, arrays: list[Any], out: Any) -> None:
        """Put the array of `out` among the inputs, if the op adds to it."""
        if self.accumulator is not None and arrays[self.accumulator] is None and isinstance(out, list | tuple) and out:
            arrays[self.accumulator] = out[0]


def bind(
    op: str | type[Op], inputs: Sequence[Any], lists: Lists, outputs: Any, keywords: dict[str, Any]
) -> tuple[Binding, list[Any]]:
    """The binding of a call, and its inputs in declared order with None for the absent."""
    declared: Any = op if isinstance(op, type) and issubclass(op, Op) else registry[op]
    name = declared.name
    if not isinstance(inputs, (list, tuple)):
        raise ArgumentError(f"{name}: inputs is a {type(inputs).__name__}, expected a list of arrays")
    if lists is not BY_NAME:
        *others, dargs = lists
        if dargs is not NOT_GIVEN and ("dargs" in attribute_fields(declared) or "dargs" in input_names(declared)):
            keywords["dargs"], dargs = dargs, None  # the op's own name comes first
        lists = (*others, None if dargs is NOT_GIVEN else dargs)
    values = [*inputs]
    named: tuple[str, ...] = ()
    if keywords:
        named = tuple([key for key in input_names(declared) if key in keywords])
        values += [keywords.pop(key) for key in named]
    values.append(None)
    decoded, fed = _decode(declared, lists, inputs)
    listed = _by_shapes(declared, inputs, named) if declared.convention.by_shapes else len(inputs)
    try:
        binding = bind_request(declared, decoded, outputs, tuple(keywords.items()), named, listed)
    except TypeError:  # something is unhashable, such as a list of axes
        with blaming(name):
            attributes = tuple((key, _frozen(key, value)) for key, value in keywords.items())
            outputs = _frozen("outputs", outputs)
        binding = bind_request(declared, decoded, outputs, attributes, named, listed)
    arranged = [values[source] for source in binding.sources]
    for position in binding.flagged:
        if arranged[position] is None:
            raise ArgumentError(f"{name}: bargs say that {binding.names[position]} is given, but it is None")
    for (position, wins), array in zip(binding.fed, fed, strict=True):
        if wins or arranged[position] is None:
            arranged[position] = array
    return binding, arranged


def encode(op: Op, inputs: Sequence[Any], outputs: Sequence[str]) -> tuple[list[Any], dict[str, Any]]:
    """A call in libnd4j's convention: the list of inputs, and the keywords of `execute` with the four lists."""
    declared: Any = type(op)
    convention = op.convention
    by_name = dict(zip(label_inputs(type(op), len(inputs)), inputs, strict=False))
    given = {name: value for name, value in by_name.items() if value is not None}
    with blaming(op.name):
        keywords: dict[str, Any] = arguments.encode(op, given, outputs)
    decoded, _ = arguments.decode(declared, tuple(keywords.values()))
    keywords |= {name: value for name, value in changed_attributes(op).items() if name not in dict(decoded.attributes)}
    keywords |= {name: value for name, value in given.items() if name in convention.keyword_inputs}
    if [name for name, made in decoded.returned if made] != list(outputs):
        keywords["outputs"] = tuple(name for name in outputs if name not in dict(decoded.returned))
    listed = [by_name.get(name) for name in _positional_names(type(op), decoded, len(inputs))]
    while listed and listed[-1] is None:
        listed.pop()
    counted = [name for name in given if name not in convention.keyword_inputs]
    if convention.by_shapes and list(convention.by_shapes([np.shape(given[n]) for n in counted]) or ()) == counted:
        listed = [given[name] for name in counted]
    return listed, keywords


@functools.lru_cache(maxsize=1024)
def bind_request(*fields: Any) -> Binding:
    request = Request(*fields)
    declared, decoded = request.declared, request.decoded or Decoded()
    by_position, present = dict(decoded.attributes), dict(decoded.present)
    with blaming(declared.name):
        if twice := [name for name, _ in request.attributes if name in by_position]:
            raise ArgumentError(f"{twice[0]} is given both by position and by keyword")
        if deciding := [name for name, _ in request.attributes if name in decoded.assumed]:
            raise ArgumentError(f"{deciding[0]} decides which arguments follow, so it must be given by position")
        op = declared._build(by_position | dict(request.attributes))
        listed = _name_listed(request, decoded)
        given = [*listed, *([decoded.last_input] if decoded.last_input else []), *request.named]
        if twice := [name for name in request.named if name in listed or name in dict(decoded.fed)]:
            raise ArgumentError(f"the input {twice[0]} is given both by position and by keyword")
        if denied := [name for name in request.named if present.get(name) is False]:
            raise ArgumentError(f"bargs say that {denied[0]} is absent, but it is given by keyword")
        names = _all_names(declared, len(listed) + len(request.named))
        positions = {name: position for position, name in enumerate(given)}
        accumulator = op.accumulator if isinstance(op, Accumulating) else None
        supplied = {*positions, *dict(decoded.fed), accumulator and names[accumulator]}
        return Binding(
            request,
            op,
            _selected_outputs(request.outputs, dict(decoded.returned)),
            names,
            sources=tuple(positions.get(name, len(given)) for name in names),
            supplied=tuple(at for at, name in enumerate(names) if name in supplied),
            flagged=tuple(names.index(name) for name, is_present in decoded.present if is_present),
            fed=tuple((names.index(name), wins) for name, wins in decoded.fed),
            shape_giving=tuple(names.index(name) for name in declared.shape_giving),
            given=len(given),
            random=is_random(op),
            accumulator=accumulator,
        )


def _decode(declared: Any, lists: Lists, inputs: Sequence[Any]) -> tuple[Decoded | None, tuple[Array, ...]]:
    """What the lists say, or None for a call by name, and the arrays of the inputs that they give."""
    if lists is BY_NAME or all(each is None for each in lists):
        return None, ()
    try:
        decoded, fed = arguments.decode(declared, tuple(map(_tuple, lists)))
    except TypeError:  # something is unhashable, or is no list
        with blaming(declared.name):
            frozen = _frozen_lists(lists)
        decoded, fed = arguments.decode(declared, frozen)
    if name := decoded.last_input:
        with blaming(declared.name):
            held = _sole_value(f"{name}, the last input,", inputs[-1] if inputs else None)
        decoded = decoded._replace(attributes=(*decoded.attributes, (name, held)))
    return decoded, fed


def _sole_value(name: str, given: Any) -> Any:
    if given is None:
        raise ArgumentError(f"{name} is missing")
    given = sole_output(given, name)
    spec = given if isinstance(given, Spec) else getattr(given, "spec", None)
    if spec is None or isinstance(given, NDArray):  # whose own Spec has no values
        array = as_array(given, name)
        spec = Spec(array.dtype, array.shape, array.ravel().tolist() if array.size == 1 else None)
    if provably_differ(spec.size, 1):
        raise ShapeError(f"{name} has shape {show_shape(spec.shape)}, expected a single value")
    if spec.values is None:
        raise UnsupportedError(f"{name} is {spec}, whose value must be known to tell the shape of the result")
    return _frozen(name, spec.values[0])


def _by_shapes(declared: Any, inputs: Sequence[Any], named: Sequence[str]) -> int | tuple[str, ...]:
    """The names that the op gives the listed inputs for their shapes, or else their number."""
    if any(value is None for value in inputs):
        return len(inputs)
    names = declared.convention.by_shapes([_shape(value) for value in inputs])
    return tuple(names) if names and not set(names).intersection(named) else len(inputs)


def _name_listed(request: Request, decoded: Decoded) -> Sequence[str]:
    """The name of each input that is given by position."""
    if isinstance(request.listed, tuple):
        return request.listed
    declared, count, present = request.declared, request.listed - bool(decoded.last_input), dict(decoded.present)
    names = _all_names(declared, count) if request.decoded is None else _positional_names(declared, decoded, count)
    promised = [name for name in names[count:] if present.get(name) and name not in request.named]
    if count > len(names) or promised:
        flags = ", as bargs say" if present else ""
        raise ArgumentError(f"{count} inputs are given, expected {len(names)}{flags}: {', '.join(names)}")
    return names[:count]


def _all_names(declared: type[Op], count: int) -> tuple[str, ...]:
    return label_inputs(declared, count if any(entry.variadic for entry in inputs_of(declared)) else 0)


def _positional_names(declared: type[Op], decoded: Decoded, count: int) -> tuple[str, ...]:
    skipped, present = declared.convention.keyword_inputs, dict(decoded.present)
    return tuple(name for name in _all_names(declared, count) if name not in skipped and present.get(name, True))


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


def _tuple(listed: Any) -> tuple[Any, ...]:
    if isinstance(listed, str) or (type(listed) is range and listed[MOST_ITEMS:]):
        raise TypeError  # refused by name on the slow path
    return () if listed is None else tuple(listed)


def _shape(value: Any) -> tuple[Any, ...]:
    if isinstance(value, Result):  # one with several outputs is refused later, by its input's name
        return _shape(value[0])
    if isinstance(value, (list, tuple)):
        return (len(value), *(_shape(value[0]) if value else ()))
    return getattr(value, "shape", ())


def _frozen_lists(lists: Lists) -> Any:
    frozen = {label: _frozen(label, each) for label, each in zip(LISTS, lists, strict=True)}
    for label, listed in frozen.items():
        if not isinstance(listed, tuple | None):
            raise ArgumentError(f"{label} is {listed!r}, expected a list")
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
