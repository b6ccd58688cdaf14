"""Denormals count as zero on every thread of a call, and on none afterwards."""

import ctypes

import numpy as np
import pytest

import nd
from nd.platforms.onednn.library import library
from tests.onednn.support import needs_library, random

pytestmark = needs_library

DENORMAL = np.float32(1e-39)
T, B, I, H = 2, 32, 64, 128  # large enough for threads


def keeps_denormals(threads):
    """Whether each of so many OpenMP threads does. It also starts them, so that they inherit no later mode."""
    kept = []
    probe = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: kept.append(DENORMAL * np.float32(0.5) > 0))
    library().dll.GOMP_parallel(probe, None, threads, 0)
    return kept


def through_the_cell(value, platform):
    """The last cell state from a first one, and the same for gradients, with the forget gate open."""
    inputs = dict(x=np.zeros((T, B, I), np.float32), Wx=random(I, 4 * H), Wr=np.zeros((H, 4 * H), np.float32))
    state = np.full((B, H), value, np.float32)
    call = dict(**inputs, cI=state, forget_bias=20.0, outputs=("cL",), platform=platform)
    (recorded,), backward = nd.vjp("lstmLayer", **call)
    *_, of_cI = (gradient for gradient in backward([state]) if gradient is not None)
    return np.array([nd.execute("lstmLayer", **call).cL, recorded, of_cI])


@pytest.mark.parametrize("threads", [1, 2])
def test_a_denormal_state_and_its_gradient_become_zero(threads):
    assert keeps_denormals(threads) == [True] * threads
    with nd.threads(threads):
        flushed, kept = (through_the_cell(value, "onednn") for value in (DENORMAL, 1e-30))
    assert keeps_denormals(threads) == [True] * threads
    assert not flushed.any()
    np.testing.assert_allclose(kept, through_the_cell(1e-30, "generic"), rtol=1e-5)
    assert through_the_cell(DENORMAL, "generic").all()


def test_a_caller_that_flushes_still_does_afterwards():
    torch = pytest.importorskip("torch")
    torch.set_flush_denormal(True)
    try:
        with nd.threads(1):
            through_the_cell(1.0, "onednn")
        assert keeps_denormals(1) == [False]
    finally:
        torch.set_flush_denormal(False)
