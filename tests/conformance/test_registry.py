import pytest

import nd
from nd._core.declaration import is_defined
from nd.cli.families import synonym_of

# Taken at collection, before other tests declare ops of their own.
BUILT_IN = [name for name, declared in nd.registry.items() if declared.__module__.startswith("nd.ops.")]


@pytest.mark.parametrize("name", BUILT_IN)
def test_op_conforms(name):
    # A definition brings no kernel to check, and each of its calls plans a graph. A synonym brings nothing at all.
    calls = 4 if synonym_of(nd.registry[name]) else 15 if is_defined(nd.registry[name]) else 25
    assert nd.testing.check_op(name, calls=calls).ran["generic"] >= calls


@pytest.mark.parametrize("name", ["lstmLayer", "gruLayer", "rnnLayer", "sru"])
def test_the_check_reaches_the_fast_kernels_and_their_gradients(name):
    report = nd.testing.check_op(name, platforms=["numba"], calls=12, seed=1)
    assert min(report.ran["numba"], report.differentiated["numba"], report.slopes, report.refused) > 0
