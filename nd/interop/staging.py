"""Writing a file whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from nd.errors import ArgumentError


def check_replaceable(path: Path) -> None:
    """Refuse before the work what would fail after it."""
    if "\0" in str(path):
        raise ArgumentError(f"{str(path)!r}: a file's name cannot hold a NUL")
    target = _target(path)
    if not os.path.isdir(target.parent):
        raise ArgumentError(f"{path}: there is no folder {target.parent}")
    if os.path.lexists(target) and not os.path.isfile(target):
        raise ArgumentError(f"{path}: it is not a regular file, nor a link to one, so it is not replaced")


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file to write, which appears at `path` if the block ends without an error. An older one stays until then."""
    target = _target(path)
    try:
        # A folder, since tempfile makes files that only their owner can read.
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".nd-") as folder:
            with (staged := Path(folder, "staged")).open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                _copy_access(target, staged)
            staged.replace(target)
    except OSError as error:
        raise ArgumentError(f"{path}: cannot be written: {error.strerror or error}") from None


def _target(path: Path) -> Path:
    """The file to replace. A link stays a link."""
    return Path(os.path.realpath(path)) if os.path.islink(path) else path


def _copy_access(older: Path, newer: Path) -> None:
    """Pass on the mode and access lists, and the group and owner as far as this user may."""
    shutil.copystat(older, newer)
    os.utime(newer)  # copystat made it look as old as the other
    if hasattr(os, "chown"):
        status = older.stat()
        with suppress(OSError):
            os.chown(newer, -1, status.st_gid)
            os.chown(newer, status.st_uid, -1)
