"""The container of a .nd file: a zip archive of a JSON document and the bytes of the tensors that it lists."""

from __future__ import annotations

import json
import math
import os
import sys
import zipfile
from collections.abc import Sequence
from typing import IO, Any

import numpy as np

from nd._core.limits import check_fit, memory
from nd.constants import Array, adopt, freeze
from nd.errors import ArgumentError, UnsupportedError
from nd.interop.files import check_bytes
from nd.shapes import Spec

DOCUMENT, WEIGHTS = "nd.json", "weights.bin"
MOST_DOCUMENT_BYTES = 32 * 2**20


def write(file: IO[bytes], document: dict[str, Any], tensors: Sequence[Array]) -> None:
    """The same contents give the same bytes, as the members carry no date."""
    text = json.dumps(document, separators=(",", ":"), allow_nan=False).encode("ascii")
    check_bytes("the graph", len(text), MOST_DOCUMENT_BYTES)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_entry(DOCUMENT, len(text)), text)
        with archive.open(_entry(WEIGHTS, sum(tensor.nbytes for tensor in tensors)), "w") as member:
            for tensor in tensors:
                contents = _little_endian(tensor).ravel().view(np.uint8)
                member.write((np.minimum(contents, 1) if tensor.dtype == bool else contents).data)


class Archive:
    """An open file. zipfile checks a CRC-32 as it reads the last byte, so a member is read whole before its use."""

    def __init__(self, file: IO[bytes]) -> None:
        self._size = file.seek(0, os.SEEK_END)
        self._zip = zipfile.ZipFile(file)

    def document(self) -> Any:
        entry = self._stored(DOCUMENT)
        check_bytes("the graph", entry.file_size, MOST_DOCUMENT_BYTES)
        return json.loads(self._zip.read(entry))

    def tensors(self, specs: Sequence[Spec]) -> list[Array]:
        """The constants of these Specs, which lie back to back."""
        check_fit({f"tensor {at}": spec for at, spec in enumerate(specs)})
        entry, sizes = self._stored(WEIGHTS), [math.prod(spec.sizes) * spec.dtype.itemsize for spec in specs]
        if sum(sizes) != entry.file_size:
            raise ArgumentError(f"{WEIGHTS} has {entry.file_size:,} bytes, expected the {sum(sizes):,} of its tensors")
        check_bytes("the weights", entry.file_size, memory())
        with self._zip.open(entry) as member:
            return [_tensor(spec, member.read(size)) for spec, size in zip(specs, sizes, strict=True)]

    def _stored(self, name: str) -> zipfile.ZipInfo:
        """Uncompressed members cannot take more memory or time than the size of the file suggests."""
        if name not in self._zip.namelist():
            raise ArgumentError(f"it is damaged, or no .nd file: the archive has no {name}")
        entry = self._zip.getinfo(name)
        if entry.compress_type != zipfile.ZIP_STORED:
            raise UnsupportedError(f"{name} is compressed, expected it stored as it is, as by `zip -0`")
        if not entry.file_size == entry.compress_size <= self._size:
            raise ArgumentError(f"it is damaged: {name} claims {entry.file_size:,} bytes, which the file does not hold")
        return entry


def _entry(name: str, size: int) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)
    entry.file_size = size  # from which zipfile knows whether it needs 64-bit sizes
    entry.create_system, entry.external_attr = 3, 0o644 << 16  # as on Unix, wherever it is written
    return entry


def _tensor(spec: Spec, contents: bytes) -> Array:
    if spec.dtype == bool and np.frombuffer(contents, np.uint8).max(initial=0) > 1:
        raise ArgumentError("it is damaged: a tensor of bools holds a byte that is neither 0 nor 1")
    array = np.ndarray(spec.sizes, spec.dtype, contents)  # over bytes, so that nothing can write to it
    return adopt(array) if sys.byteorder == "little" else freeze(array.byteswap())


def _little_endian(array: Array) -> Array:
    """Between this machine's order and the file's, either way."""
    return array if sys.byteorder == "little" else array.byteswap()
