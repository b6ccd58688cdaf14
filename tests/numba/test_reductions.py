"""Reductions, normalisations and pools against NumPy and torch, at sizes past a tile and in every layout."""

import itertools

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import nd
from nd import ops

rng = np.random.default_rng(0)


def layouts(*shape):
    """One array as channels-first, as channels-last and with gaps."""
    x = rng.normal(size=shape).astype(np.float32)
    return x, np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1), np.repeat(x, 2, -1)[..., ::2]


def close(got, expected, tolerance=2e-6):
    expected = np.asarray(expected)
    np.testing.assert_allclose(got, expected, atol=tolerance * abs(expected[np.isfinite(expected)]).max(initial=0))


def test_reductions_over_any_axes():
    functions = dict(ReduceMean=np.mean, ReduceMax=np.max, ReduceL2=lambda x, axes: np.sqrt((x * x).sum(axes)))
    for x in layouts(2, 37, 3, 70):
        for axes in [(0,), (1,), (3,), (2, 3), (0, 2), (1, 3), (0, 1, 2, 3)]:
            for name, function in functions.items():
                got = nd.execute(name, [x, np.array(axes)], keepdims=False, platform="numba")[0]
                close(got, function(x.astype(float), axes), 1e-5)


@pytest.mark.parametrize("shape", [(2_000_001, 1), (200_001, 3)])
def test_a_long_sum_loses_no_digits(shape):
    x = np.full(shape, 0.1, np.float32)
    np.testing.assert_allclose(ops.ReduceMean(x, [0], platform="numba")[0], 0.1, rtol=1e-6)


def test_nan_and_infinity_are_reduced_as_in_torch():
    x = rng.integers(0, 9, (40, 50)).astype(np.float32)
    x[1, 7] = x[1, 40] = x[30, 49] = np.nan
    x[2, 3], x[3, 20], x[4] = np.inf, -np.inf, -np.inf
    functions = dict(ReduceSum=torch.sum, ReduceMax=torch.amax, ReduceMin=torch.amin, ReduceLogSumExp=torch.logsumexp)
    for axis in (0, 1):
        for name, function in functions.items():
            close(nd.execute(name, [x, [axis]], keepdims=False, platform="numba")[0], function(torch.tensor(x), axis))
        got = ops.ArgMax(x, axis=axis, keepdims=False, platform="numba")[0]
        np.testing.assert_array_equal(got, x.argmax(axis))
        got = ops.ArgMin(x, axis=axis, keepdims=False, select_last_index=True, platform="numba")[0]
        np.testing.assert_array_equal(got, x.shape[axis] - 1 - np.flip(x, axis).argmin(axis))


def test_softmax_along_any_axis():
    for x, axis in itertools.product(layouts(2, 21, 600), range(3)):
        close(ops.Softmax(x, axis=axis, platform="numba")[0], torch.tensor(x).softmax(axis))
        close(ops.LogSoftmax(x, axis=axis, platform="numba")[0], torch.tensor(x).log_softmax(axis))


def test_normalisations_keep_their_digits_beside_a_large_mean():
    (scale, bias), (gain, shift) = (rng.normal(size=(2, size)).astype(np.float32) for size in (18, 45))
    for x in layouts(2, 18, 5, 45):
        x += 100 - x.mean()
        X, S, B, G, H = (torch.tensor(each).double() for each in (x, scale, bias, gain, shift))
        close(ops.LayerNormalization(x, gain, shift, platform="numba").Y, F.layer_norm(X, [45], G, H), 2e-5)
        close(ops.RMSNormalization(x, gain, platform="numba").Y, X / (X * X).mean(-1, keepdim=True).sqrt() * G)
        close(
            ops.InstanceNormalization(x, scale, bias, platform="numba")[0], F.instance_norm(X, None, None, S, B), 2e-5
        )
        close(ops.GroupNormalization(x, scale, bias, num_groups=3, platform="numba").Y, F.group_norm(X, 3, S, B), 2e-5)


@pytest.mark.parametrize("channels", [1, 19, 35, 70])
def test_pools(channels):
    window = dict(kernel_shape=(3, 4), strides=(2, 3), pads=(1, 2, 1, 2), ceil_mode=True, platform="numba")
    for x in layouts(2, channels, 10, 17):
        x[0, 0, 3, 4] = np.nan
        X = torch.tensor(x)
        close(ops.MaxPool(x, dilations=(2, 1), **window).Y, F.max_pool2d(X, (3, 4), (2, 3), (1, 2), (2, 1), True), 0)
        for counts in (False, True):
            expected = F.avg_pool2d(X, (3, 4), (2, 3), (1, 2), True, counts)
            close(ops.AveragePool(x, count_include_pad=counts, **window).Y, expected)
        close(ops.MaxPool(x[1], kernel_shape=(2,), platform="numba").Y, F.max_pool1d(X[1], 2, 1), 0)
