"""`nd.vjp` of models and of ops with rules: what is computed, kept and refused."""

import numpy as np
import pytest
import torch

import nd
from nd import ops
from nd.graph import planning
from nd.ops.tensor.terms import pull_back
from tests.gradients.comparing import arrays, assert_close, assert_like_torch, torch_gradients, traced
from tests.onnx.files import parsed

SHAPES = [("T", 5), (5, 7), (7,)]


def dense(x, W, b):
    return (torch if torch.is_tensor(x) else np).tanh(x @ W + b)


@pytest.fixture
def plans(monkeypatch):
    """The ops of each graph that is planned."""
    made, lower = [], planning.lower_graph

    def noting(graph, *rest):
        made.append([node.op.name for node in graph.nodes])
        return lower(graph, *rest)

    monkeypatch.setattr(planning, "lower_graph", noting)
    return made


def test_wrt_leaves_out_the_work_and_a_new_length_plans_nothing(plans):
    model = traced(dense, SHAPES)
    for T in (9, 10, 23):
        inputs, (g,) = arrays(SHAPES, T=T), arrays([(T, 7)])
        _, backward = nd.vjp(model, inputs, wrt=["W"])
        assert_close(backward([g]), [None, torch_gradients(dense, inputs, [g])[1][1], None])
    assert [[name for name in plan if name in ("MatMul", "ReduceSum")] for plan in plans] == [["MatMul"]] * 2


def test_calls_of_an_op_share_plans_across_sizes(plans):
    for T in (20, 21, 33):
        inputs = arrays([(2, 3, T), (4, 3, 5)])
        assert_like_torch(
            "Conv", lambda x, w: torch.conv1d(x, w, stride=2, dilation=3), inputs, strides=[2], dilations=[3]
        )
    assert len(plans) <= 3


def test_an_output_without_a_gradient_costs_nothing(plans):
    model = traced(lambda x, W, b: (dense(x, W, b), b * b), SHAPES)
    assert_like_torch(model, lambda x, W, b: (dense(x, W, b), b * b), arrays(SHAPES, T=3), without=[0])
    assert "MatMul" not in plans[-1]


def test_a_backward_function_outlives_later_calls_and_changed_outputs():
    model, inputs, seeds = traced(dense, SHAPES), arrays(SHAPES, T=4), arrays([(4, 7)])
    (y,), backward = nd.vjp(model, inputs)
    y[:] = 0
    nd.vjp(model, arrays(SHAPES, T=4))[1](seeds)
    for _ in range(2):
        assert_close(backward(seeds), torch_gradients(dense, inputs, seeds)[1])


def test_dicts_in_give_dicts_out():
    model = traced(lambda x, n: dict(y=x * x, z=x * 3), [(2,), (1,)])
    outputs, backward = nd.vjp(model, dict(x=[1.0, 2.0], n=[5.0]))
    assert outputs["y"].tolist() == [1, 4]
    found = backward(dict(y=np.float32([1, 10])))
    assert {name: g.tolist() for name, g in found.items()} == dict(x=[2, 40], n=[0])


def test_wrt_of_a_layer():
    inputs, seeds = arrays([(4, 2, 3), (3, 20), (5, 20)]), [*arrays([(4, 2, 5)]), None, None]
    expected = nd.vjp("lstmLayer", inputs)[1](seeds)
    assert_close(nd.vjp("lstmLayer", inputs, wrt=["Wr"])[1](seeds), [None, None, expected[2]])


def test_a_layer_between_rules_keeps_its_inputs():
    def theirs(x, Wx, Wr):
        h, steps = torch.zeros(x.shape[1], 4), []
        for row in x.sin():
            steps.append(h := torch.tanh(row @ Wx + h @ (Wr * Wr)))
        return torch.stack(steps).exp()

    shapes = [("T", "B", 3), (3, 4), (4, 4)]
    model = traced(lambda x, Wx, Wr: np.exp(ops.rnnLayer(np.sin(x), Wx, Wr * Wr).h), shapes)
    inputs, seeds = [x / 2 for x in arrays(shapes, T=5, B=2)], arrays([(5, 2, 4)])
    _, backward = nd.vjp(model, inputs)
    nd.vjp(model, arrays(shapes, T=5, B=2))
    assert_close(backward(seeds), torch_gradients(theirs, inputs, seeds)[1])


def test_a_users_gradient_runs_in_a_model_and_is_told_what_is_wanted():
    @nd.op("gradientsTestProduct")
    class Product:
        def signature(self, N):
            return dict(a=nd.Float[N], b=nd.Float[N]), dict(y=nd.Float[N])

    told = []

    @nd.gradient("gradientsTestProduct", platform="generic", prepared=True)
    def prepare(call):
        told.append(call.wrt)
        return lambda a, b: ([a * b], lambda g: [None, g * a])

    model = traced(lambda a, b: ops.gradientsTestProduct(a + 1, b * 2), [("N",), ("N",)])
    _, backward = nd.vjp(model, [[1.0, 2.0], [3.0, 4.0]], wrt="b")
    assert_close(backward([np.float32([1, 10])]), [None, np.float32([4, 60])])
    assert told == [{1}]


def test_refusals():
    (x,), model = arrays([(1, 8, 1)]), traced(lambda x, y: dict(a=ops.DFT(x), b=y * 2), [(1, 8, 1), (1, 8, 1)])
    with pytest.raises(nd.UnsupportedError, match=r"node 'DFT_0': DFT has no gradient"):
        nd.vjp(model, [x, x])
    assert nd.vjp(model, [x, x], wrt="y")[1]([None, x])[0] is None
    assert not nd.vjp(model, [x, x], outputs=["b"])[1]([x])[0].any()
    with pytest.raises(nd.ArgumentError, match="wrt has 'z', expected some of x, y"):
        nd.vjp(model, [x, x], wrt=["z"])
    with pytest.raises(nd.DTypeError, match="Gather: wrt has 'indices', which is int64"):
        nd.vjp("Gather", [x, [0]], wrt=["indices"])
    with pytest.raises(nd.ShapeError, match=r"the gradient of b has shape \(8, 1\), expected \(1, 8, 1\)"):
        nd.vjp(model, [x, x], wrt="y")[1]([None, x[0]])


def test_axes_that_only_a_call_tells():
    model = nd.trace(
        lambda x, axes: ops.ReduceSumSquare(x * x, axes), nd.Spec("float32", (3, 4)), nd.Spec("int64", (1,))
    )
    for axis in (0, 1):
        inputs = [*arrays([(3, 4)]), np.array([axis])]
        assert_like_torch(model, lambda x, axes: (x**4).sum(int(axes), True), inputs)


def test_a_gradient_within_a_trace():
    shapes = [*SHAPES, ("T", 7)]
    model = traced(lambda x, W, b, g: pull_back(dense, [x, W, b], [g]), shapes)
    *inputs, g = arrays(shapes, T=3)
    assert_close(model(*inputs, g), torch_gradients(dense, inputs, [g])[1])


def test_a_defined_op_over_a_cell_is_one_node_each_way(plans):
    @nd.op("gradientsTestLayer")
    class Layer:
        def signature(self, T, B, H):
            return dict(xs=nd.Float[T, B, H], h=nd.Float[B, H], W=nd.Float[H, H]), dict(y=nd.Float[T, B, H])

        def define(self, xs, h, W):
            return nd.scan(lambda h, x: (np.tanh(h @ W + x),) * 2, h, xs * 2)[1]

    def theirs(xs, h, W):
        return torch.stack([h := torch.tanh(h @ W + x) for x in xs * 2])

    shapes = [("T", 2, 4), (2, 4), (4, 4)]
    for target in ("gradientsTestLayer", traced(ops.gradientsTestLayer, shapes)):
        for T in (5, 6, 7):
            with nd.use("generic"):
                assert_like_torch(target, theirs, arrays(shapes, T=T))
    assert len(plans) == 6  # each way: for the first call's sizes, for any length, and for the model


def test_a_backward_pass_has_the_same_bits_on_two_threads():
    shapes = [(4, 24, 20, 20), (40, 24, 3, 3), (40, 1, 3, 3)]
    model = traced(lambda x, w, v: ops.Conv(ops.MaxPool(ops.Conv(x, w), kernel_shape=(2, 2)), v, group=40), shapes)
    inputs, seeds, found = arrays(shapes), arrays([(4, 40, 15, 15)]), []
    for count in (1, 2):
        with nd.threads(count):
            found.append([each.tobytes() for each in nd.vjp(model, inputs)[1](seeds)])
    assert found[0] == found[1]


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_that_cannot_fuse(reverse):
    def ours(xs, h, W):
        def step(h, x):
            h = np.tanh(np.cumsum(h, 0) @ W + x)
            return h, h * x

        return nd.scan(step, h, xs, reverse=reverse)

    def theirs(xs, h, W):
        ys = {}
        for t in range(len(xs))[:: -1 if reverse else 1]:
            h = torch.tanh(h.cumsum(0) @ W + xs[t])
            ys[t] = h * xs[t]
        return h, torch.stack([ys[t] for t in sorted(ys)])

    shapes = [("T", "B", 4), ("B", 4), (4, 4)]
    model = traced(ours, shapes, "float64")
    for without in ([], [0], [1]):
        assert_like_torch(model, theirs, arrays(shapes, "float64", T=5, B=3), without)


def test_a_loop_that_the_data_ends_with_a_branch_inside():
    model = nd.load(
        parsed(
            """g (float[N] x, float[N] w) => (float[N] y, float[M, N] ys) {
                y, ys = Loop(, yes, x) <body = b (int64 i, bool c, float[N] h) => (bool on, float[N] new, float[N] z) {
                    total = ReduceSum<keepdims = 0>(h)
                    is_small = Less(total, four)
                    new = If(is_small) <
                        then_branch = t () => (float[N] a) { a = Mul(h, w) },
                        else_branch = e () => (float[N] s) { s = Add(h, x) }>
                    on = Less(total, nine)
                    z = Sin(new)
                }>
            }""",
            yes=True,
            four=np.float32(4),
            nine=np.float32(9),
        )
    )

    def theirs(x, w):
        h, ys, total = x, [], 0
        while total < 9:
            total = h.sum()
            ys.append((h := h * w if total < 4 else h + x).sin())
        return h, torch.stack(ys)

    for x in ([0.5, 0.7], [3, 2]):
        assert_like_torch(model, theirs, [np.float32(x), np.float32([1.5, 2])])


def test_an_exported_network(tmp_path):
    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            layers = torch.nn.Conv1d(5, 8, 3, 2, 1), torch.nn.BatchNorm1d(8), torch.nn.GELU(), torch.nn.MaxPool1d(2)
            self.front, self.lstm = torch.nn.Sequential(*layers), torch.nn.LSTM(8, 6, bidirectional=True)
            self.encoder = torch.nn.TransformerEncoderLayer(12, 3, 10)

        def forward(self, x):
            return self.encoder(self.lstm(self.front(x).permute(2, 0, 1))[0])[-1].log_softmax(-1)

    torch.manual_seed(0)
    network, path = Network().eval(), tmp_path / "network.onnx"
    with pytest.warns():
        torch.onnx.export(
            network, torch.randn(1, 5, 20), path, input_names=["x"], dynamic_axes={"x": [0]}, dynamo=False
        )
    model = nd.load(path)
    for batch in (1, 3):
        assert_like_torch(model, network, arrays([(batch, 5, 20)]))
