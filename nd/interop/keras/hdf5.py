"""Reading an HDF5 file without ever leaving it."""

import itertools
from typing import Any

import h5py
import numpy as np

from nd.constants import Array
from nd.errors import ArgumentError, DTypeError, UnsupportedError
from nd.interop.files import check_bytes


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
        value = self._file.attrs.get(name)
        return None if value is None else _text(value)

    def names(self, path: str, name: str) -> list[str]:
        """A group's list of names. Keras splits a long one over `<name>0`, `<name>1` and so on."""
        group = self.find(path)
        if group is None:
            return []
        parts = itertools.takewhile(group.attrs.__contains__, (f"{name}{at}" for at in itertools.count()))
        return [_text(each) for part in ([name] if name in group.attrs else parts) for each in group.attrs[part]]


def _text(value: bytes | str) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
