"""Quantised ops, and files from onnxruntime's quantiser.

Without VNNI, onnxruntime saturates on int8 weights of all eight bits. So those are held to exact arithmetic, or to
the float model.
"""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx.helper import make_node as node
from onnxruntime.quantization import QuantType, quantize_dynamic, quantize_static

import nd
from tests.graph.networks import floats
from tests.onnx.files import assert_agrees, declare, graph, model, onnxruntime_session, save

rng = np.random.default_rng(0)


def codes(*shape, dtype=np.uint8):
    """Half of them at the ends of the range."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return rng.integers(low - 128, high + 128, shape).clip(low, high).astype(dtype)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 7, 3), (6, 64, 70), (51, 301, 150), (3, 0, 5)])
def test_a_product_never_saturates(dtype, rows, depth, columns):
    a, b, b_zero = codes(rows, depth), codes(depth, columns, dtype=dtype), codes(columns, dtype=dtype)
    for zero in (b_zero, b_zero[0] * 0):
        found = nd.ops.MatMulInteger(a, nd.constant(b), np.uint8(3), zero, platform="numba").Y
        np.testing.assert_array_equal(found, (a.astype(int) - 3) @ (b.astype(int) - zero))


@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 5, 9, 11), (37, 5, 3, 2), dict(pads=[1, 0, 2, 3], strides=[2, 1])),
        ((2, 24, 9, 11), (24, 1, 3, 3), dict(group=24, auto_pad="SAME_UPPER", strides=[2, 2])),
        ((3, 6, 70), (40, 3, 4), dict(group=2, dilations=[3], pads=[5, 1])),
        ((2, 8, 9, 11), (19, 8, 1, 1), {}),
        ((1, 2, 4, 5, 6), (3, 2, 2, 1, 3), {}),
    ],
)
def test_a_convolution_is_exact(tmp_path, x, w, attributes):
    fed, stored = {"x": codes(*x)}, dict(w=codes(*w), x0=np.uint8(77), w0=np.uint8(201))
    nodes = [node("ConvInteger", ["x", *stored], ["y"], **attributes)]
    assert_agrees(save(tmp_path, graph(nodes, fed, **stored)), fed, tolerance=0)


@pytest.mark.parametrize("x", [floats(3, 71), abs(floats(5)) + 1, -abs(floats(2, 200)).T, np.zeros(3, np.float32)])
def test_quantising_gives_the_codes_of_onnxruntime(tmp_path, x):
    nodes = [
        node("DynamicQuantizeLinear", ["x"], ["a", "b", "c"]),
        node("QuantizeLinear", ["x", "scale", "zero"], ["d"]),
        node("DequantizeLinear", ["d", "scale", "zero"], ["e"]),
    ]
    path = save(tmp_path, graph(nodes, {"x": x}, "abcde", scale=np.float32(0.01), zero=np.int8(-9)))
    assert_agrees(path, {"x": x}, tolerance=0)


@pytest.mark.parametrize("platform", ["generic", "numba"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_the_scale_shows_a_value_that_has_no_code(platform, bad):
    x = floats(200)
    x[77] = bad
    assert np.isnan(nd.ops.DynamicQuantizeLinear(x, platform=platform).y_scale)


def test_large_quantised_weights_are_decoded_once(tmp_path):
    nodes = [node("DequantizeLinear", ["codes", "scales"], ["w"]), node("MatMul", ["x", "w"], ["y"])]
    fed, stored = {"x": floats(3, 700)}, dict(codes=codes(700, 600, dtype=np.int8), scales=abs(floats(600)))
    loaded = nd.load(save(tmp_path, graph(nodes, fed, **stored)))
    expected = fed["x"] @ (stored["codes"] * stored["scales"])
    np.testing.assert_allclose(loaded.run(fed)["y"], expected, atol=1e-5 * abs(expected).max())
    assert [each.op for each in loaded.nodes(fed)] == ["MatMul"]


def weights(*shape):
    return floats(*shape) / np.float32(np.sqrt(np.prod(shape) / shape[0]))


def mlp():
    nodes = [
        node("MatMul", ["x", "w1"], ["a"]),
        node("Add", ["a", "b1"], ["b"]),
        node("Relu", ["b"], ["c"]),
        node("Gemm", ["c", "w2", "b2"], ["y"], transB=1),
    ]
    stored = dict(w1=weights(70, 33).T, b1=floats(70), w2=weights(9, 70), b2=floats(9))
    return nodes, ("T", 33), (None, 9), stored, [{"x": floats(rows, 33)} for rows in range(50, 60)]


def cnn():
    nodes = [
        node("Conv", ["x", "w1", "b1"], ["a"], pads=[1, 1, 1, 1]),
        node("Relu", ["a"], ["b"]),
        node("Conv", ["b", "w2"], ["c"], group=20, pads=[1, 1, 1, 1]),
        node("Add", ["b", "c"], ["d"]),
        node("Conv", ["d", "w3"], ["y"]),
    ]
    stored = dict(w1=weights(20, 3, 3, 3), b1=floats(20), w2=weights(20, 1, 3, 3), w3=weights(7, 20, 1, 1))
    return nodes, (2, 3, 9, "W"), [None] * 4, stored, [{"x": floats(2, 3, 9, width)} for width in range(11, 21)]


def tagger():
    nodes = [
        node("LSTM", ["x", "W", "R", "B", "", "", "", "P"], ["h"], hidden_size=37, direction="bidirectional", clip=3.0),
        node("MatMul", ["h", "w"], ["y"]),
    ]
    W, R = (weights(2 * 148, depth).reshape(2, 148, depth) for depth in (21, 37))
    stored = dict(W=W, R=R, B=floats(2, 296) / 4, P=floats(2, 111) / 4, w=weights(5, 37).T)
    return nodes, ("T", 3, 21), [None] * 4, stored, [{"x": floats(steps, 3, 21)} for steps in range(20, 30)]


@pytest.mark.parametrize("network", [mlp, cnn, tagger])
@pytest.mark.parametrize(
    "options",
    [
        dict(weight_type=QuantType.QInt8),
        dict(weight_type=QuantType.QInt8, per_channel=True, reduce_range=True),
        dict(weight_type=QuantType.QUInt8, per_channel=True),
        dict(weight_type=QuantType.QUInt8, reduce_range=True),
    ],
    ids=str,
)
def test_a_file_from_quantize_dynamic(tmp_path, network, options):
    nodes, shape, out, stored, calls = network()
    source, path = tmp_path / "float.onnx", tmp_path / "quantized.onnx"
    onnx.save(model(graph(nodes, [declare("x", shape=shape)], [declare("y", shape=out)], **stored)), source)
    quantize_dynamic(source, path, **options)
    ours, theirs, exact = nd.load(path), onnxruntime_session(path), onnxruntime_session(source)
    may_saturate = options["weight_type"] is QuantType.QInt8 and not options.get("reduce_range")
    for fed in calls:
        (found,), (expected,), (unrounded,) = ours(fed["x"]), theirs.run(None, fed), exact.run(None, fed)
        rounding = np.linalg.norm(expected - unrounded)
        assert np.linalg.norm(found - unrounded) < min(1.2 * rounding, 0.05 * np.linalg.norm(unrounded))
        if not may_saturate and network is not tagger:  # onnxruntime rounds the rows of h with one scale
            assert np.linalg.norm(found - expected) < 0.1 * rounding
    reports = ours.nodes(calls[0])
    assert not {"Cast", "MatMulInteger", "ConvInteger"} & {each.op for each in reports}
    assert {each.platform for each in reports} == {"numba"}
    assert sum(len(plans._instances) for plans in ours._planner._plans.values()) <= 2


def test_a_qdq_file(tmp_path):
    nodes, shape, out, stored, calls = cnn()
    source, path, samples = tmp_path / "float.onnx", tmp_path / "quantized.onnx", iter(calls)
    onnx.save(model(graph(nodes, [declare("x", shape=shape)], [declare("y", shape=out)], **stored)), source)
    reader = SimpleNamespace(get_next=lambda: next(samples, None))
    quantize_static(source, path, reader, per_channel=True, reduce_range=True)
    loaded = assert_agrees(path, calls[0], tolerance=0.03)  # a code or two of the output
    assert {each.platform for each in loaded.nodes(calls[0])} == {"numba"}


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("activations", [["Sigmoid", "Tanh", "Tanh"], ["Sigmoid", "Relu", "Tanh"]])
def test_an_lstm_on_one_row_is_rounded_as_in_onnxruntime(tmp_path, dtype, activations):
    is_signed = dtype is np.int8
    stored = {name: codes(2, depth, 76, dtype=dtype) // 2 for name, depth in (("W", 11), ("R", 19))}
    stored["B"] = floats(2, 152)
    for name, shape in (("W", (2,)), ("R", (2, 76))):
        stored |= {f"{name}s": abs(floats(*shape)) / 300, f"{name}z": np.full(shape, 0 if is_signed else 60, dtype)}
    fed = dict(x=floats(6, 1, 11), h=floats(2, 1, 19), c=floats(2, 1, 19))
    inputs, functions = [*"xWRB", "", "h", "c", "", "Ws", "Wz", "Rs", "Rz"], ["Sigmoid", "Tanh", "Tanh", *activations]
    options = dict(domain="com.microsoft", hidden_size=19, direction="bidirectional", activations=functions)
    proto = model(graph([node("DynamicQuantizeLSTM", inputs, "yuv", **options)], fed, "yuv", **stored))
    proto.opset_import.add(domain="com.microsoft", version=1)
    onnx.save(proto, tmp_path / "lstm.onnx")
    assert_agrees(tmp_path / "lstm.onnx", fed)
