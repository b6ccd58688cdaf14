"""Weights from torch's layout: converted to the others, and run with no torch."""

import itertools
import zipfile

import numpy as np
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from safetensors.torch import save_file
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import nd
from nd.interop.weights import convert, from_state_dict
from tests.torch.comparing import assert_close, tensors

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections is not supported")

T, B, I, H = 5, 3, 4, 7
CELLS = ["lstm", "gru", "rnn"]
X = np.random.default_rng(0).normal(size=(T, B, I)).astype(np.float32)


def make(cell, **options):
    torch.manual_seed(0)
    return getattr(nn, cell.upper())(I, H, **options).requires_grad_(False)


def assert_same(found, expected):
    assert_close([torch.from_numpy(each) for each in found], expected)


def run_onnx(cell, weights):
    sides = len(weights["W"])
    attributes = dict(hidden_size=H, direction="bidirectional" if sides == 2 else "forward")
    attributes |= dict(linear_before_reset=1) if cell == "gru" else {}
    inputs = ["X", "W", "R", "B" * ("B" in weights), *(["", "", "", "P"] if "P" in weights else [])]
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in "XY"]
    constants = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph([helper.make_node(cell.upper(), inputs, ["Y"], **attributes)], "layer", *ends, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
    (y,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"X": X})
    return y.transpose(0, 2, 1, 3).reshape(T, B, sides * H)


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("both", [False, True])
@pytest.mark.parametrize("cell", CELLS)
def test_every_route_between_layouts_keeps_the_results(cell, both, bias):
    layer = make(cell, bidirectional=both, bias=bias)
    expected = layer(torch.from_numpy(X))[0]
    options = dict(reset_after=True) if cell == "gru" else {}
    for source, target in itertools.product(["nd", "torch", "onnx", "keras"], ["nd", "torch", "onnx"]):
        weights = convert(cell, layer.state_dict(), source="torch", target=source)
        weights = convert(cell, weights, source=source, target=target, **options)
        if target == "nd":
            found = nd.execute(f"{cell}Layer", [X], **weights, direction="concat" if both else "forward").h
        elif target == "onnx":
            found = run_onnx(cell, weights)
        else:
            other = type(layer)(I, H, bidirectional=both, bias=bias).requires_grad_(False)
            other.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
            found = other(torch.from_numpy(X))[0].numpy()
        assert_same([found], expected)


def test_peepholes_go_to_onnx_and_back():
    weights = convert("lstm", make("lstm").state_dict(), source="torch")
    weights["Wp"] = np.random.default_rng(1).normal(size=3 * H).astype(np.float32)
    exported = convert("lstm", weights, source="nd", target="onnx")
    assert_same([nd.ops.lstmLayer(X, **weights).h], torch.from_numpy(run_onnx("lstm", exported)))
    np.testing.assert_equal(convert("lstm", exported, source="onnx"), weights)


def test_results_share_no_memory_with_the_source():
    given = convert("lstm", make("lstm", proj_size=2).state_dict(), source="torch")
    assert not any(map(np.shares_memory, given.values(), convert("lstm", given, source="nd").values()))


GRU = make("gru").state_dict()
OURS = convert("gru", GRU, source="torch")


@pytest.mark.parametrize(
    "cell, weights, options, message",
    [
        ("lstm", GRU, {}, r"weight_ih_l0 has shape \(21, 4\), expected \(28, 4\)"),
        ("lstn", GRU, {}, "did you mean lstm"),
        ("gru", GRU, dict(target="pytorch"), "did you mean torch"),
        ("gru", GRU, dict(reset_after=False), "of a gru with True"),
        ("gru", GRU | {"bias_hh_l0": GRU["bias_hh_l0"].double()}, {}, "bias_hh_l0 is float64"),
        ("gru", {"weight_ih_l0": GRU["weight_ih_l0"]}, {}, "weight_hh_l0 is missing"),
        ("gru", make("gru", num_layers=2).state_dict(), {}, "'weight_ih_l1' is no weight of one gru layer"),
        ("gru", OURS, dict(source="nd", target="keras"), "reset_after is missing"),
        ("gru", OURS, dict(source="nd", target="torch", reset_after=False), "torch's GRU applies"),
        ("gru", dict(W=OURS["Wx"].T, R=OURS["Wr"].T), dict(source="onnx"), "for each of 1 or 2 directions"),
        ("lstm", make("lstm", proj_size=2).state_dict(), dict(target="onnx"), "no place for Wproj"),
    ],
)
def test_bad_conversions_are_refused(cell, weights, options, message):
    with pytest.raises(nd.Error, match=message):
        convert(cell, weights, **dict(source="torch") | options)


def stored(state, form, folder):
    path = folder / f"weights.{form}"
    if form == "npz":
        np.savez_compressed(path, **{name: tensor.numpy() for name, tensor in state.items()})
    elif form == "safetensors":
        save_file(state, path)
    return state if form == "dict" else path


@pytest.mark.parametrize("form", ["dict", "npz", "safetensors"])
@pytest.mark.parametrize(
    "cell, options",
    [
        ("lstm", dict(num_layers=3, bidirectional=True, proj_size=2)),
        ("lstm", dict(bias=False, batch_first=True)),
        ("gru", dict(num_layers=2, bidirectional=True, batch_first=True)),
        ("rnn", dict(num_layers=2, nonlinearity="relu")),
    ],
)
def test_a_stack_from_a_state_dict(cell, options, form, tmp_path):
    layer = make(cell, **options)
    whole = nn.ModuleDict(dict(encoder=nn.ModuleDict(dict(rnn=layer)), norm=nn.BatchNorm1d(2)))
    source = stored(whole.state_dict(), form, tmp_path)
    untold = {name: options[name] for name in ("batch_first", "nonlinearity") if name in options}
    x = torch.from_numpy(X.swapaxes(0, 1) if layer.batch_first else X)
    _, state = expected = layer(x)
    assert_same(from_state_dict(source, **untold)(x), expected)

    lengths = torch.tensor([2, 5, 3])
    output, final = layer(pack_padded_sequence(x, lengths, layer.batch_first, False), state)
    model = from_state_dict(source, "encoder.rnn", state=True, lengths=True, **untold)
    assert_same(model(x, *tensors(state), lengths), [pad_packed_sequence(output, layer.batch_first)[0], final])


def test_a_cells_parameters_stream():
    torch.manual_seed(0)
    cell, state = nn.LSTMCell(I, H), None
    stream = from_state_dict(dict(cell.named_parameters()), state=True).stream({"h_0": "h_n", "c_0": "c_n"})
    for step in X:
        state = cell(torch.from_numpy(step), state)
        assert_same(stream.run({"input": step[None]})["output"], state[0])


@pytest.mark.parametrize("form", ["dict", "safetensors"])
def test_bfloat16_weights(form, tmp_path):
    model = from_state_dict(stored(make("gru").bfloat16().state_dict(), form, tmp_path))
    found = model(X.astype(model.inputs["input"].dtype))[0]
    assert found.dtype.name == "bfloat16"
    assert_close(torch.from_numpy(found.astype(np.float32)), make("gru")(torch.from_numpy(X))[0], 3e-2)


TWO = make("gru", num_layers=2).state_dict()


@pytest.mark.parametrize(
    "source, options, message",
    [
        (nn.Linear(2, 3).state_dict(), {}, "no recurrent layer"),
        (nn.Sequential(make("gru"), make("rnn")).state_dict(), {}, r"prefix is None, expected one of \['0', '1'\]"),
        (GRU, dict(nonlinearity="relu"), "only for an RNN"),
        (GRU | {"weight_ih_l0_mask": X}, {}, "'weight_ih_l0_mask' is no parameter"),
        ({name.replace("l1", "l2"): each for name, each in TWO.items()}, {}, "weight_ih_l1 is missing"),
        (TWO | {"weight_ih_l1": TWO["weight_ih_l0"]}, {}, "layer 1 does not have"),
        ("model.pt", {}, "pickles"),
        ("absent.npz", {}, "no such file"),
        (3, {}, "expected a state dict"),
    ],
)
def test_bad_state_dicts_are_refused(source, options, message):
    with pytest.raises(nd.Error, match=message):
        from_state_dict(source, **options)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a file was unpickled",)


def test_nothing_is_unpickled(tmp_path):
    np.savez(tmp_path / "trap.npz", weight_hh_l0=np.array([Trap()]))
    with pytest.raises(nd.ArgumentError, match=r"weight_hh_l0 .*Object arrays"):
        from_state_dict(tmp_path / "trap.npz")


@pytest.mark.parametrize("form", ["npz", "safetensors"])
def test_a_file_that_is_cut_short_or_too_large_is_refused(form, tmp_path, monkeypatch):
    path = stored(make("lstm").state_dict(), form, tmp_path)
    with monkeypatch.context() as patch, pytest.raises(nd.UnsupportedError, match="past the limit"):
        patch.setattr("nd.interop.files.MOST_BYTES", 1000)
        from_state_dict(path)
    whole = path.read_bytes()
    for size in (0, 5, 100, len(whole) - 30):
        path.write_bytes(whole[:size])
        with pytest.raises(nd.ArgumentError, match="damaged"):
            from_state_dict(path)


def test_an_array_that_claims_more_than_it_holds_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive, archive.open("weight_hh_l0.npy", "w") as stream:
        np.lib.format.write_array_header_1_0(stream, dict(descr="<f4", fortran_order=False, shape=(2**25, 2**25)))
    with pytest.raises(nd.Error, match="weight_hh_l0"):
        from_state_dict(tmp_path / "huge.npz")
