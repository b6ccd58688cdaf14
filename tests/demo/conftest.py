import pytest

from examples import demo


@pytest.fixture(scope="session")
def silero():
    return demo.load_silero()
