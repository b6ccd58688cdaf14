"""Writing a model to a file, with the writer that its suffix calls for."""

from __future__ import annotations

import importlib
import os
from pathlib import Path

from nd.errors import ArgumentError, UnsupportedError, blaming
from nd.graph import Model

from .staging import check_replaceable, replacing

_WRITERS = {".nd": "nd.interop.native.writing", ".onnx": "nd.interop.onnx.export"}
"""Each module has `write(model, file)`."""


def check_destination(path: Path) -> None:
    """Refuse what `save` would, before there is a model."""
    if path.suffix.lower() not in _WRITERS:
        raise UnsupportedError(f"{path}: the suffix is {path.suffix!r}, expected {' or '.join(_WRITERS)}")
    check_replaceable(path)


def save(model: Model, path: str | os.PathLike[str]) -> None:
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"save: path is a {type(path).__name__}, expected text or a Path")
    check_destination(path := Path(path))
    with replacing(path) as file, blaming(str(path)):
        importlib.import_module(_WRITERS[path.suffix.lower()]).write(model, file)
