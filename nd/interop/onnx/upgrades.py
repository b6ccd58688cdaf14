"""Nodes of opsets 7 to 10 in the form of opset 11, where theirs differs."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from nd.errors import UnsupportedError, blaming
from nd.graph.structure import Builder, Value

from .source import Source

RENAMED = {"Scatter": "ScatterElements"}


def upgrade(source: Source, build: Builder) -> None:
    source.kind = RENAMED.get(source.kind, source.kind)
    until, change = _CHANGES.get(source.kind, (0, None))
    if change and source.opset < until:
        with blaming(source.kind):
            change(source, build)


def _integers(*names: str) -> Callable[[Source, Builder], None]:
    """For attributes that became inputs, in this order."""

    def change(source: Source, _: Builder) -> None:
        given = [source.attributes.pop(name, None) for name in names]
        source.inputs += [None if each is None else np.array(each, np.int64, ndmin=1) for each in given]

    return change


def _number(source: Source, build: Builder, name: str) -> Value | None:
    """A float attribute in the dtype of the first input."""
    if name not in source.attributes:
        return None
    return build.apply("CastLike", np.float32(source.attributes.pop(name)), source.inputs[0])


def _clip(source: Source, build: Builder) -> None:
    source.inputs += [_number(source, build, "min"), _number(source, build, "max")]


def _pad(source: Source, build: Builder) -> None:
    _integers("pads")(source, build)
    source.inputs.append(_number(source, build, "value"))


def _batch_normalization(source: Source, _: Builder) -> None:
    if not source.attributes.pop("spatial", 1):
        raise UnsupportedError("spatial=0 is not supported")


def _dropout(source: Source, build: Builder) -> None:
    """The mask had the dtype of the data. It is all ones."""
    if any(source.outputs[1:]):
        one = build.apply("CastLike", np.float32(1), source.inputs[0])
        build.add("Expand", [one, build.apply("Shape", source.inputs[0])], source.outputs[1:])
        source.outputs = source.outputs[:1]


_CHANGES: dict[str, tuple[int, Callable[[Source, Builder], None]]] = {
    "BatchNormalization": (9, _batch_normalization),
    "Clip": (11, _clip),
    "Dropout": (10, _dropout),
    "Pad": (11, _pad),
    "Slice": (10, _integers("starts", "ends", "axes")),
    "TopK": (10, _integers("k")),
}
"""For each op, the first opset that needs no change, and the change."""
