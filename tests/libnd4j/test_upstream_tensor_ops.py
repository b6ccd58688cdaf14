import pytest

import nd
from tests import upstream

CASES = upstream.cases(file="libnd4j-tensor.json")


@pytest.mark.parametrize("platform", ["generic", None], ids=["generic", "default"])
@pytest.mark.parametrize("case", CASES)
def test_upstream_figures(case, platform):
    upstream.check(case, platform)


@pytest.mark.parametrize("case", CASES)
def test_inferred_specs_are_upstreams(case):
    for spec, entry in zip(upstream.call(nd.infer, case), case["outputs"], strict=True):
        assert entry is None or spec == nd.Spec(entry["dtype"], entry["shape"])
