"""The backward ops against `nd.vjp`, which finite differences vouch for, and against their own equations."""

import numpy as np
import pytest

import nd
from tests.recurrent import calls
from tests.recurrent.calls import LENGTHS, B, H, assert_close, draw, forward_calls, gradients_for, pull_back, sigmoid


def backward_calls(dtype="float64"):
    """The keywords of one call of each backward op. The values that they are handed are random, not the true ones."""
    forward, state, unit = forward_calls(dtype), (B, H), (1, B, H)
    sequence = forward["sru"]["x"].shape
    return {
        "lstmLayer_bp": forward["lstmLayer"] | draw(dtype, ghL=(2, B, H)),
        "lstmLayerCellBp": forward["lstmLayerCell"] | draw(dtype, gh=state),
        "gruCell_bp": forward["gruCell"] | draw(dtype, gr=state, gu=state, gc=state, gh=state),
        "gru_bp": forward["gru"] | draw(dtype, gh=(calls.T, B, H)),
        "sru_bp": forward["sru"] | draw(dtype, c=sequence, gcLast=sequence[:2], gh=sequence),
        "LSTMUnitGradient": forward["LSTMUnit"] | draw(dtype, h=unit, c=unit, gh=unit, gc=unit),
        "LstmUnitGradFunctor": forward["LstmUnitFunctor"] | draw(dtype, c=state, s=state, gh=state, gc=state),
    }


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_numba_is_chosen_for_every_recurrent_op(dtype):
    every = forward_calls(dtype) | backward_calls(dtype)
    assert len(every) == 26
    assert {op: nd.explain(op, **call).chosen for op, call in every.items()} == dict.fromkeys(every, "numba")


@pytest.mark.parametrize("op", ["lstmLayerCellBp", "gruCell_bp", "gru_bp"])
def test_agrees_with_vjp(op, platform):
    forward, call = nd.registry[op].of.name, backward_calls()[op]
    gradients = [call.get(f"g{name}") for name in nd.infer(forward, **forward_calls()[forward])._fields]
    expected = pull_back(forward, forward_calls()[forward], gradients)
    got = nd.execute(op, **call, platform=platform)
    assert got._fields == tuple(f"d{name}" for name in expected)
    assert_close(got, expected.values())


def test_lstm_layer_bp_by_position_with_a_scalar_gradient(platform):
    call = forward_calls()["lstmLayer"]
    gh, _, gcL = gradients_for(nd.execute("lstmLayer", **call))
    inputs = [*(call[name] for name in ("x", "Wx", "Wr", "b", "seqLen", "hI", "cI")), gh, np.float64(0.5)]
    lists = dict(iargs=[0, 3, 2, 0, 0], targs=[0.0], bargs=[True, True, True, True, False, True, False, True])
    got = nd.execute("lstmLayer_bp", inputs, **lists, platform=platform)
    dx, dWx, dWr, db, dhI, dcI = pull_back("lstmLayer", call, [gh, None, np.full_like(gcL, 0.5)]).values()
    assert got._fields == ("dx", "dWx", "dWr", "db", "dSeqLen", "dhI", "dcI")
    assert_close(got, [dx, dWx, dWr, db, np.zeros(B), dhI, dcI])


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("number", [2.0, 2])
def test_a_python_number_is_a_scalar_gradient_in_any_dtype(dtype, number):
    call = forward_calls(dtype)["lstmLayer"]
    filled = np.full_like(nd.execute("lstmLayer", **call).h, number)
    got, expected = (nd.ops.lstmLayer_bp(**call, gh=gh) for gh in (number, filled))
    np.testing.assert_array_equal(got.dWr, expected.dWr, strict=True)


@pytest.mark.parametrize(("output", "shape"), [("h", (1,)), ("h", (1, 1)), ("hL", (1,)), ("cL", (1,))])
def test_a_scalar_gradient_may_have_axes_of_one(output, shape, platform):
    call = forward_calls()["lstmLayer"] | dict(platform=platform)
    filled = np.full_like(getattr(nd.execute("lstmLayer", **call), output), 2)
    got, expected = (nd.ops.lstmLayer_bp(**call, **{f"g{output}": each}) for each in (np.full(shape, 2), filled))
    assert_close(got, expected)


def test_lstm_layer_bp_takes_every_option(platform):
    call, outputs = calls.every_lstm_option(), ("h", "hL", "cL", "c")
    gh, ghL, gcL, gc = gradients = gradients_for(nd.execute("lstmLayer", **call, outputs=outputs))
    got = nd.ops.lstmLayer_bp(**call, gh=gh, ghL=ghL, gcL=gcL, gc=gc, platform=platform)
    expected = pull_back("lstmLayer", call, gradients, outputs=outputs)
    assert_close([getattr(got, f"d{name}") for name in expected], expected.values())


def test_lstm_layer_bp_refuses_what_the_forward_op_does_and_a_call_without_gradients():
    with pytest.raises(nd.ArgumentError, match=r"lstmLayer_bp: .*cell_clip"):
        nd.ops.lstmLayer_bp(**backward_calls()["lstmLayer_bp"], cell_clip=-1)
    with pytest.raises(nd.ArgumentError, match="lstmLayer_bp: the input gh is missing"):
        nd.ops.lstmLayer_bp(**forward_calls()["lstmLayer"])


@pytest.mark.parametrize("b_shape", [(-1,), (1, -1)])
def test_sru_bp_uses_c_as_given(b_shape, platform):
    call = backward_calls()["sru_bp"]
    x, W, b, c0, mask, c, dc, gh = call.values()
    x, (bf, br) = x * mask[..., None], np.split(b, 2)
    dx, dW, db = np.zeros_like(x), 0, 0
    for t in reversed(range(calls.T)):
        z, af, ar = np.split(x[..., t] @ W.T, 3, 1)
        f, r, s, g = sigmoid(af + bf), sigmoid(ar + br), np.tanh(c[..., t]), gh[..., t]
        dc = dc + g * r * (1 - s * s)
        dzf, dzr = dc * ((c[..., t - 1] if t else c0) - z) * f * (1 - f), g * (s - x[..., t]) * r * (1 - r)
        du = np.hstack([dc * (1 - f), dzf, dzr])
        dx[..., t] = (du @ W + g * (1 - r)) * mask
        dW, db, dc = dW + du[:, :, None] * x[:, None, :, t], db + np.hstack([dzf, dzr]).sum(0)[None], dc * f
    assert_close(nd.ops.sru_bp(**call | dict(b=b.reshape(b_shape)), platform=platform), [dx, dW, db, dc])


@pytest.mark.parametrize("drop_states", [False, True])
def test_caffe2_gradient_uses_c_as_given(drop_states, platform):
    call = backward_calls()["LSTMUnitGradient"]
    c0, gh, gc, s = call["c0"], call["gh"], call["gc"], np.tanh(call["c"])
    ai, af, ao, ag = np.split(call["gates"], 4, 2)
    i, f, o, g = sigmoid(ai), sigmoid(af + 1), sigmoid(ao), np.tanh(ag)
    e = gc + gh * o * (1 - s * s)
    dGates = np.dstack([e * g * i * (1 - i), e * c0 * f * (1 - f), gh * s * o * (1 - o), e * i * (1 - g * g)])
    live, kept = (call["t"] < LENGTHS)[:, None], not drop_states
    expected = [np.where(live, 0, gh * kept), np.where(live, e * f, gc * kept), dGates * live]
    assert_close(nd.ops.LSTMUnitGradient(**call, drop_states=drop_states, platform=platform), expected)


@pytest.mark.parametrize("absent", [(), ("checkI",), ("prevState", "checkI", "checkF", "checkO")])
def test_paddle_gradient_works_from_activated_values(absent, platform):
    call = backward_calls()["LstmUnitGradFunctor"]
    gates, c0, pi, pf, po, c, s, gh, gc = (value * (name not in absent) for name, value in call.items())
    g, i, f, o = np.split(gates, 4, 1)
    do = gh * s * o * (1 - o)
    e = gc + gh * o * (1 - s * s) + do * po
    dg, di, df = e * i * (g > 0), e * g * i * (1 - i), e * c0 * f * (1 - f)
    peepholes = [(di * c0).sum(0), (df * c0).sum(0), (do * c).sum(0)]
    got = nd.ops.LstmUnitGradFunctor(**call | dict.fromkeys(absent), iargs=[0, 2, 1], platform=platform)
    assert_close(got, [np.hstack([dg, di, df, do]), e, e * f + di * pi + df * pf, *peepholes])
