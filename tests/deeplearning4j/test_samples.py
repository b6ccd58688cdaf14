"""Files that Deeplearning4j itself wrote, which lie beside the repository in ../shared/deeplearning4j."""

import numpy as np
import pytest

import nd
from tests.deeplearning4j import zips
from tests.upstream import SHARED

FOLDER = SHARED / "deeplearning4j"
pytestmark = pytest.mark.skipif(not FOLDER.exists(), reason="../shared/deeplearning4j is absent")

SCALINGS = dict(csv_lstm_2018=(29.871785, 10.539398), csv_bidirectional_2018=(-5.11493, 68.943028))
"""The shift and scale that upstream fits on its training set, and does not store."""


@pytest.mark.parametrize("platform", ["generic", "numba"])
@pytest.mark.parametrize("name", ["char_graves_alpha", "char_lstm_beta4", "bidirectional_graph_beta4", *SCALINGS])
def test_stored_outputs(name, platform):
    shift, scale = SCALINGS.get(name, (0, 1))
    with np.load(next(FOLDER.glob(f"{name}.*npz"))) as pair, nd.use(platform):
        (y,) = nd.load(FOLDER / f"{name}.zip")((pair["input0"] - shift) / scale)
        np.testing.assert_allclose(y, pair["output0"], rtol=0, atol=1e-6, strict=True)


@pytest.mark.parametrize("version", ["060", "071", "080"])
def test_early_versions(version):
    """Their parameters count from 1 to 477, as a chain and as a graph, so the last unit wins every softmax."""
    for kind in ("stack", "graph"):
        (y,) = nd.load(FOLDER / f"graves_{kind}_{version}.zip")(zips.draw(2, 3, 6).tolist())
        assert y.shape == (2, 5, 6)
        assert (y.argmax(1) == 4).all()
