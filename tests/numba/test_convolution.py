"""Large 3x3 convolutions and those of long signals, which are computed in tiles by Winograd's method."""

import numpy as np
import pytest

import nd
from nd.platforms.numba.runtime import threads

torch = pytest.importorskip("torch")

rng = np.random.default_rng(11)
x, W, b = (rng.standard_normal(shape, np.float32) for shape in [(3, 19, 14, 29), (53, 19, 3, 3), (53,)])
constant = nd.constant(W)


def convolve(x, pads=(1, 1, 1, 1)):
    return np.asarray(nd.ops.Conv(x, constant, b, pads=pads, platform="numba").Y)


def exactly(x, pads=(1, 1, 1, 1)):
    top, left, bottom, right = pads
    padded = np.pad(x, [(0, 0), (0, 0), (top, bottom), (left, right)])
    return torch.conv2d(*(torch.tensor(each, dtype=torch.float64) for each in (padded, W, b))).numpy()


@pytest.mark.parametrize("pads", [(0, 0, 0, 0), (1, 1, 1, 1), (2, 0, 1, 7)])
def test_tiles_are_close_to_the_exact_result(pads):
    expected = exactly(x, pads)
    np.testing.assert_allclose(convolve(x, pads), expected, atol=3e-6 * abs(expected).max())


@pytest.mark.parametrize("groups", [1, 2, 34])
@pytest.mark.parametrize("dilations", [(1, 1), (2, 1), (3, 1), (1, 2)])
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_other_kinds_of_large_3x3_convolution(op, dilations, groups):
    x, W = (rng.standard_normal(shape, np.float32) for shape in [(2, 34, 21, 13), (34, 34 // groups, 3, 3)])
    x[1, 3, 9, 5] = np.nan
    got = nd.execute(op, [x, nd.constant(W)], pads=(1, 0, 1, 0), dilations=dilations, group=groups, platform="numba").Y
    convolve = torch.conv2d if op == "Conv" else torch.conv_transpose2d
    expected = convolve(
        *(torch.tensor(each).double() for each in (x, W)), padding=(1, 0), dilation=dilations, groups=groups
    )
    np.testing.assert_allclose(got, expected, atol=3e-4)


def test_an_image_keeps_its_bits_in_any_batch_and_on_any_threads(monkeypatch):
    with nd.threads(1):
        alone = np.concatenate([convolve(image[None]) for image in x])
    monkeypatch.setattr(threads, "MIN_WORK_PER_THREAD", 1)
    monkeypatch.setattr(threads, "available_cores", lambda: 5)
    with nd.threads(5):
        np.testing.assert_array_equal(convolve(x), alone)
        np.testing.assert_array_equal(convolve(x[:1]), alone[:1])


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_a_value_that_is_not_finite_reaches_only_the_windows_that_hold_it(special):
    has_nan = x.copy()
    has_nan[1, 4, 5, 6] = has_nan[2, 18, 13, 28] = special
    np.testing.assert_allclose(convolve(has_nan), exactly(has_nan), atol=2e-4)


@pytest.mark.parametrize("place", [np.s_[..., 14:], np.s_[:, 18, 6, 6], np.s_[:, :, ::4], np.s_[:, 0, 13, 28]])
@pytest.mark.parametrize("large", [-1e9, 1e5, 1e30])
def test_a_large_value_does_not_drown_the_windows_beside_it(place, large):
    masked, is_large = x.copy(), np.zeros_like(x)
    masked[place], is_large[place] = large, 1
    is_clear = (exactly(is_large) == b[:, None, None]).all(axis=1, keepdims=True).repeat(len(b), axis=1)
    assert is_clear.any()
    np.testing.assert_allclose(convolve(masked)[is_clear], exactly(masked)[is_clear], atol=2e-4)


@pytest.mark.parametrize(("taps", "dilation"), [(3, 1), (5, 2), (7, 12), (11, 5)])
@pytest.mark.parametrize("special", [1.0, 1e9, np.inf, np.nan])
def test_a_signal_is_close_to_the_exact_result_beside_any_value(taps, dilation, special, monkeypatch):
    x, W, b = (rng.standard_normal(shape, np.float32) for shape in [(2, 67, 431), (70, 67, taps), (70,)])
    x[1, 66, 203] = special
    expected = torch.conv1d(*(torch.tensor(each).double() for each in (x, W, b)), padding=4, dilation=dilation).numpy()

    def convolve(x):
        return np.asarray(nd.ops.Conv(x, nd.constant(W), b, pads=(4, 4), dilations=(dilation,), platform="numba").Y)

    with nd.threads(1):
        alone = np.concatenate([convolve(signal[None]) for signal in x])
    np.testing.assert_allclose(alone, expected, atol=3e-4, rtol=1e-5)
    monkeypatch.setattr(threads, "MIN_WORK_PER_THREAD", 1)
    with nd.threads(2):
        np.testing.assert_array_equal(convolve(x), alone)
