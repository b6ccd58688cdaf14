"""Decoding iArgs, tArgs, bArgs and dArgs to names by an op's Convention, and encoding names back."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, get_args, get_origin

import attrs
import numpy as np

from nd.attributes import alternatives, choices, plain, read
from nd.constants import Array
from nd.errors import ArgumentError, blaming
from nd.positional import Arg, Has, LastInputIs, Returns, Slot

from .declaration import Op, attribute_fields

DTYPE_CODES = {1: "bool", 3: "float16", 5: "float32", 6: "float64", 7: "int8", 8: "int16", 9: "int32", 10: "int64"}
DTYPE_CODES |= {11: "uint8", 12: "uint16", 13: "uint32", 14: "uint64", 17: "bfloat16"}

_KINDS = {"iargs": int, "targs": float, "bargs": int, "dargs": Any}


class Decoded(NamedTuple):
    """What the lists say, less the values of inputs. Calls that differ only in those share a binding and its plans."""

    attributes: tuple[tuple[str, Any], ...] = ()
    present: tuple[tuple[str, bool], ...] = ()
    returned: tuple[tuple[str, bool], ...] = ()
    fed: tuple[tuple[str, bool], ...] = ()
    """The inputs that arguments give, each with whether the argument wins over a listed input."""
    last_input: str | None = None
    """The attribute that the last input holds."""
    assumed: tuple[str, ...] = ()
    """The attributes whose defaults have decided which arguments take a place."""


@functools.lru_cache(maxsize=1024)
def decode(declared: type[Op], lists: tuple[tuple[Any, ...], ...]) -> tuple[Decoded, tuple[Array, ...]]:
    """What the four lists say, and the arrays of the inputs that they give. Too few arguments is an error."""
    convention, reader = declared.convention, _Reader(declared)
    with blaming(declared.name):
        for (label, slots), arguments in zip(convention.lists().items(), lists, strict=True):
            if (used := reader.read(label, slots, arguments)) < len(arguments) and not convention.ignores_surplus:
                raise ArgumentError(f"{label} is {list(arguments)}, expected {used or 'none'}; give options by keyword")
    found = (reader.attributes, reader.present, reader.returned, reader.wins)
    attributes, present, returned, fed = (tuple(each.items()) for each in found)
    decoded = Decoded(attributes, present, returned, fed, reader.last_input, tuple(reader.attributes.assumed))
    return decoded, tuple(reader.arrays.values())


def encode(op: Op, inputs: Collection[str], outputs: Collection[str]) -> dict[str, tuple[Any, ...]]:
    """The four lists for a call with these inputs and outputs. A list ends where it would give an input, or a None.

    Raises ArgumentError if libnd4j has no number for a mode.
    """
    values = {name: getattr(op, name) for name in attribute_fields(type(op))}

    def arguments(label: str, slots: Sequence[Slot]) -> Iterator[Any]:
        for slot in slots:
            match slot:
                case Has(name):
                    yield name in inputs
                case Returns(name):
                    yield name in outputs
                case LastInputIs():
                    yield False
                case Arg(when=when) if when is None or when(values):
                    if any(values.get(name) is None for name in slot.names):
                        return
                    yield from _numbers(type(op), label, slot, values)

    return {label: tuple(arguments(label, slots)) for label, slots in op.convention.lists().items()}


def describe_lists(declared: type[Op]) -> dict[str, str]:
    """The positions of each list that has any. Brackets mark one that may be left off, and dots the rest of a list."""
    lists = declared.convention.lists().items()
    return {label: "; ".join(_describe(declared, label, slot) for slot in slots) for label, slots in lists if slots}


def _describe(declared: type[Op], label: str, slot: Slot) -> str:
    match slot:
        case Has(name):
            return f"has {name}"
        case Returns(name):
            return f"returns {name}"
        case LastInputIs(name):
            return f"the last input is {name}"
    text = " and ".join(slot.names) + "..." * slot.takes_rest + " if it applies" * bool(slot.when)
    if codes := _codes(declared, label, slot):
        text += f" ({', '.join(f'{_join(code)} {_join(meaning)}' for code, meaning in codes.items())})"
    is_needed = slot.required or getattr(attribute_fields(declared).get(slot.names[0]), "default", 0) is attrs.NOTHING
    return text if is_needed else f"[{text}]"


def _codes(declared: type[Op], label: str, slot: Arg) -> Mapping[Any, Any] | None:
    """The value that each number stands for: as the slot says, or else as the attribute's annotation does."""
    if slot.codes is not None:
        return slot.codes if isinstance(slot.codes, Mapping) else dict(enumerate(slot.codes))
    if slot.convert or label == "dargs" or len(slot.names) > 1:
        return None
    return _own_codes(_annotations(declared, slot.names[0], slot.takes_rest))


def _own_codes(annotations: Sequence[Any]) -> Mapping[Any, Any] | None:
    for member in annotations:
        if member is np.dtype or getattr(member, "__origin__", None) is np.dtype:
            return DTYPE_CODES
        if (options := choices(member)) and not isinstance(plain(options[0]), numbers.Real):
            return dict(enumerate(options))
    return None


def _join(values: object) -> str:
    """One value, or those of a slot with several names, as in a message."""
    return "/".join(str(plain(value)) for value in (values if isinstance(values, tuple) else (values,)))


class _Attributes(dict[str, Any]):
    """Those that are decoded so far. A slot's `when` that asks for another gets its default."""

    def __init__(self, declared: type[Op]) -> None:
        self.fields, self.assumed = attribute_fields(declared), list[str]()

    def __missing__(self, name: str) -> Any:
        if (default := self.fields[name].default) is attrs.NOTHING:
            raise ArgumentError(f"{name} decides which arguments follow, so it must be given by position")
        self.assumed.append(name)
        return default


class _Reader:
    """Reads the lists in turn. What a later list says of a name replaces what an earlier one did."""

    def __init__(self, declared: type[Op]) -> None:
        self.declared = declared
        self.attributes = _Attributes(declared)
        self.present: dict[str, bool] = {}
        self.returned: dict[str, bool] = {}
        self.wins: dict[str, bool] = {}
        self.arrays: dict[str, Array] = {}
        self.last_input: str | None = None

    def read(self, label: str, slots: Sequence[Slot], arguments: Sequence[Any]) -> int:
        """Read one list, and return how many arguments it has places for."""
        self.label, self.arguments, self.position = label, arguments, 0
        for at, slot in enumerate(slots):
            is_past_end = self.position >= len(arguments)
            match slot:
                case Has(name, default) if default is not None and is_past_end:
                    self.present[name] = default
                case Has(name):
                    self.present[name] = self._take(f"whether {name} is given") != 0
                case Returns(name):
                    self.returned[name] = self._take(f"whether {name} is returned") != 0
                case LastInputIs(name) if not is_past_end:
                    self.last_input = name if self._take(f"whether the last input is {name}") else None
                case Arg(when=when) if (slot.required or not is_past_end) and (not when or when(self.attributes)):
                    self._read_arg(slot, [each.names[0] for each in slots[at:] if isinstance(each, Arg)])
        return self.position

    def _read_arg(self, slot: Arg, sharing: Sequence[str]) -> None:
        first, meanings = self.position, slot.names
        if slot.takes_rest:
            count, odd = divmod(len(self.arguments) - first, len(sharing))
            if odd:
                rest = f"{self.label}[{first}:] is {list(self.arguments[first:])}"
                raise ArgumentError(f"{rest}, expected the same number for each of {', '.join(sharing)}")
            meanings *= max(count, 1)
        taken = tuple(map(self._take, meanings))
        where = f"{self.label}[{first if len(meanings) == 1 else f'{first}:{self.position}'}] ({_join(slot.names)})"
        is_single = isinstance(slot.name, str) and not slot.takes_rest
        value: Any
        if slot.codes is not None and not isinstance(slot.name, str):
            value = _look_up(where, taken, _codes(self.declared, self.label, slot))
        elif slot.convert and slot.codes is None:
            value = slot.convert(taken[0] if is_single else taken)
        else:
            value = tuple(
                self._value(slot, first + at, *each) for at, each in enumerate(zip(meanings, taken, strict=True))
            )
            value = value[0] if is_single else value
        for name, each in zip(slot.names, [value] if isinstance(slot.name, str) else value, strict=True):
            if name in attribute_fields(self.declared):
                self.attributes[name] = each
            else:
                self.wins[name], self.arrays[name] = slot.wins, self._array(where, each)

    def _value(self, slot: Arg, position: int, name: str, number: Any) -> Any:
        """What one argument stands for."""
        annotations = _annotations(self.declared, name, slot.takes_rest)
        if slot.codes is not None:
            codes = _codes(self.declared, self.label, slot)
        elif self.label == "dargs":
            codes = DTYPE_CODES if isinstance(number, numbers.Integral) else None
        else:
            codes = _own_codes(annotations)
        if codes:
            return _look_up(f"{self.label}[{position}] ({name})", number, codes)
        return number != 0 if bool in annotations else number

    def _take(self, meaning: str) -> Any:
        name = f"{self.label}[{self.position}] ({meaning})"
        if self.position >= len(self.arguments):
            raise ArgumentError(f"{name} is missing: {self.label} is {list(self.arguments)}")
        self.position += 1
        return read(name, _KINDS[self.label], self.arguments[self.position - 1])

    def _array(self, where: str, value: Any) -> Array:
        try:
            array = np.array(value, {"iargs": "int64", "targs": "float64"}.get(self.label, "bool"))
        except OverflowError:
            raise ArgumentError(f"{where} is {value}, which does not fit int64") from None
        array.flags.writeable = False  # every call with these arguments gets it
        return array


def _look_up(where: str, number: Any, codes: Any) -> Any:
    if number not in codes:
        options = ", ".join(f"{_join(code)} ({_join(meaning)})" for code, meaning in codes.items())
        raise ArgumentError(f"{where} is {_join(number)}, expected {options}")
    return codes[number]


def _annotations(declared: type[Op], name: str, of_items: bool) -> tuple[Any, ...]:
    """The types that an attribute may have, and with `of_items` those of its items in place of a tuple's."""
    field = attribute_fields(declared).get(name)
    members = alternatives(field.type) if field else ()
    if not of_items:
        return members
    return tuple(item for each in members if get_origin(each) is tuple for item in alternatives(get_args(each)[0]))


def _numbers(declared: type[Op], label: str, slot: Arg, values: Mapping[str, Any]) -> Sequence[Any]:
    """The arguments of one slot."""
    if not isinstance(slot.name, str) and slot.codes is None:
        return [number for name in slot.name for number in _numbers(declared, label, Arg(name), values)]
    value = values[slot.names[0]] if isinstance(slot.name, str) else tuple(values[name] for name in slot.name)
    if (codes := _codes(declared, label, slot)) is not None:
        coded = [_code_of(slot, each, codes) for each in (value if slot.takes_rest else [value])]
        value = coded[0] if not slot.takes_rest else tuple(coded)
    return [plain(each) for each in (value if isinstance(value, tuple) else [value])]


def _code_of(slot: Arg, value: Any, codes: Mapping[Any, Any]) -> Any:
    for code, meaning in codes.items():
        if value == meaning:
            return code
    raise ArgumentError(f"libnd4j has no number for {_join(slot.names)} = {_join(value)}")
