"""nd.scan against the same step looped in NumPy."""

import gc
import weakref
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nd
from nd.graph.memo import replay, tape, trie
from tests.cells.looping import assert_close, looped

RANDOM = np.random.default_rng(0)
I, H = 3, 4
Pair = namedtuple("Pair", "h c")


@pytest.fixture(autouse=True)
def on_generic():
    """These tests are of the front end, and a new cell on numba costs a compile."""
    with nd.use("generic"):
        yield


@pytest.fixture
def traces(monkeypatch):
    """A list that gets an item for each graph that is made, starting from an empty memo."""
    made, variant = [], replay.Replay.variant
    monkeypatch.setattr(tape, "trie", trie.Trie())
    monkeypatch.setattr(replay.Replay, "variant", lambda *given: made.append(1) or variant(*given))
    return made


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def lstm(Wx, Wr, b):
    def step(state, x):
        h, c = state
        i, f, g, o = np.split(x @ Wx + h @ Wr + b, 4, axis=-1)
        c = nd.math.sigmoid(f) * c + nd.math.sigmoid(i) * np.tanh(g)
        h = nd.math.sigmoid(o) * np.tanh(c)
        return (h, c), h

    return step


def lstm_weights():
    return floats(I, 4 * H), floats(H, 4 * H), floats(4 * H)


def check(step, state, xs, **options):
    assert_close(nd.scan(step, state, xs, **options), looped(step, state, xs, **options))


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("has_lengths", [False, True])
def test_an_lstm_on_arrays_and_in_a_model_with_its_weights_as_inputs(reverse, has_lengths):
    def function(x, n, *weights):
        zeros = np.zeros_like(x, shape=(x.shape[1], H))
        (h, c), ys = nd.scan(lstm(*weights), (zeros, zeros + 1), x, n if has_lengths else None, reverse)
        return h, c, ys

    weights = lstm_weights()
    model = nd.trace(function, nd.Spec("float32", ("T", "B", I)), nd.Spec("int64", ("B",)), *weights)
    assert [spec.shape for spec in model.outputs.values()] == [("B", H), ("B", H), ("T", "B", H)]
    for T, lengths in (6, [6, 0, 2, 5, 1]), (1, [1]), (3, [3, 3]):
        x, zeros = floats(T, len(lengths), I), np.zeros((len(lengths), H), np.float32)
        if has_lengths:
            x[np.arange(T)[:, None] >= lengths] = np.nan
        (h, c), ys = looped(lstm(*weights), (zeros, zeros + 1), x, lengths if has_lengths else None, reverse)
        assert_close([model(x, lengths, *weights), function(x, lengths, *weights)], [(h, c, ys)] * 2)


@pytest.mark.parametrize(("T", "B"), [(0, 2), (3, 0)])
def test_no_steps_or_no_rows(T, B):
    h = floats(B, H)
    state, ys = nd.scan(lstm(*lstm_weights()), (h, h), floats(T, B, I), np.zeros(B, int))
    assert_close((state, ys), ((h, h), np.zeros((T, B, H), np.float32)))


def test_trees_of_any_kind_ranks_and_dtypes():
    def step(state, x):
        h, c = state["pair"]
        h = np.where(x["reset"][:, None], 0, h) + x["gates"][0] * x["gates"][1]
        memory = 0.5 * state["memory"] + h[:, :, None] * c[:, None, :2]
        new = dict(count=state["count"] + 1, memory=memory, pair=[h, -c], nothing=None)
        return new, [memory, dict(positive=h > 0, sum=h.sum(1)), None]

    state = dict(pair=Pair(floats(5, H), floats(5, H)), nothing=None, memory=floats(5, H, 2), count=np.arange(5))
    xs = dict(reset=floats(6, 5) > 0, gates=(floats(6, 5, H), floats(6)))
    for options in {}, dict(lengths=[6, 1, 0, 3, 2], reverse=True):
        found, (expected, ys) = nd.scan(step, state, xs, **options), looped(step, state, xs, **options)
        assert list(found[0]) == list(state) and type(found[0]["pair"]) is Pair
        assert_close(found, (expected, ys))


def test_the_state_xs_or_y_may_be_absent():
    x = floats(5, 2)
    assert_close(nd.scan(lambda _, x: (None, x * 2), None, x), (None, x * 2))
    assert_close(nd.scan(lambda s, x: (s + x.sum(), None), 0.0, x), (x.sum(), None))
    powers = (np.array(32), np.array([1, 2, 4, 8, 16]))
    assert_close(nd.scan(lambda s, _: (s * 2, s), 1, length=5), powers)
    model = nd.trace(lambda x: nd.scan(lambda s, _: (s * 2, s), 1, length=x.shape[0])[1], nd.Spec("float32", ("T", 2)))
    assert_close(model(x)[0], powers[1])
    assert_close(nd.scan(lambda s, _: (s + 1, None), np.zeros(2), None, [3, 1], length=4)[0], np.array([3.0, 1.0]))


def test_a_scan_within_a_step_reads_values_of_every_level():
    def function(scan, xs, W):
        def outer(h, x):
            total, parts = scan(lambda s, column: (np.tanh(s @ W + column[:, None] * h), s), h, x.T, reverse=True)
            return total, parts.mean(0)

        return scan(outer, np.ones((2, H), np.float32), xs)

    given = floats(5, 2, I), floats(H, H)
    assert_close(function(nd.scan, *given), function(looped, *given))
    assert_close(nd.trace(lambda xs, W: function(nd.scan, xs, W), *given)(*given), function(looped, *given))


def test_a_step_calls_ops_and_models():
    W = floats(H, H)
    layer = nd.trace(lambda h: np.tanh(h @ W), nd.Spec("float32", ("N", H)))

    def step(h, x):
        top = nd.ops.TopK(nd.ops.Add(layer(h), nd.ops.Gather(W, x)), [2])
        return nd.ops.Mul(nd.ops.Tile(top.Values, [1, 2]), 0.9)[0], top.Indices

    for B in 2, 5:
        check(step, floats(B, H), RANDOM.integers(0, H, (3, B)))


def test_a_random_op_draws_in_every_step():
    _, ys = nd.scan(lambda _, x: (None, x + nd.ops.RandomNormal(shape=(2,))), None, np.zeros((3, 2), np.float32))
    assert len(np.unique(ys)) == 6


def test_within_a_trace_a_scan_of_plain_arrays_gives_arrays():
    def function(x):
        _, sums = nd.scan(lambda s, x: (s + x, s + x), 0.0, np.arange(4.0))
        return x * sums.tolist()[-1]

    assert nd.trace(function, np.ones(2))(np.ones(2))[0].tolist() == [6, 6]


def test_the_form_of_an_array_does_not_matter():
    (Wx, Wr, b), h, x = lstm_weights(), floats(2, H), floats(5, 2, I)
    step = lstm(Wx.astype(">f4"), np.asfortranarray(Wr), nd.NDArray(b))
    found = nd.scan(step, (nd.NDArray(h), nd.constant(h)), x[::-1].astype(">f4")[::-1])
    assert isinstance(found[1], nd.NDArray)
    assert_close(found, looped(lstm(Wx, Wr, b), (h, h), x))


@pytest.mark.parametrize("wrap", [nd.constant, nd.NDArray])
def test_a_step_computes_on_weights_that_are_ndarrays(wrap):
    def cell(W, b):
        def step(h, ids):
            first, second = np.split(W, 2, axis=1)
            return np.tanh(b - W[ids, :H] + h @ first.T * (b * 2) + (second @ h.T).T + np.maximum(b, h)), None

        return step

    W, b, h, ids = floats(H, 2 * H), floats(H), floats(3, H), RANDOM.integers(0, H, (5, 3))
    step = cell(wrap(W), wrap(b))
    found = [nd.scan(step, h, ids)[0], nd.trace(lambda ids: nd.scan(step, h, ids)[0], ids)(ids)[0]]
    assert_close(found, [looped(cell(W, b), h, ids)[0]] * 2)


def test_a_step_never_goes_stale(traces):
    options = dict(W=floats(2 * H, H), rate=0.5, count=2, flag=True, power=2)

    def step(h, x):
        z = x + h @ options["W"].T[:, :H] * options["rate"] / options["count"]
        return np.tanh(z) if options["flag"] else np.sin(z) ** options["power"], z

    h, xs = floats(2, H), floats(3, 2, H)
    check(step, h, xs)
    options["W"] *= -1
    check(step, h, xs)
    for change in dict(W=floats(3 * H, H)), dict(rate=-0.25), dict(count=7):
        options |= change
        check(step, h, xs)
    assert len(traces) == 1
    for change in dict(flag=False), dict(power=3), dict(power=4), dict(rate=np.float32(3)), dict(flag=True):
        options |= change
        check(step, h, xs)


def test_equal_numbers_of_other_types_or_signs_are_told_apart():
    x = np.ones((1, 2), np.int8)
    for number in 1, 1.0, True, np.int64(1), 0.0, -0.0, np.float32(0), np.float32(-0.0):
        _, ys = nd.scan(lambda _, x, n=number: (None, [x * n, np.full_like(x, n, float)]), None, x)
        assert [(y.dtype, y.tobytes()) for y in ys] == [
            (y.dtype, y.tobytes()) for y in (x * number, np.full_like(x, number, float))
        ]


@pytest.mark.parametrize("first", [1, H, 7])
def test_new_sizes_and_closures_trace_nothing(traces, first):
    def run(T, B):
        W, mask, lengths = floats(H, H), floats(B, H) > 0, RANDOM.integers(0, T + 1, B)

        def step(h, x):
            heads = (h @ W * mask + x).reshape(h.shape[0], 2, -1)
            return nd.math.softmax(heads).reshape(B, H) / h.shape[-1], h

        check(step, floats(B, H), floats(T, B, H), lengths=lengths)

    for T, B in (first, first), (5, 3), (2, 6), (9, 1), (H, H):
        run(T, B)
    assert len(traces) == (2 if first == 1 else 1)  # a mask of one row might be meant for all rows


def test_sizes_that_only_look_like_the_batch():
    for size in 3, 5:
        W = floats(size, size)
        check(lambda h, x, W=W: (np.tanh(h @ W + x), h), floats(size), floats(size, size))
        check(lambda h, x, W=W: (np.tanh(W @ h + x) / len(h), sum(h)), floats(size, size), floats(2, size, size))


def test_constants_are_the_graphs_own_until_they_go(traces):
    x, h, (Wx, Wr, b) = floats(4, 2, I), floats(2, H), lstm_weights()
    for scale in 1, 2, 3:
        both = nd.constant(np.vstack([Wx, Wr]) * scale)
        for _ in range(2):
            assert_close(
                nd.scan(lstm(both[:I], both[I:], b), (h, h), x), looped(lstm(Wx * scale, Wr * scale, b), (h, h), x)
            )
        assert len(traces) == scale
    (variant,) = tape.trie._variants
    assert [value.spec.shape for value in variant.graph.inputs] == [("B", H), ("B", H), ("T", "B", I), (4 * H,)]
    references = weakref.ref(variant), weakref.ref(both._array)
    del variant, both
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_the_memo_is_bounded(traces, monkeypatch):
    monkeypatch.setattr(trie, "MOST_VARIANTS", 3)
    monkeypatch.setattr(trie, "MOST_NODES", 20)
    xs = floats(2, 12)
    for at in [*range(12), 0]:
        assert_close(nd.scan(lambda _, x, at=at: (None, x[at]), None, xs)[1], xs[:, at])
        assert len(tape.trie._variants) <= 3
    assert len(next(iter(tape.trie.root.children.values())).children) <= 10


def test_threads_share_the_memo(traces):
    calls = [(lstm(*lstm_weights()), (floats(B, H),) * 2, floats(7 - B, B, I)) for B in [1, 2, 3, 5] * 6]

    def run(call):
        with nd.use("generic"):
            return nd.scan(*call)

    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(run, calls)), [looped(*call) for call in calls])


def test_a_step_may_catch_an_error_and_go_on():
    def step(h, x):
        try:
            x = x @ floats(9, 9) * 2.0
        except nd.ShapeError:
            x = x * np.float32(3)
        with pytest.raises(nd.ShapeError):
            nd.scan(lambda s, row: (row[:1], None), x[0], x)
        return h + x, None

    x = floats(2, 3, H)
    for _ in range(2):
        assert_close(nd.scan(step, x[0], x)[0], x[0] + 3 * x.sum(0))


STATE, XS = np.zeros((2, H), np.float32), np.zeros((5, 2, H), np.float32)


def add(h, x):
    return h + x, h


@pytest.mark.parametrize("is_traced", [False, True])
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nd.scan(add, STATE, x.astype(float)), "returns state as float64, expected float32"),
        (lambda x: nd.scan(add, STATE[:, :1], x), r"returns state with shape \(2, 4\), expected \(2, 1\)"),
        (lambda x: nd.scan(lambda s, x: (s[None], x), STATE, x), r"returns state with shape \(1, 1, "),
        (lambda x: nd.scan(lambda s, x: (dict(h=x[0]), x), dict(h=STATE), x), r"state\['h'\] with shape \(4,\)"),
        (lambda x: nd.scan(lambda s, x: (x, x), (STATE, STATE), x), "state as one array, expected a tuple of 2"),
        (lambda x: nd.scan(lambda s, x: (dict(c=x), x), dict(h=STATE), x), r"keys \['c'\], expected .* \['h'\]"),
        (lambda x: nd.scan(lambda s, x: s + x, STATE, x), "expected a pair"),
        (lambda x: nd.scan(lambda s, x: (None, None), None, x), "returns no array"),
        (lambda x: nd.scan(lambda s, x: (s, "text"), STATE, x), "str"),
        (lambda x: nd.scan(add, STATE, (x, x[1:])), r"xs\[1\] has 4 steps on axis 0, expected 5 as xs\[0\]"),
        (lambda x: nd.scan(add, STATE, x.sum()), "xs is a single number"),
        (lambda x: nd.scan(add, x[0], None), "length="),
        (lambda x: nd.scan(add, x[0], length=-1), "length is -1"),
        (lambda x: nd.scan(add, STATE, x, length=4), "length is 4, expected 5"),
        (lambda x: nd.scan(add, STATE, x, reverse="yes"), "reverse is 'yes'"),
        (lambda x: nd.scan(STATE, add, x), "step is a ndarray"),
        (lambda x: nd.scan(add, "zeros", x), "state is a str"),
        (lambda x: nd.scan(add, STATE, x, [1, 2, 3]), r"state has shape \(2, 4\), expected 3 on axis 0"),
        (lambda x: nd.scan(add, STATE, x, 3), "lengths has shape .* expected rank 1"),
        (lambda x: nd.scan(add, STATE, x, [1, 6]), r"lengths\[1\] is 6, expected a whole number from 0 to 5"),
        (lambda x: nd.scan(add, STATE, x, [-1, 2]), r"lengths\[0\] is -1"),
        (lambda x: nd.scan(add, STATE, x, [1.5, 2]), r"lengths\[0\] is 1.5"),
        (lambda x: nd.scan(lambda s, x: (s, x.sum()), STATE, x, [1, 2]), r"y has shape \(\), expected 2 on axis 0"),
    ],
)
def test_a_bad_call_is_refused(call, message, is_traced):
    with pytest.raises(nd.Error, match=message):
        nd.trace(lambda x: call(x)[1], XS)(XS) if is_traced else call(XS)


@pytest.mark.parametrize("is_traced", [False, True])
def test_a_value_cannot_leave_its_step(is_traced):
    def function(xs):
        kept = []
        nd.scan(lambda s, x: (s, kept.append(x)), STATE, xs)
        return kept[0] + 1

    with pytest.raises(nd.ArgumentError, match="return it in the state or in y"):
        nd.trace(function, XS) if is_traced else function(XS)


@pytest.mark.parametrize(("first", "lengths"), [(STATE[:1], None), (STATE[:1], [3, 0]), (STATE[0], None), (0.5, None)])
def test_a_first_state_that_the_rows_share_is_broadcast(first, lengths):
    def delayed(state, x):
        return (np.tanh(state[1] + x), state[0]), state[1] * x

    def scanned(xs):
        state, ys = nd.scan(delayed, (first, first), xs, lengths)
        return [*state, ys]

    state, ys = looped(delayed, [np.broadcast_to(np.float32(first), STATE.shape)] * 2, XS, lengths)
    with nd.use("generic"):
        assert_close(scanned(XS), [*state, ys])
        assert_close(nd.trace(scanned, nd.Spec("float32", ("T", 2 if lengths else "B", H)))(XS), [*state, ys])


def test_a_state_of_named_size_may_not_grow():
    specs = nd.Spec("float32", ("B", H)), nd.Spec("float32", ("T", "B", H))
    with pytest.raises(nd.ShapeError, match="the step returns state with shape"):
        nd.trace(lambda h, xs: nd.scan(lambda h, x: (np.vstack([h, x]), None), h, xs)[0], *specs)


def test_sizes_that_do_not_fit_a_known_step_are_refused_at_its_line():
    def run(W):
        return nd.scan(lambda h, x: (h @ W, None), STATE, XS)

    run(floats(H, H))
    with pytest.raises(nd.ShapeError, match="MatMul") as caught:
        run(floats(H + 1, H))
    assert "<lambda>" in [entry.name for entry in caught.traceback]
