"""What real files contain, and what is refused."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnx.helper import make_node as node

import nd
from tests.onnx.files import assert_agrees, declare, graph, model, save

X = np.random.default_rng(0).standard_normal((2, 1, 6), np.float32)
FED = {"x": X}


@pytest.mark.parametrize(
    ("opset", "old"),
    [
        (11, node("Squeeze", ["x"], ["y"], axes=[1])),
        (11, node("Squeeze", ["x"], ["y"])),
        (12, node("Unsqueeze", ["x"], ["y"], axes=[-1, 0])),
        (11, node("Split", ["x"], ["a", "y"], axis=2, split=[1, 5])),
        (13, node("Split", ["x"], ["a", "y", "b"], axis=-1)),
        (11, node("ReduceSum", ["x"], ["y"], axes=[0], keepdims=0)),
        (17, node("ReduceMax", ["x"], ["y"], axes=[2])),
        (11, node("Softmax", ["x"], ["y"])),
        (12, node("LogSoftmax", ["x"], ["y"], axis=0)),
        (13, node("Softmax", ["x"], ["y"], axis=0)),
        (11, node("Dropout", ["x"], ["y"], ratio=0.3)),
        (11, node("Clip", ["x", "", ""], ["y"])),
        (9, node("Tanh", ["x"], ["y"])),
    ],
)
def test_older_forms_of_ops(tmp_path, opset, old):
    assert_agrees(save(tmp_path, graph([old], FED), opset), FED)


def test_what_exporters_get_wrong_is_tolerated(tmp_path):
    nodes = [node("Add", ["a", "w"], ["y"]), node("Squeeze", ["x"], ["a"])]  # out of order
    inputs = [declare("x", shape=["?", None, "?"]), declare("w", shape=[6])]  # a weight among the inputs
    proto = model(graph(nodes, inputs, [declare("y", shape=[99])], w=np.ones(6, np.float32)))
    proto.opset_import.add(domain="com.example", version=1)
    onnx.save(proto, path := tmp_path / "MODEL é.ONNX")
    loaded = nd.load(str(path))
    assert loaded.inputs == {"x": nd.Spec("float32", ("x_0", "x_1", "x_2"))}
    np.testing.assert_array_equal(loaded(X)[0], X[:, 0] + 1, strict=True)


def test_names_stay_text(tmp_path):
    name = 'x"); raise SystemExit #\n[red]'
    loaded = nd.load(save(tmp_path, graph([node("Neg", [name], ["1 y"], name=name)], [declare(name)], ["1 y"])))
    assert loaded.inputs == {name: None}
    np.testing.assert_array_equal(loaded.run({name: X})["1 y"], -X)


def nested_ifs(depth):
    inner = node("Neg", ["x"], ["y0"])
    for level in range(depth):
        otherwise = graph([node("Abs", ["x"], [f"z{level}"])], (), [f"z{level}"])
        then = graph([inner], (), [f"y{level}"])
        inner = node("If", ["positive"], [f"y{level + 1}"], then_branch=then, else_branch=otherwise)
    condition = [node("ReduceSum", ["x"], ["sum"], keepdims=0), node("Greater", ["sum", "zero"], ["positive"])]
    return graph([*condition, inner], [declare("x", shape=["N"])], [f"y{depth}"], zero=np.float32(0))


def test_nested_ifs_read_outer_values_and_follow_the_data(tmp_path):
    loaded = nd.load(save(tmp_path, nested_ifs(16)))
    assert [loaded(x)[0].tolist() for x in ([3, -1], [-3, 1, 1], [2])] == [[-3, 1], [3, 1, 1], [-2]]


def test_everything_unsupported_is_listed_in_one_error(tmp_path):
    branch = graph([node("Det", ["x"], ["d"], name="inner")], (), ["d"])
    nodes = [
        node("Det", ["x"], ["a"], name="first"),
        node("QAttention", ["a"], ["b"], name="int8", domain="com.microsoft"),
        node("Cast", ["b"], ["c"], name="text", to=TensorProto.STRING),
        node("Pad", ["c", "c"], ["e"], name="padding", mode="mirror"),
        node("Relu", ["e"], ["f"], name="odd", slope=1.0),
        node("If", ["f"], ["y"], then_branch=branch, else_branch=branch),
    ]
    with pytest.raises(nd.UnsupportedError) as refusal:
        nd.load(save(tmp_path, graph(nodes, FED)))
    for part in [
        "Det is not supported: node 'first', node 'inner'",
        "QAttention",
        "string",
        "mirror",
        "slope",
    ]:
        assert part in str(refusal.value)


@pytest.mark.parametrize(
    ("make", "opset", "message"),
    [
        (lambda: graph([node("Neg", ["y"], ["a"]), node("Neg", ["a"], ["y"])]), 17, "cycle: '.' -> '.' -> '.'"),
        (lambda: graph([node("Neg", ["z"], ["y"])]), 17, "'z' is read, but is no input"),
        (lambda: graph([node("Neg", ["x"], ["y"])] * 2, FED), 17, "makes 'y', which already exists"),
        (lambda: graph([node("Add", ["x"], ["y"])], FED), 17, "1 inputs, expected 2"),
        (lambda: graph([node("Concat", ["x"], ["y"], axis="0")], FED), 17, "axis is of type STRING, expected INT"),
        (lambda: graph([node("MatMul", ["x", "x"], ["y"], name="n")], FED), 17, "model.onnx: node 'n': MatMul"),
        (lambda: graph([node("Add", ["x", "x"], ["y"])], FED), 6, "Add is supported from opset 7"),
        (lambda: graph([node("Neg", ["x"], ["y"])], FED), 999, "its opset is 999"),
        (lambda: nested_ifs(17), 17, "deeper than the limit of 16"),
        (lambda: graph([onnx.NodeProto()] * 100_001), 17, "limit of 100000 nodes"),
    ],
)
def test_bad_graphs_are_refused(tmp_path, make, opset, message):
    with pytest.raises(nd.Error, match=message):
        nd.load(save(tmp_path, make(), opset))


@pytest.mark.parametrize(("dims", "message"), [([2**40], "too large"), ([5], "damaged"), ([-1], "negative")])
def test_a_weight_whose_shape_is_not_that_of_its_data_is_refused(tmp_path, dims, message):
    proto = graph([node("Neg", ["w"], ["y"])], w=X)
    proto.initializer[0].dims[:] = dims
    with pytest.raises(nd.Error, match=message) as refusal:
        nd.load(save(tmp_path, proto))
    assert "weight 'w'" in str(refusal.value)


def test_what_is_no_model_is_refused(tmp_path):
    whole = save(tmp_path, graph([node("Neg", ["w"], ["y"])], w=X)).read_bytes()
    for name, content in {
        "empty.onnx": b"",
        "cut.onnx": whole[:50],
        "text.onnx": b"version 1\n",
        "a.pt": whole,
    }.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(nd.Error, match=f"{name}: (it is damaged|the suffix is)"):
            nd.load(tmp_path / name)
    for path, message in [(tmp_path / "none.onnx", "no such file"), (tmp_path, "not a file"), (7, "is a int")]:
        with pytest.raises(nd.ArgumentError, match=message):
            nd.load(path)


def test_the_missing_extra_is_named(tmp_path):
    code = "import sys; sys.modules['onnx'] = None; import nd; nd.load(sys.argv[1])"
    child = subprocess.run([sys.executable, "-c", code, save(tmp_path, graph([]))], capture_output=True, text=True)
    assert "pip install onnx" in child.stderr


@pytest.fixture
def external(tmp_path):
    """A model whose two weights lie in one file beside it, with a copy of that file a level up."""
    (tmp_path / "model").mkdir()
    path = tmp_path / "model" / "model.onnx"
    proto = model(graph([node("Sub", ["a", "b"], ["y"])], a=3 * X, b=X))
    onnx.save(proto, path, save_as_external_data=True, location="weights", size_threshold=0)
    (tmp_path / "weights").write_bytes(path.with_name("weights").read_bytes())
    path.with_name("link").symlink_to(tmp_path / "weights")
    return path


def test_external_data(external, tmp_path):
    (tmp_path / "cache").mkdir()
    for name in ("model.onnx", "weights"):
        (tmp_path / "cache" / name).symlink_to(external.with_name(name))
    for path in (external, tmp_path / "cache" / "model.onnx"):
        np.testing.assert_array_equal(nd.load(path)()[0], 3 * X - X)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("location", "../weights", "outside the model's folder"),
        ("location", "{above}/weights", "outside the model's folder"),
        ("location", "link", "outside the model's folder"),
        ("location", "gone", "'gone' is missing"),
        ("location", "a\0b", "damaged"),
        ("offset", "90", "within the 96 that the file has"),
        ("offset", "-4", "from offset -4"),
        ("length", "4", "expected 48 bytes"),
        ("length", "many", "damaged"),
    ],
)
def test_bad_external_data_is_refused(external, tmp_path, key, value, message):
    proto = onnx.load(external, load_external_data=False)
    next(each for each in proto.graph.initializer[0].external_data if each.key == key).value = value.format(
        above=tmp_path
    )
    external.write_bytes(proto.SerializeToString())
    with pytest.raises(nd.ArgumentError, match=message):
        nd.load(external)


@pytest.mark.parametrize("storage", ["raw", "typed", "external"])
def test_bfloat16_weights_are_numbers(tmp_path, storage):
    """Before 1.19, onnx gave their bit patterns."""
    values = np.array([1.5, -2.0, 0.375], "<f4")
    bits = values.view("<u2")[1::2]
    data = dict(int32_data=bits.tolist()) if storage == "typed" else dict(raw_data=bits.tobytes())
    body = graph([node("Cast", ["w"], ["v"], to=TensorProto.FLOAT), node("Mul", ["x", "v"], ["y"])], [declare("x")])
    body.initializer.add(name="w", data_type=TensorProto.BFLOAT16, dims=[3], **data)
    onnx.save(model(body), tmp_path / "model.onnx", save_as_external_data=storage == "external", size_threshold=0)
    np.testing.assert_array_equal(nd.load(tmp_path / "model.onnx")(X[..., :3])[0], X[..., :3] * values, strict=True)
