"""Reading an HDF5 file without ever leaving it."""

import itertools
import mmap
import struct
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from nd.constants import Array
from nd.errors import ArgumentError, DTypeError, UnsupportedError
from nd.interop.files import check_bytes

_HEAP_SIGNATURE = b"GCOL\x01"
_HEAP_HEADER = struct.Struct("<H6xQ")  # an object's index and size; a heap's own size lies in the same place


def check_heaps(path: Path) -> None:
    """Walk the heaps that hold the text of attributes. The HDF5 library loops for ever on a damaged one."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        end = 0
        while (start := content.find(_HEAP_SIGNATURE, end)) >= 0:
            at, end = start + _HEAP_HEADER.size, start + max(_HEAP_HEADER.unpack_from(content, start)[1], 1)
            if end > len(content):  # the same bytes among the weights, or a heap that HDF5 will refuse
                end = at
            while at + _HEAP_HEADER.size <= end:
                index, size = _HEAP_HEADER.unpack_from(content, at)
                step = _HEAP_HEADER.size + (size + 7) // 8 * 8 if index else size  # object 0 is the free space
                if not _HEAP_HEADER.size <= step <= end - at:
                    raise ArgumentError(f"the HDF5 heap at byte {start} is damaged")
                at += step


class Store:
    """The groups and arrays of one file. Links and storage that could lead to another file are refused."""

    def __init__(self, file: h5py.File) -> None:
        self._file = file
        self._bytes_read = 0

    def find(self, path: str) -> Any:
        """The group or dataset at `path`, or None."""
        found = self._file
        for part in filter(None, path.split("/")):
            link = found.get(part, getlink=True) if isinstance(found, h5py.Group) else None
            if link is None:
                return None
            if not isinstance(link, h5py.HardLink):
                raise UnsupportedError(f"{path!r} is behind an HDF5 {type(link).__name__}, which is never followed")
            found = found[part]
        return found

    def array(self, path: str) -> Array:
        dataset = self.find(path)
        if not isinstance(dataset, h5py.Dataset):
            raise ArgumentError(f"the weight {path!r} is missing")
        if dataset.external or dataset.is_virtual:
            raise UnsupportedError(f"{path!r} has external or virtual storage, which is never read")
        if dataset.dtype.kind not in "fiu":
            raise DTypeError(f"{path!r} is {dataset.dtype}, expected real numbers")
        self._bytes_read += dataset.nbytes
        check_bytes("the weights", self._bytes_read)
        if dataset.size and not dataset.id.get_storage_size():
            raise ArgumentError(f"the weight {path!r} was never written")
        return np.asarray(dataset[()])

    def text(self, name: str) -> str | None:
        """An attribute of the file."""
        return "".join(_texts(self._file, name)) if name in self._file.attrs else None

    def names(self, path: str, name: str) -> list[str]:
        """A group's list of names. Keras splits a long one over `<name>0`, `<name>1` and so on."""
        group = self.find(path)
        if group is None:
            return []
        parts = itertools.takewhile(group.attrs.__contains__, (f"{name}{at}" for at in itertools.count()))
        return [each for part in ([name] if name in group.attrs else parts) for each in _texts(group, part)]


def _texts(group: Any, name: str) -> list[str]:
    attribute = group.attrs.get_id(name)
    if 0 in attribute.shape:  # Keras writes an empty list as floats
        return []
    # Reading a damaged variable-length type can crash the HDF5 library.
    if attribute.get_type().get_class() != h5py.h5t.STRING:
        raise ArgumentError(f"the attribute {name} is damaged, or is not text")
    return [each.decode() if isinstance(each, bytes) else each for each in np.asarray(group.attrs[name], object).flat]
