"""libnd4j's calling convention as data: iArgs, tArgs and bArgs decode to names here, and encode back."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import attrs

from nd.attributes import plain, read
from nd.errors import ArgumentError


@attrs.frozen
class Value:
    """The next argument is this attribute, whenever `when` holds for the attributes decoded so far."""

    attribute: str
    when: Callable[[Mapping[str, Any]], bool] | None = None
    default: float | None = None


@attrs.frozen
class Flag:
    """The next argument turns this attribute on if it is not zero."""

    attribute: str


@attrs.frozen
class Code:
    """The next arguments are mode numbers, one for each attribute, which `table` turns into their values."""

    attributes: tuple[str, ...]
    table: Mapping[tuple[int, ...], tuple[Any, ...]]
    default: tuple[int, ...] | None = None

    @classmethod
    def of(cls, attribute: str, values: Sequence[Any], default: int | None = None) -> Code:
        """One attribute, whose values are numbered from 0."""
        table: dict[tuple[int, ...], tuple[Any, ...]] = {(code,): (value,) for code, value in enumerate(values)}
        return cls((attribute,), table, None if default is None else (default,))


@attrs.frozen
class Has:
    """The next argument says whether this input is present."""

    input: str
    default: bool | None = None


@attrs.frozen
class Returns:
    """The next argument says whether this output is made."""

    output: str


Slot: TypeAlias = Value | Flag | Code | Has | Returns


@attrs.define
class Decoded:
    """What the three lists say: the attributes' values, which inputs are present, and which outputs to make."""

    attributes: dict[str, Any] = attrs.Factory(dict)
    present: dict[str, bool] = attrs.Factory(dict)
    returned: dict[str, bool] = attrs.Factory(dict)


@attrs.frozen(kw_only=True)
class Convention:
    """What each position of the three lists means. Attributes that it leaves out are keywords only."""

    iargs: Sequence[Slot] = ()
    targs: Sequence[Slot] = ()
    bargs: Sequence[Slot] = ()
    keyword_inputs: Collection[str] = ()
    """Inputs that libnd4j lacks. They take no position in its convention."""
    by_count: Callable[[Sequence[int]], Sequence[str] | None] | None = None
    """Names a list of inputs from their ranks, for ops that recognise optional inputs by counting."""
    ignores_surplus: bool = attrs.Factory(lambda self: any(self.lists().values()), takes_self=True)
    """Whether extra arguments are ignored, as in libnd4j. An op with no positions refuses them instead."""

    def lists(self) -> dict[str, Sequence[Slot]]:
        return {"iargs": self.iargs, "targs": self.targs, "bargs": self.bargs}

    def decode(self, *lists: Sequence[Any] | None) -> Decoded:
        """Read iargs, targs and bargs. Too few is an error."""
        decoded = Decoded()
        for (label, slots), arguments in zip(self.lists().items(), lists, strict=True):
            reader = _Reader(label, arguments or ())
            for slot in slots:
                reader.decode(slot, decoded)
            if reader.position < len(reader.arguments) and not self.ignores_surplus:
                count = reader.position or "none"
                raise ArgumentError(f"{label} is {list(reader.arguments)}, expected {count}; give options by keyword")
        return decoded

    def encode(self, values: Mapping[str, Any], inputs: Collection[str], outputs: Collection[str]) -> dict[str, Any]:
        """The three lists for a call with these attribute values, inputs and outputs, by keyword.

        Raises ArgumentError if libnd4j has no number for a mode.
        """
        return {
            label: [argument for slot in slots for argument in _encode(slot, values, inputs, outputs)]
            for label, slots in self.lists().items()
        }


NO_ARGUMENTS = Convention(ignores_surplus=True)
"""The convention of a libnd4j op that takes no iArgs, tArgs or bArgs, and ignores any that come."""


class _Reader:
    def __init__(self, label: str, arguments: Sequence[Any]) -> None:
        self.label, self.arguments, self.position = label, arguments, 0

    def decode(self, slot: Slot, into: Decoded) -> None:
        match slot:
            case Value(attribute, when, fallback) if when is None or when(into.attributes):
                kind = {"iargs": int, "bargs": bool}.get(self.label, float)
                into.attributes[attribute] = self._take(attribute, kind, fallback)
            case Flag(attribute):
                into.attributes[attribute] = self._take(attribute, int) != 0
            case Has(name, default):
                into.present[name] = self._take(f"whether {name} is given", int, default) != 0
            case Returns(name):
                into.returned[name] = self._take(f"whether {name} is returned", int) != 0
            case Code(names, table, default):
                first = self.position
                codes = tuple(self._take(name, int, default and default[at]) for at, name in enumerate(names))
                if codes not in table:
                    where = f"{first}:{self.position}" if len(names) > 1 else first
                    options = ", ".join(f"{_join(key)} ({_join(value)})" for key, value in table.items())
                    raise ArgumentError(f"{self.label}[{where}] ({_join(names)}) is {_join(codes)}, expected {options}")
                into.attributes.update(zip(names, table[codes], strict=True))

    def _take(self, meaning: str, kind: type, default: object = None) -> Any:
        name = f"{self.label}[{self.position}] ({meaning})"
        self.position += 1
        if self.position <= len(self.arguments):
            return read(name, kind, self.arguments[self.position - 1])
        if default is None:
            raise ArgumentError(f"{name} is missing: {self.label} is {list(self.arguments)}")
        return default


def _encode(slot: Slot, values: Mapping[str, Any], inputs: Collection[str], outputs: Collection[str]) -> Iterator[Any]:
    match slot:
        case Value(attribute, when) if when is None or when(values):
            yield values[attribute]
        case Flag(attribute):
            yield int(values[attribute])
        case Has(name):
            yield name in inputs
        case Returns(name):
            yield name in outputs
        case Code(names, table):
            wanted = tuple(values[name] for name in names)
            codes = next((codes for codes, value in table.items() if value == wanted), None)
            if codes is None:
                raise ArgumentError(f"libnd4j has no number for {_join(names)} = {_join(wanted)}")
            yield from codes


def _join(values: Sequence[object]) -> str:
    return "/".join(str(plain(value)) for value in values)
