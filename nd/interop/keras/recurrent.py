"""LSTM, GRU, SimpleRNN, RNN over their cells, and Bidirectional."""

from collections.abc import Sequence
from typing import Any

from nd._core import own_ops as ops
from nd._core.own_ops import execute
from nd.errors import ArgumentError, ShapeError, UnsupportedError
from nd.interop.weights.conversion import Weights, read_sides, write_sides
from nd.interop.weights.layouts import GATE_ORDERS
from nd.shapes import show_shape

from .activations import cell_attributes
from .description import Layer, leaves
from .kinds import Flow, Options, Scope, kind
from .masks import LiveSteps
from .tensors import flipped, moved

_LAYERS = {"LSTM": "lstm", "GRU": "gru", "SimpleRNN": "rnn"}
_CELLS = _LAYERS | {f"{name}Cell": cell for name, cell in _LAYERS.items()}
RECURRENT = (*_LAYERS, "RNN")

_MERGES = {
    "concat": lambda a, b: ops.Concat(a, b, axis=-1)[0],
    "sum": lambda a, b: a + b,
    "mul": lambda a, b: a * b,
    "ave": lambda a, b: (a + b) / 2,
}


def cells_of(layer: Layer) -> list[Layer]:
    """What holds the options and weights of each cell of a recurrent layer, from the input up."""
    cells = [each for each in layer.walk() if each.kind not in ("RNN", "StackedRNNCells")]
    if not cells or any(cell.kind not in _CELLS for cell in cells):
        found = ", ".join(map(str, cells)) or "nothing"
        raise UnsupportedError(f"{layer} runs over {found}, expected LSTMCell, GRUCell or SimpleRNNCell")
    return cells


def state_names(cell: Layer) -> str:
    return "hc" if _CELLS[cell.kind] == "lstm" else "h"


def _weights(options: Options) -> dict[str, Any]:
    return dict(kernel=True, recurrent_kernel=True, bias=options.get("use_bias", True))


@kind("StackedRNNCells")
@kind(*(name for name in _CELLS if name not in _LAYERS), weights=_weights)
def lone_cell(
    scope: Scope,
    *inputs: Any,
    units: int | None = None,
    activation: Any = None,
    recurrent_activation: Any = None,
    use_bias: bool = True,
    reset_after: bool = False,
    **states: Any,
) -> Flow:
    """A cell is in the table for its options and weights. The RNN that holds it runs it."""
    raise UnsupportedError("it is called by itself, expected it within an RNN")


@kind("RNN")
@kind(*_LAYERS, weights=_weights)
def recurrent(
    scope: Scope,
    x: Flow | list[Any],
    initial_state: Flow | list[Any] | None = None,
    *,
    # The first five are read by `_cell`.
    units: int | None = None,
    activation: Any = None,
    recurrent_activation: Any = None,
    use_bias: bool = True,
    reset_after: bool = False,
    return_sequences: bool = False,
    return_state: bool = False,
    go_backwards: bool = False,
    stateful: bool = False,
    zero_output_for_mask: bool = False,
    time_major: bool = False,
) -> list[Flow]:
    x, initial, onward = _arguments(scope, x, initial_state)
    flow = _turned(x) if time_major else x
    if go_backwards:  # the outputs stay in the order in which they were made
        flow = Flow(*(None if each is None else flipped(each, 1) for each in flow))
    if stateful and not initial:
        initial = scope.tracing.carried[scope.layer]
    y, final = _sweep(scope, [scope.layer], flow, initial, return_sequences, zero_output_for_mask)
    if stateful:
        scope.tracing.carried[scope.layer] = final
    if return_sequences and time_major:
        y = _turned(Flow(y)).value
    return [Flow(y, onward if return_sequences else None), *(map(Flow, final) if return_state else ())]


@kind("Bidirectional")
def bidirectional(
    scope: Scope, x: Flow | list[Flow], initial_state: list[Flow] | None = None, *, merge_mode: str | None = "concat"
) -> list[Flow]:
    layers = scope.layer.inner
    if merge_mode is not None and merge_mode not in _MERGES:
        raise ArgumentError(f"merge_mode is {merge_mode!r}, expected None or one of {', '.join(_MERGES)}")
    if others := [layer for layer in layers if layer.kind not in RECURRENT]:
        raise UnsupportedError(f"it wraps {others[0]}, expected one of {', '.join(RECURRENT)}")
    x, initial, onward = _arguments(scope, x, initial_state)
    options = layers[0].options
    sequences = bool(options.get("return_sequences"))
    for layer in layers:
        layer.options["zero_output_for_mask"] = sequences  # as Keras sets it, whatever the file says
    mask = onward if sequences else None
    if merge_mode == "concat" and not initial and _is_one_op(scope, x):
        return [Flow(_sweep(scope, layers, x, [], sequences, sequences)[0], mask)]
    halves = initial[: len(initial) // 2], initial[len(initial) // 2 :]
    (forward, *forward_state), (backward, *backward_state) = (
        scope.tracing.apply(layer, x, [*map(Flow, half)], mask=Flow(x.mask))
        for layer, half in zip(layers, halves, strict=True)
    )
    pair = (
        forward.value,
        flipped(backward.value, 0 if options.get("time_major") else 1) if sequences else backward.value,
    )
    merged = pair if merge_mode is None else [_MERGES[merge_mode](*pair)]
    return [*(Flow(each, mask) for each in merged), *forward_state, *backward_state]


def _is_one_op(scope: Scope, x: Flow) -> bool:
    """Whether the directions differ only in their weights, so that a platform may run them side by side."""
    forward, backward = scope.layer.inner
    if any(forward.options.get(name) for name in ("go_backwards", "stateful", "return_state", "time_major")):
        return False
    sides = [Scope(scope.tracing, cell) for layer in (forward, backward) for cell in cells_of(layer)]
    if len(sides) != 2 or not backward.options.get("go_backwards") or x.value.ndim != 3:
        return False
    forms = []
    for side in sides:
        weights, attributes = _cell(side, x.value.shape[-1])
        forms.append(
            (side.layer.kind, attributes, side.dtype, {name: weight.shape for name, weight in weights.items()})
        )
    return forms[0] == forms[1] and sides[0].dtype == x.value.dtype


def _arguments(scope: Scope, x: Flow | list[Any], state: Flow | list[Any] | None) -> tuple[Flow, list[Any], Any]:
    """The sequence with the mask to apply, the initial state, and the mask for an output sequence."""
    if not isinstance(x, Flow):  # Keras 2 lists the initial state after the sequence
        x, *state = x
    if x.value.ndim != 3:
        raise ShapeError(f"the input has shape {show_shape(x.value.shape)}, expected (rows, steps, features)")
    parts = [part for _, part in leaves(state or [])]
    # Keras 3 hands a layer the mask of its input only when the call has no other tensor.
    mask = x.mask if scope.is_keras_2 or scope.is_given_mask or not parts else None
    return Flow(scope.cast(x.value), mask), [scope.cast(part.value) for part in parts], scope.onward(x.mask)


def _cell(scope: Scope, features: int) -> tuple[Weights, dict[str, Any]]:
    """One direction's weights and attributes, under nd's names."""
    options, cell = scope.layer.options, _CELLS[scope.layer.kind]
    units = options["units"]
    width = units * len(GATE_ORDERS["keras"][cell])
    attributes = cell_attributes(scope, "candidate", options["activation"])
    if cell != "rnn":
        attributes |= cell_attributes(scope, "gate", options["recurrent_activation"])
    if cell == "lstm":
        attributes |= cell_attributes(scope, "output", options["activation"])
    if cell == "gru":
        attributes["reset_after"] = bool(options.get("reset_after"))
    bias = (2, width) if attributes.get("reset_after") else (width,)
    shapes = dict(kernel=(features, width), recurrent_kernel=(units, width), bias=bias)
    (weights,) = read_sides(cell, {name: scope.weight(name, shape) for name, shape in shapes.items()}, "keras")
    return weights, attributes


def _sweep(
    scope: Scope, sides: Sequence[Layer], x: Flow, initial: list[Any], sequences: bool, zero_for_mask: bool
) -> tuple[Any, list[Any]]:
    """The output and final state of one direction, or of two that are concatenated. Stacked cells run in turn."""
    both, count = len(sides) == 2, sum(len(state_names(cell)) for cell in cells_of(sides[0]))
    if len(initial) not in (0, count):
        raise ArgumentError(f"initial_state has {len(initial)} arrays, expected {count}")
    steps = None if x.mask is None else LiveSteps(x.mask)
    h = steps.compact(x.value) if steps else x.value
    final: list[Any] = []
    for cells in zip(*map(cells_of, sides), strict=True):
        name, scopes = _CELLS[cells[0].kind], [Scope(scope.tracing, cell) for cell in cells]
        weights, (attributes, *_) = zip(*(_cell(each, h.shape[-1]) for each in scopes), strict=True)
        states = zip(state_names(cells[0]), initial[len(final) :], strict=False)
        made = execute(
            f"{name}Layer",
            [scopes[0].cast(h)],
            **(attributes | write_sides(name, list(weights), "nd")),
            **{f"{part}I": scopes[0].cast(state) for part, state in states},
            seqLen=steps.lengths if steps else None,
            layout="nts",
            direction="concat" if both else "forward",
            keep_idle_state=True,
        )
        h, final = made.h, [*final, *map(scope.cast, made[1:])]
    if sequences:
        return scope.cast(steps.spread(h, zero_for_mask) if steps else h), final
    last = _MERGES["concat"](*(ops.Gather(made.hL, side)[0] for side in (0, 1))) if both else made.hL
    return scope.cast(steps.last(last, zero_for_mask) if steps else last), final


def _turned(x: Flow) -> Flow:
    """Between time-major and batch-major."""
    return Flow(*(None if each is None else moved(each, 0, 1) for each in x))
