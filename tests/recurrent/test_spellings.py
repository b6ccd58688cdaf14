"""What upstream's figures leave open in the other ops, against their equations or against the layers."""

import numpy as np
import pytest

import nd
from tests.recurrent.calls import LENGTHS, H, P, T, assert_close, assert_same, draw, forward_calls, sigmoid


@pytest.mark.parametrize(("code", "axes"), [(1, (1, 2, 0)), (2, (1, 0, 2))])
def test_lstm_block_formats_and_max_length(code, axes, platform):
    x, *rest = (value for value in forward_calls()["lstmBlock"].values() if isinstance(value, np.ndarray))
    options = dict(targs=[0.4, -1], platform=platform)
    whole = nd.execute("lstmBlock", [T, x, *rest], iargs=[1, 0], **options)
    ignored = nd.execute("lstmBlock", [2, x.transpose(axes), *rest], iargs=[1, code], **options)
    assert_close(ignored, [each.transpose(axes) for each in whole])
    stopped = nd.execute("lstmBlock", [2, x, *rest], iargs=[1, 0], stop_at_max_length=True, **options)
    assert_close(stopped, [each * (np.arange(T) < 2)[:, None, None] for each in whole])
    with pytest.raises(nd.ArgumentError, match="maxTSLength is 6"):
        nd.execute("lstmBlock", [6, x, *rest], stop_at_max_length=True)


@pytest.mark.parametrize("shape", [(1,), (1, 1)])
@pytest.mark.parametrize(("op", "name"), [("lstmBlock", "maxTSLength"), ("LSTMUnit", "t")])
def test_a_scalar_may_have_axes_of_one(op, name, shape, platform):
    call = forward_calls()[op] | dict(platform=platform)
    assert_same(nd.execute(op, **call | {name: np.full(shape, call[name])}), nd.execute(op, **call))
    with pytest.raises(nd.ShapeError, match=rf"{name} has shape \(2,"):
        nd.execute(op, **call | {name: np.full((2, *shape[1:]), call[name])})


@pytest.mark.parametrize(("name", "dtype"), [("x", "uint8"), ("Wx", "int8"), ("Wr", "int8"), ("hI", "uint8")])
def test_lstm_layer_sends_8_bit_integers_to_the_quantised_layer(name, dtype):
    call = forward_calls()["lstmLayer"]
    with pytest.raises(nd.DTypeError, match=f"{name} is {dtype}, [^;]*; for quantised .* use quantizedLstmLayer$"):
        nd.execute("lstmLayer", **call | {name: np.zeros(call[name].shape, dtype)})
    with pytest.raises(nd.DTypeError, match="astype"):
        nd.execute("lstmLayer", **call | {name: np.zeros(call[name].shape, "int32")})


def test_peepholes_that_are_off_are_not_looked_at(platform):
    call = forward_calls()["lstmBlockCell"] | dict(platform=platform)
    zeros = nd.ops.lstmBlockCell(**call | dict.fromkeys(["Wci", "Wcf", "Wco"], np.zeros(H)))
    assert_close(nd.ops.lstmBlockCell(**call | dict(peephole=False, Wci=np.nan, Wcf=[[1]], Wco=[])), zeros)


def test_lstm_and_the_cells_are_lstm_layer(platform):
    call = forward_calls()["lstm"] | dict(platform=platform)
    x, h0, c0, Wx, Wh, Wc, Wp, b = list(call.values())[:8]
    options = dict(forget_bias=0.4, cell_clip=0.6, projection_clip=0.2, outputs=("h", "c"))
    h, c = nd.ops.lstmLayer(x, Wx, Wh, b, None, h0, c0, Wc, Wp, **options)
    assert_close(nd.ops.lstm(**call), [h, c])
    assert_close(nd.ops.lstmCell(**call | dict(x=x[0])), [h[0], c[0]])
    assert_same(nd.ops.lstm(**call | dict(projection_clip=-1)), nd.ops.lstm(**call | dict(projection_clip=0)))

    cell = forward_calls()["lstmLayerCell"] | dict(platform=platform)
    _, h, c = nd.ops.lstmLayer(**cell | dict(x=cell["x"][None]))
    assert_close(nd.ops.lstmLayerCell(**cell), [h, c])
    assert_close(nd.ops.lstmLayerCell(**cell | {name: cell[name][1] for name in ("x", "hI", "cI")}), [h[1], c[1]])


def test_gru_resets_after_the_product(platform):
    x, hI, Wx, Wh, b = forward_calls()["gru"].values()
    assert_close(nd.ops.gru(x, hI, Wx, Wh, b, platform=platform), [nd.ops.gruLayer(x, Wx, Wh, b, hI=hI).h])


def test_plain_rnns_are_rnn_layer(platform):
    call = forward_calls()["static_bidirectional_rnn"]

    def one_way(side, direction):
        b, br = np.split(call[f"b{side}"], 2)
        weights = call[f"Wx{side}"], call[f"Wh{side}"], b, LENGTHS, call[f"h0{side}"], br
        return nd.ops.rnnLayer(call["x"], *weights, direction=direction, keep_idle_state=True)

    (hF, lastF), (hB, lastB) = one_way("F", "forward"), one_way("B", "reverse")
    assert_close(nd.ops.static_bidirectional_rnn(**call, platform=platform), [np.dstack([hF, hB]), lastF, lastB])
    assert_close(nd.ops.dynamic_bidirectional_rnn(**call, iargs=[7], platform=platform), [hF, hB, lastF, lastB])


def sru_step(x, c, z, af, ar, bf, br, mask=1):
    f, r = sigmoid(af + bf), sigmoid(ar + br)
    c = f * c + (1 - f) * z
    return r * mask * np.tanh(c) + (1 - r) * x, c


def test_sru_and_its_cell(platform):
    x, W, b, c, mask = (call := forward_calls()["sru"]).values()
    got = nd.ops.sru(**call, platform=platform)
    for t in range(T):
        masked = x[..., t] * mask
        cell = nd.ops.sruCell(masked, c, W.T, b, platform=platform)
        h, c = sru_step(masked, c, *np.split(masked @ W.T, 3, 1), *np.split(b, 2))
        assert_close([got.h[..., t], got.c[..., t], *cell], [h, c, h, c])


def test_sru_bi_interleaves_its_gates_and_masks_twice(platform):
    x, W, b, c0, mask = (call := forward_calls()["sru_bi"]).values()
    got, x = nd.ops.sru_bi(**call, platform=platform), x * mask
    for j in range(2 * P):
        c = c0[:, j]
        for t in range(T)[:: 1 if j < P else -1]:
            h, c = sru_step(x[t, :, j], c, *(x[t] @ W).T[3 * j : 3 * j + 3], b[j], b[2 * P + j], mask[:, j])
            assert_close([got.h[t, :, j], got.c[t, :, j]], [h, c])


def test_caffe2_unit(platform):
    h0, c0, gates, *_ = forward_calls()["LSTMUnit"].values()
    ai, af, ao, ag = np.split(gates, 4, 2)
    c = sigmoid(af + 1) * c0 + sigmoid(ai) * np.tanh(ag)
    h, live = sigmoid(ao) * np.tanh(c), np.array([[True], [False], [False]])
    options = dict(targs=[1], platform=platform)
    assert_close(nd.execute("LSTMUnit", [h0, c0, gates, 3], bargs=[False], **options), [h, c])
    inputs = [h0, c0, gates, [900, 0, 3], [3]]
    assert_close(nd.execute("LSTMUnit", inputs, **options), [np.where(live, h, h0), np.where(live, c, c0)])
    assert_close(nd.execute("LSTMUnit", inputs, bargs=[True, True], **options), [h * live, c * live])


@pytest.mark.parametrize(
    "choice",
    [
        dict(iargs=[0, 3, 1]),
        dict(output_activation="linear", candidate_activation="relu"),
        dict(gate_activation=0, output_activation="", candidate_activation=1),
    ],
)
def test_paddle_unit(choice, platform):
    gates, c0, pi, pf, po = forward_calls()["LstmUnitFunctor"].values()
    ag, ai, af, ao = np.split(40 * gates, 4, 1)
    i, f = (sigmoid(np.clip(v, -40, 13)) for v in (ai + pi * c0, af + pf * c0))
    g = np.maximum(ag, 0)
    c = g * i + f * c0
    o = sigmoid(np.clip(ao + po * c, -40, 13))
    got = nd.ops.LstmUnitFunctor(40 * gates, c0, pi, pf, po, **choice, platform=platform)
    assert_close(got, [np.hstack([g, i, f, o]), c, c, o * c])


def test_alpha_and_beta_are_packed_without_gaps(platform):
    x, Wx, Wr = draw(x=(T, 3, 4), Wx=(4, 4 * H), Wr=(H, 4 * H)).values()
    lists = dict(iargs=[0, 0, 7, 6, 4], targs=[0.9, 1.3, 0.6, 0.2], bargs=[False] * 5 + [True] * 3)
    names = dict(gate_activation="hard_sigmoid", candidate_activation="scaled_tanh", output_activation="leaky_relu")
    values = dict(cell_clip=0.9, candidate_alpha=1.3, candidate_beta=0.6, output_alpha=0.2)
    expected = nd.ops.lstmLayer(x, Wx, Wr, **names, **values, platform=platform)
    assert_same(nd.execute("lstmLayer", [x, Wx, Wr], **lists, platform=platform), expected)
