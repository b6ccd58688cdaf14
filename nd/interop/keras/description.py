"""What a file says of a model's layers, in one form for Keras 2 and 3."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import attrs

from nd.constants import Array
from nd.errors import UnsupportedError

MOST_LAYERS = 2_000
"""Counting a shared layer once for each call."""
MOST_NESTING = 16

NETWORKS = ("Sequential", "Functional")


class Source(NamedTuple):
    """One output of one call of a layer."""

    layer: str
    call: int
    output: int


@attrs.define(eq=False)
class Layer:
    kind: str
    """The name of its class."""
    name: str
    options: dict[str, Any]
    inner: list[Layer]
    """The layers of a model, the one of a TimeDistributed, or the two of a Bidirectional."""
    calls: list[Any]
    """In a Functional model, its inbound nodes as they are written."""
    built_shape: Any = None
    weights: dict[str, Array] = attrs.Factory(dict)

    def walk(self) -> Iterator[Layer]:
        yield self
        for layer in self.inner:
            yield from layer.walk()

    @property
    def identity(self) -> str:
        """The same wherever a shared layer appears. Other layers may have it too, in different nested models."""
        # Keras marks an object among the options, such as an initializer, only when it meets it again.
        plain = {key: value for key, value in self.options.items() if not isinstance(value, dict)}
        return repr((self.kind, self.name, plain))

    def __str__(self) -> str:
        return f"{self.kind} {self.name!r}"


def describe(config: str | bytes) -> Layer:
    model = _layer(json.loads(config, object_hook=_decode), 0)
    if sum(1 for _ in model.walk()) > MOST_LAYERS:
        raise UnsupportedError(f"the model is past the limit of {MOST_LAYERS:,} layers")
    return model


def _decode(entry: dict[str, Any]) -> Any:
    match entry.get("class_name"):
        case "__keras_tensor__":
            return Source(*entry["config"]["keras_history"])
        case "__tuple__" | "TensorShape":
            items = entry.get("items", entry.get("config"))
            return items["value"] if isinstance(items, dict) else items
        case "__numpy__" | "__tensor__":
            return entry["config"]["value"]
    return entry


def _layer(entry: dict[str, Any], depth: int) -> Layer:
    if depth > MOST_NESTING:
        raise UnsupportedError(f"layers are nested past the limit of {MOST_NESTING}")
    kind, config = str(entry["class_name"]), entry["config"]
    # Before Keras 2.2.3, a Sequential was just its list of layers.
    options: dict[str, Any] = {"layers": config} if isinstance(config, list) else dict(config)
    if str(entry.get("module", "keras")).partition(".")[0] not in ("keras", "tf_keras"):
        kind = f"custom {kind}"  # a user's class may have the name of one of Keras's
    if kind == "Model" and "input_layers" in options:
        kind = "Functional"
    inner: list[dict[str, Any]] = []
    if kind in NETWORKS:
        inner = options.pop("layers")
    elif kind == "TimeDistributed":
        inner = [options.pop("layer")]
    elif kind == "Bidirectional":
        forward = options.pop("layer")
        mirrored = forward | {"config": forward["config"] | {"go_backwards": not forward["config"].get("go_backwards")}}
        inner = [forward, options.pop("backward_layer", None) or mirrored]
    name = str(entry.get("name") or options.get("name", kind))
    built_shape = (entry.get("build_config") or {}).get("input_shape") or options.get("build_input_shape")
    layers = [_layer(each, depth + 1) for each in inner]
    return Layer(kind, name, options, layers, entry.get("inbound_nodes", []), built_shape)
