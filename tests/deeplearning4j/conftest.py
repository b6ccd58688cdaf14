import pytest

import nd


@pytest.fixture
def on_generic():
    """For tests of the reader on many small networks, each of which could otherwise compile a kernel."""
    with nd.use("generic"):
        yield
