"""Refusals, and values at the edges."""

import numpy as np
import pytest
import torch

import nd

pytestmark = pytest.mark.filterwarnings("error")


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "error", "message"),
    [
        (
            "Add",
            [ones(2, 3), ones(4)],
            {},
            nd.ShapeError,
            "B has shape (4,), which does not broadcast with (2, 3) of A",
        ),
        ("Add", [ones(2), [1, 2]], {}, nd.DTypeError, "B is int64, expected float32 like A"),
        ("Div", [[1, 2], [1, 0]], {}, nd.ArgumentError, "B[1] is 0, expected an integer divisor other than 0"),
        ("Pow", [[2], [-1]], {}, nd.ArgumentError, "Y[0] is -1, expected 0 or more"),
        ("Gather", [ones(3), [0, 3]], {}, nd.ArgumentError, "indices[1] is 3, expected -3 to 2"),
        ("Gather", [ones(3), [0.0]], {}, nd.DTypeError, "indices is float64, expected int32 or int64"),
        ("ScatterND", [ones(3, 2), [[1, 2]], ones(1)], {}, nd.ArgumentError, "indices[0, 1] is 2"),
        ("Reshape", [ones(2, 3), [4, -1]], {}, nd.ShapeError, "expected one that holds the 6 elements of data"),
        ("Reshape", [ones(2, 3), [-1, -1]], {}, nd.ArgumentError, "at most one -1"),
        (
            "Concat",
            [ones(2, 3), ones(2, 4)],
            dict(axis=0),
            nd.ShapeError,
            "inputs[1] has shape (2, 4), expected (2, 3)",
        ),
        ("Split", [ones(5), [2, 2]], {}, nd.ShapeError, "add up to 5"),
        ("Squeeze", [ones(2, 1), [0]], {}, nd.ShapeError, "expected size 1 on axis 0"),
        ("Slice", [ones(5), [0], [3], [0], [0]], {}, nd.ArgumentError, "steps is [0], expected no 0"),
        ("Softmax", [ones(2, 3)], dict(axis=2), nd.ArgumentError, "axis is 2, expected -2 to 1"),
        ("Pad", [ones(0), [1, 0]], dict(mode="edge"), nd.ShapeError, "leaves nothing for the mode 'edge'"),
        ("TopK", [ones(3), [4]], {}, nd.ArgumentError, "K is 4, expected 0 to 3"),
        ("Range", [0.0, np.inf, 1.0], {}, nd.ArgumentError, "expected a finite range"),
        ("Conv", [ones(1, 3, 5), ones(4, 2, 3)], {}, nd.ShapeError, "expected 2 channels on axis 1"),
        ("Conv", [ones(1, 2, 2), ones(4, 2, 3)], {}, nd.ShapeError, "expected room for a window that spans 3"),
        ("MatMul", [ones(2, 3), ones(4, 5)], {}, nd.ShapeError, "expected 3 on axis 0, from axis 1 of A"),
        ("Dropout", [ones(2), 0.5, True], {}, nd.UnsupportedError, "only inference"),
        ("ConstantOfShape", [[2**40, 2**20]], {}, nd.UnsupportedError, "too large"),
    ],
)
def test_refusals(name, inputs, attributes, error, message):
    with pytest.raises(error, match=f"^{name}: ") as caught:
        nd.execute(name, inputs, **attributes)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("name", "inputs", "expected"),
    [
        ("Sigmoid", [[-1e4, 1e4, np.nan]], [0, 1, np.nan]),
        ("Softplus", [[-1e4, 1e4]], [0, 1e4]),
        ("Log", [[0.0, -1.0]], [-np.inf, np.nan]),
        ("Div", [[-7, 7], [2, -2]], [-3, -3]),
        ("Pow", [[-3], [39]], [(-3) ** 39]),
        ("LogSoftmax", [[-np.inf, 1e4]], [-np.inf, 0]),
        ("ReduceSum", [np.ones((4096, 2), np.float16), [0]], [[4096, 4096]]),  # a float16 sum would stall at 2048
        ("Conv", [ones(0, 2, 5), ones(4, 2, 3)], ones(0, 4, 3)),
    ],
)
def test_extreme_values_raise_no_warning(name, inputs, expected):
    np.testing.assert_array_equal(nd.execute(name, inputs)[0], expected)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 5e-7), (np.float64, 1e-15)])
def test_erf_and_gelu_are_accurate_over_the_whole_range(dtype, tolerance):
    sizes = np.concatenate([np.linspace(0, 9, 20_001), np.geomspace(1e-30, 1e30, 1_001)])
    x = np.concatenate([sizes, -sizes, [np.nan]]).astype(dtype)
    exact = torch.tensor(x).double()
    np.testing.assert_allclose(nd.ops.Erf(x).output, exact.erf(), rtol=2 * tolerance)
    np.testing.assert_allclose(nd.ops.Erf(x).output, exact.erf(), rtol=0, atol=tolerance)
    np.testing.assert_allclose(nd.ops.Gelu(x).Y, torch.nn.functional.gelu(exact), rtol=tolerance, atol=tolerance)
    assert nd.ops.Erf(np.array([-np.inf, np.inf], dtype)).output.tolist() == [-1, 1]
