"""The integer forms of the matrix kernel, at sizes that reach whole and partial tiles of every instruction set."""

import numpy as np
import pytest

import nd

# rows, depth, columns
SIZES = [(1, 1, 3), (5, 67, 40), (7, 3, 17), (16, 64, 32), (17, 130, 49), (33, 255, 16), (50, 701, 100), (97, 63, 1)]


def operands(rows, depth, columns):
    rng = np.random.default_rng(depth)
    return rng.standard_normal((rows, depth), np.float32), rng.standard_normal((depth, columns), np.float32)


def product(a, w, precision, platform="numba"):
    return np.asarray(nd.ops.LowPrecisionMatMul(a, w, weight_precision=precision, platform=platform).Y)


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("precision", ["int8", "int16"])
def test_a_row_has_the_same_bits_alone_and_among_many(precision, sizes):
    a, w = operands(*sizes)
    alone = [product(row, w, precision) for row in a]
    np.testing.assert_array_equal(product(a, w, precision), alone)


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("platform", ["numba", "generic"])
def test_int16_is_within_its_rounding_of_the_true_product(platform, sizes):
    a, w = operands(*sizes)
    step = np.linalg.norm(a, axis=1)[:, None] * np.linalg.norm(w, axis=0) / 32767
    # Rounding either side adds an error whose deviation is step / √12.
    assert (abs(product(a, w, "int16", platform) - a.astype(np.float64) @ w) < 6 * step / 6**0.5).all()


@pytest.mark.parametrize("depth", [1, 2, 4099, 200_000])
@pytest.mark.parametrize("scale", [1e-25, 1.0, 1e25])
def test_int16_holds_the_largest_sum_that_there_can_be_at_any_scale(scale, depth):
    a, w = np.full((8, depth), scale, np.float32), np.tile(np.float32([1, -1]), (depth, 1))
    rounding = depth**0.5 / 32767  # all elements round the same way
    np.testing.assert_allclose(product(a, w, "int16"), [[depth * scale, -depth * scale]] * 8, rtol=rounding)


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_products_of_bytes_are_exact(dtype, sizes):
    (rows, depth, columns), rng = sizes, np.random.default_rng(0)
    a, w = (rng.integers(0, 256, shape, np.uint8) for shape in [(rows, depth), (depth, columns)])
    zero, w_zero = np.array(77, np.uint8), np.array(9, dtype)
    got = nd.ops.MatMulInteger(a, w.view(dtype), zero, w_zero, platform="numba").Y
    np.testing.assert_array_equal(got, (a.astype(np.int64) - 77) @ (w.view(dtype).astype(np.int64) - 9))
