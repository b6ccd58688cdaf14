"""weight_precision on the three layers, against its definition worked through with full-precision ops."""

import numpy as np
import pytest

import nd
from tests.onednn.support import GATES, assert_close, layer, random

each_layer = pytest.mark.parametrize("op", GATES)
on_each_platform = pytest.mark.parametrize("platform", [None, "generic"])


def rounded(array, peak, axis):
    step = np.abs(array).max(axis, keepdims=True) / peak
    return np.rint(array / step) * step


@each_layer
@on_each_platform
def test_float16_rounds_wx_and_wr_and_nothing_else(op, platform):
    x, Wx, Wr, b = layer(op, D=(2,))
    halves = [W.astype("float16").astype("float32") for W in (Wx, Wr)]
    got = nd.execute(op, [x, Wx, Wr, b], direction="concat", weight_precision="float16", platform=platform)
    assert_close(got, nd.execute(op, [x, *halves, b], direction="concat", platform="generic"))


@on_each_platform
@pytest.mark.parametrize("op", ["lstmLayer", "rnnLayer"])
def test_int8_rounds_each_column_of_the_weights_and_each_row_of_x_and_h(op, platform):
    x, Wx, Wr, b = layer(op)
    weights, states, steps = [rounded(Wx, 63, 0), rounded(Wr, 63, 0), b], {}, []
    for row in rounded(x, 127, -1):
        _, h, *c = nd.execute(op, [row[None], *weights], **states, platform="generic")
        states = dict(zip(["hI", "cI"], [rounded(h, 127, -1), *c], strict=False))
        steps.append(h)
    assert_close([nd.execute(op, [x, Wx, Wr, b], weight_precision="int8", platform=platform).h], [np.array(steps)])


@on_each_platform
@pytest.mark.parametrize("reset_after", [True, False])
def test_int8_gru_rounds_what_is_multiplied_and_carries_h_whole(reset_after, platform):
    x, Wx, Wr, _ = layer("gruLayer", T=1)
    h = random(3, 11)
    (xr, xu, xn), (Rr, Ru, Rn) = np.split(rounded(x[0], 127, -1) @ rounded(Wx, 63, 0), 3, -1), np.split(Wr, 3, -1)

    def times(rows, R):
        return rounded(rows, 127, -1) @ rounded(R, 63, 0)

    r, u = 1 / (1 + np.exp(-xr - times(h, Rr))), 1 / (1 + np.exp(-xu - times(h, Ru)))
    n = np.tanh(xn + (r * times(h, Rn) if reset_after else times(r * h, Rn)))
    got = nd.ops.gruLayer(x, Wx, Wr, hI=h, reset_after=reset_after, weight_precision="int8", platform=platform)
    assert_close([got.hL], [u * h + (1 - u) * n])


@on_each_platform
@pytest.mark.parametrize("precision", ["int8", "int16"])
def test_integers_give_zeros_for_a_zero_row_or_column_and_nan_for_a_row_that_is_not_finite(precision, platform):
    x, Wx, Wr, _ = layer("rnnLayer", T=1, B=4)
    x[0, 0], x[0, 1, 2], x[0, 2, 2], Wx[:, 5] = 0, np.nan, np.inf, 0
    h = nd.ops.rnnLayer(x, Wx, Wr, weight_precision=precision, platform=platform).h[0]
    assert not h[0].any()
    assert np.isnan(h[1:3]).all()
    assert (h[3] == 0).tolist() == [unit == 5 for unit in range(11)]


@each_layer
@pytest.mark.parametrize("precision", ["float16", "int16", "int8"])
def test_float64_gradients_and_onednn_are_refused_by_name(op, precision):
    with pytest.raises(nd.DTypeError, match=f"{op}: x is float64, .*weight_precision='{precision}'"):
        nd.infer(op, layer(op, dtype="float64"), weight_precision=precision)
    with pytest.raises(nd.UnsupportedError, match=f"weight_precision='{precision}' is for inference only"):
        nd.vjp(op, layer(op), weight_precision=precision)
    assert "weight_precision" in nd.explain(op, layer(op), weight_precision=precision).declined["onednn"]


@each_layer
def test_a_weight_that_would_overflow_float16_is_refused(op):
    x, Wx, Wr, b = layer(op)
    Wr[0, 0] = -65519
    assert np.isfinite(nd.execute(op, [x, Wx, Wr, b], weight_precision="float16").h).all()
    Wr[0, :2] = -65520, np.nan
    with pytest.raises(nd.ArgumentError, match=f"{op}: Wr holds -65520, expected at most ±65504"):
        nd.execute(op, [x, Wx, Wr, b], weight_precision="float16")
