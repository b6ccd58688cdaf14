"""The table of layers, vertices and preprocessors, and what each is handed while the network is traced."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, TypeVar

import attrs
import numpy as np

from nd.constants import Array
from nd.errors import ArgumentError, ShapeError, UnsupportedError, blaming
from nd.graph.traced import Recording
from nd.shapes import provably_differ, show_shape

from .configuration import Config

# The orders of batch, features and time.
FLAT, NCW, NWC, IDS = "BF", "BFT", "BTF", "BT"
ROWS = "rows"
"""What is [T B, F] to Deeplearning4j, a sequence with a row for each step, but is kept as [B, T, F] here.

The layers between two preprocessors then leave time an axis of its own, which a stream can follow.
"""

_AXES = dict(B="batch", F="features", T="time")


class Form(NamedTuple):
    """What a layer asks of its input. A file does not state the shapes of the network's inputs."""

    axes: str
    features: int | None = None
    steps: int | None = None


class Flow(NamedTuple):
    """A traced value on its way between layers."""

    value: Any
    axes: str
    mask: Any = None
    """Booleans [B, T], true at the steps that count."""

    def plain(self) -> Flow:
        """With the shape that it has in Deeplearning4j."""
        if self.axes != ROWS:
            return self
        return Flow(self.value.transpose(1, 0, 2).reshape(-1, self.value.shape[2]), FLAT)

    def read_as(self, axes: str, features: int | None = None) -> Any:
        """The value with its features last, if a layer takes it to have these axes."""
        is_kept = self.axes == ROWS and axes == FLAT
        value = self.value if is_kept else self.plain().value
        if is_kept or value.ndim == len(axes):
            last = value.transpose(0, 2, 1) if axes == NCW else value
            if features is None or not provably_differ(last.shape[-1], features):
                return last
        expected = ", ".join(str(features) if axis == "F" and features else _AXES[axis] for axis in axes)
        raise ShapeError(f"its input has shape {show_shape(self.plain().value.shape)}, expected ({expected})")

    def then(self, value: Any, axes: str) -> Flow:
        """The inverse of `read_as`, for what a layer has made of that."""
        if axes == FLAT:
            return self._replace(value=value)
        return Flow(value.transpose(0, 2, 1) if axes == NCW else value, axes, self.mask)


def layout_of(config: Config, key: str = "rnnDataFormat") -> str:
    """A wrapper has that of the layer within."""
    if config.inner:
        return layout_of(config.inner[0], key)
    return NCW if config.choice(key, ("NCW", "NWC"), "NCW") == "NCW" else NWC


@attrs.define
class Scope:
    """One pass through a network. Layers take their parameters from the flat vector in turn."""

    recording: Recording
    parameters: Array
    inputs: dict[str, Flow]
    conv1d_weights: str | None
    used: int = 0

    def take(self, *shape: int, order: Literal["C", "F"] = "F") -> Array:
        start, self.used = self.used, self.used + math.prod(shape)
        if self.used > (count := len(self.parameters)):
            raise ArgumentError(f"coefficients.bin has {count:,} parameters, and this layer's go on to {self.used:,}")
        return np.ascontiguousarray(self.parameters[start : self.used].reshape(shape, order=order))

    def input(self, config: Config, key: str) -> Flow:
        """The network's input that a field names."""
        return self.inputs[config.choice(key, self.inputs)]

    def apply(self, config: Config, *inputs: Flow) -> Flow:
        kind = KINDS[config.kind]
        with blaming(kind.name):
            if len(inputs) != 1 and not kind.joins:
                raise ArgumentError(f"it has {len(inputs)} inputs, expected 1")
            return kind.trace(self, config, *inputs)


Takes = Callable[[Config, Form | None], Form | None]
"""What a layer asks of its input, given what is asked of its output. None is no demand."""
_Trace = TypeVar("_Trace", bound=Callable[..., Flow])


class Kind(NamedTuple):
    name: str
    trace: Callable[..., Flow]
    takes: Takes
    joins: bool
    """Whether it may have several inputs."""
    wraps: int
    """The number of layers that it holds."""


KINDS: dict[str, Kind] = {}
"""By the name of the class in lower case."""


def _as_asked(config: Config, asked: Form | None) -> Form | None:
    return asked


def kind(*names: str, takes: Takes = _as_asked, joins: bool = False, wraps: int = 0) -> Callable[[_Trace], _Trace]:
    def register(trace: _Trace) -> _Trace:
        KINDS.update({name.lower(): Kind(name, trace, takes, joins, wraps) for name in names})
        return trace

    return register


def form_taken(config: Config, asked: Form | None) -> Form | None:
    """What a layer asks of its input. This also checks it and the layers within, before any is traced."""
    kind = KINDS[config.kind]
    with blaming(kind.name):
        if len(config.inner) != kind.wraps:
            raise ArgumentError(f"it holds {len(config.inner)} layers, expected {kind.wraps}")
        if config.flag("hasLayerNorm"):
            raise UnsupportedError("hasLayerNorm is true, expected false")
        forms = [form_taken(inner, asked) for inner in config.inner]
        return forms[0] if forms else kind.takes(config, asked)


def check_supported(configs: Iterable[Config]) -> None:
    """Name all that is missing at once."""
    missing = collections.Counter(each.name for config in configs for each in config.walk() if each.kind not in KINDS)
    if missing:
        listed = ", ".join(f"{name} ({count})" for name, count in missing.items())
        raise UnsupportedError(f"these layers, vertices or preprocessors are not supported: {listed}")
