"""From a file to a Model: its inputs, its outputs and the state of its stateful layers."""

import itertools
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from nd.errors import ArgumentError, UnsupportedError
from nd.graph import Model, trace
from nd.interop.files import parsing
from nd.shapes import Spec

from . import attention, layers, merging, normalization, operations, reshaping, spatial  # noqa: F401  (the kinds)
from .description import Layer
from .formats import read_file
from .kinds import Flow, Tracing, Version, dtype_of
from .recurrent import RECURRENT, cells_of, state_names
from .wiring import ends


def read(path: Path) -> Model:
    with parsing("the file"):
        return _traced(*read_file(path))


def _traced(model: Layer, version: Version) -> Model:
    specs = _input_specs(model)
    inputs = list(specs)
    stateful: dict[Layer, list[str]] = {}
    for layer in model.walk():
        if layer.kind in RECURRENT and layer.options.get("stateful"):
            cells, stateful[layer] = cells_of(layer), []
            for at, cell in enumerate(cells):
                stem = layer.name if len(cells) == 1 else f"{layer.name}_{at}"
                names = [_unused(f"{stem}_{part}", specs) for part in state_names(cell)]
                specs |= dict.fromkeys(names, Spec(dtype_of(layer), ("B", cell.options["units"])))
                stateful[layer] += names

    def run(**given: Any) -> dict[str, Any]:
        tracing = Tracing(version, {layer: [given[name] for name in names] for layer, names in stateful.items()})
        flows = [Flow(given[name]) for name in inputs]
        made = tracing.apply(model, flows[0] if len(flows) == 1 else flows)
        states = {
            f"{name}_next": state
            for layer, names in stateful.items()
            for name, state in zip(names, tracing.carried[layer], strict=True)
        }
        outputs: dict[str, Any] = {}
        for flow, (name, _) in zip(made, itertools.cycle(ends(model, "output_layers"))):
            outputs[_unused(name, outputs | states)] = flow.value
        return outputs | states

    return trace(run, **specs)


def _input_specs(model: Layer) -> dict[str, Spec]:
    """The first axis is always free. Every other open axis has a name of its own."""
    free = (f"T{at or ''}" for at in itertools.count())
    time_major = any(layer.options.get("time_major") for layer in model.walk())
    specs: dict[str, Spec] = {}
    for name, layer in ends(model, "input_layers"):
        name = name if layer.kind == "InputLayer" else f"{name}_input"
        shape = _declared_shape(layer) or model.built_shape
        if not shape:
            raise ArgumentError("the model was saved before it was built, so the shape of its input is unknown")
        dtype = layer.options.get("dtype") if layer.kind == "InputLayer" else None
        if dtype == "string":
            raise UnsupportedError(f"the input {name!r} is text, expected numbers")
        sizes = [next(free) if time_major else "B", *(next(free) if size is None else int(size) for size in shape[1:])]
        specs[_unused(name, specs)] = Spec(dtype or "float32", sizes)
    return specs


def _declared_shape(layer: Layer) -> Any:
    return layer.options.get("batch_shape") or layer.options.get("batch_input_shape")


def _unused(name: str, taken: Collection[str]) -> str:
    numbered: Iterator[str] = (f"{name}_{at}" for at in itertools.count(1))
    return next(each for each in itertools.chain([name], numbered) if each not in taken)
