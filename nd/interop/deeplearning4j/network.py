"""From a zip to a Model."""

import json
import warnings
import zipfile
from pathlib import Path
from typing import Any, cast

import numpy as np

from nd._core.traced import current_trace
from nd.constants import Array
from nd.errors import ArgumentError, blaming
from nd.graph import Model, trace
from nd.graph.traced import Recording
from nd.interop.files import MOST_JSON_BYTES, parsing
from nd.shapes import Spec

from . import layers, recurrent, vertices  # noqa: F401  (the kinds)
from .archive import CONFIGURATION, Archive
from .binary import Reader
from .configuration import Network, describe
from .convolution import WEIGHT_ORDERS
from .inputs import input_forms, input_specs
from .kinds import Flow, Scope, check_supported
from .normalizer import Normalizer, read_normalizer

_COEFFICIENTS, _NORMALIZER = "coefficients.bin", "normalizer.bin"


def read(path: Path, *, masks: bool = False, normalize: bool | None = None, conv1d_weights: str | None = None) -> Model:
    for name, flag in dict(masks=masks, normalize=False if normalize is None else normalize).items():
        if not isinstance(flag, bool | np.bool_):
            raise ArgumentError(f"{name} is {flag!r}, expected True or False")
    if conv1d_weights not in (None, *WEIGHT_ORDERS):
        raise ArgumentError(f"conv1d_weights is {conv1d_weights!r}, expected one of {', '.join(WEIGHT_ORDERS)}")
    with parsing("the file"), zipfile.ZipFile(path) as file:
        archive = Archive(file)
        text = archive.read(CONFIGURATION, MOST_JSON_BYTES)
        with parsing(CONFIGURATION), blaming(CONFIGURATION):
            network = describe(document := json.loads(text))
        check_supported(step for vertex in network.vertices.values() for step in vertex.steps)
        parameters = _parameters(archive, np.float64 if document.get("dataType") == "DOUBLE" else np.float32)
        normalizer = _normalizer(archive, network) if normalize else Normalizer()
        model = _traced(network, parameters, normalizer, masks, conv1d_weights)
    if normalize is None and _NORMALIZER in archive:
        advice = "pass normalize=True to apply it, or normalize=False if the inputs are scaled already"
        warnings.warn(f"{path.name} holds a normalizer, which the model leaves out; {advice}", stacklevel=6)
    return model


def _parameters(archive: Archive, declared: type[np.floating[Any]]) -> Array:
    if "noParams.marker" in archive:
        return np.empty(0, declared)
    contents = archive.read(_COEFFICIENTS)
    with blaming(_COEFFICIENTS):
        return Reader(contents).vector()


def _normalizer(archive: Archive, network: Network) -> Normalizer:
    if _NORMALIZER not in archive:
        note = "; its preprocessor.bin is a Java object, which is never read" if "preprocessor.bin" in archive else ""
        raise ArgumentError(f"normalize is True, but the zip has no {_NORMALIZER}{note}")
    contents = archive.read(_NORMALIZER, MOST_JSON_BYTES)
    with blaming(_NORMALIZER):
        return read_normalizer(contents, len(network.inputs), len(network.outputs))


def _traced(network: Network, parameters: Array, normalizer: Normalizer, masks: bool, conv1d: str | None) -> Model:
    forms = input_forms(network)
    specs = input_specs(forms, parameters.dtype)
    mask_names = {name: f"{name}_mask" for name, form in forms.items() if masks and "T" in form.axes}
    if masks and not mask_names:
        raise ArgumentError("masks is True, but no input is a sequence")
    for name, mask in mask_names.items():
        if mask in specs:
            raise ArgumentError(f"masks is True, but the mask of {name!r} would have the name of the input {mask!r}")
        specs[mask] = Spec(parameters.dtype, ("B", specs[name].shape[forms[name].axes.index("T")]))

    def run(**given: Any) -> dict[str, Any]:
        for name, scaling in zip(network.inputs, normalizer.inputs, strict=False):
            with blaming(f"{_NORMALIZER}: the input {name!r}"):
                given[name] = scaling.apply(given[name])
        live = {name: given[mask] != 0 for name, mask in mask_names.items()}
        flows = {name: Flow(given[name], form.axes, live.get(name)) for name, form in forms.items()}
        scope = Scope(cast(Recording, current_trace.get()), parameters, dict(flows), conv1d)
        for name, vertex in network.vertices.items():
            made = [flows[source] for source in vertex.inputs]
            with blaming(vertex.label), scope.recording.naming(name):
                for step in vertex.steps:
                    made = [scope.apply(step, *made)]
            (flows[name],) = made
        if scope.used != len(parameters):
            raise ArgumentError(f"{_COEFFICIENTS} has {len(parameters):,} parameters, expected {scope.used:,}")
        outputs = {name: flows[vertex].plain().value for name, vertex in network.outputs.items()}
        for name, scaling in zip(network.outputs, normalizer.outputs, strict=False):
            with blaming(f"{_NORMALIZER}: the output {name!r}"):
                outputs[name] = scaling.revert(outputs[name])
        return outputs

    return trace(run, **specs)
