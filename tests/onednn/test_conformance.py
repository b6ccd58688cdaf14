"""check_op and the upstream figures, on the real library."""

import pytest

import nd
import nd.testing
from tests import upstream
from tests.onednn.support import needs_library

pytestmark = needs_library


@pytest.mark.parametrize(
    "op",
    ["lstmLayer", "lstmLayer_bp", "lstmLayerCell", "lstmCell", "gruLayer", "gru", "rnnLayer", "quantizedLstmLayer"],
)
def test_check_op(op):
    assert nd.testing.check_op(op, platforms=["onednn"], calls=20, seed=1).ran["onednn"]


@pytest.mark.parametrize("case", upstream.cases())
def test_an_upstream_case_passes_or_is_declined(case):
    reason = upstream.call(nd.explain, case).declined.get("onednn")
    if reason is None:
        upstream.check(case, "onednn")
    else:
        assert reason.startswith(("oneDNN has no", "oneDNN does not compute in float64"))
