"""However a call is divided among threads, chunks and time slices, it gives the same bits."""

import numpy as np
import pytest

import nd
from nd.platforms.numba.recurrent.launch import division
from nd.platforms.numba.runtime import thread_pool, threads

rng = np.random.default_rng(7)


def normal(*shape):
    return (rng.normal(size=shape) * 0.2).astype(np.float32)


def calls(B):
    T, I, H, P = 61, 13, 79, 41  # joining the gates would save this H no padding, so a team can divide it
    x, lengths = normal(T, B, I), rng.integers(0, T + 1, B)
    lstm = [x, normal(I, 4 * H), normal(H, 4 * H), normal(4 * H)]
    both = [x, normal(2, I, 4 * H), normal(2, P, 4 * H)]
    gru = [x, normal(I, 3 * H), normal(H, 3 * H), normal(3 * H)]
    yield "lstmLayer", lstm, dict(Wp=normal(3 * H), outputs=("h", "hL", "cL", "c"))
    yield "lstmLayer", lstm, dict(seqLen=lengths, direction="backward", gateGain=normal(4 * H))
    yield "lstmLayer", both, dict(Wproj=normal(2, H, P), direction="sum", seqLen=lengths)
    yield "lstmLayer", both, dict(Wproj=normal(2, H, P), direction="concat")
    yield "gruLayer", gru, dict(reset_after=False, seqLen=lengths)
    yield "gruLayer", gru, dict(reset_after=True, gate_clip=0.5)
    yield "rnnLayer", [x, normal(I, H), normal(H, H)], {}


@pytest.fixture
def eager(monkeypatch):
    """Makes every call worth dividing, as if there were cores to spare."""

    def divide():
        monkeypatch.setattr(threads, "MIN_WORK_PER_THREAD", 1)
        monkeypatch.setattr(threads, "BETWEEN_SIGNALS", 3_000_000)
        monkeypatch.setattr(threads, "available_cores", lambda: 5)
        monkeypatch.setattr(division, "_BYTES_FOR_A_MEMBER", 1)

    return divide


@pytest.mark.parametrize("B", [1, 3, 14, 101])
def test_the_outputs_keep_their_bits_and_the_gradients_their_values(B, eager):
    cases = []
    for op, inputs, keywords in calls(B):
        with nd.threads(1):
            outputs, backward = nd.vjp(op, inputs, platform="numba", **keywords)
            given = [normal(*output.shape) for output in outputs]
            cases.append((op, inputs, keywords, outputs, given, backward(given)))
    eager()
    for op, inputs, keywords, outputs, given, gradients in cases:
        for count in (2, 5):
            with nd.threads(count):
                divided, backward = nd.vjp(op, inputs, platform="numba", **keywords)
                found = backward(given)
                unsaved = nd.execute(op, inputs, platform="numba", **keywords)
            for expected, *results in zip(outputs, divided, unsaved, strict=True):
                np.testing.assert_array_equal(results, [expected] * 2)
            np.testing.assert_array_equal(found[0], gradients[0])
            for got, expected in zip(found, gradients, strict=True):
                if expected is not None:
                    np.testing.assert_allclose(got, expected, atol=2e-5 * abs(expected).max())


def test_a_team_finishes_when_no_worker_ever_comes(eager, monkeypatch):
    op, inputs, keywords = next(calls(1))
    expected, _ = nd.vjp(op, inputs, platform="numba", **keywords)
    eager()
    monkeypatch.setattr(thread_pool._Worker, "_main", lambda *_: None)
    monkeypatch.setattr(thread_pool.pool, "_workers", [])
    with nd.threads(4):
        got, _ = nd.vjp(op, inputs, platform="numba", **keywords)
    assert len(thread_pool.pool._workers) == 3
    np.testing.assert_array_equal(got.h, expected.h)


def test_a_repeated_call_goes_the_quicker_way_and_follows_a_change():
    trials = threads.Trials()
    for divided, alone in [(2.0, 3.0), (4.0, 3.0), (1.0, 9.0), (5.0, 3.0)]:
        spent = []
        for _ in range(1000):
            spent.append(divided if trials.divides else alone)
            trials.note(spent[-1])
        assert np.mean(spent[300:]) < min(divided, alone) * (1.015 if alone < 9 else 1.1)


@pytest.mark.parametrize("op, gates, B, H", [("lstmLayer", 4, 1, 333), ("gruLayer", 3, 2, 350)])
def test_a_team_that_pairs_its_steps_keeps_the_bits(op, gates, B, H, eager, monkeypatch):
    inputs = [normal(53, B, 5), normal(5, gates * H), normal(H, gates * H) / 4]
    options = dict(reset_after=True) if op == "gruLayer" else {}
    with nd.threads(1):
        expected = nd.execute(op, inputs, platform="numba", **options).h
    eager()
    monkeypatch.setattr(threads, "BETWEEN_SIGNALS", 20_000_000)
    for count in (2, 5):
        with nd.threads(count):
            np.testing.assert_array_equal(nd.execute(op, inputs, platform="numba", **options).h, expected)
