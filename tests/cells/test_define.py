"""An op made of other ops gets all that an op with kernels has."""

import gc
import pickle
import weakref

import numpy as np
import pytest

import nd
from nd.graph import derived
from nd.graph.definitions import expand_definitions
from nd.shapes import Float
from tests.cells.looping import assert_close, looped

RANDOM = np.random.default_rng(0)
ROWS = nd.Spec("float32", ("B", 3))


def floats(*shape, dtype=np.float32):
    return RANDOM.standard_normal(shape, dtype)


def declare(name, define, **members):
    """An op from a matrix to one like it."""
    members = dict(signature=lambda self, B, H: (dict(x=Float[B, H]), dict(y=Float[B, H])), define=define) | members
    return nd.op(name)(type(name, (), members))


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(nd.registry, "_ops", dict(nd.registry._ops))

    @nd.op("gatedDense")
    class GatedDense:
        """A dense layer that is gated by its own sigmoid."""

        scale: float = 1.0

        def signature(self, B, I, H):
            inputs = dict(x=Float[B, I], W=Float[I, 2 * H], b=Float[2 * H] | None)
            return inputs, dict(y=Float[B, H], gate=Float[B, H] | None)

        def define(self, x, W, b):
            value, gate = np.split(x @ W if b is None else x @ W + b, 2, axis=1)
            return self.scale * value * (gate := nd.math.sigmoid(gate)), gate

    @nd.op("elman")
    class Elman:
        def signature(self, T, B, I, H):
            inputs = dict(x=Float[T, B, I], Wx=Float[I, H], Wr=Float[H, H], lengths=nd.Whole[B].within(0, T) | None)
            return inputs, dict(h=Float[T, B, H], last=Float[B, H])

        def define(self, x, Wx, Wr, lengths):
            first = np.zeros_like(x, shape=(x.shape[1], Wr.shape[0]))
            last, h = nd.scan(lambda h, x: (np.tanh(x @ Wx + h @ Wr),) * 2, first, x, lengths)
            return dict(last=last, h=h)

    yield
    nd.registry._announce()


def gated(x, W, b=0):
    value, gate = np.split(x @ W + b, 2, axis=1)
    return value / (1 + np.exp(-gate)), 1 / (1 + np.exp(-gate))


@pytest.mark.parametrize("platform", [None, "generic", "numba"])
def test_it_runs_with_optional_inputs_and_outputs(platform):
    x, W, b = floats(5, 3), floats(3, 8), floats(8)
    assert_close(nd.ops.gatedDense(x, W, scale=2, platform=platform).y, 2 * gated(x, W)[0])
    assert_close(nd.execute("gatedDense", [x, W, b], outputs=["y", "gate"], platform=platform), gated(x, W, b))
    assert_close(nd.ops.gatedDense(x, W, outputs=["gate"], platform=platform).gate, gated(x, W)[1])


def test_it_is_inferred_explained_and_checked():
    assert nd.infer("gatedDense", [ROWS, floats(3, 8)]).y == nd.Spec("float32", ("B", 4))
    explanation = nd.explain("gatedDense", [ROWS, floats(3, 8)])
    assert (explanation.chosen, explanation.accepted) == ("numba", ("numba", "generic"))
    report = nd.testing.check_op("gatedDense", calls=8)
    assert report.ran["numba"] == report.ran["generic"] >= 8 and report.slopes


def test_its_gradients_are_those_of_its_definition():
    torch = pytest.importorskip("torch")
    x, Wx, Wr, W = inputs = [floats(*shape, dtype=np.float64) for shape in [(5, 2, 3), (3, 4), (4, 4), (4, 6)]]
    tensors, gradient = [torch.tensor(each, requires_grad=True) for each in inputs], floats(2, 3, dtype=np.float64)
    h = torch.zeros(2, 4, dtype=torch.float64)
    for t in range(5):
        h = torch.where(t < torch.tensor([[5], [2]]), torch.tanh(tensors[0][t] @ tensors[1] + h @ tensors[2]), h)
    torch.nn.functional.glu(h @ tensors[3]).backward(torch.tensor(gradient))
    expected = [each.grad.numpy() for each in tensors]
    with nd.use("generic"):
        model = nd.trace(lambda x, Wx, Wr, W: nd.ops.gatedDense(nd.ops.elman(x, Wx, Wr, [5, 2]).last, W), *inputs)
        assert_close(nd.vjp(model, inputs)[1]([gradient]), expected, 1e-10)
        (_, last), backward = nd.vjp("elman", [x, Wx, Wr, [5, 2]])
        d_last, dW = nd.vjp("gatedDense", [last, W])[1]([gradient])
        assert_close([*backward([None, d_last])[:3], dW], expected, 1e-10)


def test_generic_runs_every_node_on_generic():
    seen = []
    declare("whereItRuns", None)
    for platform in "generic", "numba":
        nd.kernel("whereItRuns", platform=platform)(lambda op, x, platform=platform: seen.append(platform) or x.copy())
    declare("outer", lambda self, x: nd.ops.whereItRuns(x))
    nd.ops.outer(floats(2, 3))
    nd.ops.outer(floats(2, 3), platform="generic")
    with nd.use("generic"):
        nd.ops.outer(floats(2, 3))
        nd.ops.outer(floats(2, 3), platform="numba")
    assert seen == ["numba", "generic", "generic", "numba"]


def test_a_model_keeps_the_op_and_runs_its_definition():
    W, b, x = floats(3, 8), floats(8), floats(5, 3)
    declare("twice", lambda self, x: nd.ops.same(nd.ops.same(x)) * 2)
    declare("same", lambda self, x: x)
    model = nd.trace(lambda x: nd.ops.gatedDense(nd.ops.twice(nd.ops.same(x)), W, b), ROWS)
    assert [node.op.name for node in model._source.nodes] == ["same", "twice", "gatedDense"]
    assert {node.op for node in model.nodes()} == {"Elementwise", "Gemm", "Split"}
    assert_close([model(x)[0], pickle.loads(pickle.dumps(model))(x)[0]], [gated(2 * x, W, b)[0]] * 2)
    assert all(node.kind for node in expand_definitions(model._source).nodes)
    assert expand_definitions(model._source, keep=lambda _: True) is model._source


def test_a_lower_precision_reaches_the_products_of_a_definition():
    W, x = floats(3, 8), floats(5, 3)
    with nd.use("generic"):
        model = nd.trace(lambda x: nd.ops.gatedDense(x, W), ROWS).with_weight_precision("float16")
        assert_close(model(x)[0], gated(x, W.astype(np.float16))[0], 2e-6)


def test_a_layer_and_an_op_within_a_step():
    Wx, Wr, W = floats(3, 4), floats(4, 4), floats(4, 8)
    with nd.use("generic"):
        for T, lengths in (5, [5, 2]), (3, [0, 3, 1]), (6, [2, 2, 6, 5, 1]):
            x, first = floats(T, len(lengths), 3), np.zeros((len(lengths), 4), np.float32)
            last, h = looped(lambda h, x: (np.tanh(x @ Wx + h @ Wr),) * 2, first, x, lengths)
            assert_close(nd.ops.elman(x, Wx, Wr, lengths), (h, last))
        found = nd.scan(lambda s, x: (nd.ops.gatedDense(s + x, W), None), first, h)
        assert_close(found, looped(lambda s, x: (gated(s + x, W)[0], None), first, h))
        model = nd.trace(lambda x, n: nd.ops.elman(x, Wx, Wr, n), x, np.array(lengths))
        with pytest.raises(nd.ArgumentError, match=r"elman: lengths\[4\] is 7"):
            model(x, [2, 2, 6, 5, 7])


def test_a_definition_follows_an_op_that_is_declared_again():
    declare("outer", lambda self, x: nd.ops.inner(x))
    for scale in 2, 3:
        declare("inner", lambda self, x, scale=scale: x * scale)
        assert_close(nd.ops.outer(x := floats(2, 3)).y, x * scale)


def test_new_sizes_trace_nothing_more():
    shapes = []
    declare("centred", lambda self, x: shapes.append(x.shape) or x - x.mean(0))
    for B in 3, 4, 5, 9, 1, 3:
        assert_close(nd.ops.centred(x := floats(B, 2)).y, x - x.mean(0))
    assert [shape[0] for shape in shapes] == [3, "x_0", 1]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: -x if x.shape[0] % 2 == 0 else x,
        lambda x: x if x.shape[0] % 2 else -x,
        lambda x: -x if x.shape == (4, 3) else x,
        lambda x: -x if x.shape[0] > 3 else x,
        lambda x: x + sum(x),
        lambda x: x / np.sqrt(x.shape[0], dtype="float32"),
    ],
)
def test_a_definition_may_need_its_sizes_as_numbers(function):
    declare("bySize", lambda self, x: function(x))
    model = nd.trace(lambda x: nd.ops.bySize(x), ROWS)
    with nd.use("generic"):
        for B in 2, 3, 4, 5:
            assert_close([nd.ops.bySize(x := floats(B, 3)).y, model(x)[0]], [function(x)] * 2)


def test_with_infer_and_an_input_that_gives_a_shape():
    @nd.op("sumsOfParts")
    class SumsOfParts:
        shape_giving = ("count",)

        def infer(self, count, *xs):
            return [nd.Spec(x.dtype, count.values or [nd.shapes.fresh()]) for x in xs]

        def define(self, count, *xs):
            return [x.reshape(count, -1).sum(1) for x in xs]

    a, b = floats(12), floats(6, dtype=np.float64)
    with nd.use("generic"):
        model = nd.trace(lambda n, a, b: nd.ops.sumsOfParts(n, a, b), np.array(1), a, b)
        for count in 2, 3:
            expected = [x.reshape(count, -1).sum(1) for x in (a, b)]
            assert_close([nd.ops.sumsOfParts(count, a, b), model(count, a, b)], [expected] * 2)


def test_constants_are_the_graphs_own_until_they_go(monkeypatch):
    made = []
    monkeypatch.setattr(
        derived, "Planner", lambda graph, make=derived.Planner: made.append(len(graph.inputs)) or make(graph)
    )
    x, W = floats(5, 3), nd.constant(floats(3, 8))
    for _ in range(3):
        assert_close(nd.ops.gatedDense(x, W).y, gated(x, np.asarray(W))[0])
    assert made == [1]
    reference = weakref.ref(W._array)
    del W
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("platform", ["generic", "elsewhere"])
def test_a_kernel_comes_before_the_definition(platform, monkeypatch):
    monkeypatch.setattr(nd._core.plugins, "declared_platforms", dict(nd._core.plugins.declared_platforms))
    declare("hasBoth", lambda self, x: x + 1)
    x = floats(2, 3)
    model = nd.trace(lambda x: nd.ops.hasBoth(x), x)
    assert_close(model(x)[0], x + 1)
    nd.kernel("hasBoth", platform=platform)(lambda op, x: x + 2)
    assert_close([nd.ops.hasBoth(x).y, model(x)[0], nd.ops.hasBoth(x, platform="numba").y], [x + 2, x + 2, x + 1])


@pytest.mark.parametrize("in_model", [False, True])
@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda self, x: x.T, r"wrong.define: y is float32\[3, 2\], but the declaration gives float32\[2, 3\]"),
        (lambda self, x: x > 0, r"y is bool\[2, 3\], but the declaration gives float32"),
        (lambda self, x: (x, x), "returns 2 outputs, expected 1: y"),
        (lambda self, x: dict(z=x), "returns 'z', expected only y"),
        (lambda self, x: None, "does not return the output y"),
        (lambda self, x, more: x, "cannot take the inputs x"),
        (lambda self, x: np.sort(x), "wrong.define: np.sort cannot be traced"),
        (lambda self, x: nd.ops.RandomNormalLike(x), "must set random = True"),
        (lambda self, x: nd.ops.wrong(x), "does it call itself"),
    ],
)
def test_a_definition_must_match_its_declaration(define, message, in_model):
    declare("wrong", define)
    x = floats(2, 3)
    with pytest.raises(nd.Error, match=message):
        nd.trace(lambda x: nd.ops.wrong(x), ROWS)(x) if in_model else nd.ops.wrong(x)
