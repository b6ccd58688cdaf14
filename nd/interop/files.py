"""What the readers of weight files share: a limit on size, and one kind of error for a damaged file."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

from nd.errors import ArgumentError, Error, UnsupportedError

MOST_BYTES = 2 * 2**30
"""Of the weights that are read from one file, once unpacked."""
MOST_JSON_BYTES = 16 * 2**20

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def check_not_pointer(path: str | os.PathLike[str], subject: str = "it") -> None:
    """Refuse the few lines of text that a clone made without Git LFS has in place of a large file."""
    try:
        with open(path, "rb") as file:
            start = file.read(len(_LFS_POINTER))
    except OSError as error:
        raise ArgumentError(f"{subject} cannot be read: {error.strerror}") from error
    if start == _LFS_POINTER:
        raise ArgumentError(f"{subject} is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`")


def check_bytes(subject: str, count: int, most: int | None = None) -> None:
    most = most or MOST_BYTES
    if count > most:
        raise UnsupportedError(f"{subject} would take {count:,} bytes, past the limit of {most >> 20:,} MiB")


def read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, most: int | None = None) -> bytes:
    check_bytes(member.filename, member.file_size, most)
    with archive.open(member) as stream:
        return stream.read(member.file_size)  # with no size, all is unpacked at once, whatever the header says


@contextmanager
def parsing(subject: str) -> Iterator[None]:
    """Put this around code that trusts a file's structure. zipfile, h5py and the rest raise all kinds on damage."""
    try:
        yield
    except Error:
        raise
    except MemoryError as error:
        raise UnsupportedError(f"{subject} does not fit in memory") from error
    except Exception as error:
        raise ArgumentError(f"{subject} is damaged or of another kind ({type(error).__name__}: {error})") from error
