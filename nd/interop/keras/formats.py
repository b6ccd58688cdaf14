"""The two file formats: a zip of JSON and HDF5 (.keras), and HDF5 alone (.h5)."""

import io
import json
import re
import zipfile
from collections import Counter
from pathlib import Path

import h5py

from nd.errors import ArgumentError, UnsupportedError
from nd.interop.files import MOST_BYTES, check_bytes

from .description import NETWORKS, Layer, describe
from .hdf5 import Store, check_heaps
from .kinds import Version, check_supported, weight_names

MOST_JSON_BYTES = 16 * 2**20

_NEVER_TRAINED = re.compile("moving_|renorm_|adapted_")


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
            size = archive.getinfo(name).file_size
            check_bytes(name, size, most)
            with archive.open(name) as stream:
                return stream.read(size)  # with no size, all is unpacked at once, whatever the header says

        version = _version(json.loads(member("metadata.json", MOST_JSON_BYTES))["keras_version"])
        model = describe(member("config.json", MOST_JSON_BYTES))
        check_supported(model)
        with h5py.File(io.BytesIO(member("model.weights.h5", MOST_BYTES))) as file:
            _fill_by_path(model, Store(file), "", {})
    return model, version


def _fill_by_path(layer: Layer, store: Store, path: str, earlier: dict[str, Layer]) -> None:
    """Here a layer's weights lie under the attributes that lead to it, and a list's items are named by their class."""
    names = weight_names(layer)
    own = f"{path}/cell/vars" if "recurrent_kernel" in names else f"{path}/vars"
    group = store.find(own)
    twin = earlier.setdefault(layer.name, layer)
    if group is None and twin is not layer and twin.kind == layer.kind:  # shared with another nested model
        for mine, theirs in zip(layer.walk(), twin.walk(), strict=True):
            mine.weights = theirs.weights
        return
    _check_count(layer, 0 if group is None else len(group), len(names))
    layer.weights = {name: store.array(f"{own}/{at}") for at, name in enumerate(names)}
    seen = Counter[str]()
    for at, inner in enumerate(layer.inner):
        if layer.kind in NETWORKS:
            count = seen[inner.kind]
            seen[inner.kind] += 1
            part = f"layers/{_snake_case(inner.kind)}" + (f"_{count}" if count else "")
        else:
            part = ("forward_layer", "backward_layer")[at] if layer.kind == "Bidirectional" else "layer"
        _fill_by_path(inner, store, f"{path}/{part}", earlier)


def _snake_case(name: str) -> str:
    return re.sub("(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", name).lower()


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
        for layer in model.inner:
            _fill_in_order(layer, store, version)
    return model, version


def _fill_in_order(layer: Layer, store: Store, version: Version) -> None:
    """Here each outermost layer has one list for all the weights within it, and the trainable ones come first."""

    def is_fixed(slot: tuple[Layer, str]) -> bool:
        owner, name = slot
        frozen = not owner.options.get("trainable", True) or (
            version >= (3,) and layer.options.get("trainable") is False
        )
        return frozen or bool(_NEVER_TRAINED.match(name))

    group = f"model_weights/{layer.name}"
    paths = store.names(group, "weight_names")
    slots = sorted(((each, name) for each in layer.walk() for name in weight_names(each)), key=is_fixed)
    _check_count(layer, len(paths), len(slots))
    for (owner, name), path in zip(slots, paths, strict=True):
        owner.weights[name] = store.array(f"{group}/{path}")


def _check_count(layer: Layer, found: int, expected: int) -> None:
    if found != expected:
        raise ArgumentError(f"{layer} has {found} weights in the file, expected {expected}")


def _version(text: object) -> Version:
    match = re.match(r"([23])\.(\d+)", str(text))
    if match is None:
        raise UnsupportedError(f"keras_version is {text!r}, expected Keras 2 or 3")
    return int(match[1]), int(match[2])
