import json
import sys

import pytest

from tests.numba.children import run


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_level_over_5000_layers_and_models():
    rounds = [json.loads(line) for line in run("from tests.deployment import soak; soak.main()").splitlines()]
    # The bounded caches fill in the first half. Keeping the weights of the second would take about 80 MB.
    halfway, end = rounds[len(rounds) // 2 - 1], rounds[-1]
    assert end["megabytes"] - halfway["megabytes"] < 10, rounds
    assert end["blocks"] - halfway["blocks"] < 2500, rounds
