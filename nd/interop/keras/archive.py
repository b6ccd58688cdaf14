"""Where each layer's weights lie in a .keras file: under the attributes that lead from the model to the layer."""

import itertools
import re
from collections import defaultdict

from nd.errors import UnsupportedError

from .description import NETWORKS, Layer
from .hdf5 import Store
from .kinds import Version, check_count, weight_names

_Path = tuple[str, ...]

_ATTRIBUTES = dict(Bidirectional=("forward_layer", "backward_layer"), TimeDistributed=("layer",), RNN=("cell",))


class Archive:
    """The weights of one file, for `fill` to hand to the layers of its model."""

    def __init__(self, model: Layer, store: Store, version: Version) -> None:
        self._store, self._version = store, version
        # On Windows, Keras 2 joins the attributes with backslashes, into one name.
        self._separator = "\\" if any("\\" in name for name in store.find("")) else "/"
        first: dict[str, Layer] = {}
        self._maybe_shared = {layer for layer in model.walk() if first.setdefault(layer.identity, layer) is not layer}
        self._filled: dict[str, list[Layer]] = defaultdict(list)

    def fill(self, layer: Layer, path: _Path | None = ()) -> None:
        """Give a layer and all within it their weights. A shared layer is stored only where it first appears."""
        twins = self._filled[layer.identity]
        if path is None or (twins and not self._is_stored(path)):
            _share(layer, twins)
            return
        names = weight_names(layer)
        own = self._variables(
            (*path, "cell") if "recurrent_kernel" in names and not layer.kind.endswith("Cell") else path
        )
        group = self._store.find(own)
        check_count(layer, 0 if group is None else len(group), len(names))
        layer.weights = {name: self._store.array(f"{own}/{at}") for at, name in enumerate(names)}
        paths = self._listed(layer, path) if layer.kind in NETWORKS else self._within(layer, path)
        for inner in layer.inner:
            self.fill(inner, paths.get(inner))
        twins.append(layer)

    def _within(self, layer: Layer, path: _Path) -> dict[Layer, _Path]:
        """The paths of what a layer holds, if it is not a model."""
        paths = {}
        for at, inner in enumerate(layer.inner):
            if layer.kind == "StackedRNNCells":
                number = sum(each.kind == inner.kind for each in layer.inner[:at])
                paths[inner] = (*path, "cells", _item_name(inner.kind, number))
            elif layer.kind == "MultiHeadAttention":  # the attribute is private in some versions
                name = f"{inner.name.removeprefix('attention_')}_dense"
                paths[inner] = (*path, name if self._is_stored((*path, name)) else f"_{name}")
            else:
                paths[inner] = (*path, _ATTRIBUTES[layer.kind][at])
        return paths

    def _listed(self, model: Layer, path: _Path) -> dict[Layer, _Path]:
        """The layers of a model are named by their class and numbered, in a way that varies with the version."""
        path = (*path, "_layer_checkpoint_dependencies" if self._version < (2, 15) else "layers")
        paths = {}
        for kind in dict.fromkeys(layer.kind for layer in model.inner):
            layers = [layer for layer in model.inner if layer.kind == kind]
            if (2, 14) <= self._version < (3,):  # a shared layer that is stored elsewhere takes no number
                stored = next(n for n in itertools.count() if not self._is_stored((*path, _item_name(kind, n))))
                layers = self._unshared(layers, stored)
            number = 0
            for layer in layers:
                paths[layer] = (*path, _item_name(kind, number))
                number += 2 if self._version < (2, 14) and _has_weights(layer) else 1  # it is in the list twice
        return paths

    def _unshared(self, layers: list[Layer], stored: int) -> list[Layer]:
        certain = [layer for layer in layers if layer not in self._maybe_shared]
        if len(certain) < stored < len(layers) and any(map(_has_weights, layers)):
            doubtful = ", ".join(str(layer) for layer in layers if layer not in certain)
            raise UnsupportedError(f"some of {doubtful} are shared with another model, but the file does not say which")
        return certain if stored == len(certain) else layers

    def _is_stored(self, path: _Path) -> bool:
        return any(self._store.find(each) is not None for each in (self._separator.join(path), self._variables(path)))

    def _variables(self, path: _Path) -> str:
        return f"{self._separator.join(path)}/vars"


def _share(layer: Layer, twins: list[Layer]) -> None:
    if not _has_weights(layer):
        return
    if len(twins) > 1:
        raise UnsupportedError(f"{layer} is shared with one of {len(twins)} alike, but the file does not say which")
    for mine, theirs in zip(layer.walk(), twins[0].walk(), strict=True):
        mine.weights = theirs.weights


def _has_weights(layer: Layer) -> bool:
    return any(map(weight_names, layer.walk()))


def _item_name(kind: str, number: int) -> str:
    snake_case = re.sub("(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", kind).lower()
    return f"{snake_case}_{number}" if number else snake_case
