"""What is packed, when, and how much memory a call needs."""

import gc
import tracemalloc

import numpy as np
import pytest

import nd
from nd._core.executor import pool
from nd.platforms.numba.recurrent.weights import layouts
from nd.platforms.numba.runtime import workspace

rng = np.random.default_rng(3)
I, H = 24, 32
Wx, Wr, b = (rng.normal(size=shape).astype(np.float32) / 5 for shape in [(I, 4 * H), (H, 4 * H), (4 * H,)])


def sequence(T, B=1, dtype=np.float32):
    return rng.normal(size=(T, B, I)).astype(dtype)


@pytest.fixture
def packings(monkeypatch):
    made, pack = [], layouts.in_panels
    monkeypatch.setattr(layouts, "in_panels", lambda panels, *rest: made.append(panels.stride) or pack(panels, *rest))
    return made


def test_constants_are_packed_once_for_every_shape(packings):
    constants = [nd.constant(Wx), nd.constant(Wr)]
    for T, B in [(63, 1), (63, 1), (1, 1), (9, 5)]:
        nd.ops.lstmLayer(sequence(T, B), *constants, b, platform="numba")
    assert len(packings) == 2


def test_slices_of_one_constant_are_packed_once(packings):
    W, state = nd.constant(np.vstack([Wx, Wr])), np.zeros((1, H), np.float32)
    for T in (7, 7, 8):
        inputs = [T, sequence(T), state, state, W, b[:H], b[:H], b[:H], b]
        nd.execute("lstmBlock", inputs, iargs=[1, 0], targs=[1.0, 0.0], platform="numba")
    assert len(packings) == 2


@pytest.mark.parametrize("T", [1, 40])
def test_plain_weights_are_read_afresh(T):
    x, changing = sequence(T), Wx.copy()
    nd.ops.lstmLayer(x, changing, Wr, b, platform="numba")
    changing *= -1
    expected = nd.ops.lstmLayer(x, nd.constant(changing), nd.constant(Wr), b, platform="numba").h
    np.testing.assert_array_equal(nd.ops.lstmLayer(x, changing, Wr, b, platform="numba").h, expected)


@pytest.mark.parametrize("T", [1, 40])
def test_plain_biases_and_weights_that_move_are_read_afresh(T):
    x, bias, wide = sequence(T), b.copy(), np.hstack([Wx, -Wx])
    for each in (wide[:, : 4 * H], wide[:, ::2], wide[:, 4 * H :], wide.reshape(2 * I, -1)[:I], wide[:, : 4 * H]):
        bias[5] += 1
        expected = nd.ops.lstmLayer(x, each, Wr, bias, platform="generic").h
        np.testing.assert_allclose(nd.ops.lstmLayer(x, each, Wr, bias, platform="numba").h, expected, atol=1e-5)


def test_a_few_steps_pack_nothing(packings):
    nd.ops.lstmLayer(sequence(2), Wx, Wr, b, platform="numba")
    assert not packings


def traced(function):
    """The bytes still held after the function, and the most held during it."""
    gc.collect()
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


def test_packed_weights_go_with_their_constant():
    x, wide = np.ones((9, 1, 4000), np.float32), np.ones((4000, 4 * H), np.float32)
    nd.ops.lstmLayer(x, wide, Wr, platform="numba")
    held, peak = traced(lambda: nd.ops.lstmLayer(x, nd.constant(wide), nd.constant(Wr), platform="numba"))
    assert peak > 2 * wide.nbytes
    assert held < wide.nbytes / 20


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("direction", ["sum", "concat"])
def test_working_memory_does_not_grow_with_the_sequence(dtype, direction):
    both = [nd.constant(np.stack([each, each]).astype(dtype)) for each in (Wx, Wr)]

    def peak(T):
        x = sequence(T, 3, dtype).transpose(1, 2, 0).copy()
        call = dict(seqLen=[T, 7, T // 2], layout="nst", direction=direction, outputs=("hL",), platform="numba")
        with nd.threads(1):
            nd.ops.lstmLayer(x, *both, **call)
            pool.Pool().make_room(pool.MOST_BYTES)
            return traced(lambda: nd.ops.lstmLayer(x, *both, **call))[1]

    assert peak(40_000) < peak(20_000) + 16_384  # less than a byte a step


def test_pooled_memory_is_used_again_but_never_while_a_view_of_it_lives(monkeypatch):
    monkeypatch.setattr(workspace, "_blocks", pool.Pool())
    shape = (701, 1009)
    first = workspace.empty(shape, np.float32)
    view, address = first[3:].T, first.ctypes.data
    del first
    second = workspace.empty(shape, np.float32)
    assert not np.shares_memory(second, view)
    del view
    assert workspace.empty(shape, np.float32).ctypes.data == address


def test_the_pool_is_bounded():
    held, _ = traced(lambda: [workspace.empty((2**20 + size,), np.float64) for size in range(40)])
    assert held <= pool.MOST_BYTES // 2 + 2**16


def test_plain_weights_of_eight_bits_are_read_afresh():
    x, scales = rng.integers(0, 256, (9, 2, I), np.uint8), np.full(4 * H, 900, np.float32)
    coding = dict(data_scale=120.0, data_shift=125, weight_bits=8)
    for peak in (127, 127, 127, 63, 127):
        inputs = [x, *(rng.integers(-peak, peak, (rows, 4 * H), np.int8) for rows in (I, H)), scales]
        got, expected = (nd.ops.quantizedLstmLayer(*inputs, platform=on, **coding).h for on in ("numba", "generic"))
        np.testing.assert_allclose(got, expected, atol=2 / 120)
