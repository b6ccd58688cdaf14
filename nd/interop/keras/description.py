"""What a file says of a model's layers, in one form for Keras 2 and 3."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import attrs

from nd.constants import Array
from nd.errors import UnsupportedError

MOST_LAYERS = 2_000
"""Counting a shared layer once for each call."""
MOST_NESTING = 16

NETWORKS = ("Sequential", "Functional")
PROJECTION = "the projection"
"""The kind of the dense layers within a MultiHeadAttention, which a file implies and does not list."""


class Source(NamedTuple):
    """One output of one call of a layer."""

    layer: str
    call: int
    output: int


@attrs.define(eq=False)
class Layer:
    kind: str
    """The name of its class, or that of an operation, such as keras.ops.Add or tf.math.add."""
    name: str
    options: dict[str, Any]
    inner: list[Layer]
    """The layers of a model or a wrapper, the cell of an RNN, or the projections of a MultiHeadAttention."""
    calls: list[Any]
    """In a Functional model, its inbound nodes as they are written."""
    built_shape: Any = None
    weights: dict[str, Array] = attrs.Factory(dict)

    def walk(self) -> Iterator[Layer]:
        yield self
        for layer in self.inner:
            yield from layer.walk()

    @property
    def is_operation(self) -> bool:
        return self.kind.startswith(("keras.ops.", "tf."))

    @property
    def identity(self) -> str:
        """The same wherever a shared layer appears. Other layers may have it too, in different nested models."""
        # Keras marks an object among the options, such as an initializer, only when it meets it again.
        plain = {key: value for key, value in self.options.items() if not isinstance(value, dict)}
        return repr((self.kind, self.name, plain))

    def __str__(self) -> str:
        return f"{self.kind} {self.name!r}"


def describe(config: str | bytes) -> Layer:
    model = layer_of(json.loads(config, object_hook=_decode))
    if sum(1 for _ in model.walk()) > MOST_LAYERS:
        raise UnsupportedError(f"the model is past the limit of {MOST_LAYERS:,} layers")
    return model


def leaves(tree: Any, key: str | None = None) -> Iterator[tuple[str | None, Any]]:
    """What nested lists and dicts hold, in Keras's order, each with the nearest key above it."""
    if isinstance(tree, dict | list):
        for name, each in sorted(tree.items()) if isinstance(tree, dict) else ((key, each) for each in tree):
            yield from leaves(each, name)
    else:
        yield key, tree


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: mapped(function, each) for key, each in tree.items()}
    return [mapped(function, each) for each in tree] if isinstance(tree, list) else function(tree)


def _decode(entry: dict[str, Any]) -> Any:
    match entry.get("class_name"):
        case "__keras_tensor__":
            return Source(*entry["config"]["keras_history"])
        case "__tuple__" | "TensorShape":
            items = entry.get("items", entry.get("config"))
            return items["value"] if isinstance(items, dict) else items
        case "__numpy__" | "__tensor__":
            return entry["config"]["value"]
        case "__slice__":
            return entry["config"]
        case "__ellipsis__":
            return ...
    return entry


def layer_of(entry: dict[str, Any], depth: int = 0) -> Layer:
    if depth > MOST_NESTING:
        raise UnsupportedError(f"layers are nested past the limit of {MOST_NESTING}")
    kind, config = str(entry["class_name"]), entry["config"]
    # Before Keras 2.2.3, a Sequential was just its list of layers.
    options: dict[str, Any] = {"layers": config} if isinstance(config, list) else dict(config)
    if str(entry.get("module", "keras")).partition(".")[0] not in ("keras", "tf_keras"):
        kind = f"custom {kind}"  # a user's class may have the name of one of Keras's
    elif kind in ("TFOpLambda", "SlicingOpLambda"):
        kind = "tf." + re.sub(r"^compat\.v1\.(?!where)", "", options.pop("function"))  # the old `where` picks rows
        options = {}
    elif _is_operation(entry):
        kind = f"keras.ops.{kind}"
    if kind == "Model" and "input_layers" in options:
        kind = "Functional"
    inner: list[dict[str, Any]] = []
    if kind in NETWORKS:
        inner = options.pop("layers")
    elif kind == "TimeDistributed":
        inner = [options.pop("layer")]
    elif kind == "RNN":
        inner = [options.pop("cell")]
    elif kind == "StackedRNNCells":
        inner = options.pop("cells")
    elif kind == "Bidirectional":
        forward = options.pop("layer")
        mirrored = forward | {"config": forward["config"] | {"go_backwards": not forward["config"].get("go_backwards")}}
        inner = [forward, options.pop("backward_layer", None) or mirrored]
    name = str(entry.get("name") or options.get("name", kind))
    built_shape = (entry.get("build_config") or {}).get("input_shape") or options.get("build_input_shape")
    layers = [layer_of(each, depth + 1) for each in inner]
    if kind == "MultiHeadAttention":
        parts = ["query", "key", *["gate"] * bool(options.get("use_gate")), "value", "attention_output"]
        shared = dict(name=name, dtype=options.get("dtype"), use_bias=options.get("use_bias", True))
        layers = [Layer(PROJECTION, part, shared, [], []) for part in parts]
    return Layer(kind, name, options, layers, entry.get("inbound_nodes", []), built_shape)


def _is_operation(entry: dict[str, Any]) -> bool:
    """Keras 3 has both a layer and an operation called Add, and a .h5 file names no module to tell them apart."""
    calls, config = entry.get("inbound_nodes"), entry["config"]
    if not calls or not isinstance(calls[0], dict) or "args" not in calls[0]:
        return False
    if "module" in entry:
        return str(entry["module"]).startswith(("keras.src.ops", "keras.ops", "keras.src.activations"))
    return {"trainable", "layers", "rate"}.isdisjoint(config)  # of the layers, only spatial dropout omits `trainable`
