"""Padding, scales and elementwise chains are folded into convolutions and products, and change no result."""

import numpy as np
import pytest
import torch

import nd
from nd import ops
from nd.platforms.numba.runtime import threads
from tests.graph.networks import floats
from tests.graph.test_speed_passes import kinds, traced

F = torch.nn.functional


def tensors(*arrays):
    return [torch.tensor(np.asarray(each, np.float64)) for each in arrays]


@pytest.mark.parametrize(
    ("amounts", "value", "is_folded"),
    [
        ([0, 1, 2, 0, 0, 3, 0, 0], 0, True),
        ([0, 1, 2, 0, 0, 3, 0, 0], 2, False),
        ([0, 1, 2, 0, 0, -1, 0, 0], 0, False),
        ([1, 1, 2, 0, 0, 3, 0, 0], 0, False),
    ],
)
def test_only_zeros_around_an_image_are_folded_into_a_conv(amounts, value, is_folded):
    x, W = floats(2, 7, 8, 3), floats(4, 3, 2, 3)

    def function(x):
        (padded,) = ops.Pad(x, np.array(amounts), np.float32(value))
        return ops.Conv(*ops.Transpose(padded, perm=(0, 3, 1, 2)), W, pads=(1, 0, 0, 2))

    model = traced(function, x)
    assert ("Pad" not in kinds(model, x)) == is_folded
    padded = F.pad(*tensors(x), [amounts[axis + end] for axis in (3, 2, 1, 0) for end in (0, 4)], value=value)
    expected = F.conv2d(F.pad(padded.permute(0, 3, 1, 2), (0, 2, 1, 0)), *tensors(W))
    np.testing.assert_allclose(model(x)[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("op", "shapes", "options", "layer"),
    [
        ("Conv", [(2, 4, 7), (6, 2, 3), (6,)], dict(group=2), lambda *inputs: F.conv1d(*inputs, groups=2)),
        ("ConvTranspose", [(2, 4, 7), (4, 3, 5)], dict(group=2), lambda *inputs: F.conv_transpose1d(*inputs, groups=2)),
        ("Gemm", [(2, 4), (6, 4), (6,)], dict(trans_b=True), F.linear),
        ("Gemm", [(2, 4), (4, 6), ()], dict(alpha=2.0), lambda x, W, b: 2 * x @ W + b),
    ],
)
def test_scales_and_shifts_are_folded_into_the_weights(op, shapes, options, layer):
    x, *weights = (np.asarray(floats(*shape)) for shape in shapes)
    gain, bias, mean, variance, factor = (
        floats(6),
        floats(6),
        floats(6),
        abs(floats(6)) + 1,
        floats(6, *[1] * (x.ndim - 2)),
    )

    def function(x):
        (normal,) = ops.BatchNormalization(*getattr(ops, op)(x, *weights, **options), gain, bias, mean, variance)
        return ops.Div(*ops.Sub(*ops.Mul(factor, normal), factor), np.float32(3))

    model = traced(function, x)
    assert kinds(model, x) == ([op, "Elementwise"] if op == "Gemm" else [op])
    normal = F.batch_norm(layer(*tensors(x, *weights)), *tensors(mean, variance, gain, bias)).numpy()
    np.testing.assert_allclose(model(x)[0], (factor * normal - factor) / 3, atol=1e-5)


@pytest.mark.parametrize("factor", [floats(5), floats(1, 5, 1, 1, 1), np.full((5, 1), np.inf, np.float32)])
def test_a_scale_that_is_not_a_finite_one_for_each_channel_stays(factor):
    x, W = floats(2, 3, 6), floats(5, 3, 2)
    model = traced(lambda x: ops.Mul(*ops.Conv(x, W), factor), x)
    np.testing.assert_allclose(model(x)[0], F.conv1d(*tensors(x, W)).numpy() * factor, atol=1e-5)


@pytest.mark.parametrize(
    ("op", "shapes", "options"),
    [
        ("Conv", [(2, 6, 30, 70), (70, 3, 3, 2)], dict(group=2, pads=(1, 1, 0, 1))),
        ("Conv", [(1, 40, 9), (150, 40, 2)], {}),
        ("Conv", [(2, 19, 5, 7), (19, 1, 3, 3)], dict(group=19)),
        ("Conv", [(2, 17, 23, 31), (50, 17, 3, 3)], dict(dilations=(2, 1))),
        ("ConvTranspose", [(2, 5, 29, 41), (5, 3, 3, 2)], dict(strides=(2, 3), pads=(1, 0, 1, 1))),
        ("MatMul", [(2, 3, 101, 5), (3, 5, 19)], {}),
        ("MatMul", [(7, 5), (5,)], {}),
        ("Gemm", [(3, 5), (5, 70), (70,)], {}),
    ],
)
@pytest.mark.parametrize("thread_count", [1, 3])
def test_an_epilogue_gives_the_bits_of_the_ops_alone(op, shapes, options, thread_count, monkeypatch):
    monkeypatch.setattr(threads, "MIN_WORK_PER_THREAD", 1)
    monkeypatch.setattr(threads, "available_cores", lambda: 3)
    x, *weights = (floats(*shape) for shape in shapes)
    weights = list(map(nd.constant, weights))

    def function(x, other):
        (product,) = getattr(ops, op)(x, *weights, **options)
        (shared,) = ops.Abs(other)  # a node between the product and its chain
        return *ops.Mul(*ops.Add(*ops.Tanh(product), shared), product), shared

    made = np.asarray(getattr(ops, op)(x, *weights, **options)[0])
    alike = np.empty_like(made)
    alike[...] = floats(*made.shape)
    per_channel = floats(made.shape[1], *[1] * (made.ndim - 2)) if "Conv" in op else floats(made.shape[-1])
    for other in (alike, floats(*made.shape), per_channel):
        with nd.threads(thread_count):
            np.testing.assert_array_equal(traced(function, x, other)(x, other)[0], function(x, other)[0])


@pytest.mark.parametrize(
    ("shapes", "options"),
    [
        ([(2, 3, 67, 131), (37, 3, 3, 2)], dict(pads=(1, 1, 0, 1))),
        ([(2, 5, 9, 11), (70, 5, 1, 1)], {}),
        ([(1, 19, 13, 10), (19, 1, 3, 3)], dict(group=19)),
        ([(2, 17, 23, 31), (70, 17, 3, 3)], {}),
        ([(1, 16, 23, 31), (16, 16, 3, 3)], dict(dilations=(2, 1))),
        ([(3, 21, 701), (3, 21, 5)], {}),
        ([(2, 64, 411), (65, 64, 5)], dict(dilations=(3,))),
    ],
)
@pytest.mark.parametrize(("window", "ceil_mode"), [((2, 2), False), ((1, 4), False), ((4, 1), True), ((3, 2), False)])
def test_a_pool_in_the_epilogue_gives_the_bits_of_the_ops_alone(shapes, options, window, ceil_mode, monkeypatch):
    monkeypatch.setattr(threads, "MIN_WORK_PER_THREAD", 1)
    x, W, window = floats(*shapes[0]), nd.constant(floats(*shapes[1])), window[4 - len(shapes[0]) :]
    x.flat[x.size // 2] = np.nan

    def function(x):
        (made,) = ops.Conv(x, W, **options)
        made = ops.Tanh(made)[0] if window[-1] == 2 else made
        return ops.MaxPool(made, kernel_shape=window, strides=window, ceil_mode=ceil_mode)[0]

    with nd.threads(2):
        np.testing.assert_array_equal(traced(function, x)(x), function(x))
