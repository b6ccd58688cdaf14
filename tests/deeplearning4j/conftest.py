import numpy as np
import pytest

import nd
from tests.deeplearning4j import zips


@pytest.fixture(autouse=True)
def seeded():
    zips.random = np.random.default_rng(1)


@pytest.fixture
def on_generic():
    """For tests of the reader on many small networks, each of which could otherwise compile a kernel."""
    with nd.use("generic"):
        yield
