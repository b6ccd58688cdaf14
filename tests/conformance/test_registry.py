import pytest

import nd

# Taken at collection, before other tests declare ops of their own.
BUILT_IN = [name for name, declared in nd.registry.items() if declared.__module__.startswith("nd.ops.")]


@pytest.mark.parametrize("name", BUILT_IN)
def test_op_conforms(name):
    report = nd.testing.check_op(name, calls=25)
    assert report.ran["generic"] >= 25


@pytest.mark.parametrize("name", ["lstmLayer", "gruLayer", "rnnLayer", "sru"])
def test_the_check_reaches_the_fast_kernels_and_their_gradients(name):
    report = nd.testing.check_op(name, platforms=["numba"], calls=12, seed=1)
    assert min(report.ran["numba"], report.differentiated["numba"], report.slopes, report.refused) > 0
