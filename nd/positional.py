"""libnd4j's calling convention as data: what each place in an op's iArgs, tArgs, bArgs and dArgs means."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeAlias

import attrs

from ._core import startup
from .errors import ArgumentError
from .shapes import Size

__all__ = ["Arg", "Convention", "Has", "Returns", "required"]

LISTS = ("iargs", "targs", "bargs", "dargs")


@startup.frozen
class Arg:
    """The next argument is the attribute or the input of this name. The name alone stands for `Arg(name)`.

    `"*name"` takes all that are left, and several such names share them equally.
    """

    name: str | tuple[str, ...]
    """With several names it takes an argument for each, and `codes` maps tuples of numbers to tuples of values."""
    required: bool = attrs.field(default=False, kw_only=True)
    """Whether the list must reach this far, although the attribute has a default or the input may be listed."""
    codes: Sequence[Any] | Mapping[Any, Any] | None = attrs.field(default=None, kw_only=True)
    """The value that each number stands for. A sequence is numbered from 0."""
    convert: Callable[[Any], Any] | None = attrs.field(default=None, kw_only=True)
    """Makes the value from the number, or from the tuple of those that are left."""
    when: Callable[[Mapping[str, Any]], bool] | None = attrs.field(default=None, kw_only=True)
    """The argument takes a place only if this holds for the attributes before it. One left off has its default."""
    wins: bool = attrs.field(default=False, kw_only=True)
    """Whether the argument is used even if the call also lists the input of this name."""

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name.removeprefix("*"),) if isinstance(self.name, str) else self.name

    @property
    def takes_rest(self) -> bool:
        return isinstance(self.name, str) and self.name.startswith("*")


def required(*names: str) -> list[Arg]:
    """An `Arg(name, required=True)` for each name."""
    return [Arg(name, required=True) for name in names]


@startup.frozen
class Has:
    """The next argument says whether this input is present. If it is not, it takes no place in the list of inputs."""

    input: str
    default: bool | None = None


@startup.frozen
class Returns:
    """The next argument says whether this output is made."""

    output: str


@startup.frozen
class LastInputIs:
    """The next argument, if there is one, says whether the last of any number of inputs holds this attribute."""

    attribute: str


Slot: TypeAlias = Arg | Has | Returns | LastInputIs


def _slots(entries: Sequence[Slot | str]) -> tuple[Slot, ...]:
    if not isinstance(entries, list | tuple) or not all(isinstance(entry, Slot | str) for entry in entries):
        raise ArgumentError(f"Convention: a list is {entries!r}, expected a list of names, Arg, Has or Returns")
    return tuple(Arg(entry) if isinstance(entry, str) else entry for entry in entries)


@attrs.frozen(kw_only=True)
class Convention:
    """What each position of the four lists means. Attributes that it leaves out are keywords only."""

    iargs: tuple[Slot, ...] = attrs.field(default=(), converter=_slots)
    targs: tuple[Slot, ...] = attrs.field(default=(), converter=_slots)
    bargs: tuple[Slot, ...] = attrs.field(default=(), converter=_slots)
    dargs: tuple[Slot, ...] = attrs.field(default=(), converter=_slots)
    keyword_inputs: Collection[str] = ()
    """Inputs that take no place in the list of a positional call."""
    by_shapes: Callable[[Sequence[Sequence[Size]]], Sequence[str] | None] | None = None
    """Names the listed inputs from their shapes, or gives None if they are in the declared order."""
    ignores_surplus: bool = True
    """Whether arguments past the last position are ignored, as in libnd4j, or refused."""

    def lists(self) -> dict[str, tuple[Slot, ...]]:
        return {label: getattr(self, label) for label in LISTS}
