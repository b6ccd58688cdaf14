"""The two file formats: a zip of JSON and HDF5 (.keras), and HDF5 alone (.h5)."""

import functools
import io
import json
import re
import zipfile
from pathlib import Path

import h5py

from nd.errors import ArgumentError, UnsupportedError
from nd.interop.files import MOST_BYTES, MOST_JSON_BYTES, check_bytes, read_member

from .archive import Archive
from .description import Layer, describe
from .hdf5 import Store, check_heaps
from .kinds import Version, check_supported
from .owners import assign


def read_file(path: Path) -> tuple[Layer, Version]:
    """The model with its weights, and the Keras that saved it."""
    with path.open("rb") as file:
        is_zip = file.read(2) == b"PK"  # before 2.13, Keras wrote HDF5 under the suffix .keras
    return _read_archive(path) if is_zip else _read_hdf5(path)


def _read_archive(path: Path) -> tuple[Layer, Version]:
    with zipfile.ZipFile(path) as archive:

        def member(name: str, most: int) -> bytes:
            if name not in archive.namelist():
                raise ArgumentError(f"the archive has no {name}")
            return read_member(archive, archive.getinfo(name), most)

        version = _version(json.loads(member("metadata.json", MOST_JSON_BYTES))["keras_version"])
        model = describe(member("config.json", MOST_JSON_BYTES))
        check_supported(model)
        with h5py.File(io.BytesIO(member("model.weights.h5", MOST_BYTES))) as file:
            Archive(model, Store(file), version).fill(model)
    return model, version


def _read_hdf5(path: Path) -> tuple[Layer, Version]:
    check_heaps(path)
    with h5py.File(path, locking=False) as file:
        store = Store(file)
        config = store.text("model_config")
        if config is None:
            raise ArgumentError("it has no model_config, so it holds weights at most; write it with model.save")
        check_bytes("model_config", len(config), MOST_JSON_BYTES)
        version = _version(store.text("keras_version"))
        if store.text("backend") == "theano":
            raise UnsupportedError("it was saved on the theano backend, expected any other")
        model = describe(config)
        check_supported(model)
        read = functools.cache(store.array)  # a shared weight is held once
        for layer in model.inner:
            group = f"model_weights/{layer.name}"
            for owner, name, stored in assign(layer, store.names(group, "weight_names"), version):
                owner.weights[name] = read(f"{group}/{stored}")
    return model, version


def _version(text: object) -> Version:
    match = re.match(r"([23])\.(\d+)", str(text))
    if match is None:
        raise UnsupportedError(f"keras_version is {text!r}, expected Keras 2 or 3")
    return int(match[1]), int(match[2])
