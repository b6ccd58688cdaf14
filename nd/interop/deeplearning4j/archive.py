"""The entries of a model's zip. Only JSON and arrays are read; serialized Java objects are never unpacked."""

import io
import zipfile
from pathlib import PurePosixPath

from nd.errors import ArgumentError, UnsupportedError
from nd.interop.files import parsing, read_member

CONFIGURATION = "configuration.json"
_MOST_LISTED = 8


class Archive:
    """The entries that lie beside configuration.json, which is in a folder if the model was unpacked and zipped."""

    def __init__(self, file: zipfile.ZipFile) -> None:
        self._file = file
        entries = [(_path(entry), entry) for entry in file.infolist()]
        folders = [path.parent for path, _ in entries if path.name == CONFIGURATION]
        if not folders:
            held = ", ".join(file.namelist()[:_MOST_LISTED]) or "nothing"
            raise ArgumentError(f"the zip has no {CONFIGURATION}, expected a Deeplearning4j model; it holds {held}")
        if len(folders) > 1:
            found = ", ".join(str(folder / CONFIGURATION) for folder in folders[:_MOST_LISTED])
            raise ArgumentError(f"the zip holds {len(folders)} models, expected one: {found}")
        self._entries = {path.name: entry for path, entry in entries if path.parent == folders[0]}

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def read(self, name: str, most: int | None = None) -> bytes:
        if (entry := self._entries.get(name)) is None:
            raise ArgumentError(f"the zip has no {name}")
        if entry.flag_bits & 1:
            raise UnsupportedError(f"{name} is encrypted; zip the model again without a password")
        # Java reads no other method, and zipfile puts no bound on what the others unpack.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            method = zipfile.compressor_names.get(entry.compress_type, entry.compress_type)  # type: ignore[attr-defined]
            raise UnsupportedError(f"{name} is compressed with {method}, expected deflate or no compression")
        with parsing(name):
            return read_member(self._file, entry, most)


def holds_model(contents: bytes) -> bool:
    """Whether a zip is Deeplearning4j's, as far as the names of its entries tell."""
    with parsing("the zip"), zipfile.ZipFile(io.BytesIO(contents)) as file:
        return any(_path(entry).name == CONFIGURATION for entry in file.infolist())


def _path(entry: zipfile.ZipInfo) -> PurePosixPath:
    return PurePosixPath(entry.filename.replace("\\", "/"))  # some tools on Windows write backslashes
