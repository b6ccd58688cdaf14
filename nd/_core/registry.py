"""Every op by name: as users see them, where theirs shadow nd's, and as nd's own code does, where nd's come first."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from nd.errors import ArgumentError, UnknownOpError, suggest

from . import plugins
from .original_ops import ORIGINAL_OPS

if TYPE_CHECKING:
    from .declaration import Op

_changes = bytearray()

revision = _changes.__len__
"""Grows whenever a user declares an op or registers a kernel. A plan that is keyed by it is never stale."""

on_change: list[Callable[[], object]] = []
"""Called when a name comes to mean another class, to empty the caches that are keyed by name."""

_built_in: dict[str, type[Op]] = {}


def count_change() -> None:
    _changes.append(0)


def is_built_in(definition: object) -> bool:
    """Whether a class or a function is nd's own. A user's op may have a built-in's name, so a name cannot tell."""
    return str(getattr(definition, "__module__", "")).startswith("nd.")


def find_built_in(name: str) -> type[Op] | None:
    """nd's own op of this name. It imports only as many declarations as it needs."""
    if name not in _built_in:
        likeliest = plugins.ONNX_OPS if name[:1].isupper() else ()  # ONNX's names are capitalised
        for family in likeliest + plugins.OP_FAMILIES:
            importlib.import_module(family)
            if name in _built_in:
                break
    return _built_in.get(name)


class Registry(Mapping[str, "type[Op]"]):
    """A mapping from name to op, in which a user's op shadows a built-in one.

    A built-in op with a kernel or a gradient that a user has replaced appears as a subclass of itself. Only that
    subclass finds the replacement, so nd's own code, which holds the class itself, keeps nd's kernel.
    """

    def __init__(self) -> None:
        self._ops: dict[str, type[Op]] = {}  # those of users and of other packages
        self._found: dict[str, type[Op]] = {}  # what each built-in name has resolved to
        self._overridden: dict[type[Op], str] = {}  # built-in ops and bases, each with the module that overrode it

    def __getitem__(self, name: str) -> type[Op]:
        if not isinstance(name, str):
            raise UnknownOpError(f"an op's name is text, got {name!r}")
        return self._ops.get(name) or self._found.get(name) or self._search(name)

    def __iter__(self) -> Iterator[str]:
        find_built_in("")  # which imports them all
        self.broken_plugins()
        return iter(sorted(_built_in | self._ops, key=lambda name: (name.lower(), name)))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"<registry of {len(self)} ops>"

    def broken_plugins(self) -> dict[str, str]:
        """Why each outside package of ops that failed to load did so."""
        failures = {name: plugins.load(module) for name, module in plugins.entry_points("nd.ops").items()}
        return {name: reason for name, reason in failures.items() if reason}

    def _search(self, name: str) -> type[Op]:
        for module in () if name in ORIGINAL_OPS else plugins.entry_points("nd.ops").values():
            plugins.load(module)
            if name in self._ops:
                return self._ops[name]
        declared = find_built_in(name)
        if declared is None:
            broken = "".join(f"\n  {reason}" for reason in self.broken_plugins().values())
            raise UnknownOpError(f"no op is named {name!r}{suggest(name, _built_in | self._ops)}{broken}")
        if module := next((self._overridden[base] for base in declared.__mro__ if base in self._overridden), ""):
            declared = type(name, (declared,), {"__module__": module, "_stands_for": declared})
        return self._found.setdefault(name, declared)

    def _add(self, declared: type[Op]) -> None:
        name = declared.name
        if is_built_in(declared):
            _built_in[name] = declared
            return
        # A package is loaded at a moment that its user does not choose, so it must not replace what is in use.
        earlier = self._ops.get(name, declared).__module__
        if not plugins.same_package(earlier, declared.__module__) and plugins.supplies("nd.ops", declared.__module__):
            raise ArgumentError(f"an op named {name!r} is already declared, in {earlier}")
        self._ops[name] = declared
        self._announce()

    def _override(self, declared: type[Op], module: str) -> None:
        """Note that `module` has replaced a kernel or a gradient of this built-in op, or of all that have this base."""
        self._overridden[declared] = module
        for name, found in list(self._found.items()):
            if is_built_in(found) and issubclass(found, declared):
                del self._found[name]
        self._announce()

    def _announce(self) -> None:
        count_change()
        for forget in on_change:
            forget()


class _BuiltInFirst(Mapping[str, "type[Op]"]):
    """The ops that nd's own code uses. A user's op serves only under a name that nd lacks, as for an ONNX op."""

    def __getitem__(self, name: str) -> type[Op]:
        return _built_in.get(name) or find_built_in(name) or registry[name]

    def __iter__(self) -> Iterator[str]:
        return iter(registry)

    def __len__(self) -> int:
        return len(registry)


registry = Registry()
built_in_first = _BuiltInFirst()
