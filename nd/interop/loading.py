"""Reading a model from a file or from memory, with the reader that its suffix or its first bytes call for."""

from __future__ import annotations

import importlib
import inspect
import os
import sys
from pathlib import Path
from typing import IO, Any, Protocol

from nd._core.startup import collecting_seldom
from nd.errors import ArgumentError, UnsupportedError, blaming, suggest
from nd.graph import Model

from .files import check_not_pointer

_READERS = {
    ".nd": "nd.interop.native.reading",
    ".onnx": "nd.interop.onnx",
    ".keras": "nd.interop.keras",
    ".h5": "nd.interop.keras",
    ".hdf5": "nd.interop.keras",
    ".zip": "nd.interop.deeplearning4j",
    ".bin": "nd.interop.deeplearning4j",
}
"""Each module has `read(path) -> Model`, with its format's options as keywords, and is imported on first need."""

_SIGNATURES = {b"PK\x03\x04": ".keras", b"\x89HDF": ".h5"}
"""ONNX has none."""

_FIRST_MEMBER = 30
"""Where a zip archive has the name of its first member."""


class _ModelProto(Protocol):
    """An `onnx.ModelProto`, for a type checker that may not have onnx to look at."""

    @property
    def ir_version(self) -> int: ...


def load(
    path: str | os.PathLike[str] | bytes | IO[bytes] | _ModelProto,
    *,
    weight_precision: str | None = None,
    **options: Any,
) -> Model:
    """The model in a file, in its bytes, in a file object or in an `onnx.ModelProto`.

    All that cannot be run is refused here, not at the first call. `weight_precision` is as in
    `Model.with_weight_precision`; without it the model has the precision of its file. `options` are those of the
    format: a Deeplearning4j zip takes `masks`, `normalize` and `conv1d_weights`.
    """
    if weight_precision is None:
        return _load(path, options)
    from nd.graph.transforms.precision import read_precision

    with blaming("load"):
        read_precision(weight_precision)
    return _load(path, options).with_weight_precision(weight_precision)


def _load(path: Any, options: dict[str, Any]) -> Model:
    if isinstance(path, str | os.PathLike):
        with blaming(str(file := Path(path))):
            return _load_file(file, options)
    with blaming("load"):
        is_proto = isinstance(path, getattr(sys.modules.get("onnx"), "ModelProto", ()))
        return _read(".onnx", path, options) if is_proto else _load_bytes(_contents(path), options)


def _load_file(file: Path, options: dict[str, Any]) -> Model:
    if not os.path.isfile(file):
        raise ArgumentError("it is not a file" if os.path.exists(file) else "there is no such file")
    if file.suffix.lower() not in _READERS:
        raise UnsupportedError(f"the suffix is {file.suffix!r}, expected one of {', '.join(_READERS)}")
    check_not_pointer(file)
    return _read(file.suffix.lower(), file, options)


def _contents(given: Any) -> bytes:
    try:
        contents = given.read() if hasattr(given, "read") else given
    except (OSError, ValueError) as error:
        raise ArgumentError(f"the file cannot be read, expected one that is open in mode 'rb': {error}") from error
    if not isinstance(contents, bytes | bytearray | memoryview):
        expected = "a path, bytes, a file that is open in mode 'rb', or an onnx.ModelProto"
        raise ArgumentError(f"path is a {type(given).__name__}, expected {expected}")
    return bytes(contents)


def _load_bytes(contents: bytes, options: dict[str, Any]) -> Model:
    if contents.startswith(b"nd.json", _FIRST_MEMBER):
        return _read(".nd", contents, options)
    if (suffix := _SIGNATURES.get(contents[:4])) is None:
        return _read(".onnx", contents, options)
    if suffix == ".keras" and importlib.import_module(_READERS[".zip"]).holds_model(contents):
        suffix = ".zip"
    import tempfile  # slow to import

    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, f"model{suffix}")).write_bytes(contents)
        return _read(suffix, file, options)


@collecting_seldom()
def _read(suffix: str, source: object, options: dict[str, Any]) -> Model:
    read = importlib.import_module(_READERS[suffix]).read
    known = list(inspect.signature(read).parameters)[1:]
    if unknown := [name for name in options if name not in known]:
        raise ArgumentError(f"{unknown[0]} is not an option for a {suffix} file{suggest(unknown[0], known)}")
    try:
        model: Model = read(source, **options)
    except OSError as error:
        raise ArgumentError(f"it cannot be read: {error}") from error
    return model
