"""Rows that come and go, state, and bad calls, in streams that follow time. Expected values are whole runs of torch."""

import pickle

import numpy as np
import pytest
import torch

import nd
from nd.graph.planning import Planner
from tests.streaming.chunking import assert_close, assert_streams, in_chunks

random = np.random.default_rng(0)
TIME = {"x": 2}


def floats(*shape):
    return random.standard_normal(shape, np.float32) / 2


FILTERS, Wx, Wr, X = floats(4, 2, 5), floats(4, 5), floats(5, 5), floats(3, 2, 24)


def network(x, h=None, ahead=0, stride=1):
    y = nd.ops.Conv(x, FILTERS, pads=(4 - ahead, ahead), strides=(stride,))
    layer = nd.ops.rnnLayer(y, Wx, Wr, hI=h, layout="nst")
    return {"y": layer.h} if h is None else {"y": layer.h, "hN": layer.hL}


def whole(x, ahead=0, stride=1, h=0.0):
    padded = torch.nn.functional.pad(torch.tensor(x), (4 - ahead, ahead))
    steps, h = [], np.zeros((len(x), 5), np.float32) + h
    for step in torch.conv1d(padded, torch.tensor(FILTERS), stride=stride).numpy().transpose(2, 0, 1):
        steps.append(h := np.tanh(step @ Wx + h @ Wr))
    return np.stack(steps, 2)


def traced(rows="B", **options):
    return nd.trace(lambda x: network(x, **options), nd.Spec("float32", (rows, 2, "T")))


def feed(stream, x, rows=None):
    return stream.run({"x": x}, rows)["y"]


def joined(*parts):
    return np.concatenate(parts, 2)


@pytest.fixture(scope="module", params=["B", 1])
def looking_ahead(request):
    return traced(request.param, ahead=2)


def test_outputs_come_late_by_the_delay_and_a_flush_gives_the_rest(looking_ahead):
    stream = looking_ahead.stream(time=TIME)
    assert stream.delay == 2
    for _ in range(2):  # a flush starts the rows afresh
        calls = assert_streams(stream, {"x": X}, TIME, [whole(X, 2)], [2], sizes=[1, 1, 1, 21])
        assert [call["y"].shape[2] for call in calls] == [0, 0, 1, 21, 2]
    assert_streams(stream, {"x": X[..., :1]}, TIME, [whole(X[..., :1], 2)], [2])
    assert stream.flush()["y"].shape == (3, 5, 0)


def test_a_row_that_joins_late_starts_with_zeros_that_padding_counts(looking_ahead):
    stream, expected = looking_ahead.stream(time=TIME, rows=1), whole(X, 2)
    feed(stream, X[:1, :, :7])
    stream.join()
    first = feed(stream, np.stack([X[0, :, 7:8], X[1, :, :1]]))
    assert stream.padding == {"y": [0, 1]}
    second = feed(stream, np.stack([X[0, :, 8:], X[1, :, 1:17]]))
    assert stream.padding == {"y": [0, 1]}
    assert_close(joined(joined(first, second)[:1], stream.flush([0])["y"]), expected[:1, :, 5:])
    stream.leave([0])
    late = joined(joined(first, second)[1:], feed(stream, X[1:2, :, 17:]), stream.flush()["y"])
    assert_close(late, joined(np.zeros((1, 5, 2), np.float32), expected[1:2]))
    assert stream.padding == {}


def test_rows_run_apart_and_are_reset_at_any_place_in_a_stride():
    stream, expected = traced(ahead=1, stride=3).stream(time=TIME, rows=3), whole(X, 1, 3)
    feed(stream, X[..., 9:14])
    stream.reset([0, 1, 2])
    heads = [feed(stream, X[[row], :, :count], [row]) for row, count in enumerate([4, 5, 6])]
    with pytest.raises(nd.ShapeError, match=r"have had \[4, 5, 6\] steps.*give them multiples of 3 steps"):
        feed(stream, X[..., :1])
    middle = feed(stream, np.stack([X[row, :, row + 4 : row + 10] for row in (2, 0, 1)]), [2, 0, 1])[[1, 2, 0]]
    for row, head in enumerate(heads):
        tail = feed(stream, X[[row], :, row + 10 :], [row]), stream.flush([row])["y"]
        assert_close(joined(head, middle[[row]], *tail), expected[[row]])


def test_a_strided_model_gives_each_step_as_soon_as_it_is_decided():
    stream = traced(stride=3).stream(time=TIME)
    calls = assert_streams(stream, {"x": X[..., :7]}, TIME, [whole(X[..., :7], stride=3)], [2], sizes=[1])
    assert [call["y"].shape[2] for call in calls] == [1, 0, 0, 1, 0, 0, 1, 0]
    assert stream.delay == 0


def test_state_can_be_restored_or_sent_and_does_not_grow(looking_ahead):
    stream = looking_ahead.stream(time=TIME)
    head = feed(stream, X[..., :1])
    saved, sent = stream.state, pickle.dumps(stream)
    feed(stream, X)[...] = np.nan
    assert [array.shape for array in stream.state.values()] == [array.shape for array in saved.values()]
    stream.state = saved
    for each in (stream, pickle.loads(sent)):
        assert_close(joined(head, feed(each, X[..., 1:]), each.flush()["y"]), whole(X, 2))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda s: feed(s, X[:2]), "the stream holds 3 rows"),
        (lambda s: feed(s, X[:1]), "the stream holds 3 rows"),
        (lambda s: feed(s, X[:, :1]), "x has shape"),
        (lambda s: feed(s, X[0]), "x has shape"),
        (lambda s: feed(s, X.astype(float)), "x is float64"),
        (lambda s: s.run({}), "x is missing"),
        (lambda s: s.flush([3]), "below 3"),
        (lambda s: s.prepare({"z": X}), "no input named 'z'"),
        (lambda s: setattr(s, "state", s.state | {"time/steps": [1, -1, 1]}), "the steps that each row has had"),
        (lambda s: setattr(s, "state", s.state | {"time/steps": [1, 1]}), "has shape"),
    ],
)
def test_a_failed_call_leaves_the_stream_as_it_was(looking_ahead, action, message):
    stream = looking_ahead.stream(time=TIME)
    head = feed(stream, X[..., :6])
    with pytest.raises(nd.Error, match=message):
        action(stream)
    assert_close(joined(head, feed(stream, X[..., 6:]), stream.flush()["y"]), whole(X, 2))


@pytest.mark.parametrize("ahead", [0, 2])
def test_state_that_is_fed_back_works_beside_time(ahead):
    specs = nd.Spec("float32", ("B", 2, "T")), nd.Spec("float32", ("rows", 5))
    start = floats(1, 5)
    stream = nd.trace(lambda x, h: network(x, h, ahead), *specs).stream({"h": "hN"}, time=TIME, initial={"h": start})
    expected = whole(X, ahead, h=start)
    assert_streams(stream, {"x": X}, TIME, [expected, expected[..., -1]], [2, None])
    made = stream.run({"x": X[..., :9]})
    assert_close(made["hN"], whole(X[..., :9], ahead, h=start)[..., -1])
    assert_close(stream.state["h"], expected[..., 8 - ahead])


def test_a_cache_that_is_fed_back_is_not_carried_twice():
    def cached(x, cache, total):
        longer = nd.ops.Concat(cache, x, axis=2)[0]
        sums = total + nd.ops.CumSum(nd.ops.Conv(longer, FILTERS), 2)[0]
        return {"y": sums, "next": longer[:, :, -4:], "sum": sums[:, :, -1:]}

    specs = [nd.Spec("float32", ("B", *shape)) for shape in [(2, "T"), (2, 4), (4, 1)]]
    stream = nd.trace(cached, *specs).stream({"cache": "next", "total": "sum"}, time=TIME)
    sums = torch.conv1d(torch.nn.functional.pad(torch.tensor(X), (4, 0)), torch.tensor(FILTERS)).cumsum(2).numpy()
    assert_streams(stream, {"x": X}, TIME, [sums, X[..., -4:], sums[..., -1:]], [2, None, None])


def test_an_input_without_time_starts_a_state_and_is_kept_for_the_flush():
    specs = nd.Spec("float32", ("B", 2, "T")), nd.Spec("float32", ("B", 5)), nd.Spec("float32", ())
    model, h = nd.trace(lambda x, h, gain: {"y": network(x, h, 2)["y"] * gain}, *specs), floats(3, 5)
    assert_streams(model.stream(time=TIME), {"x": X, "h": h, "gain": 3.0}, TIME, [3 * whole(X, 2, h=h)], [2])


def test_an_axis_of_free_size_takes_that_of_the_first_chunk():
    model = nd.trace(lambda x: {"y": nd.ops.CumSum(x, 2)}, nd.Spec("float32", ("B", "C", "T")))
    stream = model.stream(time=TIME, rows=2)
    head = feed(stream, X[1:, :, :5], [1, 0])
    stream.join()
    assert_close(joined(head, feed(stream, X[1:, :, 5:], [1, 0])), X[1:].cumsum(2))
    assert_close(feed(stream, X[:1], [2]), X[:1].cumsum(2))


@pytest.mark.parametrize(
    "function", [lambda x: nd.ops.CumSum(nd.ops.Softmax(x, axis=0), 2), lambda x: np.cumsum(x[0], 1)]
)
def test_rows_that_the_model_mixes_run_together_and_cannot_change(function):
    stream = nd.trace(function, nd.Spec("float32", ("B", 2, "T"))).stream(time=TIME)
    assert_streams(stream, {"x": X}, TIME, [np.asarray(function(X))], [-1])
    with pytest.raises(nd.ShapeError, match="mixes its rows"):
        stream.join()


def test_nothing_is_planned_after_prepare(monkeypatch):
    stream = traced(1, ahead=1, stride=2).stream(time=TIME)
    stream.prepare()
    monkeypatch.setattr(Planner, "_make_plan", None)
    feed(stream, X[:1, :, :1])
    feed(stream, X[:1, :, 1:6])
    stream.join(2)
    feed(stream, X[..., :8])
    stream.reset()
    assert_close(joined(*(call["y"] for call in in_chunks(stream, {"x": X}, TIME))), whole(X, 1, 2))


def test_nothing_is_planned_or_inferred_after_preparing_a_stream_that_feeds_back(monkeypatch):
    specs = nd.Spec("float32", ("B", 2, "T")), nd.Spec("float32", ("B", 5))
    stream = nd.trace(network, *specs).stream({"h": "hN"})
    stream.prepare({"x": X[:1, :, :1]})
    monkeypatch.setattr(Planner, "_make_plan", None)
    monkeypatch.setattr(nd.Model, "infer", None)
    assert_close(feed(stream, X[:2, :, :1]), whole(X[:2, :, :1]))
    stream.join()
    assert_close(feed(stream, X[..., :1])[2:], whole(X[2:, :, :1]))
