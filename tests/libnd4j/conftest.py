import numpy as np
import pytest

from tests.libnd4j import calls


@pytest.fixture(autouse=True)
def _seeded(monkeypatch):
    monkeypatch.setattr(calls, "random", np.random.default_rng(17))
