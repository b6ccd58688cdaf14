"""Random weights against onnxruntime, over the modes, activations and options of the three layers."""

import numpy as np
import pytest

import nd
from tests.recurrent import calls
from tests.recurrent.calls import BOTH_WAYS, LAYERS, LENGTHS, H, T, assert_close, layer

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
NODES = {"lstmLayer": ("LSTM", [0, 3, 1, 2]), "gruLayer": ("GRU", [1, 0, 2]), "rnnLayer": ("RNN", [0])}


def blocks(array, order):
    return np.concatenate([np.split(array, len(order), -1)[at] for at in order], -1)


def run_node(op, call, **attributes):
    """What the layer should return, by way of the ONNX node."""
    (kind, order), direction, layout = NODES[op], call["direction"], call["layout"]
    both = direction in BOTH_WAYS
    w = calls.changed(call, lambda array: array if both else array[None])
    lengths = np.int32(call.get("seqLen", [T] * calls.B))
    # libnd4j's backward mode takes each row as right-aligned.
    shifts = T - lengths if direction == "backward" else 0 * lengths
    x = call["x"].transpose(*map(layout.index, "tns"))
    feeds = dict(
        X=np.stack([np.roll(x[:, row], -shift, 0) for row, shift in enumerate(shifts)], 1),
        W=blocks(w["Wx"], order).mT,
        R=blocks(w["Wr"], order).mT,
        B=np.hstack([blocks(w["b"], order), blocks(w.get("br", 0 * w["b"]), order)]),
        lengths=lengths,
        h=w["hI"],
    )
    feeds |= dict(c=w["cI"]) if "cI" in w else {}
    feeds |= dict(P=blocks(w["Wp"], [0, 2, 1])) if "Wp" in w else {}
    make, names = onnx.helper, ["Y", "Yh", "Yc"][: 3 if kind == "LSTM" else 2]
    way = "bidirectional" if both else "forward" if direction == "forward" else "reverse"
    node = make.make_node(kind, feeds, names, hidden_size=H, direction=way, **attributes)
    inputs = [make.make_tensor_value_info(n, make.np_dtype_to_tensor_dtype(a.dtype), a.shape) for n, a in feeds.items()]
    graph = make.make_graph([node], op, inputs, map(make.make_empty_tensor_value_info, names))
    model = make.make_model(graph, ir_version=8, opset_imports=[make.make_opsetid("", 14)])
    y, *last = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    y = np.stack([np.roll(y[:, :, row], shift, 0) for row, shift in enumerate(shifts)], 2)
    if direction != "stack":
        y = np.dstack([y[:, 0], y[:, 1]]) if direction == "concat" else y.sum(1)
        y = y.transpose(*map("tns".index, layout))
    return y, *(each if both else each[0] for each in last)


def check(op, call, platform, **attributes):
    assert_close(nd.execute(op, **call, platform=platform), run_node(op, call, **attributes), 1e-5)


@pytest.mark.parametrize(("layout", "direction"), [*calls.MODES, ("nts", "reverse")])
@pytest.mark.parametrize("op", LAYERS)
def test_every_mode(op, layout, direction, platform):
    attributes = dict(linear_before_reset=1) if op == "gruLayer" else {}
    call = layer(op, "float32", direction, layout)
    check(op, call, platform, **attributes)
    check(op, call | dict(seqLen=LENGTHS), platform, **attributes)


@pytest.mark.parametrize("role", ["gate", "candidate", "output"])
@pytest.mark.parametrize("name", calls.ACTIVATIONS)
def test_every_activation(name, role, platform):
    activations = dict(gate="Sigmoid", candidate="Tanh", output="Tanh") | {role: name.title().replace("_", "")}
    parameters = {f"activation_{key}": [value] for key, value in calls.ACTIVATIONS[name].items()}
    call = calls.changed(layer("lstmLayer", "float32"), lambda array: array / 2) | calls.activation(role, name)
    check("lstmLayer", call, platform, activations=list(activations.values()), **parameters)


@pytest.mark.parametrize("coupled", [False, True])
def test_peepholes_gate_clip_and_coupled_gates(coupled, platform):
    call = layer("lstmLayer", "float32", "stack") | calls.draw("float32", Wp=(2, 3 * H))
    options = dict(seqLen=LENGTHS, gate_clip=0.7, coupled_gates=coupled)
    check("lstmLayer", call | options, platform, clip=0.7, input_forget=int(coupled))


@pytest.mark.parametrize("reset_after", [False, True])
def test_gru_options(reset_after, platform):
    options = dict(reset_after=reset_after, gate_activation="hard_sigmoid", candidate_activation="softsign")
    attributes = dict(linear_before_reset=int(reset_after), activations=["HardSigmoid", "Softsign"], clip=0.7)
    check("gruLayer", layer("gruLayer", "float32") | options | dict(gate_clip=0.7), platform, **attributes)


def test_rnn_options(platform):
    call = layer("rnnLayer", "float32") | dict(candidate_activation="relu", gate_clip=0.7)
    check("rnnLayer", call, platform, activations=["Relu"], clip=0.7)
