"""Sequential and Functional models: which layer is called on what."""

import graphlib
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from nd.errors import ArgumentError

from .description import NETWORKS, Layer, Source, leaves, mapped
from .kinds import Flow, Scope, kind

_Call: TypeAlias = tuple[str, int]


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
    calls = {
        (layer.name, at): _arguments(layer, node) for layer in layers.values() for at, node in enumerate(layer.calls)
    }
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

    def call_of(source: Source) -> _Call:
        return source.layer, source.call - first[source.layer]

    def flow_of(given: Any) -> Any:
        return made[call_of(given)][given.output] if isinstance(given, Source) else given

    made = {call_of(source): [flow] for source, (_, flow) in zip(inputs, leaves(x), strict=True)}
    parents = {key: [*map(call_of, each)] for key, each in used.items()}
    for key in _in_order(parents, [*map(call_of, outputs)]):
        if key not in made:
            arguments, keywords = mapped(flow_of, calls[key])
            made[key] = scope.tracing.apply(layers[key[0]], *arguments, **keywords)
    return list(map(flow_of, outputs))


def _in_order(parents: Mapping[_Call, list[_Call]], outputs: Sequence[_Call]) -> list[_Call]:
    """The calls that the outputs need, in Keras's order, since a layer may take the mask off a tensor that others read.

    The calls farthest from an output go first, and ties go as they are met on the way back from the outputs.
    """
    try:
        graphlib.TopologicalSorter(parents).prepare()
    except graphlib.CycleError as error:
        raise ArgumentError(f"its layers form a cycle through {error.args[1][0][0]!r}") from None
    finished: dict[_Call, None] = {}
    pending = [(call, False) for call in reversed(outputs)]
    while pending:
        call, is_ready = pending.pop()
        if is_ready:
            finished[call] = None
        elif call not in finished:
            pending += [(call, True), *((parent, False) for parent in reversed(parents.get(call, [])))]
    depths: dict[_Call, int] = {}
    layer_depths: dict[str, int] = {}
    for call in reversed(finished):
        depth = depths[call] = layer_depths[call[0]] = max(depths.get(call, 0), layer_depths.get(call[0], 0))
        depths |= {parent: max(depth + 1, depths.get(parent, 0)) for parent in parents.get(call, [])}
    return sorted(depths, key=lambda call: -depths[call])


def _arguments(layer: Layer, node: Any) -> list[Any]:
    """The positional and keyword arguments of one call, with a Source for each tensor."""
    if isinstance(node, dict) and "args" in node:
        return [node["args"], node["kwargs"]]
    keywords: dict[str, Any] = {}

    def first(tree: Any) -> Any:
        """Keras 2 writes each leaf of the first argument as [layer, call, output, keywords]."""
        if isinstance(tree, dict):
            return {key: first(each) for key, each in tree.items()}
        if not isinstance(tree[0], str):
            return [first(each) for each in tree]
        keywords.update(*tree[3:])
        return tree[2] if tree[0] == "_CONSTANT_VALUE" else Source(*tree[:3])

    x = first(node)
    return [x if isinstance(x, list) and len(x) == 1 and not layer.is_operation else [x], sources(keywords)]


def sources(tree: Any) -> Any:
    """The tree with a Source for each `[layer, call, output]`."""
    if isinstance(tree, list):
        return Source(*tree) if len(tree) == 3 and isinstance(tree[0], str) else [sources(each) for each in tree]
    return {key: sources(each) for key, each in tree.items()} if isinstance(tree, dict) else tree


def ends(model: Layer, option: str) -> list[tuple[str, Layer]]:
    """The layer behind each of a model's "input_layers" or "output_layers", with the name that Keras gives it."""
    if model.kind == "Sequential":
        layer = model.inner[0 if option == "input_layers" else -1]
        return [(layer.name, layer)]
    layers = {layer.name: layer for layer in model.inner}
    return [(key or source.layer, layers[source.layer]) for key, source in leaves(sources(model.options[option]))]
