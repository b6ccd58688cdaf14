"""Gathers and scatters, arrays that are written in place, and the ops on integers and masks."""

import itertools

import numpy as np
import pytest

import nd
from nd import ops

rng = np.random.default_rng(0)


def floats(*shape):
    return rng.normal(size=shape).astype(np.float32)


@pytest.mark.parametrize(
    "indices", [[1, 3, 5], [[0, 1, 2], [1, 2, 3]], [-1, -3], [1, 0, -1], [2, 2], [0, 1, 3], [*range(7), 0, 4]]
)
def test_constant_indices_gather_as_numpy_takes(indices):
    model = nd.trace(lambda x: ops.Gather(x, np.array(indices), axis=1), nd.Spec("float32", (2, "N", 3)))
    for x in (floats(2, 7, 3), floats(2, 3, 9).swapaxes(1, 2)):
        np.testing.assert_array_equal(model(x)[0], x.take(indices, 1))
    with pytest.raises(nd.ArgumentError, match="Gather: indices"):
        model(floats(2, 1, 3))


def test_a_wild_constant_index_is_refused():
    model = nd.trace(lambda x: ops.Gather(x, np.array([0, 2**62])), nd.Spec("float32", ("N", 9)))
    with pytest.raises(nd.ArgumentError, match="Gather: indices"):
        model(floats(3, 9))


GRID = np.stack(np.meshgrid([1, 2], [0, 2, 4], indexing="ij"), -1)


@pytest.mark.parametrize("indices", [GRID, GRID - [3, 5], GRID[:, ::-1], GRID[:, [0, 2, 1]], GRID[:, [1, 1, 1]]])
def test_a_chain_of_scatters_spares_what_is_still_read(indices):
    def function(x, update):
        first = ops.ScatterND(x + 1, indices, update)[0]
        second = ops.ScatterND(first, np.array([[0]]), ops.Gather(first, np.array([2])))[0]
        return ops.ScatterND(second * 2, indices, -update)[0] + first, ops.GatherND(second, indices)[0]

    x, update = floats(3, 5, 40), floats(2, 3, 40)
    first, at = x + 1, tuple(np.moveaxis(indices, -1, 0))
    first[at] = update
    second = first[[2, 1, 2]]
    third = second * 2
    third[at] = -update
    for got, expected in zip(nd.trace(function, x, update)(x, update), (third + first, second[at]), strict=True):
        np.testing.assert_array_equal(got, expected)


def test_each_column_of_the_indices_is_held_to_its_own_axis():
    with pytest.raises(nd.ArgumentError, match=r"ScatterND: indices\[1, 0\] is 4"):
        ops.ScatterND(floats(3, 5), [[0, 4], [4, 0]], floats(2), platform="numba")


def test_an_array_is_not_overwritten_while_another_view_of_it_is_read():
    def function(x):
        y = ops.Softmax(x)[0]
        return ops.Softmax(y + ops.Gather(y, np.array([0]))[0] * ops.Transpose(y)[0])

    x = floats(70, 70)
    np.testing.assert_allclose(nd.trace(function, x)(x)[0], function(x)[0], rtol=1e-6)


def test_casts_between_the_common_dtypes():
    dtypes = ["bool", "uint8", "int8", "int32", "int64", "float32", "float64"]
    for source, target in itertools.product(dtypes, dtypes):
        x = (rng.uniform(0, 127, 301) * rng.integers(0 if "uint8" in (source, target) else -1, 2, 301)).astype(source)
        np.testing.assert_array_equal(ops.Cast(x, to=target, platform="numba")[0], x.astype(target), strict=True)


def test_integers_wrap_and_compare_exactly():
    a, b = rng.integers(-(2**63), 2**63, (2, 3, 270))
    for name, function in dict(Mul=np.multiply, Max=np.maximum, Less=np.less, Equal=np.equal).items():
        for x, y in [(a, b), (a, a[:1] + 1), (a.astype(np.uint8), b[:, :1].astype(np.uint8))]:
            np.testing.assert_array_equal(nd.execute(name, [x, y], platform="numba")[0], function(x, y), strict=True)
