"""quantizedLstmLayer and quantize_lstm. Expected values come from torch's LSTM cell."""

import numpy as np
import pytest
import torch

import nd
from nd.quantization import quantize_lstm
from tests.onednn.support import assert_close, layer, needs_library, quantized, random

OP = "quantizedLstmLayer"
on_each_platform = pytest.mark.parametrize("platform", [None, "generic", pytest.param("onednn", marks=needs_library)])


def by_torch(x, Wx, Wr, Wscale, b, data_scale, data_shift, hI=None, cI=None):
    """The codes of h, and the last c."""
    H = len(Wr)
    cell = torch.nn.LSTMCell(len(Wx), H).double().requires_grad_(False)
    for parameter, value in zip(cell.parameters(), [(Wx / Wscale).T, (Wr / Wscale).T, b, 0 * b], strict=True):
        parameter.copy_(torch.tensor(value))

    def value(codes):
        return torch.tensor((codes.astype("float64") - data_shift) / data_scale)

    codes = [np.full((x.shape[1], H), data_shift) if hI is None else hI]
    c = torch.zeros(x.shape[1], H).double() if cI is None else torch.tensor(cI).double()
    for row in x:
        h, c = cell(value(row), (value(codes[-1]), c))
        codes.append(np.rint(h.numpy() * data_scale + data_shift))
    return np.array(codes[1:], np.uint8), c.float().numpy()


def decode(codes):
    return (codes.astype("float32") - 100) / np.float32(90.5)


@on_each_platform
@pytest.mark.parametrize("states", [{}, dict(hI=quantized(I=11)["x"][0]), dict(cI=random(3, 11))], ids=list)
def test_outputs_are_the_codes_or_their_values(platform, states):
    call = quantized() | states
    h, c = by_torch(**call)
    assert_close(nd.execute(OP, **call, output_dtype="uint8", platform=platform), [h, h[-1], c])
    assert_close(nd.execute(OP, **call, platform=platform), [decode(h), decode(h[-1]), c])


@on_each_platform
@pytest.mark.parametrize("layout", ["tns", "nts", "nst"])
def test_each_direction_has_its_own_scales_and_their_sum_does_not_clip(platform, layout):
    call, axes = quantized(D=(2,)), ["tns".index(letter) for letter in layout]
    first, second = (call | {name: call[name][side] for name in ("Wx", "Wr", "Wscale", "b")} for side in (0, 1))
    forward, reverse = by_torch(**first)[0], by_torch(**second | dict(x=call["x"][::-1]))[0][::-1]
    call |= dict(x=call["x"].transpose(axes), layout=layout, platform=platform, outputs=["h"])
    joined = np.concatenate([forward, reverse], -1).transpose(axes)
    assert_close(nd.execute(OP, **call, direction="concat", output_dtype="uint8"), [joined])
    assert_close(nd.execute(OP, **call, direction="sum"), [(decode(forward) + decode(reverse)).transpose(axes)])


@pytest.mark.parametrize("platform", [None, "generic"])
def test_past_a_rows_length_h_is_the_code_of_zero(platform):
    call = quantized()
    expected = by_torch(**call)[0]
    expected[2:, 0] = expected[:, 2] = 100
    got = nd.execute(OP, **call, seqLen=[2, 5, 0], output_dtype="uint8", platform=platform)
    assert_close(got[:2], [expected, expected[[1, 4, 0], [0, 1, 2]]])


@on_each_platform
def test_an_empty_chunk_keeps_the_state(platform):
    hI = quantized(I=11)["x"][0]
    call = quantized(T=0) | dict(output_dtype="uint8", platform=platform)
    assert (nd.execute(OP, **call, hI=hI).hL == hI).all()
    assert (nd.execute(OP, **call).hL == 100).all()


@pytest.mark.parametrize(
    ("platform", "bits"), [(None, 7), (None, 8), ("generic", 8), pytest.param("onednn", 7, marks=needs_library)]
)
def test_the_largest_codes_times_the_largest_weights_do_not_saturate(platform, bits):
    call = quantized(I=8, H=4)
    call["x"][:] = 255
    call["Wx"][:, ::2], call["Wx"][:, 1::2] = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    call["Wscale"][:] = 1000
    got = nd.execute(OP, **call, weight_bits=bits, output_dtype="uint8", platform=platform)
    assert_close([got.h, got.cL], by_torch(**call), 1e-5)


def test_onednn_declines_what_it_cannot_hold():
    assert "saturate" in nd.explain(OP, **quantized(peak=127), weight_bits=8).declined["onednn"]


@needs_library
def test_onednn_declines_sums_past_32_bits():
    assert "overflow" in nd.explain(OP, **quantized(T=1, B=1, I=140_000, H=1)).declined["onednn"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(Wx=np.full((7, 44), 64, np.int8)), "Wx holds 64, expected -64 to 63 with weight_bits=7"),
        (dict(Wr=nd.constant(np.full((11, 44), -65, np.int8))), "Wr holds -65, expected -64 to 63"),
        (dict(weight_bits=4), "expected -8 to 7"),
        (dict(weight_bits=9), "weight_bits"),
        (dict(Wscale=np.zeros(44, "float32")), "Wscale holds 0.0, expected finite numbers above 0"),
        (dict(Wscale=np.full(44, np.nan, "float32")), "Wscale holds nan"),
        (dict(data_scale=101), r"data_scale is 101.0, expected at most 100 with data_shift=100"),
        (dict(data_shift=200), "expected at most 55"),
        (dict(x=random(5, 3, 7)), "x is float32, expected uint8"),
        (dict(direction="sum", output_dtype="uint8"), "expected 'float32' with direction='sum'"),
    ],
)
def test_a_call_that_could_saturate_or_mislead_is_refused(change, message):
    with pytest.raises(nd.Error, match=f"{OP}: .*{message}"):
        nd.execute(OP, **quantized() | change)


def test_there_is_no_gradient():
    with pytest.raises(nd.UnsupportedError, match="inference only"):
        nd.vjp(OP, **quantized())


@pytest.mark.parametrize(
    "shape_x",
    [lambda x: x, lambda x: 20 * np.maximum(x, 0), lambda x: x / 1000, lambda x: x - 2],
    ids=["centred", "wide and one-sided", "tiny", "negative"],
)
@pytest.mark.parametrize(("D", "options"), [((), {}), ((2,), dict(direction="concat", layout="nts"))])
def test_a_quantised_layer_follows_its_float_layer(shape_x, D, options):
    x, Wx, Wr, b = layer(T=12, B=9, D=D)
    x, Wx[..., 3], Wr[..., 3] = shape_x(x), 0, 0
    errors = quantize_lstm(x, Wx, Wr, b, **options)(x).h - nd.ops.lstmLayer(x, Wx, Wr, b, **options).h
    assert np.abs(errors).mean() < 0.005
    assert np.abs(errors).max() < 0.08


@pytest.mark.parametrize("output_dtype", ["float32", "uint8"])
def test_a_quantised_layer_streams_exactly(output_dtype):
    x, Wx, Wr, _ = layer()
    model = quantize_lstm(x, Wx, Wr)
    _, hL, cL = model(x[:2], output_dtype=output_dtype)
    assert_close([model(x[2:], hI=hL, cI=cL).h], [model(x).h[2:]], 0)


def test_data_beyond_the_samples_is_refused_unless_it_may_be_clipped():
    x, *weights = layer()
    model = quantize_lstm(x, *weights)
    with pytest.raises(nd.ArgumentError, match=r"x holds 50, expected -\S+ to \S+; .* clip=True"):
        model(np.full_like(x, 50))
    assert model.encode([-50.0, 50.0], clip=True).tolist() == [0, 255]
    with pytest.raises(nd.ArgumentError, match="x holds nan"):
        model.encode([np.nan], clip=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(samples=np.zeros((5, 3, 7))), "samples is empty or all zeros"),
        (dict(samples=np.ones((5, 3, 7), int)), "samples is int64, expected a float dtype"),
        (dict(Wr=np.full((11, 44), np.inf)), "Wr holds inf"),
        (dict(Wx=random(6, 44)), "has shape"),
        (dict(weight_bits=1), "weight_bits"),
    ],
)
def test_quantize_lstm_refuses_bad_input(change, message):
    with pytest.raises(nd.Error, match=f"quantize_lstm: .*{message}"):
        quantize_lstm(**dict(zip(["samples", "Wx", "Wr", "b"], layer(), strict=True)) | change)


@pytest.mark.filterwarnings("error")
def test_samples_at_the_ends_of_float32():
    x, *weights = layer()
    faint = x * np.float32(1e-40)
    np.testing.assert_allclose(quantize_lstm(faint, *weights)(faint).h, nd.ops.lstmLayer(faint, *weights).h, atol=0.02)
    with pytest.raises(
        nd.ArgumentError, match=r"samples holds 1e\+300, expected finite numbers in the range of float32"
    ):
        quantize_lstm(np.full(x.shape, 1e300), *weights)
