"""One plan serves many sizes, and gives at each what the ops give one by one on the reference platform."""

import functools
import gc
import tracemalloc

import numpy as np
import pytest

import nd
from nd import ops
from nd._core.executor import linking
from nd.kernels import Bound
from tests.graph.networks import TAGGER_SPECS, floats, tagger, tagger_inputs

SEQUENCE = nd.Spec("float32", ("B", "T", 6))


@pytest.fixture
def plans(monkeypatch):
    """Every plan that is made during the test."""
    made, plan = [], linking.Plan
    monkeypatch.setattr(linking, "Plan", lambda *parts: made.append(plan(*parts)) or made[-1])
    return made


def on_generic(function, *inputs):
    with nd.use("generic"):
        return function(*inputs)


W, FILTERS, TABLE = floats(6, 6), floats(6, 6, 3), floats(9, 6)
LAYERS = [
    lambda x: ops.Tanh(x)[0],
    lambda x: ops.Softmax(x)[0],
    lambda x: ops.MatMul(x, W)[0],
    lambda x: ops.Transpose(x, perm=(1, 0, 2))[0],
    lambda x: ops.Slice(x, [-1], [-(2**63)], [1], [-1])[0],
    lambda x: ops.Slice(x, [0], [2**63 - 1], [1], [2])[0],
    lambda x: ops.Slice(x, [-3], [99], [0])[0],
    lambda x: ops.Concat(x, ops.Neg(x), axis=1)[0],
    lambda x: ops.Concat(*ops.Split(x, [1, 5], axis=2)[::-1], axis=2)[0],
    lambda x: ops.Pad(x, [0, 2, 0, 0, 1, 0], mode="edge")[0],
    lambda x: ops.Pad(x, [1, 0, -1, 0, 0, 1], np.float32(0.5))[0],
    lambda x: ops.Pad(ops.Slice(x, [1], [4], [2]), [0, 0, 2, 0, 0, 1], mode="reflect")[0],
    lambda x: ops.Reshape(x, [1, -1, 6])[0],
    lambda x: ops.Gather(x, [5, 0, -1, 2, 2, 1], axis=2)[0],
    lambda x: ops.Add(x, ops.Gather(x, [0], axis=1))[0],
    lambda x: ops.Mul(x, ops.Cast(ops.Size(x), to="float32"))[0] * np.float32(0.01),
    lambda x: ops.Add(x, ops.Expand(W[0], ops.Shape(x)))[0],
    lambda x: ops.CumSum(x, np.array(1))[0],
    lambda x: ops.Transpose(ops.Conv(ops.Transpose(x, perm=(0, 2, 1)), FILTERS, pads=(2, 0)), perm=(0, 2, 1))[0],
    lambda x: ops.rnnLayer(x, W, W / 3, layout="nts").h,
]


@pytest.mark.parametrize("seed", range(25))
def test_a_random_graph_at_random_sizes_and_strides(seed):
    random = np.random.default_rng(seed)
    chosen = [LAYERS[at] for at in random.integers(len(LAYERS), size=6)]

    def function(x):
        values = [x]
        for layer in chosen:
            values.append(layer(values[-1]))
        return values[2], values[-1], values[-1]

    model = nd.trace(function, SEQUENCE)
    for B, T in [(4, 7), *random.integers(1, [5, 24], (7, 2)).tolist()]:
        x = [floats(B, T, 6), floats(6, T, B).T, floats(B, 2 * T, 6)[::-1, ::2]][random.integers(3)]
        for got, expected in zip(model(x), on_generic(function, x), strict=True):
            assert got.flags.c_contiguous
            np.testing.assert_allclose(got, expected, atol=1e-4 * max(1, abs(expected).max()), strict=True)


def test_new_lengths_and_batches_make_no_new_plan(plans):
    model = nd.trace(tagger, *TAGGER_SPECS)
    calls = [tagger_inputs(T, B) for T in range(2, 90, 3) for B in (2, 3, 5)]
    results = [model.run(inputs)["scores"] for inputs in calls]
    assert len(plans) == 1
    for inputs, scores in list(zip(calls, results, strict=True))[::11]:
        np.testing.assert_allclose(scores, on_generic(lambda: tagger(**inputs))["scores"], atol=1e-5)  # noqa: B023


def test_a_plan_refuses_what_a_first_call_would():
    model = nd.trace(lambda a, b: ops.Gather(a + b, [3]), nd.Spec("float32", ("M",)), nd.Spec("float32", ("N",)))
    assert model(floats(7), floats(7))[0].shape == (1,)
    with pytest.raises(nd.ShapeError, match="node 'Add_0'"):
        model(floats(7), floats(6))
    with pytest.raises(nd.ArgumentError, match=r"node 'Gather_1': Gather: indices\[0\] is 3"):
        model(floats(3), floats(3))
    with pytest.raises(nd.DTypeError, match="b is float64"):
        model(floats(7), np.ones(7))


def test_sizes_that_overflow_a_word_are_refused():
    def function(x):
        (size,) = ops.Shape(x)
        return ops.Relu(ops.Expand(x, ops.Concat(size, size, size, size, axis=0)))

    model = nd.trace(function, nd.Spec("float32", ("N",)))
    assert model(floats(3))[0].shape == (3, 3, 3, 3)
    with pytest.raises(nd.UnsupportedError, match="too large"):
        model(floats(2**16))


def test_an_eager_call_plans_once_for_all_lengths_and_all_constants(plans):
    layers = [[nd.constant(floats(*shape)) for shape in [(11, 20), (5, 20)]] for _ in range(3)]
    for T in range(2, 40):
        for weights in layers:
            x = floats(T, 3, 11)
            got, expected = (ops.lstmLayer(x, *weights, cell_clip=7.5, platform=on).h for on in ("numba", "generic"))
            np.testing.assert_allclose(got, expected, atol=1e-5)
    assert len(plans) == 2  # for the first length, and for any


def test_a_new_constant_at_the_address_of_a_dead_one_is_packed_anew():
    x = floats(9, 6)
    for _ in range(20):
        weights = floats(6, 7)
        np.testing.assert_allclose(ops.MatMul(x, nd.constant(weights))[0], x @ weights, atol=1e-5)


def test_a_repeated_call_checks_its_targets_every_time():
    x, Wx, Wr = floats(2, 3, 4), floats(4, 20), floats(5, 20)
    expected = ops.lstmLayer(x, Wx, Wr, platform="generic")
    both = np.zeros((2, 3, 5), "float32")
    for out in [[None, both[0], both[1]], [None, *np.zeros((3, 2, 5), "float32").transpose(1, 0, 2)]] * 2:
        made = ops.lstmLayer(x, Wx, Wr, out=out)
        assert made.hL is out[1]
        np.testing.assert_allclose(out[1:], expected[1:], atol=1e-6)
    frozen = both[1].view()
    frozen.flags.writeable = False
    before = both.copy()
    for wrong, message in [(both[0], "share memory"), (frozen, "read-only"), (both[1, :2], "has shape")]:
        with pytest.raises(nd.Error, match=message):
            ops.lstmLayer(x, Wx, Wr, out=[None, both[0], wrong])
    with pytest.raises(nd.ArgumentError, match="out has 0 entries"):
        ops.lstmLayer(x, Wx, Wr, out=[])
    np.testing.assert_array_equal(both, before)


def test_what_follows_a_shape_from_the_data_is_planned_for_any_size(plans):
    def function(x):
        (kept,) = ops.Gather(x, ops.Reshape(ops.NonZero(ops.Greater(ops.Gather(x, 0, axis=1), 0)), [-1]))
        return ops.Tanh(kept @ W), x

    model = nd.trace(function, nd.Spec("float32", ("N", 6)))
    for rows in range(30, 50):
        x = floats(rows, 6)
        np.testing.assert_allclose(model(x)[0], np.tanh(x[x[:, 0] > 0] @ W), atol=1e-5)
    assert len(plans) <= 3


@pytest.mark.parametrize(("dtype", "size", "values"), [("bool", 32, 2), ("int64", 32, 3), ("uint8", 1, 40)])
def test_a_shape_that_is_counted_from_a_mask_takes_few_plans(plans, dtype, size, values):
    def function(x, mask):
        counted = ops.Greater(mask, 0) if dtype == "int64" else mask
        return ops.Tanh(ops.Slice(x, [0], ops.ReduceSum(ops.Cast(counted, to="int64")), [0]))

    x, random = floats(40, 3), np.random.default_rng(0)
    model = nd.trace(function, x, nd.Spec(dtype, (size,)))
    for mask in random.integers(values, size=(30, size)).astype(dtype):
        np.testing.assert_allclose(model(x, mask)[0], np.tanh(x[: mask.sum() if size == 1 else sum(mask > 0)]), 1e-5)
    assert len(plans) <= 6


def test_a_runner_may_fill_one_small_array_on_every_call():
    kept = floats(2, 3, 6)
    nd.kernel("Neg", platform="keeping", prepared=True)(lambda call: lambda x: [np.negative(x, kept)])
    model = nd.trace(lambda x: ops.Neg(x, platform="keeping"), SEQUENCE)
    inputs = [floats(2, 3, 6) for _ in range(2)]
    np.testing.assert_array_equal([model(x)[0] for x in inputs], np.negative(inputs))


@pytest.mark.parametrize("name", ["Tanh", "Sigmoid", "Softplus", "Sqrt", "Relu", "LeakyRelu"])
def test_an_elementwise_op_gives_the_same_bits_alone_traced_and_fused(name):
    x, y, op = abs(floats(5, 77)) * 4 - (name != "Sqrt"), floats(77), getattr(ops, name)

    def chain(x):
        return ops.Pow(ops.Add(ops.Mul(op(x), y), y), 2)

    np.testing.assert_array_equal(nd.trace(op, x)(x)[0], op(x)[0])
    np.testing.assert_array_equal(nd.trace(chain, x)(x)[0], chain(x)[0])


def test_elementwise_ops_after_a_product_keep_their_bits():
    x, weights = floats(5, 6), nd.constant(W)

    def dense(x):
        return ops.Tanh(ops.Mul(ops.Add(ops.MatMul(x, weights), W[0]), W[1]))

    np.testing.assert_array_equal(nd.trace(dense, x)(x)[0], dense(x)[0])


def test_a_named_platform_gets_the_ops_that_it_accepts():
    seen = []
    for name, function in dict(Relu=lambda x: x.clip(0), Add=np.add, Identity=np.copy).items():
        nd.kernel(name, platform="watching")(lambda op, *xs, function=function: seen.append(op.name) or function(*xs))
    model = nd.trace(lambda x: ops.Tanh(ops.Identity(ops.Relu(x @ W + W[0]))), SEQUENCE)
    x = floats(2, 3, 6)
    expected = model(x)[0]
    assert not seen
    with nd.use("watching"):
        np.testing.assert_allclose(model(x)[0], expected, atol=1e-5)
        assert [node.platform for node in model.nodes()] == ["numba", "watching", "watching", "watching", "numba"]
    assert seen == ["Add", "Relu", "Identity"]


def test_a_python_kernel_may_return_a_view_of_its_input():
    nd.kernel("Abs", platform="lending")(lambda op, x: x[::-1])
    model = nd.trace(lambda x: ops.Sign(ops.Abs(x * 2, platform="lending")) + ops.Softmax(ops.Softmax(-x)), SEQUENCE)
    x = floats(2, 3, 6)
    np.testing.assert_allclose(model(x)[0], np.sign(x[::-1]) + ops.Softmax(ops.Softmax(-x))[0], atol=1e-6)


def test_a_runner_that_offers_bind_is_bound():
    calls = []

    class Negate:
        def __call__(self, x):
            calls.append("run")
            return [-x]

        def bind(self, x):
            y = np.empty_like(x)
            return Bound([y], [lambda: calls.append("step"), lambda: np.negative(x, y)])

    nd.kernel("Neg", platform="binding", prepared=True)(lambda call: Negate())
    model = nd.trace(lambda x: ops.Neg(x, platform="binding"), SEQUENCE)
    inputs = [floats(2, 3, 6) for _ in range(5)]
    np.testing.assert_array_equal([model(x)[0] for x in inputs], np.negative(inputs))
    assert calls == ["run", "run", "step", "step", "step"]

    model, constant = nd.trace(lambda x: ops.Neg(x, platform="binding"), SEQUENCE), nd.constant(inputs[0])
    for x in [constant] * 4 + inputs:
        np.testing.assert_array_equal(model(x)[0], np.negative(x))


@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64"])
def test_computed_weights_that_are_read_in_place_last_until_their_sweep(dtype):
    def function(x, Wx, Wr, lengths):
        return ops.lstmLayer(x, ops.Tanh(Wx), ops.Tanh(Wr), seqLen=lengths).h

    inputs = floats(2, 2, 5), floats(5, 128), floats(32, 128), np.array([2, 1], dtype)
    np.testing.assert_allclose(nd.trace(function, *inputs)(*inputs)[0], on_generic(function, *inputs), atol=1e-5)


def declare_resizing(name, count):
    """An op that makes `count(*x.shape)` ones, and asks that only of numbers."""

    @nd.op(name)
    class Resizing:
        def infer(self, x):
            return dict(y=nd.Spec(x.dtype, [count(*x.shape) if x.is_concrete else nd.shapes.fresh()]))

    nd.kernel(name, platform="generic")(lambda op, x: np.ones(count(*x.shape), x.dtype))
    return getattr(ops, name)


@pytest.mark.parametrize("count", [lambda n: np.minimum(n, 5), round, lambda n: int(np.log2(np.array([n]))[0])])
def test_a_users_shape_function_may_do_anything_with_a_size(count):
    resized = declare_resizing("resized", count)
    model = nd.trace(lambda x: ops.Neg(resized(x)), nd.Spec("float32", ("N",)))
    for size in (4, 9, 17):
        assert model(floats(size))[0].tolist() == [-1] * count(size)


def test_a_users_shape_function_may_keep_sizes_from_one_plan_for_the_next():
    cached = declare_resizing("cached", functools.cache(lambda n: n))
    specs = nd.Spec("float32", ("M",)), nd.Spec("float32", ("N",))
    first, second = nd.trace(lambda a, b: ops.Neg(cached(a)), *specs), nd.trace(lambda a, b: ops.Neg(cached(b)), *specs)
    assert first(floats(4), floats(7))[0].tolist() == [-1] * 4
    assert second(floats(7), floats(4))[0].tolist() == [-1] * 4


@pytest.mark.parametrize("dtype", ["U3", "object", "complex128", "longdouble"])
def test_an_input_of_any_dtype_passes_through_a_compiled_plan(dtype):
    model = nd.trace(lambda x, tags: (ops.Tanh(x), tags), SEQUENCE, nd.Spec(dtype, ("N",)))
    tags = np.array([100, 2000, 30000]).astype(dtype)[::-1]
    np.testing.assert_array_equal(model(floats(2, 3, 6), tags)[1], tags, strict=True)


def test_a_model_that_has_run_still_names_a_missing_input():
    model = nd.trace(lambda x, shape: ops.Reshape(x, shape), nd.Spec("float32", ("N",)), nd.Spec("int64", (2,)))
    assert model(floats(6), np.array([2, 3]))[0].shape == (2, 3)
    with pytest.raises(nd.ArgumentError, match="1 inputs are given, expected 2"):
        model(floats(6))


def test_equal_nodes_are_merged_unless_they_may_draw_random_numbers():
    @nd.op("jitter")
    class Jitter:
        def signature(self, B, T, C):
            return dict(x=nd.Float[B, T, C]), dict(y=nd.Float[B, T, C])

    nd.kernel("jitter", platform="generic")(lambda op, x: x + floats(*x.shape))
    model = nd.trace(lambda x: (x @ W, x @ W.copy(), ops.jitter(x), ops.jitter(x)), SEQUENCE)
    assert [node.op for node in model.nodes()] == ["MatMul", "jitter", "jitter"]
    first, second, third, fourth = model(floats(2, 3, 6))
    assert not np.shares_memory(first, second)
    assert not np.array_equal(third, fourth)


@pytest.mark.parametrize("export", ["export_cell", "export_layer"])
def test_an_unrolled_decoder_holds_its_weights_once(export, tmp_path):
    from examples import unrolled

    path, inputs = getattr(unrolled, export)(tmp_path)
    nd.load(path).run(inputs)  # so that imports and compiling are not counted
    gc.collect()
    tracemalloc.start()
    model = nd.load(path)
    model.run(inputs)
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 8 * path.stat().st_size
