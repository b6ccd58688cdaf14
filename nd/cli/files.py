"""A model's inputs from the command line and from NumPy's files, and its outputs into them. Nothing is unpickled."""

import ast
import os
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from numpy.lib.format import read_array, write_array

from nd.constants import Array
from nd.errors import ArgumentError
from nd.interop.files import check_not_pointer
from nd.interop.staging import check_replaceable, replacing


def read_inputs(arguments: Sequence[str], names: Sequence[str]) -> dict[str, Any]:
    """The inputs by name. Arrays that come without a name go to the inputs left over, in the model's order."""
    given = [pair for argument in arguments for pair in _read_argument(argument)]
    named = by_name((name, value) for name, value in given if name is not None)
    unnamed = [value for name, value in given if name is None]
    left = [name for name in names if name not in named]
    if len(unnamed) > len(left):
        raise ArgumentError(f"{len(named) + len(unnamed)} inputs are given, expected {len(names)}: {', '.join(names)}")
    return named | dict(zip(left, unnamed, strict=False))


def by_name(inputs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    named = {}
    for name, value in inputs:
        if name in named:
            raise ArgumentError(f"the input {name} is given twice")
        named[name] = value
    return named


def _read_argument(argument: str) -> list[tuple[str | None, Any]]:
    if "=" not in argument or os.path.exists(argument):
        return _read_file(argument)
    name, _, source = argument.partition("=")
    if not os.path.exists(source):
        try:
            return [(name, ast.literal_eval(source))]
        except (ValueError, SyntaxError, TypeError):
            raise ArgumentError(f"{argument}: {source!r} is neither a file, a number nor a list") from None
    found = _read_file(source)
    if len(found) != 1:
        raise ArgumentError(f"{argument}: the file holds {len(found)} arrays, expected one")
    return [(name, found[0][1])]


def _read_file(path: str) -> list[tuple[str | None, Array]]:
    if os.path.isfile(path):  # a pipe could not be read twice
        check_not_pointer(path, path)
    try:
        if not path.lower().endswith(".npz"):
            with open(path, "rb") as file:
                return [(None, read_array(file))]
        with zipfile.ZipFile(path) as archive:
            arrays = {name.removesuffix(".npy"): read_array(archive.open(name)) for name in archive.namelist()}
    except OSError as error:
        raise ArgumentError(f"{path}: {error.strerror or error}") from None
    except Exception as error:  # NumPy, zipfile and zlib have many errors for a damaged file
        raise ArgumentError(f"{path}: cannot be read as a NumPy .npy or .npz file: {error}") from None
    # np.savez calls what it was given by position arr_0, arr_1 and so on.
    return [(None if name == f"arr_{at}" else name, array) for at, (name, array) in enumerate(arrays.items())]


def check_destination(path: Path, names: Sequence[str]) -> None:
    """Refuse before the run what would fail after it."""
    if path.suffix.lower() not in (".npy", ".npz"):
        raise ArgumentError(f"{path}: the suffix is {path.suffix!r}, expected .npy or .npz")
    if path.suffix.lower() == ".npy" and len(names) != 1:
        raise ArgumentError(f"{path}: a .npy file holds one array, but the model gives {', '.join(names)}; use .npz")
    if path.suffix.lower() == ".npz" and (unfit := [name for name in names if "\0" in name]):
        raise ArgumentError(f"{path}: a .npz file cannot hold the output {unfit[0]!r}, whose name has a NUL")
    check_replaceable(path)


def write_outputs(path: Path, arrays: Mapping[str, Array]) -> None:
    """The file appears whole or not at all, and an older one stays until then."""
    # NumPy's format has no bfloat16, and would read it back as raw bytes. float32 holds each value exactly.
    arrays = {name: each.astype("float32") if each.dtype.name == "bfloat16" else each for name, each in arrays.items()}
    with replacing(path) as file:
        (_write_npy if path.suffix.lower() == ".npy" else _write_npz)(file, arrays)


def _write_npy(file: IO[bytes], arrays: Mapping[str, Array]) -> None:
    [array] = arrays.values()
    write_array(file, array)


def _write_npz(file: IO[bytes], arrays: Mapping[str, Array]) -> None:
    with zipfile.ZipFile(file, "w") as archive:  # np.savez would take an output named `file` for its own argument
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_array(member, array)
