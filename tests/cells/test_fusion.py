"""Which loops become one kernel, and what that kernel promises."""

import re
import tracemalloc

import numpy as np
import pytest
import torch

import nd
from nd._core.executor import pool
from nd.platforms.numba.recurrent.launch import division
from nd.platforms.numba.runtime import loader, threads
from tests.cells.looping import assert_close, looped

rng = np.random.default_rng(11)
T, B, I, H = 7, 3, 5, 6


def normal(*shape):
    return (rng.normal(size=shape) / 2).astype(np.float32)


Wx, Wr, table, gain, context = normal(I, H), normal(H, H), normal(9, H), normal(H), normal(B, H)
wide = normal(H, 200) / 4


def same(value):
    return value, value


FORMS = {
    "no rows": (lambda h, x: same(np.tanh(Wr @ h + x @ Wx)), normal(H), normal(T, I)),
    "two axes of rows": (lambda h, x: same(np.tanh(h @ Wr + x @ Wx) * gain), normal(2, B, H), normal(T, B, I)),
    "one number for a row": (lambda s, x: same(0.9 * s + (x * x).sum(-1)), normal(B), normal(T, B, I)),
    "a column beside rows": (
        lambda s, x: ((s[0] * s[1][:, None] + x, s[0] @ gain), s[0][:, 2]),
        (normal(B, H), normal(B)),
        normal(T, B, H),
    ),
    "tokens": (
        lambda h, k: same(np.where((k == 0)[:, None], h, np.tanh(nd.ops.Gather(table, k)[0] + h @ Wr))),
        normal(B, H),
        rng.integers(0, 9, (T, B)),
    ),
    "x for all rows": (lambda h, x: same(np.tanh(h @ Wr + x @ Wx + context)), normal(B, H), normal(T, I)),
    "x unused": (lambda h, _: same(np.tanh(h @ Wr)), normal(B, H), normal(T, 1)),
    "states in one array": (
        lambda s, x: (np.concatenate([np.tanh(s[:, 2:] @ Wr[:4, :2] + x[:, :2]), s[:, 2:] * x[:, 1:]], 1), s),
        normal(B, H),
        normal(T, B, I),
    ),
    "a joined product": (
        lambda h, x: same(np.tanh(np.concatenate([x, h, np.ones_like(h[:, :1])], -1) @ np.vstack([Wx, Wr, gain]))),
        normal(B, H),
        normal(T, B, I),
    ),
}


def loops_of(model):
    return [node for node in model.nodes() if node.op in ("Scan", "CellScan")]


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_a_cell_of_any_form_is_fused(form, reverse):
    step, state, xs = FORMS[form]
    first, *others = state if isinstance(state, tuple) else [state]
    with nd.use("generic"):
        model = nd.trace(lambda h, xs: nd.scan(step, (h, *others) if others else h, xs, reverse=reverse)[1], first, xs)
        assert [(node.op, node.note) for node in loops_of(model)] == [("CellScan", None)]
        assert_close(nd.scan(step, state, xs, reverse=reverse), looped(step, state, xs, reverse=reverse))


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (lambda h, x: h - h.mean() + x, "ReduceMean .* works across the rows"),
        (lambda h, x: h * h.sum(1) + x, "Mul .* works across the rows"),  # which NumPy allows, as B = H
        (lambda h, x: h @ x, "MatMul .* works across the rows"),
        (lambda h, x: nd.math.softmax(h @ Wr + x, 0), "Softmax .* works across the rows"),
        (lambda h, x: h[::-1] @ Wr + x, "Slice .* works across the rows"),
        (lambda h, x: h.T + x, "Add .* works across the rows"),
        (lambda h, x: np.tanh(h @ wide)[:, ::2] @ wide.T[:100] + x, "more than 64 runs"),
        (lambda h, x: x + h.argmax(1)[:, None].astype(np.float32), "ArgMax .* no compiled form"),
    ],
)
def test_a_loop_that_is_no_cell_says_why_and_still_runs(step, reason):
    state, xs = normal(H, H), normal(T, H, H)
    model = nd.trace(lambda h, xs: nd.scan(lambda h, x: same(step(h, x)), h, xs)[1], state, xs)
    (loop,) = loops_of(model)
    assert loop.op == "Scan"
    assert re.search(reason, loop.note)
    assert_close(model(state, xs)[0], looped(lambda h, x: same(step(h, x)), state, xs)[1])


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 5e-7), ("float64", 1e-15)])
def test_the_inverse_tangent_of_surrogate_gradients(dtype, tolerance):
    xs = np.array([0, 1e-30, -1e-3, 0.3, -1, 2.5, 40, -1e15, np.inf, np.nan], dtype).reshape(1, 1, -1)
    with nd.use("generic"):
        model = nd.trace(lambda xs: nd.scan(lambda h, x: same(np.arctan(h + x)), np.zeros_like(xs[0]), xs)[1], xs)
        assert [node.op for node in loops_of(model)] == ["CellScan"]
        (ys,), backward = nd.vjp(model, [xs])
    np.testing.assert_allclose(ys, np.arctan(xs), tolerance)
    np.testing.assert_allclose(backward([np.ones_like(ys)])[0], 1 / (1 + xs * xs), tolerance)


def awkward(lib, w, rate):
    """It swaps two states, delays one, has one of a single number, and has a product after the loop."""

    def step(state, x):
        h, a, b, earlier, level = state
        opened = 0.5 + lib.tanh(x @ w["Wx"] + h @ w["Wr"]) / 2
        new = opened * lib.tanh((h * a) @ w["Wr"].T + b * level) + rate * earlier * w["gain"]
        return (new, b, a, h, lib.tanh(new @ w["Wl"] + level)), lib.tanh(new + earlier) @ w["Wy"]

    return step


def arguments(T, B, I, H):
    weights = dict(Wx=normal(I, H), Wr=normal(H, H) / H**0.5, gain=normal(H), Wl=normal(H, 1), Wy=normal(H, I + 1))
    return dict(x=normal(T, B, I), **{f"s{at}": normal(B, H if at < 4 else 1) for at in range(5)}, **weights)


def scanned(given, rate=0.3, scan=nd.scan, lib=np, **options):
    state, y = scan(awkward(lib, given, rate), tuple(given[f"s{at}"] for at in range(5)), given["x"], **options)
    return [*state, y]


def torch_loop(step, state, xs, lengths):
    outputs = []
    for t, x in enumerate(xs):
        (new, y), is_live = step(state, x), torch.tensor(t < lengths)[:, None]
        state = tuple(each.where(is_live, old) for each, old in zip(new, state, strict=True))
        outputs.append(y * is_live)
    return state, torch.stack(outputs)


def test_an_awkward_cell_and_its_gradients_against_torch():
    given, lengths = arguments(41, 9, I, 19), rng.integers(0, 42, 9)
    model = nd.trace(lambda **given: scanned(given, lengths=lengths), **given)
    assert [(node.op, node.platform) for node in loops_of(model)] == [("CellScan", "numba")]
    tensors = {name: torch.tensor(array, dtype=torch.float64, requires_grad=True) for name, array in given.items()}
    expected = scanned(tensors, scan=torch_loop, lib=torch, lengths=lengths)
    weights = [normal(*each.shape) for each in expected]
    torch.autograd.backward(expected, [torch.tensor(each, dtype=torch.float64) for each in weights])
    given["x"][np.arange(41)[:, None] >= lengths] = np.nan

    outputs, backward = nd.vjp(model, [*given.values()])
    assert_close(outputs, [each.detach().float() for each in expected], 1e-4)
    assert_close(backward(weights), [each.grad.float() for each in tensors.values()], 1e-3)
    with pytest.raises(nd.ArgumentError, match=r"lengths\[1\] is 42, expected a whole number from 0 to 41"):
        scanned(given, lengths=np.array([0, 42, *lengths[2:]]))


def test_another_size_or_number_compiles_nothing():
    scanned(arguments(T, B, I, H))
    before = {routine for label, routine in loader.linked() if label.startswith("sweep")}
    for sizes, rate in [((1, 1, 2, 33), 0.1), ((50, 2, 17, 17), -0.5), ((3, 100, 9, 10), 0.3)]:
        given = arguments(*sizes)
        assert_close(scanned(given, rate), scanned(given, rate, looped), 1e-3)
    assert {routine for label, routine in loader.linked() if label.startswith("sweep")} == before


def test_a_rows_bits_depend_on_neither_batch_nor_chunks_nor_threads(monkeypatch):
    given = arguments(61, 14, 13, 79)
    with nd.threads(1):
        *last, y = scanned(given)

    def rows(chosen, times=slice(None), states=()):
        own = {name: array[chosen] for name, array in given.items() if name[0] == "s"}
        return given | own | dict(zip(own, states, strict=False), x=given["x"][times, chosen])

    *middle, early = scanned(rows(slice(4, 5), slice(23)))
    *end, late = scanned(rows(slice(4, 5), slice(23, None), middle))
    np.testing.assert_array_equal(np.concatenate([early, late]), y[:, 4:5])
    np.testing.assert_array_equal(end[0], last[0][4:5])
    monkeypatch.setattr(threads, "MIN_WORK_PER_THREAD", 1)
    monkeypatch.setattr(threads, "BETWEEN_SIGNALS", 3_000_000)
    monkeypatch.setattr(threads, "available_cores", lambda: 5)
    monkeypatch.setattr(division, "_BYTES_FOR_A_MEMBER", 1)
    for chosen in (slice(2), slice(None)):
        with nd.threads(5):
            np.testing.assert_array_equal(scanned(rows(chosen))[-1], y[:, chosen])


def test_inference_takes_no_memory_for_each_step():
    def peak(steps):
        given = arguments(steps, 2, 2, 64)
        with nd.threads(1):
            y = scanned(given)[-1]
            pool.Pool().make_room(pool.MOST_BYTES)
            tracemalloc.start()
            scanned(given)
            _, most = tracemalloc.get_traced_memory()
            tracemalloc.stop()
        return most - y.nbytes

    peak(10)
    assert peak(40_000) < peak(20_000) + 16_384


@pytest.mark.parametrize("precision", ["float16", "int16", "int8"])
def test_a_cell_takes_weights_of_lower_precision(precision, tmp_path):
    state, xs = normal(B, H), normal(T, B, I)
    nd.trace(lambda xs: nd.scan(lambda h, x: same(np.tanh(x @ Wx + h @ Wr)), state, xs)[1], xs).save(tmp_path / "m.nd")
    model = nd.load(tmp_path / "m.nd", weight_precision=precision)
    assert [node.op for node in loops_of(model)] == ["CellScan"]

    def product(a, w):
        return nd.ops.LowPrecisionMatMul(a, w, weight_precision=precision, platform="generic")[0]

    expected = looped(lambda h, x: same(np.tanh(product(x, Wx) + product(h, Wr))), state, xs)[1]
    assert_close(model(xs)[0], expected, 2e-4 if precision == "int16" else 2e-5)  # its ties are many, and go either way
