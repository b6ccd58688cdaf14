"""ONNX's LSTM, GRU and RNN as lstmLayer, gruLayer and rnnLayer.

The weights are rearranged by nodes, not here, since a graph may compute them or take them as inputs. Where they are
constants, those nodes fold away.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from nd.errors import ArgumentError, UnsupportedError, blaming
from nd.graph.structure import Builder, Value

from ..weights.layouts import gate_order
from .source import Source


class _Cell(NamedTuple):
    name: str
    activations: dict[str, str]
    """The default for each role, in the order in which ONNX lists them."""
    states: int = 1


_LSTM = _Cell("lstm", dict(gate="sigmoid", candidate="tanh", output="tanh"), states=2)
_GRU = _Cell("gru", dict(gate="sigmoid", candidate="tanh"))
_RNN = _Cell("rnn", dict(candidate="tanh"))

# Our name for each activation, and the parameters that it takes, with the defaults of ONNX's op of that name.
ACTIVATIONS: dict[str, tuple[str, dict[str, float | None]]] = {
    **{name: (name.lower(), {}) for name in ("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus")},
    "Affine": ("affine", dict(alpha=1.0, beta=0.0)),
    "LeakyRelu": ("leaky_relu", dict(alpha=0.01)),
    "ThresholdedRelu": ("thresholded_relu", dict(alpha=1.0)),
    "ScaledTanh": ("scaled_tanh", dict(alpha=None, beta=None)),
    "HardSigmoid": ("hard_sigmoid", dict(alpha=0.2, beta=0.5)),
    "Elu": ("elu", dict(alpha=1.0)),
}
_ACTIVATIONS = {name.lower(): entry for name, entry in ACTIVATIONS.items()}
_DIRECTIONS = {"forward": ("forward",), "reverse": ("reverse",), "bidirectional": ("forward", "reverse")}


def _translate(
    cell: _Cell, source: Source, build: Builder, kind: str = "", more: Sequence[Value] = (), **attributes: Any
) -> None:
    """A variant of the cell's layer, `kind`, takes these attributes and `more` inputs, which have columns for gates."""
    with blaming(source.kind):
        orders = _choice(source, "direction", _DIRECTIONS)
        batch_first = _choice(source, "layout", {0: False, 1: True})
        shared = dict(_options(cell, source), layout="nts" if batch_first else "tns", **attributes)
        activations = list(_activations(cell, source, len(orders)))
        if not all(source.inputs[:3]):
            raise ArgumentError("X, W or R is missing")

    def swapped(state: Value | None) -> Value | None:
        return build.apply("Transpose", state, perm=(1, 0, 2)) if state and batch_first else state

    x, lengths = source.inputs[0], source.input(4)
    weights = _weights(cell, source, build)
    states = [swapped(source.input(5 + at)) for at in range(cell.states)]
    peepholes = source.input(7) and _in_our_order("peepholes", source.input(7), source, build)

    def layer(own: list[Any], direction: str, functions: dict[str, Any]) -> list[Value]:
        Wx, Wr, b, br, Wp, *initial = own[len(more) :]
        inputs = [x, Wx, Wr, b, lengths, *initial, Wp if cell is _LSTM else br, *own[: len(more)]]
        made = [Value(f"{build.name}/{name}") for name in ("h", "hL", "cL")[: 1 + cell.states]]
        build.add(kind or f"{cell.name}Layer", inputs, made, direction=direction, **shared, **functions)
        return made

    stacked = [*(_in_our_order(cell.name, each, source, build) for each in more), *weights, peepholes, *states]
    if len(orders) == 2 and activations[0] == activations[1]:
        h, *last = layer(stacked, "concat", activations[0])
    else:  # a layer for each direction
        parts = [_split(build, each, [1] * len(orders), axis=0) if each else [None] * len(orders) for each in stacked]
        sides = [[each and build.apply("Squeeze", each, [0]) for each in side] for side in zip(*parts, strict=True)]
        hs, *lasts = zip(*map(layer, sides, orders, activations), strict=True)
        h = _join(build, hs, axis=2)
        last = [_join(build, [build.apply("Unsqueeze", each, [0]) for each in both], axis=0) for both in lasts]

    # Y is a view of h. Exporters go on to transpose it back, and then no element has moved.
    shape = build.apply("Concat", [0, 0, len(orders)], build.apply("Shape", source.inputs[2], start=2), axis=0)
    Y = build.apply("Reshape", h, shape)
    Y = Y if batch_first else build.apply("Transpose", Y, perm=(0, 2, 1, 3))
    for made, output in zip([Y, *map(swapped, last)], source.outputs, strict=False):
        build.add("Identity", [made], [output])


RECURRENT = {cell.name.upper(): functools.partial(_translate, cell) for cell in (_LSTM, _GRU, _RNN)}


def _choice(source: Source, name: str, choices: dict[Any, Any]) -> Any:
    """What an attribute's value stands for. The first choice is the default."""
    value = source.attributes.get(name, next(iter(choices)))
    if value not in choices:
        raise ArgumentError(f"{name} is {value!r}, expected one of {', '.join(map(repr, choices))}")
    return choices[value]


def _options(cell: _Cell, source: Source) -> dict[str, Any]:
    given = source.attributes
    for name in ("clip", "hidden_size"):
        if not given.get(name, 1) > 0:
            raise ArgumentError(f"{name} is {given[name]}, expected more than 0")
    options = dict(gate_clip=given.get("clip", 0.0))
    if cell is _LSTM:
        options["coupled_gates"] = bool(given.get("input_forget"))
    if cell is _GRU:
        options["reset_after"] = bool(given.get("linear_before_reset"))
    return options


def _activations(cell: _Cell, source: Source, directions: int) -> Iterator[dict[str, Any]]:
    """The attributes for each direction. The lists of α and β have an entry only for a function that takes one."""
    defaults = list(cell.activations.values()) * directions
    names = source.attributes.get("activations") or defaults
    if len(names) != len(defaults) and (cell, len(names)) != (_RNN, 2):  # RNN's own default has two in any direction
        raise ArgumentError(f"there are {len(names)} activations, expected {len(defaults)}")
    listed = {parameter: iter(source.attributes.get(f"activation_{parameter}", ())) for parameter in ("alpha", "beta")}
    remaining = iter(names)
    for _ in range(directions):
        attributes: dict[str, Any] = {}
        for role, name in zip(cell.activations, remaining, strict=False):
            if name not in _ACTIVATIONS:
                raise UnsupportedError(f"the activation {name} is not supported")
            attributes[f"{role}_activation"], parameters = _ACTIVATIONS[name]
            attributes |= {f"{role}_{key}": next(listed[key], default) for key, default in parameters.items()}
        yield attributes


def _weights(cell: _Cell, source: Source, build: Builder) -> list[Value | None]:
    """Wx, Wr, b and br, each with a leading axis of directions."""
    W, R, B = map(source.input, (1, 2, 3))
    Wx, Wr = (build.apply("Transpose", _in_our_order(cell.name, w, source, build), perm=(0, 2, 1)) for w in (W, R))
    if B is None:
        return [Wx, Wr, None, None]
    b, br = (_in_our_order(cell.name, half, source, build) for half in _split(build, B, [None] * 2, axis=1))
    return [Wx, Wr, build.apply("Add", b, br), None] if cell is _LSTM else [Wx, Wr, b, br]


def _in_our_order(kind: str, blocks: Value, source: Source, build: Builder) -> Value:
    order = gate_order(kind, "onnx")
    gates = _split(build, blocks, [source.attributes.get("hidden_size")] * len(order), axis=1)
    return _join(build, [gates[at] for at in order], axis=1)


def _split(build: Builder, whole: Value, sizes: list[Any], axis: int) -> list[Value]:
    """Equal parts, if the sizes are None."""
    parts = [Value(f"{whole.name}[{at}]") for at in range(len(sizes))]
    if sizes[0] is None:
        build.add("Split", [whole], parts, axis=axis, num_outputs=len(sizes))
    else:
        build.add("Split", [whole, sizes], parts, axis=axis)
    return parts


def _join(build: Builder, parts: Any, axis: int) -> Value:
    return build.apply("Concat", *parts, axis=axis)
