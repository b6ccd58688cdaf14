"""A wide layer with a small batch does part of each step during the step before. That must change nothing."""

import numpy as np
import pytest

import nd
from nd.platforms.numba.runtime import threads

rng = np.random.default_rng(11)
T, B, I, H = 53, 7, 5, 395  # three spans and a part, at the widest vectors

LAYERS = [
    ("lstmLayer", 4, {}),
    ("lstmLayer", 4, dict(weight_precision="float16", direction="reverse")),
    ("gruLayer", 3, {}),
    ("rnnLayer", 1, {}),
]


def normal(*shape, scale=1.0):
    return (rng.normal(size=shape) * scale).astype(np.float32)


@pytest.mark.parametrize(("op", "gates", "options"), LAYERS)
def test_a_row_keeps_its_bits_alone_in_a_pair_and_in_a_batch(op, gates, options, monkeypatch):
    weights = [normal(I, gates * H, scale=0.3), normal(H, gates * H, scale=0.04), normal(gates * H, scale=0.3)]
    x, hI, lengths = normal(T, B, I), normal(B, H), np.array([T, 20, 31, T, 0, 1, 2])

    def h(rows, platform="numba", count=1):
        with nd.threads(count):
            call = dict(hI=hI[rows], seqLen=lengths[rows], platform=platform, **options)
            return nd.execute(op, [x[:, rows], *weights], **call).h

    together = h(slice(None))
    np.testing.assert_allclose(together, h(slice(None), "generic"), atol=1e-5)
    for work in (threads.BETWEEN_SIGNALS, 3 * 4 * gates * H * H):  # the second stops the kernel every few steps
        monkeypatch.setattr(threads, "BETWEEN_SIGNALS", work)
        for rows in ([0], [2], [0, 3], [1, 2], [4, 0], [5, 6]):
            np.testing.assert_array_equal(h(rows), together[:, rows])
    np.testing.assert_array_equal(h([0], count=2), together[:, [0]])


@pytest.mark.parametrize("chunk", [1, 3, 8])
def test_chunks_keep_the_bits_of_one_call(chunk):
    x, Wx, Wr = normal(T, 1, I), normal(I, 4 * H, scale=0.3), normal(H, 4 * H, scale=0.04)
    whole, hL, cL = nd.ops.lstmLayer(x, Wx, Wr, platform="numba").h, None, None
    for start in range(0, T, chunk):
        h, hL, cL = nd.ops.lstmLayer(x[start : start + chunk], Wx, Wr, hI=hL, cI=cL, platform="numba")
        np.testing.assert_array_equal(h, whole[start : start + chunk])
