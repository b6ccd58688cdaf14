"""Inputs that break other libraries. The figures were worked out from the equations, or measured on onnxruntime."""

import itertools

import numpy as np
import pytest

import nd
from tests.recurrent import calls
from tests.recurrent.calls import LENGTHS, B, H, I, T, assert_close, assert_same, changed, layer

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
STATES = ("hI", "cI")


@pytest.fixture(params=calls.LAYERS)
def op(request):
    return request.param


@pytest.fixture
def call(op, platform):
    return layer(op, "float32") | dict(platform=platform)


def unit(x, platform, **keywords):
    """An LSTM of one unit, whose input weights are 1 and whose recurrent weights are 0."""
    arrays = dict(x=np.reshape(x, (-1, 1, 1)), Wx=[[1] * 4], Wr=[[0] * 4])
    arrays |= {name: keywords.pop(name) for name in ("Wx", "Wr", "b", "cI", "Wp", "Wproj") if name in keywords}
    return nd.ops.lstmLayer(**{name: np.float32(a) for name, a in arrays.items()}, **keywords, platform=platform)


def near(values):
    return pytest.approx(values, abs=1e-5, nan_ok=True)


@pytest.mark.parametrize("empty", "TBIH")
def test_an_empty_axis(op, empty, platform):
    call = layer(op, "float32", **{empty: 0}) | dict(platform=platform)
    got = nd.execute(op, **call)
    assert got.h.shape == (len(call["x"]), *call["hI"].shape)
    found = calls.pull_back(op, call, calls.gradients_for(got))
    assert all(gradient.shape == call[name].shape for name, gradient in found.items())
    if empty == "T":
        assert_same(got[1:], [call[name] for name in STATES if name in call])


@pytest.mark.parametrize("keep", [False, True])
def test_a_row_of_length_zero(op, call, keep):
    h, *last = nd.execute(op, **call, seqLen=LENGTHS, keep_idle_state=keep)
    assert not h[:, 1].any()
    assert_same([each[1] for each in last], [call[name][1] * keep for name in STATES if name in call])


def test_where_a_short_row_starts_and_ends(platform):
    def h(**keywords):
        return unit([1, 2, 9], platform, seqLen=[2], **keywords).h

    assert h().ravel() == near([0.369606, 0.767664, 0])
    assert h(direction="reverse").ravel() == near([0.604343, 0.608283, 0])
    assert h(direction="stack", Wx=np.ones((2, 1, 4)), Wr=np.zeros((2, 1, 4)))[:, 1].ravel() == near(
        [0.604343, 0.608283, 0]
    )
    assert h(direction="backward").ravel() == near([0, *unit([9, 2], platform).h.ravel()[::-1]])


def test_nan_padding_is_not_read(op, call):
    call["seqLen"] = [5, 2, 3]
    clean = nd.execute(op, **call)
    call["x"][2:, 1] = call["x"][3:, 2] = np.nan
    assert_same(nd.execute(op, **call), clean)


@pytest.mark.parametrize(
    ("keywords", "c", "h"),
    [
        (dict(Wx=[[2] * 4], cI=[[3]], gate_clip=0.5), 2.155027, 0.605958),
        (dict(Wx=[[2] * 4], cI=[[3]], cell_clip=0.5), 0.5, 0.407031),
        (dict(Wx=[[1, -3, 1, 0]], cI=[[2]], coupled_gates=True), 1.094653, 0.399285),
        (dict(Wx=[[1, 5, 1, 0]], cI=[[2]], coupled_gates=True), 1.094653, 0.399285),
        (dict(Wx=[[0, 0, 1, 0]], cI=[[1]], Wp=[1, 1, 1]), 1.287829, 0.672919),
        (dict(Wproj=[[2]]), 0.556770, 0.739212),
        (dict(gate_activation="hard_sigmoid"), 0.533116, 0.341431),
        (dict(gate_activation="hard_sigmoid", gate_alpha=1 / 6), 0.507729, 0.312116),
    ],
)
def test_one_step_of_each_option(keywords, c, h, platform):
    got = unit([1], platform, **keywords)
    assert [got.cL.item(), got.hL.item()] == near([c, h])


@pytest.mark.parametrize(("reset_after", "h"), [(True, 0.880797), (False, 0.952574)])
def test_the_two_places_of_the_reset_gate(reset_after, h, platform):
    candidate = np.array([0.0, 0, 1])
    arrays = dict(x=[[[0.0]]], Wx=np.zeros((1, 3)), Wr=candidate[None], br=candidate, hI=[[1.0]])
    assert nd.ops.gruLayer(**arrays, reset_after=reset_after, platform=platform).h.item() == near(h)


@pytest.mark.parametrize("steps", [2, 3])
def test_batch_major_input(op, steps, platform):
    call = layer(op, "float32", "concat", T=steps, B=2) | dict(platform=platform)
    h, *last = nd.execute(op, **call)
    got = nd.execute(op, **call | dict(x=call["x"].swapaxes(0, 1), layout="nts"))
    assert_same(got, [h.swapaxes(0, 1), *last])


@pytest.mark.parametrize("outputs", [c for n in (1, 2, 3) for c in itertools.combinations(("h", "hL", "cL"), n)])
def test_each_choice_of_outputs(outputs, platform):
    expected = dict(h=[0.369606, 0.767664], hL=[0.767664], cL=[1.339514])
    got = unit([1, 2], platform, outputs=outputs)
    assert {name: y.ravel() for name, y in got._asdict().items()} == {name: near(expected[name]) for name in outputs}
    specs = [nd.Spec("float32", shape) for shape in [(2, 1, 1), (1, 4), (1, 4)]]
    assert [spec.shape for spec in nd.infer("lstmLayer", specs, outputs=outputs)] == [y.shape for y in got]


@pytest.mark.parametrize("clips", [{}, dict(cell_clip=5, gate_clip=5)])
def test_nan_is_not_hidden(clips, platform):
    assert unit([1, np.nan, 1], platform, **clips).h.ravel() == near([0.369606, np.nan, np.nan])


@pytest.mark.parametrize("name", calls.ACTIVATIONS)
def test_no_activation_hides_nan(name, platform):
    one = np.ones((1, 1), np.float32)
    got = nd.ops.rnnLayer(one[None] * np.nan, one, one, **calls.activation("candidate", name), platform=platform)
    assert np.isnan(got.h).all()


def test_nan_stays_in_its_row(op, call):
    clean = nd.execute(op, **call).h
    call["x"][1, 1, 0] = np.nan
    h = nd.execute(op, **call).h
    assert np.isnan(h[1:, 1]).all()
    assert_same([h[:, ::2]], [clean[:, ::2]])


def test_huge_inputs_saturate(op, call):
    assert all(np.isfinite(y).all() for y in nd.execute(op, **call | dict(x=call["x"] * np.float32(1e30))))
    call["x"][1, 1, 0] = np.inf
    assert all(np.isfinite(y).all() for y in nd.execute(op, **call))


@pytest.mark.parametrize("dtype", calls.TOLERANCES)
@pytest.mark.parametrize("units", [1, 17])
def test_odd_widths_in_every_dtype(units, dtype, platform):
    call = layer("lstmLayer", dtype, H=units)
    xs, Wx, Wr, b, h, c, *_ = changed(call, np.float64).values()
    for x in xs:
        i, f, g, o = np.split(x @ Wx + h @ Wr + b, 4, 1)
        c = calls.sigmoid(f) * c + calls.sigmoid(i) * np.tanh(g)
        h = calls.sigmoid(o) * np.tanh(c)
    got = nd.ops.lstmLayer(**call, platform=platform)
    assert {y.dtype.name for y in got} == {dtype}
    assert_close(got[1:], [h, c], calls.TOLERANCES[dtype])


FORMS = {
    "every second feature": lambda a: np.repeat(a, 2, -1)[..., ::2],
    "column-major": np.asfortranarray,
    "negative stride": lambda a: a[::-1].copy()[::-1],
    "read-only": lambda a: np.broadcast_to(a, a.shape),
    "big-endian": lambda a: a.astype(">f4"),
}


@pytest.mark.parametrize("form", FORMS)
def test_array_forms(form, platform):
    for op, call in calls.forward_calls("float32").items():
        odd = changed(changed(call, np.copy), FORMS[form])
        assert_same(nd.execute(op, **odd, platform=platform), nd.execute(op, **call, platform=platform))
        assert all(np.array_equal(odd[name], call[name]) for name in call)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (dict(seqLen=[5, -1, 3]), nd.ArgumentError, r"seqLen\[1\] is -1, expected .* 0 up to 5"),
        (dict(seqLen=[5, 7, 3]), nd.ArgumentError, r"seqLen\[1\] is 7, expected .* 0 up to 5\n.*axis 0 of x"),
        (dict(seqLen=[5, 1.5, 3]), nd.ArgumentError, r"seqLen\[1\] is 1.5, expected a whole number"),
        (dict(seqLen=[5, 3]), nd.ShapeError, r"seqLen has shape \(2,\), expected .*\(3,\)"),
        (dict(x=np.zeros((T, B, I))), nd.DTypeError, r"x is float64, expected float32.*astype\('float32'\)"),
        (dict(x=np.zeros(I, "f")), nd.ShapeError, r"x has shape \(4,\) of rank 1, expected .* rank 3"),
        (dict(x=np.zeros((1, T, B, I), "f")), nd.ShapeError, "x has shape .* of rank 4, expected .* rank 3"),
        (dict(hI=np.zeros((1, H), "f")), nd.ShapeError, r"hI has shape \(1, 6\), expected .*\(3, 6\)\n.*axis 1 of x"),
        (dict(x=np.zeros((T, B, 3), "f")), nd.ShapeError, r"x has shape \(5, 3, 3\), .*\n  I = 4, from axis 0 of Wx"),
        (dict(x=np.zeros((T, B, 3), "f"), hI=None), nd.ShapeError, r"x has shape \(5, 3, 3\), expected"),
        (dict(recurrent_dropout=0.5), nd.ArgumentError, ".*'recurrent_dropout'"),
        (dict(candidate_activation="swish"), nd.ArgumentError, "candidate_activation is 'swish', expected one of"),
    ],
)
def test_bad_input(op, change, error, message):
    with pytest.raises(error, match=f"^{op}: {message}"):
        nd.execute(op, **layer(op, "float32") | change)


@pytest.mark.parametrize(("inputs", "units"), [(32, 32), (64, 64), (7, 17)])
def test_numba_gives_the_same_bits_in_any_batch_chunks_and_threads(op, inputs, units):
    call = layer(op, "float32", T=12, B=16, I=inputs, H=units) | dict(platform="numba")
    states = [name for name in STATES if name in call]
    with nd.threads(1):
        whole = nd.execute(op, **call)
    with nd.threads(2):
        assert_same(nd.execute(op, **call), whole)
    for rows, chunk in itertools.product([slice(9, 10), slice(4, 7)], [1, 5, 12]):
        last = [call[name][rows] for name in states]
        for start in range(0, 12, chunk):
            part = dict(zip(states, last, strict=True), x=call["x"][start : start + chunk, rows])
            h, *last = nd.execute(op, **call | part)
            assert_same([h], [whole.h[start : start + chunk, rows]])
        assert_same(last, [each[rows] for each in whole[1:]])
