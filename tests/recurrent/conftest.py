import pytest


@pytest.fixture(params=["generic", "numba"])
def platform(request):
    return request.param
