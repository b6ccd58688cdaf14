"""A repeated call uses the panels, workspaces and tables of the last one. Nothing of that call may show in it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nd
from nd.platforms.numba.recurrent.launch import division
from nd.platforms.numba.runtime import threads

rng = np.random.default_rng(13)


def layer(T, B, H, gates=4, I=6):
    shapes = [(T, B, I), (I, gates * H), (H, gates * H), (gates * H,)]
    return [(rng.normal(size=shape) / np.sqrt(I + H)).astype(np.float32) for shape in shapes]


@pytest.mark.parametrize("H", [5, 32], ids=["joined", "interleaved"])
@pytest.mark.parametrize(
    ("op", "gates", "options"), [("lstmLayer", 4, {}), ("gruLayer", 3, dict(reset_after=False))], ids=["lstm", "gru"]
)
def test_each_training_step_sees_its_own_weights_and_lengths(op, gates, options, H):
    for _ in range(3):
        inputs, lengths = layer(9, 3, H, gates), rng.permutation([9, 4, 0])
        results = []
        for platform in ("generic", "numba"):
            outputs, backward = nd.vjp(op, inputs, seqLen=lengths, platform=platform, **options)
            results.append([*outputs, *backward(outputs)[: len(inputs)]])
        for expected, got in zip(*results, strict=True):
            np.testing.assert_allclose(got, expected, atol=1e-5)


@pytest.mark.parametrize(("B", "H"), [(1, 79), (9, 5)], ids=["by units", "by rows"])
def test_callers_of_one_shape_do_not_see_each_others_arrays(B, H, monkeypatch):
    monkeypatch.setattr(threads, "MIN_WORK_PER_THREAD", 1)
    monkeypatch.setattr(threads, "available_cores", lambda: 2)
    monkeypatch.setattr(division, "_BYTES_FOR_A_MEMBER", 1)
    layers = [layer(37, B, H) for _ in range(3)]
    expected = [nd.ops.lstmLayer(*inputs, platform="generic").h for inputs in layers]

    def caller(first):
        with nd.threads(2):
            for turn in range(first, first + 30):
                got = nd.ops.lstmLayer(*layers[turn % 3], platform="numba").h
                np.testing.assert_allclose(got, expected[turn % 3], atol=1e-5)

    with ThreadPoolExecutor(3) as callers:
        list(callers.map(caller, range(3)))


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("B", [1, 3])
def test_x_gives_the_same_bits_however_it_lies(B, direction):
    x, *weights = layer(59, B, 7)
    roomy = np.pad(x, [(0, 0), (1, 1), (2, 1)], constant_values=np.nan)
    views = [
        roomy[:, 1:-1, 2:-1],
        roomy[:, 1:-1].copy()[..., 2:-1],
        x[::-1],
        x[:, ::-1],
        x[::-1, ::-1],
        x[..., ::-1],
        x.transpose(1, 0, 2).copy().transpose(1, 0, 2),
        np.broadcast_to(x[:1], x.shape),
        np.broadcast_to(x[:, :1], x.shape),
        np.broadcast_to(x[:1, :1], x.shape),
    ]
    for view in views:
        gathered, _ = nd.vjp("lstmLayer", [view.copy(), *weights], direction=direction, platform="numba")
        got = nd.ops.lstmLayer(view, *weights, direction=direction, platform="numba")
        np.testing.assert_array_equal(got.h, gathered.h)


@pytest.mark.parametrize(("I", "H"), [(37, 5), (1, 19), (21, 32)])
def test_transposed_weights_get_gradients_that_lie_as_they_do(I, H):
    x, Wx, Wr, b = layer(4, 3, H, I=I)
    outputs, backward = nd.vjp("lstmLayer", [x, Wx, Wr, b], platform="generic")
    expected = backward(outputs)
    got = nd.vjp("lstmLayer", [x, np.asfortranarray(Wx), np.asfortranarray(Wr), b], platform="numba")[1](outputs)
    assert all(each.flags.f_contiguous for each in got[1:3])
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_layers_and_lengths_that_share_memory_keep_their_own_gradients():
    calls = [
        (layer(T, B, 19), wrt) for T, B in [(50, 3), (61, 3), (50, 4), (1, 3)] for wrt in (None, ["Wr"], ["x", "b"])
    ]
    passes = [
        [nd.vjp("lstmLayer", inputs, wrt=wrt, platform=on) for on in ("numba", "generic")] for inputs, wrt in calls
    ]
    for (outputs, ours), (_, theirs) in passes:
        for got, expected in zip(ours(outputs), theirs(outputs), strict=True):
            assert got is expected is None or np.allclose(got, expected, atol=1e-4)


@pytest.mark.parametrize("is_ragged", [False, True])
def test_batches_of_several_groups_of_rows(is_ragged):
    for B in (293, 5, 97, 192, 293):
        x, *weights = layer(3, B, 19)
        inputs = [x, *(np.stack([each, each[::-1]]) for each in weights)]
        options = dict(direction="sum", seqLen=rng.integers(0, 4, B) if is_ragged else None)
        results = []
        for platform in ("generic", "numba"):
            with nd.threads(1):
                outputs = nd.execute("lstmLayer", inputs, platform=platform, **options)
                backward = nd.vjp("lstmLayer", inputs, platform=platform, **options)[1]
                results.append([*outputs, *backward(outputs)[: len(inputs)]])
        for expected, got in zip(*results, strict=True):
            np.testing.assert_allclose(got, expected, atol=1e-4, rtol=1e-4)
