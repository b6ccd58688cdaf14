import pytest

import nd
from tests import upstream


@pytest.mark.parametrize("case", upstream.cases())
def test_upstream_figures(case, platform):
    upstream.check(case, platform)


@pytest.mark.parametrize("case", upstream.cases())
def test_inferred_shapes_are_upstreams(case):
    for spec, entry in zip(upstream.call(nd.infer, case), case["outputs"], strict=True):
        assert entry is None or spec.shape == tuple(entry["shape"])
