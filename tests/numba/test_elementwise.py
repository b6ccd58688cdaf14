"""The elementwise kernel: its functions against torch in float64, its broadcasting against NumPy, and its fusion."""

import itertools

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import nd
from nd import ops

rng = np.random.default_rng(0)
SPECIAL = [0.0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2, -2, 2.5, 3, -3, 88.7, 89, -103, 1e30, -1e30, np.inf, -np.inf, np.nan]


def whole_range(dtype):
    bits = rng.integers(0, 256, 20_000 * np.dtype(dtype).itemsize, np.uint8).view(dtype)
    usual = [rng.uniform(-scale, scale, 10_000) for scale in (1, 5, 15, 110, 750)]
    return np.concatenate([bits[bits == bits], *usual, np.arange(999) * np.pi / 2, SPECIAL]).astype(dtype)


def assert_within(got, expected, units, floor=0.0):
    with np.errstate(all="ignore"):
        rounded = expected.astype(got.dtype)
        finite = np.isfinite(rounded)
        np.testing.assert_array_equal(got[~finite], rounded[~finite])
        errors = abs(got - expected)[finite] / np.maximum(np.spacing(abs(rounded[finite])), floor)
    assert errors.max() <= units, (errors.max(), expected[finite][errors.argmax()])


def gelu(x):
    return x * (torch.erfc(-x / 2**0.5) / 2)  # torch's own cancels on the left


FUNCTIONS = {
    "Exp": (torch.exp, 2), "Log": (torch.log, 2), "Erf": (torch.erf, 6), "Gelu": (gelu, 8),
    "Sin": (torch.sin, 3), "Cos": (torch.cos, 3), "Reciprocal": (torch.reciprocal, 1),
    "Floor": (torch.floor, 0), "Ceil": (torch.ceil, 0), "Round": (torch.round, 0),
    "Elu": (F.elu, 3), "Selu": (F.selu, 4), "Softsign": (F.softsign, 2),
    "HardSwish": (lambda x: x * (F.relu6(x + 3) / 6), 3),
}  # fmt: skip


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_accurate_over_the_whole_range(name):
    function, units = FUNCTIONS[name]
    for dtype in (np.float32,) if name in ("Erf", "Gelu", "Sin", "Cos", "Selu") else (np.float32, np.float64):
        x = whole_range(dtype)
        assert_within(nd.execute(name, [x], platform="numba")[0], function(torch.tensor(x).double()).numpy(), units)


def test_the_gated_functions_are_accurate_but_for_their_last_tail():
    x = whole_range(np.float32)
    exact = torch.tensor(x).double()
    for got, expected in [
        (ops.Mish(x, platform="numba"), F.mish(exact)),
        (ops.Swish(x, platform="numba"), F.silu(exact)),
        (ops.Gelu(x, approximate="tanh", platform="numba"), F.gelu(exact, approximate="tanh")),
    ]:
        assert_within(got[0], expected.numpy(), 16, floor=2e-9)


def test_a_power_follows_c():
    pairs = [*itertools.product(SPECIAL, SPECIAL), *rng.uniform(-9, 30, (9000, 2)), *rng.integers(-20, 20, (900, 2))]
    x, y = np.float32(pairs).T
    with np.errstate(all="ignore"):
        assert_within(ops.Pow(x, y, platform="numba").Z, np.power(x.astype(float), y.astype(float)), 1.5)


def scrambled(shape):
    """An array that broadcasts to the shape, with its axes in any order, and sometimes with gaps."""
    shape = [size if rng.random() < 0.7 else 1 for size in shape]
    order, step = rng.permutation(len(shape)), rng.choice([1, 1, 1, 2, -1])
    sizes = [shape[axis] for axis in order]
    stored = rng.normal(size=[*sizes[:-1], sizes[-1] * abs(step) + rng.integers(2)]).astype(np.float32)
    return stored[..., ::step][..., : sizes[-1]].transpose(np.argsort(order))


def test_any_broadcast_and_any_strides():
    shapes = [(1,), (31,), (1025,), (3, 1030), (70, 33), (300, 2), (9, 300), (40, 3, 2), (2, 5, 67, 16), (3, 4, 5, 7)]
    for shape in shapes * 12:
        a, b, c = (scrambled(shape) for _ in range(3))
        got = ops.Elementwise(a, b, c, steps=["Mul 0 1", "Sub 3 2", "Add 4 3", "Max 5 0"], platform="numba").Y
        np.testing.assert_array_equal(got, np.maximum(a * b - c + a * b, a))


def test_ops_give_the_same_bits_alone_and_fused():
    statistics = [abs(rng.normal(size=5)).astype(np.float32) for _ in range(4)]

    def function(x, y):
        x = ops.Gelu(ops.Clip(ops.BatchNormalization(x, *statistics), None, np.float32(2)))
        x = ops.Where(ops.Greater(x, y), ops.Sin(ops.Pow(x, np.float32(2))), ops.Selu(y))
        return ops.Mean(ops.Mish(x), ops.HardSigmoid(y), y)

    x, y = rng.normal(size=(2, 3, 5, 41)).astype(np.float32)
    model = nd.trace(function, x, y)
    assert [node.op for node in model.nodes()] == ["Elementwise"]
    np.testing.assert_array_equal(model(x, y)[0], function(x, y)[0])
