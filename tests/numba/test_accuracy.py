"""The activations against NumPy's wider arithmetic, over bit patterns spread across each whole format."""

import ml_dtypes
import numpy as np
import pytest

import nd

TRUE_FUNCTIONS = {
    "tanh": ({}, np.tanh),
    "sigmoid": ({}, lambda v: 1 / (1 + np.exp(-v))),
    "softsign": ({}, lambda v: v / (1 + abs(v))),
    "softplus": ({}, lambda v: np.logaddexp(v, 0)),
    "elu": ({"candidate_alpha": 1.0}, lambda v: np.where(v < 0, np.expm1(v), v)),
    "scaled_tanh": ({"candidate_alpha": 0.75, "candidate_beta": 1.5}, lambda v: 0.75 * np.tanh(1.5 * v)),
    "hard_sigmoid": ({}, lambda v: np.clip(v / 5 + 0.5, 0, 1)),
}


def activated(values, function, **parameters):
    """A plain RNN of one unit, with an input weight of 1, is its activation."""
    one, zero = np.ones((1, 1), values.dtype), np.zeros((1, 1), values.dtype)
    call = dict(candidate_activation=function, outputs=("h",), platform="numba", **parameters)
    return nd.ops.rnnLayer(values.reshape(1, -1, 1), one, zero, **call).h.ravel()


def bit_patterns(dtype):
    if dtype == np.float32:
        patterns = np.arange(0, 2**32, 8191, dtype=np.int64).astype(np.uint32)
    else:
        patterns = np.random.default_rng(0).integers(0, 2**64, 20_000, dtype=np.uint64)
    values = np.concatenate([patterns.view(dtype), np.linspace(-40, 40, 100_001, dtype=dtype)])
    return values[np.isfinite(values)]


@pytest.mark.parametrize("function", TRUE_FUNCTIONS)
@pytest.mark.parametrize(("dtype", "limit"), [(np.float32, 5e-7), (np.float64, 1e-14)])
def test_activations_are_close_to_the_true_function(function, dtype, limit):
    parameters, true_function = TRUE_FUNCTIONS[function]
    values = bit_patterns(dtype)
    with np.errstate(all="ignore"):
        expected = true_function(values.astype(np.longdouble))
    error = abs(activated(values, function, **parameters) - expected) / np.maximum(abs(expected), 1)
    assert error.max() <= limit


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gates_saturate_exactly_and_never_overshoot(dtype):
    values = np.concatenate([bit_patterns(dtype), np.array([-np.inf, np.inf], dtype)])
    tanh, sigmoid = activated(values, "tanh"), activated(values, "sigmoid")
    assert (tanh.min(), tanh.max(), sigmoid.max()) == (-1, 1, 1)
    assert 0 <= float(sigmoid.min()) < 1e-300
    assert (sigmoid[values > 40] == 1).all()


@pytest.mark.parametrize("function", TRUE_FUNCTIONS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nan_survives(function, dtype):
    assert np.isnan(activated(np.array([np.nan], dtype), function, **TRUE_FUNCTIONS[function][0])).all()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_half_precision_value_is_read_and_rounded_as_numpy_does(dtype):
    check_half_precision(dtype)


def check_half_precision(dtype):
    values = np.arange(2**16, dtype=np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        wide = values.astype(np.float32)
        keep = ~(abs(wide) < 1e-37) | (wide == 0)  # kernels take float32's denormals for zero
        for factor in (1.0, 0.75, 1.00390625, 1.00048828125):  # the last two land on ties
            got = activated(values[keep], "affine", candidate_alpha=factor, candidate_beta=0.0)
            expected = (wide[keep] * np.float32(factor)).astype(dtype)
            np.testing.assert_array_equal(got.astype(np.float32), expected.astype(np.float32))


def test_an_absent_peephole_does_not_see_a_nan_state():
    gates, c0 = np.float32([[0.5, 1, 2, 0]]), np.float32([[np.nan]])
    activated = nd.ops.LstmUnitFunctor(gates, c0, np.float32([1]), platform="numba")[0]
    np.testing.assert_allclose(activated, [[0.462117, np.nan, 0.880797, 0.5]], atol=1e-6)
