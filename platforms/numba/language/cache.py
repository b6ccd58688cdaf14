"""Compiled code on disk.

numba's own cache looks only at the file of the cached function, so it goes stale when a helper changes, and it
raises where nothing is writable. Here an entry's name covers every source file of the platform, the CPU and the
compiler's settings.
"""

import contextlib
import hashlib
import marshal
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import llvmlite
import numba

from .target import CODEGEN, TARGET

_SETTINGS = ("OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "ENABLE_AVX")
_DIGEST_SIZE = hashlib.sha256().digest_size


def directory() -> Path:
    """`ND_CACHE_DIR`, or `nd` in the user's cache folder. Raises RuntimeError for a user with no home."""
    if chosen := os.environ.get("ND_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "nd")


def read(name: str) -> Any:
    """The entry, or None if it is missing or damaged."""
    try:
        content = _path(name).read_bytes()
    except (OSError, RuntimeError):
        return None
    digest, payload = content[:_DIGEST_SIZE], content[_DIGEST_SIZE:]
    return marshal.loads(payload) if hashlib.sha256(payload).digest() == digest else None


def write(name: str, entry: Any) -> None:
    """Store the entry whole or not at all, so that processes can share a cache. Without one they compile again."""
    with contextlib.suppress(OSError, RuntimeError):
        path, payload = _path(name), marshal.dumps(entry)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch, name)
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(path)


def _path(name: str) -> Path:
    return directory() / _FINGERPRINT / name


def _fingerprint() -> str:
    settings = [str(getattr(numba.config, setting)) for setting in _SETTINGS]
    versions = (sys.implementation.cache_tag, object.__basicsize__, numba.__version__, llvmlite.__version__)
    digest = hashlib.sha256(repr((versions, settings, CODEGEN.magic_tuple(), TARGET.vector_bytes)).encode())
    for source in sorted(Path(__file__).parent.parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:24]


_FINGERPRINT = _fingerprint()  # taken now, so that it is of the source that runs even if an upgrade follows
