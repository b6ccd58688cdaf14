"""How nd, PyTorch, ONNX and Keras name a recurrent layer's weights and order its gates."""

from typing import Literal, TypeAlias

from nd.ops.recurrent.cells import Gru, Lstm, Rnn

CellName: TypeAlias = Literal["lstm", "gru", "rnn"]
LayoutName: TypeAlias = Literal["nd", "torch", "onnx", "keras"]

_OURS = {"lstm": Lstm.gates, "gru": Gru.gates, "rnn": Rnn.gates, "peepholes": "ifo"}
GATE_ORDERS = {
    "nd": _OURS,
    "torch": _OURS,
    "onnx": _OURS | {"lstm": "iofg", "gru": "urn", "peepholes": "iof"},
    "keras": _OURS | {"gru": "urn"},
}

TORCH_NAMES = {
    "Wx": "weight_ih",
    "Wr": "weight_hh",
    "b": "bias_ih",
    "br": "bias_hh",
    "Wproj": "weight_hr",
    # Only the layers of nd.interop.torch have the rest.
    "Wp": "weight_peephole",
    "gateGain": "gate_gain",
    "cellGain": "cell_gain",
    "cellBias": "cell_bias",
}
KERAS_NAMES = {"Wx": "kernel", "Wr": "recurrent_kernel", "b": "bias"}
ONNX_NAMES = {"Wx": "W", "Wr": "R", "b": "B", "Wp": "P"}


def gate_order(kind: str, source: str, target: str = "nd") -> list[int]:
    """For each block in the target's order, its place in the source's. `kind` is a cell's name, or "peepholes"."""
    return [GATE_ORDERS[source][kind].index(gate) for gate in GATE_ORDERS[target][kind]]


def torch_suffixes(layers: int, bidirectional: bool) -> tuple[str, ...]:
    """The ends of the parameters' names, in the order of the first axis of torch's states."""
    return tuple(f"_l{layer}{side}" for layer in range(layers) for side in ("", "_reverse")[: 1 + bidirectional])
