"""Sequential and Functional models: which layer is called on what."""

import graphlib
from collections.abc import Callable, Iterator
from typing import Any

from nd.errors import ArgumentError

from .description import NETWORKS, Layer, Source
from .kinds import Flow, Scope, kind


@kind("InputLayer", casts=False)
def input_layer(scope: Scope, x: Flow, *, batch_shape: Any = None) -> Flow:
    return x


@kind("Sequential", casts=False)
def sequential(scope: Scope, x: Flow) -> list[Flow]:
    made = [x]
    for layer in scope.layer.inner:
        made = scope.tracing.apply(layer, *made)
    return made


@kind("Functional", casts=False)
def functional(scope: Scope, x: Any, *, input_layers: Any, output_layers: Any) -> list[Flow]:
    layers = {layer.name: layer for layer in scope.layer.inner}
    calls = {(layer.name, at): _arguments(node) for layer in layers.values() for at, node in enumerate(layer.calls)}
    inputs, outputs = ([source for _, source in leaves(sources(each))] for each in (input_layers, output_layers))
    used = {key: [each for _, each in leaves(call) if isinstance(each, Source)] for key, call in calls.items()}

    # A nested model counts the call that built it: always in Keras 2, and among the outputs in Keras 3.
    first = dict.fromkeys(layers, 0)
    if scope.is_keras_2:
        everything = [*outputs, *(source for each in used.values() for source in each)]
        for name in [name for name, layer in layers.items() if layer.kind in NETWORKS]:
            first[name] = min((source.call for source in everything if source.layer == name), default=0)
    else:
        outputs = [s._replace(call=max(s.call - 1, 0)) if layers[s.layer].kind == "Functional" else s for s in outputs]

    def call_of(source: Source) -> tuple[str, int]:
        return source.layer, source.call - first[source.layer]

    def flow_of(given: Any) -> Any:
        return made[call_of(given)][given.output] if isinstance(given, Source) else given

    made = {call_of(source): [flow] for source, (_, flow) in zip(inputs, leaves(x), strict=True)}
    try:
        order = list(graphlib.TopologicalSorter({key: map(call_of, each) for key, each in used.items()}).static_order())
    except graphlib.CycleError as error:
        raise ArgumentError(f"its layers form a cycle through {error.args[1][0][0]!r}") from None
    for key in order:
        if key not in made:
            arguments, keywords = _mapped(flow_of, calls[key])
            made[key] = scope.tracing.apply(layers[key[0]], *arguments, **keywords)
    return list(map(flow_of, outputs))


def _arguments(node: Any) -> list[Any]:
    """The positional and keyword arguments of one call, with a Source for each tensor."""
    if isinstance(node, dict):
        return [node["args"], node["kwargs"]]
    entries = [node] if isinstance(node[0], str) else node  # Keras 2: [layer, call, output, keywords] for each input
    inputs = [Source(*entry[:3]) for entry in entries]
    keywords = entries[0][3] if len(entries[0]) > 3 else {}
    return [[inputs[0] if len(inputs) == 1 else inputs], sources(keywords)]


def sources(tree: Any) -> Any:
    """The tree with a Source for each `[layer, call, output]`."""
    if isinstance(tree, list):
        return Source(*tree) if len(tree) == 3 and isinstance(tree[0], str) else [sources(each) for each in tree]
    return {key: sources(each) for key, each in tree.items()} if isinstance(tree, dict) else tree


def leaves(tree: Any, key: str | None = None) -> Iterator[tuple[str | None, Any]]:
    """What nested lists and dicts hold, in Keras's order, each with the nearest key above it."""
    if isinstance(tree, dict | list):
        for name, each in sorted(tree.items()) if isinstance(tree, dict) else ((key, each) for each in tree):
            yield from leaves(each, name)
    else:
        yield key, tree


def _mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: _mapped(function, each) for key, each in tree.items()}
    return [_mapped(function, each) for each in tree] if isinstance(tree, list) else function(tree)


def ends(model: Layer, option: str) -> list[tuple[str, Layer]]:
    """The layer behind each of a model's "input_layers" or "output_layers", with the name that Keras gives it."""
    if model.kind == "Sequential":
        layer = model.inner[0 if option == "input_layers" else -1]
        return [(layer.name, layer)]
    layers = {layer.name: layer for layer in model.inner}
    return [(key or source.layer, layers[source.layer]) for key, source in leaves(sources(model.options[option]))]
