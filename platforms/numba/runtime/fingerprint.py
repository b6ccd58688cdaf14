"""A digest of all that decides a kernel's IR, found without emitting it.

That is the kernel and its variant, the modules that define them, and every module of nd that those import, at any
depth. So a module must not change what a kernel emits from outside, say by adding to a table that the kernel reads.
"""

import functools
import hashlib
import importlib.util
import io
import os
import pickle
import re
import sys
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from nd._core.plugins import IMPORT_TIME

# Parsing the sources would take longer than loading the kernels. A match inside a string only widens the fingerprint.
_IMPORT = re.compile(r"\n *(?:from ([\w.]+) )?import (\([^)]*\)|.*)")
_ROOT = os.path.realpath(os.path.dirname(sys.modules["nd"].__path__[0]))


class _Source(NamedTuple):
    path: str
    digest: bytes
    imports: frozenset[str]


class _Untraceable(Exception):
    """Some code has no source file among nd's."""


def fingerprint(description: object, emitter: str) -> bytes | None:
    """The digest of some plain values, functions and classes, and of the sources that they and a module can reach.

    It is None for a local function, for code from outside nd, and if a source has changed since nd was imported.
    """
    pickler = _Pickler(described := io.BytesIO())
    try:
        pickler.dump(description)
        sources = [_source(name) for name in sorted(reachable(emitter, *pickler.modules))]
        if any(_has_changed(source.path) for source in sources):
            return None
    except (_Untraceable, OSError, pickle.PicklingError, AttributeError, TypeError, ValueError):  # pickle raises any
        return None
    return hashlib.sha256(described.getvalue() + b"".join(source.digest for source in sources)).digest()


def reachable(*roots: str) -> set[str]:
    """These modules, and all of nd's that they import at any depth."""
    found, waiting = set(), set(roots)
    while waiting:
        found.add(name := waiting.pop())
        waiting |= _source(name).imports - found
    return found


class _Pickler(pickle.Pickler):
    """Notes the module of each function and class. Pickle stores those by name, and everything else by value."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.fast = True  # equal values then give equal bytes, whether or not they are one object
        self.modules: set[str] = set()

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, type | types.FunctionType):
            package = value.__module__.partition(".")[0]
            if package == "nd":
                self.modules.add(value.__module__)
            elif package != "numpy" and package not in sys.stdlib_module_names:
                raise _Untraceable
        return NotImplemented


@functools.cache
def _source(module: str) -> _Source:
    if (path := _path(module)) is None:
        raise _Untraceable
    with open(path, "rb") as file:
        content = file.read()
    package = module if _is_package(module) else module.rpartition(".")[0]
    return _Source(path, hashlib.sha256(content).digest(), frozenset(_imports(content.decode(), package)))


def _has_changed(path: str) -> bool:
    status = os.stat(path)
    return max(status.st_mtime, status.st_ctime) > IMPORT_TIME


def _imports(text: str, package: str) -> Iterator[str]:
    """The modules of nd that a source file imports."""
    # Most of a file comes after its last import, and is not searched.
    last = _IMPORT.match(text := "\n" + text, text.rfind("\n", 0, text.rfind("import ")))
    for origin, listed in _IMPORT.findall(
        re.sub("#.*", "", text[: last.end()] if last and "#" not in last[0] else text)
    ):
        if origin.partition(".")[0] in ("", "nd"):
            yield from _imported(importlib.util.resolve_name(origin, package), listed)


@functools.cache
def _imported(origin: str, listed: str) -> set[str]:
    """By `from origin import listed`, or without an origin by `import listed`."""
    if origin and not _is_package(origin):
        return {origin} if _is_module(origin) else set()
    names = [f"{origin}.{name}".lstrip(".") for name in re.findall(r"([\w.]+)(?: as \w+)?", listed)]
    return set(filter(_is_module, {name if _is_module(name) else origin for name in names}))


def _is_module(name: str) -> bool:
    return bool(_path(name)) or (name.startswith("nd.") and name in sys.modules)


def _is_package(module: str) -> bool:
    return (_path(module) or "").endswith("__init__.py")


@functools.cache
def _path(module: str) -> str | None:
    """The source file, if this is a module of nd."""
    parts = module.split(".")
    stem = os.path.join(_ROOT, *parts)
    candidates = [f"{stem}.py", os.path.join(stem, "__init__.py")] if parts[0] == "nd" else []
    return next(filter(os.path.isfile, candidates), None)
