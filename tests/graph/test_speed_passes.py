"""Fusion, views and the reuse of a plan change how a graph runs, and never what it gives."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import nd
from nd import ops
from tests.graph.networks import floats


def kinds(model, *inputs):
    return [node.op for node in model.nodes(dict(zip(model.inputs, inputs, strict=True)))]


def traced(function, *inputs):
    return nd.trace(function, *(nd.Spec(each.dtype, each.shape) for each in inputs))


def test_a_chain_with_branches_becomes_one_node():
    bias, two = floats(5), np.float32(2)

    def function(x, y):
        (shifted,) = ops.Add(x, bias)
        (swish,) = ops.Mul(shifted, *ops.Sigmoid(shifted))
        return ops.LeakyRelu(*ops.Sub(swish, *ops.Pow(y, two)), alpha=0.3)

    x, y = floats(3, 4, 5), floats(3, 4, 5)
    model = traced(function, x, y)
    assert kinds(model, x, y) == ["Elementwise"]
    F = torch.nn.functional
    expected = F.leaky_relu(F.silu(torch.tensor(x + bias)) - torch.tensor(y) ** 2, 0.3)
    np.testing.assert_allclose(model(x, y)[0], expected, atol=1e-6)


def test_a_value_that_is_read_elsewhere_or_broadcast_ends_a_chain():
    def function(x, row):
        (shared,) = ops.Tanh(x)
        return shared, *ops.Add(*ops.Relu(shared), *ops.Neg(row))

    x, row = floats(3, 4), floats(4)
    model = traced(function, x, row)
    assert kinds(model, x, row) == ["Elementwise"] * 3
    np.testing.assert_allclose(model(x, row), [np.tanh(x), np.tanh(x).clip(0) - row], atol=1e-6)


def test_a_long_chain_is_cut_to_fit():
    def function(x):
        for step in range(50):
            (x,) = ops.Add(x, np.float32(step))
        return x

    x = floats(7)
    np.testing.assert_allclose(traced(function, x)(x)[0], x + 1225, rtol=1e-6)


@pytest.mark.parametrize("name", ["Relu", "Max", "Min", "PRelu", "Sigmoid", "Softplus", "Tanh", "Div"])
def test_fused_steps_treat_nan_and_infinity_as_torch_does(name):
    special = np.float32([np.nan, -np.inf, -100, -1, 0, 1, 100, np.inf])
    a, b = torch.tensor(special)[:, None], torch.tensor(special)
    binary = dict(Max=torch.maximum(a, b), Min=torch.minimum(a, b), PRelu=torch.where(a > 0, a, a * b), Div=a / b)
    unary = dict(Relu=a.relu(), Sigmoid=a.sigmoid(), Softplus=torch.nn.functional.softplus(a), Tanh=a.tanh())
    inputs, step = ([a, b], f"{name} 0 1") if name in binary else ([a], f"{name} 0")
    got = ops.Elementwise(*inputs, steps=[step], platform="numba").Y
    np.testing.assert_allclose(got, (binary | unary)[name], atol=5e-7)


def test_a_lone_index_and_a_reduction_of_one_element_become_views():
    def function(x):
        return ops.Relu(ops.ReduceMean(ops.Gather(x, np.array([-2]), axis=1), np.array([1]), keepdims=False))

    x = floats(3, 4, 5)
    model = traced(function, x)
    assert [node.seconds for node in model.profile({"x": x}, repeats=1)][:2] == [0, 0]
    np.testing.assert_array_equal(model(x)[0], np.maximum(x[:, -2], 0))


def test_a_dense_layer_takes_its_bias_unless_its_product_is_read_elsewhere():
    W, b, x = floats(5, 7), floats(7), floats(3, 4, 5)

    def function(x):
        (shared,) = ops.MatMul(x, -W)
        return *ops.Add(b, *ops.MatMul(x, W)), *ops.Add(shared, b), shared

    model = traced(function, x)
    assert sorted(kinds(model, x)) == ["Elementwise", "Gemm", "MatMul"]
    np.testing.assert_allclose(model(x), [x @ W + b, b - x @ W, -x @ W], atol=1e-5)


def streaming_network():
    W, b, Wx, Wr, head = floats(6, 3, 3), floats(6), floats(6, 28), floats(7, 28), floats(7, 2)

    def function(x, h, index, weights):
        (features,) = ops.Relu(*ops.Conv(x, W, b, pads=(1, 1)))
        steps = ops.Transpose(features, perm=(2, 0, 1))[0]
        sequence, last, _ = ops.lstmLayer(steps, Wx, Wr, hI=h)
        (flat,) = ops.Reshape(*ops.Transpose(sequence, perm=(2, 0, 1)), np.array([-1, 7]))  # a copy, not a view
        return *ops.MatMul(*ops.Gather(flat, index), head), last, *ops.MatMul(last, weights), x

    def inputs():
        return floats(2, 3, 4), floats(2, 7), floats(8).argsort()[:3], floats(7, 3)

    return function, inputs


def test_a_reused_plan_follows_its_inputs_and_hands_out_arrays_of_their_own():
    function, inputs = streaming_network()
    calls = [inputs() for _ in range(200)]
    model = traced(function, *calls[0])
    with ThreadPoolExecutor(4) as pool:
        results = [model(*call) for call in calls[:8]] + list(pool.map(lambda call: model(*call), calls[8:]))
    for call, outputs in zip(calls, results, strict=True):
        for got, expected in zip(outputs, function(*call), strict=True):
            np.testing.assert_array_equal(got, expected)


def test_a_reused_plan_still_checks_values_and_survives_a_refusal():
    function, inputs = streaming_network()
    good = inputs()
    model = traced(function, *good)
    expected = [model(*good) for _ in range(5)][-1]
    with pytest.raises(nd.ArgumentError, match=r"node '.*': Gather: indices\[1\] is 8"):
        model(*good[:2], np.array([0, 8, 0]), good[3])
    for _ in range(5):
        np.testing.assert_array_equal(model(*good)[0], expected[0])


def test_a_plan_that_is_worth_dividing_gives_the_same_bits_as_the_thread_limit_changes():
    Wx, Wr, head = floats(2, 90, 520) / 9, floats(2, 130, 520) / 9, floats(260, 11)

    def function(x):
        return ops.LogSoftmax(*ops.MatMul(ops.lstmLayer(x, Wx, Wr, direction="concat").h, head))

    model = traced(function, floats(31, 2, 90))
    for count in [1] * 5 + [2] * 5 + [1, 2]:
        x = floats(31, 2, 90)
        with nd.threads(count):
            np.testing.assert_array_equal(model(x)[0], function(x)[0])


def test_constants_made_from_sizes_follow_each_new_shape():
    def function(x):
        (rows,) = ops.Gather(*ops.Shape(x), np.array(0))
        (counted,) = ops.Cast(*ops.Range(np.array(0), rows, np.array(1)), to="float32")
        return ops.Add(*ops.Transpose(x), *ops.Sqrt(counted))

    model = nd.trace(function, nd.Spec("float32", ("B", "T")))
    for shape in [(3, 4), (3, 5), (6, 5), (3, 7), (70, 2), (70, 3), (71, 3)]:
        x = floats(*shape)
        np.testing.assert_allclose(model(x)[0], x.T + np.sqrt(np.arange(len(x))), atol=1e-6)


@pytest.mark.parametrize(("axes", "is_recognised"), [([-1], True), ([2, 1], True), ([1], False)])
def test_a_written_out_norm_over_the_last_axes_takes_its_statistics_in_one_node(axes, is_recognised):
    def function(x):
        centred = x - ops.ReduceMean(x, np.array(axes))[0]
        variance = ops.ReduceMean(ops.Pow(centred, np.float32(2)), np.array(axes))[0]
        return ops.Tanh(centred / ops.Sqrt(variance + 0.25)[0])

    x = floats(3, 5, 19)
    model = traced(function, x)
    assert (kinds(model, x) == ["LayerNormalization", "Elementwise"]) == is_recognised
    mean, variance = (statistic(x, tuple(axes), keepdims=True) for statistic in (np.mean, np.var))
    for platform in ("numba", "generic"):
        with nd.use(platform):
            np.testing.assert_allclose(model(x)[0], np.tanh((x - mean) / np.sqrt(variance + 0.25)), atol=1e-6)
