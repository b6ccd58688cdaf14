"""The registry: every op by name."""

from __future__ import annotations

import importlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from nd.errors import ArgumentError, UnknownOpError, suggest

from . import plugins

if TYPE_CHECKING:
    from .declaration import Op


class Registry(Mapping[str, "type[Op]"]):
    """A mapping from name to op. It imports only as many declarations as a lookup needs."""

    def __init__(self) -> None:
        self._ops: dict[str, type[Op]] = {}

    def __getitem__(self, name: str) -> type[Op]:
        try:
            return self._ops[name]
        except (KeyError, TypeError):
            pass
        if not isinstance(name, str):
            raise UnknownOpError(f"an op's name is text, got {name!r}")
        for _ in self._load_families(name):
            if name in self._ops:
                return self._ops[name]
        broken = "".join(f"\n  {reason}" for reason in self.broken_plugins().values())
        raise UnknownOpError(f"no op is named {name!r}{suggest(name, self._ops)}{broken}")

    def __iter__(self) -> Iterator[str]:
        list(self._load_families())
        return iter(sorted(self._ops, key=lambda name: (name.lower(), name)))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"<registry of {len(self)} ops>"

    def broken_plugins(self) -> dict[str, str]:
        """Why each outside package of ops that failed to load did so."""
        failures = {name: plugins.load(module) for name, module in plugins.entry_points("nd.ops").items()}
        return {name: reason for name, reason in failures.items() if reason}

    def _add(self, declared: type[Op]) -> None:
        if not declared.__module__.startswith("nd.ops."):
            for family in plugins.OP_FAMILIES:  # so that a clash is laid at the newcomer's door
                importlib.import_module(family)
        first = self._ops.setdefault(declared.name, declared)
        if first is not declared:
            raise ArgumentError(f"an op named {declared.name!r} is already declared, in {first.__module__}")

    def _load_families(self, wanted: str = "") -> Iterator[object]:
        likeliest = (
            plugins.OP_FAMILIES[-1:] if wanted[:1].isupper() else ()
        )  # it has ONNX's names, which are capitalised
        yield from map(importlib.import_module, likeliest + plugins.OP_FAMILIES)
        yield from map(plugins.load, plugins.entry_points("nd.ops").values())


registry = Registry()
