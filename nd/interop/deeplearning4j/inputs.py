"""The shapes of a network's inputs, which follow from the layers that read them."""

import itertools
from typing import Any

import numpy as np

from nd.errors import blaming
from nd.shapes import Spec

from .configuration import Network
from .kinds import FLAT, NCW, Form, form_taken


def input_forms(network: Network) -> dict[str, Form]:
    """Demands pass back from the outputs, through any layer that keeps the shape."""
    demands: dict[str, list[Form]] = {name: [] for name in (*network.inputs, *network.vertices)}
    timing = []
    for name, vertex in reversed(network.vertices.items()):
        form = _firmest(demands[name])
        with blaming(vertex.label):
            for step in reversed(vertex.steps):
                form = form_taken(step, form)
                timing.append(step.get("inputName"))
        for source in vertex.inputs:
            demands[source] += [form] if form else []
    # An input that no layer reads may be there to give a DuplicateToTimeSeriesVertex its length.
    return {name: _firmest(demands[name]) or Form(NCW if name in timing else FLAT) for name in network.inputs}


def input_specs(forms: dict[str, Form], dtype: np.dtype[Any]) -> dict[str, Spec]:
    """All have one batch size. Every other free axis has a name of its own."""
    counters = {axis: itertools.count() for axis in "FT"}

    def size(form: Form, axis: str) -> int | str:
        if axis == "B":
            return axis
        return (form.features if axis == "F" else form.steps) or f"{axis}{next(counters[axis]) or ''}"

    return {name: Spec(dtype, [size(form, axis) for axis in form.axes]) for name, form in forms.items()}


def _firmest(forms: list[Form]) -> Form | None:
    return max(
        forms, key=lambda form: (len(form.axes), form.features is not None, form.steps is not None), default=None
    )
