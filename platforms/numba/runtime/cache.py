"""The compile cache: files that processes share, each written whole and checked when it is read.

An `object` entry is machine code, named by the hash of its IR and the compiler's settings. An `index` entry holds the
name of an object, and is named by the hash of a kernel's sources. Without a usable folder nothing is found or kept.
"""

import contextlib
import functools
import hashlib
import os
import re
import stat
import time
from pathlib import Path
from typing import Literal

_DAY = 24 * 60 * 60
_UNUSED_DAYS = 30
_CHECKSUM_SIZE = hashlib.sha256().digest_size
_FOLDER = "kernels"
_ENTRY = re.compile(r"[0-9a-f]{64}\.(object|index)(\.[0-9a-f]{16}\.draft)?")
_VERSION_FOLDER = re.compile(r"[0-9a-f]{24}")  # nd 0.1 fills one for each version of its sources


def directory() -> Path:
    """`ND_CACHE_DIR`, or `nd` in the user's cache folder. Raises RuntimeError for a user with no home."""
    chosen = os.environ.get("ND_CACHE_DIR") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "nd")
    return Path(chosen).expanduser()


def name_for(kind: Literal["object", "index"], *key: object) -> str:
    """The name of the entry that depends on these values, which are compared by their `repr`."""
    return f"{hashlib.sha256(repr(key).encode()).hexdigest()}.{kind}"


def read(name: str) -> bytes | None:
    """The entry, or None if it is missing or damaged."""
    try:
        path = directory() / _FOLDER / name
        content = path.read_bytes()
    except (OSError, RuntimeError):
        return None
    with contextlib.suppress(OSError):
        if time.time() - path.stat().st_mtime > _DAY:
            os.utime(path)  # marks it as in use, since many file systems keep no time of access
    return _checked(content)


def write(name: str, payload: bytes) -> None:
    """Store the entry whole or not at all. A process's first write also removes the entries that are long unused."""
    with contextlib.suppress(OSError, RuntimeError):
        path = directory() / _FOLDER / name
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_unused(directory())
        draft = path.with_name(f"{name}.{os.urandom(8).hex()}.draft")
        try:
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def _checked(content: bytes) -> bytes | None:
    checksum, payload = content[:_CHECKSUM_SIZE], content[_CHECKSUM_SIZE:]
    return payload if hashlib.sha256(payload).digest() == checksum else None


@functools.cache
def _remove_unused(root: Path) -> None:
    """The root may hold the user's own files, so an entry must be known by its name or by its checksum.

    An entry that another process is about to read may go. That process then compiles it again.
    """
    for path in _listed(root / _FOLDER):
        with contextlib.suppress(OSError):
            if _ENTRY.fullmatch(path.name) and _is_unused_file(path):
                path.unlink()
    for folder in _listed(root):
        if _VERSION_FOLDER.fullmatch(folder.name) and not folder.is_symlink():
            for path in _listed(folder):
                with contextlib.suppress(OSError):
                    if _is_unused_file(path) and _checked(path.read_bytes()):
                        path.unlink()
                        folder.rmdir()  # fails until the last has gone


def _listed(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def _is_unused_file(path: Path) -> bool:
    status = path.lstat()
    return stat.S_ISREG(status.st_mode) and time.time() - max(status.st_mtime, status.st_atime) > _UNUSED_DAYS * _DAY
