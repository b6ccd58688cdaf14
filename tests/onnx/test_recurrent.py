"""LSTM, GRU and RNN nodes with random weights, against onnxruntime."""

import numpy as np
import pytest
from onnx import helper

import nd
from tests.onnx.files import assert_agrees, graph, onnxruntime_session, save

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
ROLES = {"LSTM": 3, "GRU": 2, "RNN": 1}
PARAMETERS = dict.fromkeys(["Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"], 0)
PARAMETERS |= dict(LeakyRelu=1, ThresholdedRelu=1, Elu=1, Affine=2, ScaledTanh=2, HardSigmoid=2)
T, B, I, H = 5, 3, 4, 6


def arrays_for(kind, directions, random):
    def floats(*shape):
        return random.uniform(-0.5, 0.5, shape).astype(np.float32)

    width = GATES[kind] * H
    arrays = dict(X=floats(T, B, I), W=floats(directions, width, I), R=floats(directions, width, H))
    arrays |= dict(B=floats(directions, 2 * width), lengths=np.int32([5, 0, 3]), h=floats(directions, B, H))
    return arrays | (dict(c=floats(directions, B, H), P=floats(directions, 3 * H)) if kind == "LSTM" else {})


def outputs_of(kind):
    return ["Y", "Y_h", "Y_c"][: 3 if kind == "LSTM" else 2]


def draw_attributes(kind, random):
    attributes = dict(hidden_size=H, direction=str(random.choice(["forward", "reverse", "bidirectional"])))
    if random.random() < 0.3:
        attributes["clip"] = 0.4
    if kind != "RNN":
        attributes["input_forget" if kind == "LSTM" else "linear_before_reset"] = int(random.integers(2))
    if random.random() < 0.7:
        count = ROLES[kind] * (2 if attributes["direction"] == "bidirectional" else 1)
        names = attributes["activations"] = random.choice(list(PARAMETERS), count).tolist()
        for least, name in enumerate(["activation_alpha", "activation_beta"], 1):
            # onnxruntime's RNN takes an entry for every function, against the standard. Equal entries suit both.
            values = (
                [0.3] * count if kind == "RNN" else [random.uniform(0.1, 0.6) for n in names if PARAMETERS[n] >= least]
            )
            attributes |= {name: values} if values else {}
    return attributes


@pytest.mark.parametrize("kind", GATES)
@pytest.mark.parametrize("seed", range(40))
def test_every_attribute_and_choice_of_inputs_and_outputs(tmp_path, kind, seed):
    random = np.random.default_rng(seed)
    attributes = draw_attributes(kind, random)
    arrays = arrays_for(kind, 2 if attributes["direction"] == "bidirectional" else 1, random)
    inputs = [name if name in "XWR" or random.random() < 0.7 else "" for name in arrays]
    outputs = [name if random.random() < 0.7 else "" for name in outputs_of(kind)]
    outputs = outputs if any(outputs) else ["Y"]
    fed = {name: arrays[name] for name in inputs if name == "X" or (name and random.random() < 0.3)}
    stored = {name: arrays[name] for name in inputs if name and name not in fed}
    node = helper.make_node(kind, inputs, outputs, **attributes)
    assert_agrees(save(tmp_path, graph([node], fed, filter(None, outputs), **stored)), fed, tolerance=1e-5)


@pytest.mark.parametrize("kind", GATES)
@pytest.mark.parametrize("direction", ["reverse", "bidirectional"])
def test_batch_first_gives_the_values_of_time_first(tmp_path, kind, direction):
    arrays = arrays_for(kind, 2 if direction == "bidirectional" else 1, np.random.default_rng(0))

    def file(arrays, **attributes):
        node = helper.make_node(kind, list(arrays), outputs_of(kind), direction=direction, **attributes)
        return save(tmp_path, graph([node], arrays, outputs_of(kind)))

    Y, *states = onnxruntime_session(file(arrays, hidden_size=H)).run(None, arrays)
    swapped = {name: array.swapaxes(0, 1) if name in "Xhc" else array for name, array in arrays.items()}
    outputs = nd.load(file(swapped, layout=1))(*swapped.values())
    for actual, expected in zip(outputs, [Y.transpose(2, 0, 1, 3), *(s.swapaxes(0, 1) for s in states)], strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5, strict=True)


def one_unit(tmp_path, sums, c0, **attributes):
    """h and c after one step of an LSTM of one unit, whose gates' sums are given in the order i, o, f, g."""
    arrays = dict(X=[[[1]]], W=np.reshape(sums, (1, 4, 1)), R=np.zeros((1, 4, 1)), c=[[[c0]]])
    node = helper.make_node("LSTM", ["X", "W", "R", "", "", "", "c"], ["", "h", "cN"], hidden_size=1, **attributes)
    stored = {name: np.float32(array) for name, array in arrays.items()}
    return [output.item() for output in nd.load(save(tmp_path, graph([node], (), ["h", "cN"], **stored)))()]


def test_options_with_several_readings_have_onnxruntimes(tmp_path):
    assert one_unit(tmp_path, [2, 2, 2, 2], 3, clip=0.5) == pytest.approx([0.605958, 2.155027], abs=1e-5)
    assert one_unit(tmp_path, [1, 0, -3, 1], 2, input_forget=1) == pytest.approx([0.399285, 1.094653], abs=1e-5)
    hard = one_unit(tmp_path, [1, 1, 1, 1], 0, activations=["HardSigmoid", "Tanh", "Tanh"])
    assert hard[0] == pytest.approx(0.341431, abs=1e-5)


@pytest.mark.parametrize(("steps", "rows"), [(0, 3), (5, 0)])
def test_empty_inputs(tmp_path, steps, rows):
    arrays = arrays_for("LSTM", 2, np.random.default_rng(0))
    fed = dict(X=arrays["X"][:steps, :rows], h=arrays["h"][:, :rows])
    node = helper.make_node("LSTM", ["X", "W", "R", "", "", "h"], ["Y", "Y_h"], direction="bidirectional")
    Y, last = nd.load(save(tmp_path, graph([node], fed, ["Y", "Y_h"], W=arrays["W"], R=arrays["R"])))(*fed.values())
    assert Y.shape == (steps, 2, rows, H)
    np.testing.assert_array_equal(last, fed["h"])


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        (dict(activations=["Swish", "Tanh", "Tanh"]), "the activation swish is not supported"),
        (dict(activations=["Tanh"]), "1 activations, expected 3"),
        (dict(activations=["ScaledTanh", "Tanh", "Tanh"]), "gate_alpha is missing"),
        (dict(direction="sideways"), "direction is 'sideways'"),
        (dict(direction="bidirectional"), "Wx has shape"),
        (dict(layout=2), "layout is 2"),
        (dict(clip=-1.0), "clip is -1.0"),
        (dict(hidden_size=H + 1), "add up to 24"),
    ],
)
def test_bad_attributes_are_refused_at_load(tmp_path, attributes, message):
    arrays = arrays_for("LSTM", 1, np.random.default_rng(0))
    node = helper.make_node("LSTM", ["X", "W", "R"], ["y"], name="memory", **attributes)
    with pytest.raises(nd.Error, match=message) as refusal:
        nd.load(save(tmp_path, graph([node], {"X": arrays["X"]}, W=arrays["W"], R=arrays["R"])))
    assert "node 'memory'" in str(refusal.value)
