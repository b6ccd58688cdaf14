"""The compiled Softmax and LogSoftmax against torch in float64."""

import numpy as np
import pytest

import nd

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.parametrize(("name", "theirs"), [("Softmax", "softmax"), ("LogSoftmax", "log_softmax")])


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 5e-6), (np.float64, 1e-13)])
@pytest.mark.parametrize("width", [1, 5, 16, 17, 50_003])
def test_flat_and_peaked_rows_are_accurate(name, theirs, dtype, tolerance, width):
    spreads = np.array([0, 1e-3, 0.1, 0.3, 1, 1.5, 2, 3, 4, 5, 7])[:, None]
    x = (np.random.default_rng(width).normal(size=(width, 11, 2)).T * spreads + 3).astype(dtype)
    expected = getattr(torch.tensor(x, dtype=torch.float64), theirs)(-1)
    (got,) = nd.execute(name, [x], platform="numba")
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=1e-15)


def test_masked_and_spoilt_rows_are_as_in_torch(name, theirs):
    inf, nan = np.inf, np.nan
    x = np.float32([[-inf, 1, 2], [-inf, -inf, -inf], [0, inf, 1], [1, 2, nan], [nan, 1, 2], [3e38, 3e38, -1e30]])
    (got,) = nd.execute(name, [x], platform="numba")
    np.testing.assert_allclose(got, getattr(torch.tensor(x), theirs)(-1), rtol=1e-6)
