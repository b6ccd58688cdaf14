"""Each vector width, and a CPU with no features, gives the generic result and stays inside its arrays."""

import re
import signal
import sys

import pytest

from nd.platforms.numba.language import TARGET
from tests.numba.children import run, start

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="guard pages use mprotect")

# The generic CPU has four lanes.
TARGETS = [{"ND_LANES": 8}, {"ND_LANES": 16}, {"NUMBA_CPU_NAME": "generic"}]


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: str(*target.values()))
def test_every_size_against_guard_pages(target):
    code = """
    import ml_dtypes, numpy as np
    from nd.platforms.numba.language import TARGET
    from tests.numba import size_sweep, test_accuracy
    for dtype in (np.float16, ml_dtypes.bfloat16):
        test_accuracy.check_half_precision(dtype)
    print(TARGET.vector_bytes // 4, size_sweep.sweep())
    """
    lanes, calls = map(int, run(code, **target).split())
    assert lanes == target.get("ND_LANES", 4)
    assert calls > 1000


def test_a_guard_page_catches_one_element_too_many():
    child = start("""
    import numpy as np
    from tests.numba import guarded
    np.lib.stride_tricks.as_strided(guarded.zeros(5), (6,)).sum()
    """)
    child.communicate()
    assert child.returncode == -signal.SIGSEGV


@pytest.mark.parametrize("dropped", ["amx|vnni|avx512", "amx|vnni", "amx"])
def test_integer_products_without_the_newer_instructions(dropped):
    older = re.sub(rf"\+(?=[^,]*({dropped}))", "-", TARGET.features)
    if older == TARGET.features:
        pytest.skip("this CPU has none of them")
    code = "import pytest; raise SystemExit(pytest.main(['-q', 'tests/numba/test_integer_products.py']))"
    assert " passed" in run(code, NUMBA_CPU_NAME="x86-64", NUMBA_CPU_FEATURES=older)
