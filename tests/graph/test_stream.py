import pickle

import numpy as np
import pytest

import nd
from tests.graph.networks import TAGGER_SPECS, floats, tagger

FED_BACK = {"h": "hN", "c": "cN"}
X = floats(12, 3, 4)


@pytest.fixture(scope="module")
def model():
    return nd.trace(tagger, *TAGGER_SPECS)


def chunk(x):
    return {"x": x, "lengths": [len(x)] * x.shape[1]}


def whole(x, h=0.0):
    state = np.zeros((x.shape[1], 6), np.float32)
    return tagger(x, None, state + h, state)["scores"]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("cuts", [range(1, 12), [5, 10], [0, 7, 7]])
def test_chunks_agree_with_a_whole_run(model, cuts):
    stream = model.stream(FED_BACK)
    assert stream.rows is None
    assert_close(np.concatenate([stream.run(chunk(x))["scores"] for x in np.split(X, cuts)]), whole(X))
    assert stream.rows == 3
    stream.reset()
    assert_close(stream.run(chunk(X[:, :2]))["scores"], whole(X[:, :2]))


def test_rows_join_wait_reset_and_leave_while_the_others_run_on(model):
    stream = model.stream(FED_BACK, rows=1)
    stream.run(chunk(X[:4, :1]))
    assert stream.join(2) == range(1, 3)
    assert_close(stream.run(chunk(X[:4, [2, 1]]), rows=[2, 1])["scores"], whole(X)[:4, [2, 1]])
    stream.reset([1])
    scores = stream.run(chunk(X[4:8]))["scores"]
    assert_close(scores[:, [0, 2]], whole(X)[4:8, [0, 2]])
    assert_close(scores[:, [1]], whole(X[4:8, [1]]))
    stream.leave([0, 1])
    assert_close(stream.run(chunk(X[8:, 2:]))["scores"], whole(X)[8:, 2:])


def test_a_row_of_length_0_keeps_its_state(model):
    stream = model.stream(FED_BACK)
    stream.run(chunk(X))
    before = stream.state
    stream.run({"x": X, "lengths": [12, 0, 3]})
    np.testing.assert_array_equal(stream.state["c"][1], before["c"][1])
    assert not model.run({"x": X, "lengths": [12, 0, 3], **before})["cN"][1].any()


def test_every_new_row_starts_from_the_initial_state(model):
    h = floats(1, 6)
    stream = model.stream(FED_BACK, initial={"h": h})
    assert_close(stream.run(chunk(X))["scores"], whole(X, h))
    stream.reset([2])
    stream.join()
    np.testing.assert_array_equal(stream.state["h"][2:], h.repeat(2, 0))


def test_state_is_the_streams_own_and_can_be_restored(model):
    stream = model.stream(FED_BACK)
    stream.run(chunk(X[:6]))["hN"][:] = np.nan
    stream.state["c"][:] = np.nan
    saved, sent = stream.state, pickle.dumps(stream)
    stream.run(chunk(X))
    stream.state = saved
    for each in (stream, pickle.loads(sent)):
        assert_close(each.run(chunk(X[6:]))["scores"], whole(X)[6:])


def test_rows_are_found_when_the_axes_have_different_names():
    specs = nd.Spec("float32", ("a", "b", 4)), nd.Spec("float32", ("c", 6)), nd.Spec("float32", ("d", 6))
    stream = nd.trace(lambda x, h, c: tagger(x, None, h, c), *specs).stream(FED_BACK)
    assert_close(stream.run({"x": X})["scores"], whole(X))


def test_a_state_of_fixed_shape_streams_but_has_no_rows():
    stream = nd.trace(lambda x, total: total + x, floats(2), floats(2)).stream({"total": "output"})
    assert [stream.run({"x": [1, 2]})["output"].tolist() for _ in range(2)] == [[1, 2], [2, 4]]
    with pytest.raises(nd.ShapeError, match="expected one axis of free size"):
        stream.join()


def test_a_state_with_several_free_axes_takes_its_shape_from_the_initial_one():
    spec, start = nd.Spec("float32", ("M", "N")), floats(2, 3)
    stream = nd.trace(lambda x, total: total + x, spec, spec).stream({"total": "output"}, initial={"total": start})
    stream.run({"x": start})
    assert_close(stream.run({"x": start})["output"], 3 * start)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda s: s.run(chunk(X[:, :2])), r"the stream holds h \(3, 6\)"),
        (lambda s: s.run(chunk(X) | {"lengths": [1, 99, 1]}), "seqLen"),
        (lambda s: s.run(chunk(X.astype(float))), "x is float64"),
        (lambda s: s.run(chunk(X) | {"h": floats(3, 6)}), "the stream holds it"),
        (lambda s: s.run({"x": X}), "lengths is missing"),
        (lambda s: s.run(chunk(X), rows=[0, 1]), "has shape"),
        (lambda s: s.run(chunk(X), rows=[0, 1, 1]), "expected different whole numbers"),
        (lambda s: s.reset([3]), "below 3"),
        (lambda s: s.reset([True, False]), "whole numbers"),
        (lambda s: s.leave([-1]), "from 0"),
        (lambda s: s.join(-1), "count is -1"),
        (lambda s: s.join(2**60), "too large"),
        (lambda s: setattr(s, "state", {"h": floats(3, 6), "c": floats(2, 6)}), "has shape"),
    ],
)
def test_a_failed_call_leaves_the_stream_as_it_was(model, action, message):
    stream = model.stream(FED_BACK)
    stream.run(chunk(X[:6]))
    with pytest.raises(nd.Error, match=message):
        action(stream)
    assert_close(stream.run(chunk(X[6:]))["scores"], whole(X)[6:])


def test_a_failed_first_chunk_does_not_fix_the_rows(model):
    stream = model.stream(FED_BACK)
    with pytest.raises(nd.ArgumentError, match="seqLen"):
        stream.run({"x": X, "lengths": [1, 99, 1]})
    assert stream.rows is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(state={}), "state is empty"),
        (dict(state={"hh": "hN"}), "did you mean h"),
        (dict(state={"h": "hn"}), "did you mean hN"),
        (dict(state={"h": "scores"}), r"scores is float32\[T, B, 2\], expected float32\[B, 6\]"),
        (dict(state={"x": "scores"}), "fixed sizes but for its rows"),
        (dict(state=FED_BACK, initial={"h": floats(2, 6)}), "that of one row"),
    ],
)
def test_a_stream_that_cannot_work_is_refused_when_made(model, arguments, message):
    with pytest.raises(nd.Error, match=message):
        model.stream(**arguments)


def running_sum(rows_of_x):
    specs = nd.Spec("float32", (rows_of_x, 2)), nd.Spec("float32", ("B", 2))
    return nd.trace(lambda x, total: {"next": total + x}, *specs)


def test_one_row_is_not_broadcast_over_several():
    stream = running_sum("N").stream({"total": "next"}, rows=3)
    stream.run({"x": np.ones((3, 2), np.float32)})
    for rows in (None, [0, 2]):
        with pytest.raises(nd.ShapeError, match="the stream holds total"):
            stream.run({"x": [[5, 5]]}, rows)
    assert stream.run({"x": [[5, 5]]}, [1])["next"].tolist() == [[6, 6]]
    assert stream.state["total"][:, 0].tolist() == [1, 6, 1]
    # An input that is declared with one row is meant for them all.
    assert running_sum(1).stream({"total": "next"}, rows=3).run({"x": [[5, 5]]})["next"].shape == (3, 2)


def test_state_and_rows_may_come_in_any_form_of_array():
    stream = running_sum("B").stream({"total": "next"}, initial={"total": [[1, 2]]}, rows=2)
    stream.state = {"total": np.full((2, 2), 7, ">f4")}
    stream.reset(np.array(1))
    assert stream.run({"x": np.ones((2, 2), np.float32)})["next"].tolist() == [[8, 8], [2, 3]]
    assert repr(stream) == "Stream(next -> total; rows=2)"


def test_a_bare_array_is_no_state():
    model, state = running_sum("B"), np.zeros((1, 2), np.float32)
    with pytest.raises(nd.ArgumentError, match="initial is a ndarray, expected a dict with the keys total"):
        model.stream({"total": "next"}, initial=state)
    with pytest.raises(nd.ArgumentError, match="state is a ndarray, expected a dict"):
        model.stream({"total": "next"}).state = state
