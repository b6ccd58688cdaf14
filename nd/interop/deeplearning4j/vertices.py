"""The vertices and preprocessors. None has parameters."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from nd._core import own_ops as ops
from nd.errors import ArgumentError, ShapeError, UnsupportedError
from nd.shapes import provably_differ, show_shape

from .configuration import Config
from .kinds import FLAT, NCW, ROWS, Flow, Form, Scope, kind, layout_of
from .layers import takes_any_sequence
from .recurrent import last_step

_COMBINATIONS = dict(Add=np.add, Subtract=np.subtract, Product=np.multiply, Average=np.add, Max=np.maximum)


def _takes_flat(config: Config, asked: Form | None) -> Form:
    return Form(FLAT, asked and asked.features)


def _alike(inputs: Sequence[Flow]) -> Sequence[Flow]:
    """The inputs of a vertex, held in one way, so that the first can speak for all."""
    if any(x.axes != ROWS for x in inputs):
        inputs = [x.plain() for x in inputs]
    if any(x.mask is not inputs[0].mask for x in inputs):
        raise UnsupportedError(
            "its inputs have different masks, and how it joins them is not known; load without masks"
        )
    return inputs


@kind("MergeVertex", takes=lambda _, asked: asked and Form(asked.axes), joins=True)
def merge(scope: Scope, vertex: Config, *inputs: Flow) -> Flow:
    axis = vertex.size("mergeAxis", 1, least=-3)
    flows = _alike(inputs if axis in (1, -1) else [x.plain() for x in inputs])
    return flows[0]._replace(value=np.concatenate([x.value for x in flows], 2 if flows[0].axes == ROWS else axis))


@kind("ElementWiseVertex", joins=True)
def elementwise(scope: Scope, vertex: Config, *inputs: Flow) -> Flow:
    name, flows = vertex.choice("op", _COMBINATIONS), _alike(inputs)
    if name == "Subtract" and len(flows) != 2:
        raise ArgumentError(f"it has {len(flows)} inputs, expected 2 to subtract")
    first, *others = (x.value.shape for x in flows)
    for shape in others:
        if len(shape) != len(first) or any(map(provably_differ, shape, first)):
            raise ShapeError(f"its inputs have shapes {show_shape(first)} and {show_shape(shape)}, expected one shape")
    value: Any = functools.reduce(_COMBINATIONS[name], [x.value for x in flows])
    return flows[0]._replace(value=value / len(flows) if name == "Average" else value)


@kind("LastTimeStepVertex", takes=lambda _, asked: Form(NCW, asked and asked.features))
def last_time_step(scope: Scope, vertex: Config, x: Flow) -> Flow:
    has_mask = x.mask is not None and vertex.get("maskArrayInputName") is not None
    return last_step(x.read_as(NCW), scope.input(vertex, "maskArrayInputName").mask if has_mask else None)


@kind("DuplicateToTimeSeriesVertex", takes=_takes_flat)
def duplicate(scope: Scope, vertex: Config, x: Flow) -> Flow:
    sequence = scope.input(vertex, "inputName")
    if "T" not in sequence.axes:
        raise ShapeError(f"inputName names an input of shape {show_shape(sequence.value.shape)}, expected a sequence")
    value = np.expand_dims(x.plain().read_as(FLAT), 2)
    return Flow(ops.Expand(value, [1, 1, sequence.value.shape[-1]])[0], NCW, sequence.mask)


@kind("RnnToFeedForwardPreProcessor", takes=takes_any_sequence)
def rnn_to_feed_forward(scope: Scope, preprocessor: Config, x: Flow) -> Flow:
    return Flow(x.read_as(layout_of(preprocessor)), ROWS, x.mask)


@kind("FeedForwardToRnnPreProcessor", takes=_takes_flat)
def feed_forward_to_rnn(scope: Scope, preprocessor: Config, x: Flow) -> Flow:
    value = x.read_as(FLAT)
    if x.axes != ROWS:
        batch = next(iter(scope.inputs.values())).value.shape[0]
        is_one_step = value.shape[0] == batch
        value = np.expand_dims(value, 1) if is_one_step else value.reshape(-1, batch, value.shape[1]).transpose(1, 0, 2)
    return x.then(value, layout_of(preprocessor))
