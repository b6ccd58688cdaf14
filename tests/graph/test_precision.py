"""A whole model at reduced precision, held to onnxruntime on weights that are rounded here."""

import pickle

import numpy as np
import pytest

import nd
from tests.onnx.files import onnxruntime_session, parsed

rng = np.random.default_rng(0)
TOLERANCES = dict(float16=2e-3, int16=1e-3, int8=4e-2)


def new(*shape):
    return rng.normal(0, 0.4, shape).astype(np.float32)


def reduced_ops(model, feeds):
    return [node.op for node in model.nodes(feeds) if node.attributes.get("weight_precision", "full") != "full"]


def assert_reduced(content, feeds, weights, ops):
    """In float16 the model is its float32 self on rounded weights. In int8 it is near that, and not the same."""
    rounded = {name: w.astype(np.float16).astype(w.dtype) if name[0] in "WR" else w for name, w in weights.items()}
    exact, expected = (onnxruntime_session(parsed(content, **each)).run(None, feeds) for each in (weights, rounded))
    for precision, tolerance in TOLERANCES.items():
        model = nd.load(parsed(content, **weights), weight_precision=precision)
        assert reduced_ops(model, feeds) == ops
        for found, full, half in zip(model.run(feeds).values(), exact, expected, strict=True):
            assert found.shape == full.shape and 1e-6 < abs(found - full).max() < tolerance * max(abs(full).max(), 1)
            if precision == "float16":
                np.testing.assert_allclose(found, half, atol=3e-6)


@pytest.mark.parametrize(
    ("nodes", "x", "W"),
    [
        ("y = MatMul(x, W)", (2, 3, 21), (21, 35)),
        ("y = MatMul(x, W)", (21,), (21, 35)),
        ("y = MatMul(x, W)", (2, 1, 3, 21), (4, 21, 5)),
        ("y = MatMul(W, x)", (2, 21, 3), (35, 21)),
        ("y = MatMul(W, x)", (21,), (2, 35, 21)),
        ("t = Transpose(W) y = MatMul(x, t)", (3, 21), (35, 21)),
        ("y = Gemm<transB = 1, alpha = 0.5, beta = 2.0>(x, W, b)", (3, 21), (35, 21)),
        ("y = Gemm<transA = 1>(x, W)", (21, 3), (21, 35)),
        ("y = Gemm<transA = 1, transB = 1>(W, x, b)", (35, 21), (21, 4)),
        ('y = Einsum<equation = "btgi,gih->btgh">(x, W)', (2, 3, 4, 21), (4, 21, 5)),
        ('y = Einsum<equation = "hkd,...d->k...h">(W, x)', (2, 3, 21), (4, 5, 21)),
        ('y = Einsum<equation = "bij,jio->ob">(x, W)', (2, 3, 7), (7, 3, 5)),
        ('y = Einsum<equation = "gi,gih->hg">(x, W)', (4, 21), (4, 21, 5)),
    ],
)
def test_every_spelling_of_a_dense_layer(nodes, x, W):
    text = f"g (float[{','.join(f'n{at}' for at in range(len(x)))}] x) => (y) {{ {nodes} }}"
    assert_reduced(text, dict(x=new(*x)), dict(W=new(*W), b=new(35)), ["LowPrecisionMatMul"])


def test_int8_rounds_rows_to_127_and_columns_to_63():
    a, w = np.float32([[1.27, -0.504, 0.016]]), np.float32([[6.3, 0.2], [1.04, -0.63], [-2.26, 0.0]])
    expected = np.array([[127, -50, 2]]) @ np.array([[63, 20], [10, -63], [-23, 0]]) * 0.01 * np.array([0.1, 0.01])
    for platform in ("numba", "generic"):
        found = nd.ops.LowPrecisionMatMul(a, w, weight_precision="int8", platform=platform)[0]
        np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("precision", TOLERANCES)
def test_bias_and_activation_run_in_the_products_launch(precision):
    W, b, x = new(21, 35), new(35), new(9, 21)
    model = nd.trace(lambda x: np.tanh(x @ W + b), nd.Spec("float32", ("B", 21))).with_weight_precision(precision)
    np.testing.assert_allclose(model(x)[0], np.tanh(x @ W + b), atol=TOLERANCES[precision])
    [plan] = [instance.plan for instance in model._planner.plans()._instances]
    assert len(plan.launches) == 1 and not plan.has_python


def test_a_layer_in_float16_needs_no_python_to_check_its_weights():
    Wx, Wr = new(5, 21), new(7, 21)
    model = nd.trace(lambda x: nd.ops.gruLayer(x, Wx, Wr).h, nd.Spec("float32", (4, 3, 5)))
    (reduced := model.with_weight_precision("float16"))(new(4, 3, 5))
    assert not reduced._planner.plans()._instances[0].plan.has_python


def test_recurrent_layers():
    text = """g (float[T, B, 5] x) => (y) {
        s = GRU<hidden_size = 7, direction = "bidirectional">(x, W, R)  m = ReduceSum<keepdims = 0>(s, one)
        y = LSTM<hidden_size = 3>(m, W2, R2) }"""
    weights = dict(W=new(2, 21, 5), R=new(2, 21, 7), W2=new(1, 12, 7), R2=new(1, 12, 3), one=np.array([1]))
    assert_reduced(text, dict(x=new(6, 2, 5)), weights, ["gruLayer", "lstmLayer"])


def test_a_cell_that_is_written_out():
    text = """g (float[B, 5] x, float[B, 7] h, float[B, 7] c) => (y) {
        p = Gemm<transB = 1>(x, W, b)  q = MatMul(h, R)  z = Add(p, q)  zi, zf, zg, zo = Split<axis = 1>(z)
        i = Sigmoid(zi)  f = Sigmoid(zf)  n = Tanh(zg)  o = Sigmoid(zo)
        kept = Mul(f, c)  added = Mul(i, n)  cell = Add(kept, added)  s = Tanh(cell)  y = Mul(o, s) }"""
    feeds = dict(x=new(3, 5), h=new(3, 7), c=new(3, 7))
    assert_reduced(text, feeds, dict(W=new(28, 5), R=new(7, 28), b=new(28)), ["lstmLayer"])


@pytest.mark.parametrize("precision", TOLERANCES)
def test_a_loop_that_carries_its_weights_as_a_state_stays_one_kernel(precision):
    text = """g (float[T, 3, 5] xs, float[3, 7] h0) => (ys) {
        last, same, ys = Scan<num_scan_inputs = 1, body = b (h, r, x) => (next, r2, y) {
            p = MatMul(x, W)  q = MatMul(h, r)  z = Add(p, q)  next = Tanh(z)  r2 = Identity(r)  y = Identity(next)
        }>(h0, R, xs) }"""
    W, R, xs, h = new(5, 7), new(7, 7), new(6, 3, 5), new(3, 7)
    model, feeds = nd.load(parsed(text, W=W, R=R), weight_precision=precision), dict(xs=xs, h0=h)
    product = lambda a, w: nd.ops.LowPrecisionMatMul(a, w, weight_precision=precision, platform="generic")[0]  # noqa: E731
    expected = [h := np.tanh(product(x, W) + product(h, R)) for x in xs]
    np.testing.assert_allclose(model.run(feeds)["ys"], expected, atol=1e-5)
    assert not any(node.within for node in model.nodes(feeds))


def test_equal_products_and_those_in_branches_are_all_reduced():
    text = """g (float[B, 21] x, bool c) => (y) { p = MatMul(x, W)  q = MatMul(x, W)  d = Sub(p, q)
        r = If<then_branch = t () => (u) { u = MatMul(x, W2) }, else_branch = e () => (v) { v = Identity(p) }>(c)
        y = Add(d, r) }"""
    feeds = dict(x=new(3, 21), c=np.array(True))
    assert_reduced(text, feeds, dict(W=new(21, 5), W2=new(21, 5)), ["LowPrecisionMatMul"] * 2)


def test_what_is_no_dense_layer_of_floats_is_left_alone():
    text = """g (float[3, 3] x, int32[2, 3] n) => (a, b, c, d) { a = MatMul(x, x)  b = MatMul(x, v)  c = MatMul(n, N)
        d = Einsum<equation = "ij,ij->ij">(x, W) }"""
    content = parsed(text, v=new(3), W=new(3, 3), N=np.ones((3, 4), np.int32))
    feeds = dict(x=new(3, 3), n=np.ones((2, 3), np.int32))
    errors = nd.load(content, weight_precision="int8").precision_errors(feeds)
    assert errors == {name: dict(largest=0, relative=0) for name in "abcd"}


@pytest.fixture
def dense():
    W = new(21, 35)
    return nd.trace(lambda x: x @ W, nd.Spec("float32", ("B", 21))), W


def test_the_errors_are_those_against_full_precision_even_after_saving(dense, tmp_path):
    (model, W), x = dense, new(9, 21)
    (reduced := model.with_weight_precision("int8")).save(tmp_path / "m.nd")
    gaps = reduced(x)[0] - x @ W
    expected = dict(largest=abs(gaps).max(), relative=np.sqrt(np.mean(gaps**2) / np.mean((x @ W) ** 2)))
    for each in (nd.load(tmp_path / "m.nd"), pickle.loads(pickle.dumps(reduced))):
        assert list(each.precision_errors(dict(x=x)).values()) == [pytest.approx(expected, rel=1e-3)]
    np.testing.assert_allclose(nd.load(tmp_path / "m.nd", weight_precision="full")(x)[0], x @ W, atol=1e-5)


def test_it_streams(dense):
    model, x = dense[0].with_weight_precision("int8"), new(9, 21)
    stream = model.stream(time=dict(x=0))
    chunks = [y for part in np.split(x, [1, 5]) for y in stream.run(dict(x=part)).values()]
    assert np.array_equal(np.concatenate(chunks), model(x)[0])


def test_refusals(dense):
    with pytest.raises(nd.ArgumentError, match="weight_precision is 'int4', expected one of 'full', 'float16', 'int8'"):
        nd.load("absent.onnx", weight_precision="int4")
    with pytest.raises(nd.ArgumentError, match=r"node .*: B holds 100000, expected at most ±65504"):
        nd.load(
            parsed("g (float[2] x) => (y) { y = MatMul(x, W) }", W=np.full((2, 3), 1e5, "f")),
            weight_precision="float16",
        )
    with pytest.raises(nd.DTypeError, match="the weights are float64, expected float32 or narrower"):
        nd.load(parsed("g (double[2] x) => (y) { y = MatMul(x, W) }", W=np.ones((2, 3))), weight_precision="int8")
    with pytest.raises(nd.UnsupportedError, match="LowPrecisionMatMul"):
        outputs, backward = nd.vjp(dense[0].with_weight_precision("int8"), dict(x=new(2, 21)))
        backward(outputs)
