"""Reading a model from a file, with the reader that its suffix calls for."""

import importlib
import os
from pathlib import Path

from nd.errors import ArgumentError, UnsupportedError, blaming
from nd.graph import Model

from .files import check_not_pointer

_READERS = {
    ".onnx": "nd.interop.onnx",
    ".keras": "nd.interop.keras",
    ".h5": "nd.interop.keras",
    ".hdf5": "nd.interop.keras",
}
"""Each module has `read(path) -> Model`, and is imported when its first file comes."""


def load(path: str | os.PathLike[str]) -> Model:
    """The model in a file. All that cannot be run is refused here, not at the first call."""
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"load: path is a {type(path).__name__}, expected the path of a file")
    file = Path(path)
    with blaming(str(file)):
        if not os.path.isfile(file):
            raise ArgumentError("it is not a file" if os.path.exists(file) else "there is no such file")
        if file.suffix.lower() not in _READERS:
            raise UnsupportedError(f"the suffix is {file.suffix!r}, expected one of {', '.join(_READERS)}")
        check_not_pointer(file)
        try:
            model: Model = importlib.import_module(_READERS[file.suffix.lower()]).read(file)
        except OSError as error:
            raise ArgumentError(f"it cannot be read: {error}") from error
    return model
