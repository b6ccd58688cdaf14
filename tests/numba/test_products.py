"""Convolutions and matrix products of random shapes and strides, against torch."""

import numpy as np
import pytest

import nd
from nd.platforms.numba.runtime import threads

torch = pytest.importorskip("torch")

# groups, and a group's channels and filters: for each form of the kernel, with whole and partial vectors
WIDTHS = [(1, 1, 1), (1, 1, 35), (1, 3, 16), (1, 21, 2), (1, 32, 7), (1, 17, 83), (2, 8, 8), (3, 33, 5), (2, 5, 50)]
WIDTHS += [(37, 1, 1), (16, 1, 1), (5, 1, 2), (1, 230, 40)]


def scattered(rng, shape, dtype):
    """A random array with its axes in any order in memory, and perhaps with gaps."""
    order, gaps = rng.permutation(len(shape)), rng.integers(0, 2, len(shape)) * rng.integers(2)
    whole = rng.standard_normal((np.array(shape, int) + gaps)[order]).astype(dtype)
    return np.asarray(whole).transpose(np.argsort(order))[(*map(slice, shape), ...)]


def exact(array):
    return None if array is None else torch.tensor(np.array(array, np.float64))


def assert_close(got, expected, dtype):
    tolerance = (1e-5 if dtype == np.float32 else 1e-13) * abs(expected.numpy()).max(initial=1)
    assert got.dtype == dtype
    np.testing.assert_allclose(np.asarray(got), expected.numpy().astype(dtype), rtol=0, atol=tolerance, strict=True)


def windowed(seed):
    rng = np.random.default_rng(seed)
    rank, dtype = rng.integers(1, 3), np.float64 if seed % 5 == 4 else np.float32
    kernel, strides, dilations = (
        tuple(map(int, rng.choice(each, rank))) for each in ([1, 2, 3, 3, 5], [1, 1, 2, 3], [1, 1, 2, 6])
    )
    pads = tuple(map(int, rng.integers(0, 4, 2 * rank) * rng.integers(2)))
    sizes = rng.integers(1, 700 if rank == 1 else 30, rank) // rng.choice([1, 1, 20]) + np.multiply(kernel, dilations)
    groups, channels, filters = WIDTHS[seed % len(WIDTHS)]
    x = scattered(rng, (rng.integers(1, 4), groups * channels, *sizes), dtype)
    bias = scattered(rng, (groups * filters,), dtype) if rng.integers(3) else None
    options = dict(strides=strides, dilations=dilations, pads=pads, group=groups, platform="numba")
    return rng, x, bias, (groups, channels, filters), kernel, options


def pad_spatial(tensor, pads):
    rank = len(pads) // 2
    return torch.nn.functional.pad(tensor, [pads[axis + end] for axis in reversed(range(rank)) for end in (0, rank)])


@pytest.mark.parametrize("seed", range(78))
def test_conv(seed):
    rng, x, bias, (groups, channels, filters), kernel, options = windowed(seed)
    W = scattered(rng, (groups * filters, channels, *kernel), x.dtype)
    convolve, padded = (torch.conv1d, torch.conv2d)[len(kernel) - 1], pad_spatial(exact(x), options["pads"])
    expected = convolve(padded, exact(W), exact(bias), options["strides"], 0, options["dilations"], groups)
    assert_close(nd.ops.Conv(x, nd.constant(W) if seed % 2 else W, bias, **options).Y, expected, x.dtype)


@pytest.mark.parametrize("seed", range(100, 152))
def test_conv_transpose(seed):
    rng, x, bias, (groups, channels, filters), kernel, options = windowed(seed)
    x = np.concatenate([x[..., :20], x[..., :1].repeat(6, -1)], -1)
    x = x if x.ndim == 3 else np.concatenate([x[:, :, :9], x[:, :, :1].repeat(6, 2)], 2)
    W = scattered(rng, (groups * channels, filters, *kernel), x.dtype)
    extra = tuple(int(rng.integers(stride)) for stride in options["strides"])
    convolve = (torch.conv_transpose1d, torch.conv_transpose2d)[len(kernel) - 1]
    whole = convolve(exact(x), exact(W), exact(bias), options["strides"], 0, extra, groups, options["dilations"])
    got = nd.ops.ConvTranspose(x, nd.constant(W) if seed % 2 else W, bias, output_padding=extra, **options).Y
    assert_close(got, pad_spatial(whole, [-pad for pad in options["pads"]]), x.dtype)


@pytest.mark.parametrize(("groups", "channels", "filters"), WIDTHS)
def test_a_nan_reaches_only_its_windows_and_threads_change_no_bit(groups, channels, filters, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, groups * channels, 9, 61), np.float32)
    W = rng.standard_normal((groups * filters, channels, 2, 3), np.float32)
    x[1, 0, 4, 30] = np.nan

    def convolve(x):
        return np.asarray(nd.ops.Conv(x, W, group=groups, pads=(1, 1, 0, 1), platform="numba").Y)

    with nd.threads(1):
        alone = np.concatenate([convolve(image[None]) for image in x])
    assert np.isnan(alone).sum() == 2 * 3 * filters
    monkeypatch.setattr(threads, "MIN_WORK_PER_THREAD", 1)
    monkeypatch.setattr(threads, "available_cores", lambda: 3)
    with nd.threads(3):
        np.testing.assert_array_equal(convolve(x), alone)


def test_vast_strides_over_vast_padding_take_no_memory():
    x, W = np.arange(1, 6, dtype=np.float32)[None, None], np.float32([[[10, 1]]])
    (y,) = nd.ops.Conv(x, W, pads=(10**9, 10**9), strides=(10**9,), platform="numba")
    np.testing.assert_array_equal(y, [[[0, 12, 0]]])


SHAPES = [
    ((5,), (5,)),
    ((5,), (2, 5, 19)),
    ((3, 2, 5), (5,)),
    ((2, 3, 101, 7), (7, 35)),
    ((2, 1, 9, 70), (3, 70, 401)),
    ((2, 3, 4, 1, 6), (2, 1, 4, 6, 17)),
    ((4, 33), (3, 33, 1)),
    ((9, 1024), (1024, 131)),
    ((11, 2100), (2100, 53)),
    ((3, 4, 0), (3, 0, 5)),
    ((0, 4, 2), (2, 5)),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shapes", SHAPES)
def test_matmul(shapes, dtype):
    rng = np.random.default_rng(1)
    for keep in (np.ascontiguousarray, np.asarray, np.asarray, nd.constant):
        A, B = (scattered(rng, shape, dtype) for shape in shapes)
        assert_close(nd.ops.MatMul(A, keep(B), platform="numba").Y, exact(A) @ exact(B), dtype)


@pytest.mark.parametrize("shape", [None, (), (19,), (7, 1), (7, 19)])
@pytest.mark.parametrize(("alpha", "beta"), [(1.0, 1.0), (0.5, -2.0), (3.0, 0.0)])
def test_gemm(shape, alpha, beta):
    rng = np.random.default_rng(2)
    A, B, C = (None if each is None else scattered(rng, each, np.float32) for each in [(5, 7), (19, 5), shape])
    for weights in (B, nd.constant(B)):
        got = nd.ops.Gemm(A, weights, C, alpha=alpha, beta=beta, trans_a=True, trans_b=True, platform="numba").Y
        assert_close(got, alpha * exact(A).T @ exact(B).T + (0 if C is None else beta * exact(C)), np.float32)


def test_gemm_has_the_bits_of_matmul_and_add():
    rng = np.random.default_rng(3)
    A, B, C = (rng.standard_normal(shape, np.float32) for shape in [(13, 2100), (2100, 37), (37,)])
    product = np.asarray(nd.ops.MatMul(A, B, platform="numba").Y)
    np.testing.assert_array_equal(nd.ops.Gemm(A, nd.constant(B), C, platform="numba").Y, product + C)


@pytest.mark.parametrize(
    "equation",
    ["btgi,gih->btgh", "bgti,bghi->bgth", "gih,btgi->hbgt", "bti,bti->b", "tig,hgi->ht", "i,i->", "bi,tgi->tbg"],
)
def test_einsum(equation):
    rng, sizes = np.random.default_rng(4), dict(b=2, t=9, g=3, i=5, h=19)
    for keep_a, keep_b in [(np.asarray, np.asarray), (nd.constant, np.asarray), (np.asarray, nd.constant)]:
        A, B = (scattered(rng, [sizes[x] for x in term], np.float32) for term in equation.split("->")[0].split(","))
        got = nd.ops.Einsum(keep_a(A), keep_b(B), equation=equation, platform="numba").output
        assert_close(got, torch.einsum(equation, exact(A), exact(B)), np.float32)
