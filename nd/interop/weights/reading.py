"""Arrays from .safetensors and .npz files. Neither reader can unpickle anything."""

import math
import os
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from nd.constants import Array
from nd.errors import ArgumentError, DTypeError, UnsupportedError, blaming
from nd.interop.extras import needing
from nd.interop.files import check_bytes, check_not_pointer, parsing

_SAFETENSORS_FLOATS = {"F16": 2, "BF16": 2, "F32": 4, "F64": 8}


def read_arrays(path: str | os.PathLike[str], choose: Callable[[list[str]], list[str]]) -> dict[str, Array]:
    """The arrays that `choose` picks from the names in the file. The others are not read."""
    file = Path(path)
    with blaming(str(file)):
        read = {".safetensors": _read_safetensors, ".npz": _read_npz}.get(file.suffix.lower())
        if read is None:
            raise UnsupportedError(
                f"the suffix is {file.suffix!r}, expected .safetensors or .npz; torch's own files are pickles, so "
                "load those with torch.load(path, weights_only=True) and pass the state dict"
            )
        if not os.path.isfile(file):
            raise ArgumentError("there is no such file")
        check_not_pointer(file)
        with parsing("the file"):
            return read(file, choose)


def _read_safetensors(file: Path, choose: Callable[[list[str]], list[str]]) -> dict[str, Array]:
    with needing("safetensors", "a .safetensors file"):
        from safetensors import safe_open

    with safe_open(file, framework="numpy") as opened:
        forms = {name: opened.get_slice(name) for name in choose(opened.keys())}
        for name, form in forms.items():
            if form.get_dtype() not in _SAFETENSORS_FLOATS:
                raise DTypeError(f"{name} is {form.get_dtype()}, expected one of {', '.join(_SAFETENSORS_FLOATS)}")
            if form.get_dtype() == "BF16":
                with needing("bfloat16", name):
                    import ml_dtypes  # noqa: F401  (it teaches NumPy the name)
        sizes = (math.prod(form.get_shape()) * _SAFETENSORS_FLOATS[form.get_dtype()] for form in forms.values())
        check_bytes("the weights", sum(sizes))
        return {name: opened.get_tensor(name) for name in forms}


def _read_npz(file: Path, choose: Callable[[list[str]], list[str]]) -> dict[str, Array]:
    with zipfile.ZipFile(file) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        names = choose(list(members))
        check_bytes("the weights", sum(members[name].file_size for name in names))
        arrays = {}
        for name in names:
            with parsing(name), archive.open(members[name]) as stream:
                arrays[name] = np.lib.format.read_array(stream, allow_pickle=False)
        return arrays
