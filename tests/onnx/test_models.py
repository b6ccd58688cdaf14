"""Old opsets, functions, the ways to load a model, and what a loaded one offers."""

import io
import pickle

import numpy as np
import onnx
import pytest

import nd
from tests.graph.networks import floats
from tests.onnx.files import assert_runs_alike, parsed

X = floats(2, 3, 4, 5)


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (7, "y = Clip <min = -0.5> (x)"),
        (10, "y = Clip <min = -0.5, max = 0.25> (x)"),
        (7, "y = Pad <pads = [0, 0, 1, 2, 0, 0, 0, 1], value = 1.5> (x)"),
        (10, 'y = Pad <pads = [0, 0, 1, 2, 0, 0, 0, 1], mode = "reflect"> (x)'),
        (9, "y = Slice <starts = [1, -3], ends = [99, -1], axes = [3, 1]> (x)"),
        (8, "y = Slice <starts = [1], ends = [2]> (x)"),
        (9, "y, where = TopK <k = 2, axis = 2> (x)"),
        (7, "y = BatchNormalization <spatial = 1> (x, c, c, c, c)"),
        (7, "y, mask = Dropout <ratio = 0.2> (x)"),
        (9, "y = Scatter <axis = 1> (x, at, new)"),
        (7, "y = Softmax <axis = 2> (x)"),
        (8, "m = ReduceMean <axes = [1], keepdims = 0> (x)  y = Unsqueeze <axes = [0]> (m)"),
        (7, "y = AveragePool <kernel_shape = [2, 3], pads = [1, 0, 1, 2]> (x)"),
        (17, "y = MaxPool <kernel_shape = [5, 2], strides = [5, 2]> (x)"),
        (17, "y = MaxPool <kernel_shape = [5, 2]> (x)"),
        (19, "y = AveragePool <kernel_shape = [2, 8], strides = [1, 2]> (x)"),
        (17, "m = IsNaN (x)  n = Not (m)  k = Cast <to = 7> (n)  y = ReduceSum <keepdims = 0> (k, last)"),
        (19, "y = AveragePool <kernel_shape = [2, 7], strides = [1, 3]> (x)"),
        (17, 'y = MaxPool <kernel_shape = [2, 2], auto_pad = "VALID", pads = [1, 1, 1, 1]> (x)'),
        (17, 'y = AveragePool <kernel_shape = [3, 2], auto_pad = "SAME_LOWER", pads = [0, 1, 0, 1]> (x)'),
    ],
)
def test_old_and_odd_nodes(opset, nodes):
    weights = dict(c=abs(floats(3)), at=[[[[2]]]], last=[-1], new=floats(1, 1, 1, 1))
    for platform in ("numba", "generic"):
        with nd.use(platform):
            assert_runs_alike(parsed(f"g (float[B, 3, H, W] x) => (y) {{ {nodes} }}", opset, **weights), dict(x=X))


FUNCTIONS = """
<domain: "local", opset_import: ["" : 17]>
Leaky <slope = 0.5> (x, low) => (y, unread) {
    a = LeakyRelu <alpha: float = @slope> (x)  y = Clip (a, low)  unread = Neg (x)
}
<domain: "local", opset_import: ["" : 17, "local" : 1]>
Twice <outer> (x, flag) => (y) {
    a, u = local.Leaky <slope: float = @outer> (x)
    y = If (flag) <then_branch = t () => (p) { p = Elu <alpha: float = @outer> (a) },
                   else_branch = e () => (q) { q, v = local.Leaky (a) }>
}"""


def test_local_functions_nest_and_take_attributes():
    text = """g (float[B, 3, 4, 5] x, bool flag) => (y, z) {
        a = local.Twice <outer = 0.1> (x, flag)  y = local.Twice <outer = 0.7> (a, flag)
        z, n = local.Leaky (x, low) }"""
    content = parsed(text, functions=FUNCTIONS, low=np.float32(-0.3))
    assert_runs_alike(content, *(dict(x=X, flag=np.array(flag)) for flag in (True, False)))


@pytest.mark.parametrize(("last", "message"), [("local.F0", "recursive"), ("Neg", "limit of 100000 nodes")])
def test_endless_functions_are_refused(last, message):
    callees = [*(f"local.F{at}" for at in range(1, 30)), last]
    header = '<domain: "local", opset_import: ["" : 17, "local" : 1]>'
    functions = [f"{header} F{at} (x) => (y) {{ a = {f} (x)  y = {f} (a) }}" for at, f in enumerate(callees)]
    with pytest.raises(nd.UnsupportedError, match=message):
        nd.load(parsed("g (float[2] x) => (y) { y = local.F0 (x) }", functions=" ".join(functions)))


def test_a_refusal_counts_each_op_once_wherever_it_is():
    many = " ".join(f"d{at} = Det (x)" for at in range(300))
    text = f"""g (float[2, 2] x) => (y) {{ {many}
        y = Loop ("", "", x) <body = b (i, c, s) => (c, t) {{ t = Det (s) }}>
        m = SequenceMap (x) <body = b (e) => (f) {{ h = Det (e)  f = Hardmax (h) }}>
        n = SequenceLength (m) }}"""
    with pytest.raises(nd.UnsupportedError) as refusal:
        nd.load(parsed(text))
    _, *lines, advice = str(refusal.value).splitlines()
    assert {line.split()[2]: line.split("(")[1] for line in lines} == {
        "Det": "302 in all)",
        "Hardmax": "1 in all)",
        "SequenceMap": "1 in all)",
    }
    assert "@nd.op" in advice
    assert len(str(refusal.value)) < 500


def test_one_name_on_axes_of_different_sizes():
    text = "g (float[N, N] x, float[N] v) => (y, flat) { y = Add (x, v)  s = Shape (v)  flat = Expand (w, s) }"
    calls = [dict(x=floats(*x), v=floats(v)) for x, v in [((3, 3), 3), ((2, 3), 3), ((3, 3), 1), ((4, 4), 4)]]
    model = assert_runs_alike(parsed(text, w=floats(1)), *calls)
    assert model.inputs["x"].shape == ("N", "N")
    assert model.profile(calls[1], 1)
    with pytest.raises(nd.ShapeError, match=r"(?s)N = .*node 'y': Add"):
        model(floats(2, 3), floats(2))
    with pytest.raises(nd.ShapeError, match="N = "):
        nd.trace(lambda x: -x, nd.Spec("float32", ("N", "N")))(floats(2, 3))


def test_names_that_contradict_the_graph_are_dropped_at_load():
    text = "g (float[N] x, float[N] v) => (y) { longer = Concat <axis = 0> (x, w)  y = MatMul (longer, v) }"
    assert_runs_alike(parsed(text, w=floats(1)), dict(x=floats(3), v=floats(4)))


STEP = "g (float[B, 2] x, float[B, 2] h, float[2] gain) => (sum, scaled) { sum = Add (x, h)  scaled = Mul (x, gain) }"


def test_an_input_with_a_stored_value_may_be_fed():
    x, stored = floats(3, 2), dict(h=floats(1, 2), gain=floats(2))
    calls = [dict(x=x), dict(x=x, gain=floats(2)), dict(x=x, h=floats(3, 2), gain=floats(2)), dict(x=x)]
    model = pickle.loads(pickle.dumps(assert_runs_alike(parsed(STEP, **stored), *calls)))
    assert list(model.inputs) == ["x"]
    np.testing.assert_array_equal(model.run(dict(x=x, gain=[2, 2]))["scaled"], 2 * x)
    stream = model.stream({"h": "sum"})
    np.testing.assert_array_equal([stream.run(dict(x=x))["sum"] for _ in range(2)], [x, 2 * x])
    with pytest.raises(nd.ShapeError, match="gain has shape"):
        model.run(dict(x=x, gain=floats(3)))


def test_only_the_outputs_asked_for_are_computed():
    model = nd.load(parsed("g (float[3] x, int64 at) => (a, b, c) { a = Neg (x)  b = Gather (x, at)  c = Abs (a) }"))
    x = floats(3)
    for inputs in (dict(x=x, at=7), dict(x=x)):  # Gather would refuse 7
        made = model.run(inputs, outputs=["c", "a"])
        assert list(made) == ["c", "a"]
        np.testing.assert_array_equal(list(made.values()), [abs(x), -x])
    for outputs, message in [
        (["d"], "no output named 'd'"),
        ("a", "a list"),
        ([], "one or more"),
        (["b"], "at is miss"),
    ]:
        with pytest.raises(nd.ArgumentError, match=message):
            model.run(dict(x=x), outputs=outputs)


def test_a_model_loads_from_memory_with_its_metadata(tmp_path):
    proto = onnx.load_model_from_string(parsed("g (float[2] x) => (y) { y = Mul (x, w) }", w=np.float32([2, 3])))
    onnx.helper.set_model_props(proto, {"rate": "16000", "字": "é"})
    content = proto.SerializeToString()
    for source in (content, bytearray(content), memoryview(content), io.BytesIO(content), proto):
        model = pickle.loads(pickle.dumps(nd.load(source)))
        assert (model([1, 1])[0].tolist(), model.metadata) == ([2, 3], {"rate": "16000", "字": "é"})
    assert proto.SerializeToString() == content
    with pytest.raises(TypeError):
        model.metadata["rate"] = "8000"
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    for source, message in [(b"\xff", "damaged"), (io.StringIO(""), "'rb'"), (proto, "only the model's path")]:
        with pytest.raises(nd.ArgumentError, match=message):
            nd.load(source)


def test_models_called_in_a_trace_become_one():
    step = nd.load(parsed(STEP, gain=np.float32([2, 3])))
    power = nd.load(
        parsed("""g (float[N, 2] x, int64 n) => (y) {
            y = Loop (n, "", x) <body = b (i, c, s) => (c, t) { t = Mul (s, x) }> }""")
    )

    def both(x):
        first = step.run({"x": x, "h": np.ones((1, 2), np.float32)})
        [scaled] = step.run({"x": first["sum"]}, outputs=["scaled"]).values()
        return power(scaled, 2) + power(x, x.shape[0])

    model = pickle.loads(pickle.dumps(nd.trace(both, nd.Spec("float32", ("T", 2)))))
    assert model.outputs["output"].shape == ("T", 2)
    for x in (floats(1, 2), floats(3, 2)):
        np.testing.assert_allclose(model(x)[0], ((x + 1) * [2, 3]) ** 3 + x ** (len(x) + 1), rtol=1e-5, atol=1e-5)
    with pytest.raises(nd.ShapeError, match=r"x has shape \(T, 3\)"):
        nd.trace(lambda x: power(x, 1), nd.Spec("float32", ("T", 3)))


def test_a_random_model_is_recorded_even_on_plain_arrays():
    noise = nd.load(parsed("g (float[9] x) => (y) { y = RandomNormalLike (x) }"))
    noise(floats(9))
    model, x = nd.trace(lambda x: x + noise(floats(9)), floats(9)), floats(9)
    assert (model(x)[0] != model(x)[0]).all()


def test_a_traced_model_gives_a_sequence_as_a_list_on_every_call():
    text = "g (float[N, 2] x) => (seq(float[2]) rows) { rows = SplitToSequence <keepdims = 0> (x) }"
    split = nd.load(onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + text))
    model, x = nd.trace(lambda x: split(x), nd.Spec("float32", ("N", 2))), floats(3, 2)
    for _ in range(2):
        [rows] = model(x)
        assert isinstance(rows, list)
        np.testing.assert_array_equal(rows, x)
