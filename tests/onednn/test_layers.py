"""What oneDNN computes, forward and backward, and what it declines."""

import itertools

import numpy as np
import pytest
import torch

import nd
from tests.onednn.support import (
    GATES,
    assert_as_generic,
    assert_close,
    assert_gradients_as_generic,
    layer,
    needs_library,
    random,
)

pytestmark = needs_library
each_layer = pytest.mark.parametrize("op", GATES)


def assert_both_ways(op, inputs, **keywords):
    assert_as_generic(op, inputs, **keywords)
    assert_gradients_as_generic(op, inputs, **keywords)


@pytest.mark.parametrize(
    ("op", "make"), [("lstmLayer", torch.nn.LSTM), ("gruLayer", torch.nn.GRU), ("rnnLayer", torch.nn.RNN)]
)
def test_outputs_and_gradients_are_torchs(op, make):
    """Left to right and without states, which is where oneDNN's own gradient of Wr goes wrong."""
    inputs, peer = layer(op), make(7, 11).double()
    x, Wx, Wr, b = leaves = [torch.tensor(each).double().requires_grad_() for each in inputs]
    weights = dict(weight_ih_l0=Wx.T, weight_hh_l0=Wr.T, bias_ih_l0=b, bias_hh_l0=torch.zeros_like(b))
    h, _ = torch.func.functional_call(peer, weights, x)
    gradients = torch.autograd.grad(h, leaves, torch.tensor(random(*h.shape)).double())
    outputs, backward = nd.vjp(op, inputs, outputs=["h"], platform="onednn")
    assert_close([*outputs, *backward([random(*h.shape)])], [t.detach().float().numpy() for t in (h, *gradients)])


@each_layer
@pytest.mark.parametrize("direction", ["forward", "backward", "reverse", "sum", "concat", "stack"])
def test_every_direction_and_layout(op, direction):
    D = (2,) if direction in ("sum", "concat", "stack") else ()
    x, *weights = layer(op, D=D)
    for layout in ["tns"] if direction == "stack" else ["tns", "nts", "nst"]:
        arranged = x.transpose(*map("tns".index, layout)).copy()
        assert_both_ways(op, [arranged, *weights], hI=random(*D, 3, 11), direction=direction, layout=layout)


@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("lstmLayer", dict(Wp=random(33), cI=random(3, 11), forget_bias=1.5)),
        ("lstmLayer", dict(Wr=random(4, 44), Wproj=random(11, 4), hI=random(3, 4), Wp=random(33))),
        ("lstmLayer", dict(Wr=random(13, 44), Wproj=random(11, 13))),
        ("lstmLayer", dict(b=None, forget_bias=-1.0)),
        ("gruLayer", dict(br=random(33)[::-1])),
        ("gruLayer", dict(br=random(33)[::-1], reset_after=False)),
        ("gruLayer", dict(b=None)),
        ("rnnLayer", dict(br=random(11)[::-1])),
        ("rnnLayer", dict(b=None, candidate_activation="sigmoid")),
        ("rnnLayer", dict(candidate_activation="identity")),
    ],
)
def test_options(op, options):
    assert_both_ways(op, [], **dict(zip(["x", "Wx", "Wr", "b"], layer(op), strict=True)) | options)


def test_any_subset_of_outputs():
    for outputs in [*itertools.combinations(["h", "hL", "cL"], 1), *itertools.combinations(["h", "hL", "cL"], 2)]:
        assert_both_ways("lstmLayer", layer(D=(2,)), direction="sum", outputs=outputs)


def test_the_c_of_a_single_step_is_the_last_c():
    assert_both_ways("lstmLayer", layer(T=1), outputs=["cL", "c"])


@each_layer
@pytest.mark.parametrize(("I", "H"), [(1, 1), (1, 17), (34, 1), (5, 2), (65, 130)])
def test_widths_of_one_and_vector_tails(op, I, H):
    x, Wx, Wr, b = layer(op, T=2, I=I, H=H)
    assert_both_ways(op, [x, Wx, Wr / 3, b])


@each_layer
@pytest.mark.parametrize(("T", "B"), [(0, 3), (5, 0), (0, 0)])
def test_empty_sequences_and_batches(op, T, B):
    assert_both_ways(op, layer(op, T=T, B=B), hI=random(B, 11))


@pytest.mark.parametrize(("dtype", "atol"), [("float16", 2e-3), ("bfloat16", 2e-2)])
def test_narrow_floats_are_cast(dtype, atol):
    assert_both_ways("lstmLayer", layer(dtype=nd.Spec(dtype, ()).dtype), atol=atol)


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "store",
    [
        np.asfortranarray,
        unaligned,
        lambda array: np.flip(np.flip(array).copy()),
        lambda array: np.repeat(array, 2, -1)[..., ::2],
        lambda array: array.astype(">f4"),
        nd.constant,
    ],
)
@each_layer
def test_how_an_array_is_stored_does_not_matter(op, store):
    inputs = [*layer(op, D=(2,)), None, random(2, 3, 11)]
    stored = [None if each is None else store(each) for each in inputs]
    assert_close(*(nd.execute(op, each, direction="concat", platform="onednn") for each in (stored, inputs)), 0)


def test_backward_can_run_again_and_after_the_outputs_have_changed():
    outputs, backward = nd.vjp("lstmLayer", layer(), platform="onednn")
    gradients = [random(5, 3, 11), None, random(3, 11)]
    for output in outputs:
        output[...] = np.nan
    expected = nd.vjp("lstmLayer", layer(), platform="generic")[1](gradients)
    for _ in range(3):
        assert_close(backward(gradients), expected)


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e30])
@pytest.mark.parametrize("direction", ["forward", "reverse"])
@pytest.mark.parametrize(
    ("op", "options"),
    [*((op, {}) for op in GATES), ("rnnLayer", dict(candidate_activation="leaky_relu", candidate_alpha=0.3))],
)
def test_nan_and_infinity_spread_as_on_generic(op, options, direction, value):
    x, *weights = layer(op)
    x[2, 1, 3] = value
    assert_as_generic(op, [x, *weights], direction=direction, atol=1e-4, **options)


@pytest.mark.parametrize(
    ("op", "options", "reason"),
    [
        ("lstmLayer", dict(cell_clip=1.0), "no clipping"),
        ("gruLayer", dict(gate_clip=1.0), "no clipping"),
        ("lstmLayer", dict(seqLen=[1, 2, 3], coupled_gates=True), "no per-row lengths, no coupled gates"),
        ("lstmLayer", dict(gateGain=random(44)), "no layer normalisation"),
        ("lstmLayer", dict(outputs=["c"]), "each step's"),
        ("lstmLayer", dict(output_activation="relu"), "no activations other than"),
        ("gruLayer", dict(gate_activation="hard_sigmoid"), "no activations other than"),
        ("rnnLayer", dict(candidate_activation="softsign"), "no activation 'softsign'"),
        ("rnnLayer", dict(candidate_activation="relu"), "no relu that keeps NaN"),
        ("rnnLayer", dict(candidate_activation="leaky_relu", candidate_alpha=1e-60), "no relu that keeps NaN"),
    ],
)
def test_an_option_that_onednn_lacks_is_declined_with_the_reason(op, options, reason):
    with pytest.raises(nd.UnsupportedError, match=reason):
        nd.execute(op, layer(op), platform="onednn", **options)


@pytest.mark.parametrize(
    ("inputs", "reason"),
    [
        (layer(dtype="float64"), "float64"),
        (layer(I=0), "width 0"),
        ([nd.Spec("float32", (10**6, 10**3, 7)), *layer()[1:]], "elements"),
    ],
)
def test_dtypes_and_sizes_that_onednn_lacks_are_declined(inputs, reason):
    assert reason in nd.explain("lstmLayer", inputs).declined["onednn"]


def test_a_gradient_can_be_declined_where_the_forward_pass_runs():
    options = dict(candidate_activation="leaky_relu", candidate_alpha=-0.5)
    assert_as_generic("rnnLayer", layer("rnnLayer"), **options)
    with pytest.raises(nd.UnsupportedError, match="slope at 0"):
        nd.vjp("rnnLayer", layer("rnnLayer"), platform="onednn", **options)


@pytest.mark.parametrize(
    ("options", "slope"),
    [
        (dict(candidate_activation="leaky_relu", candidate_alpha=0.25), 1),
        (dict(candidate_activation="relu"), 0),
        (dict(candidate_activation="identity"), 1),
    ],
)
def test_preferring_onednn_keeps_the_slope_at_zero_and_a_nan(options, slope):
    x, W = np.zeros((1, 1, 1), "float32"), np.ones((1, 1), "float32")
    with nd.use("onednn"):
        _, backward = nd.vjp("rnnLayer", [x, W, W], **options)
        assert backward([x + 1, None])[0] == slope
        assert np.isnan(nd.ops.rnnLayer(x + np.nan, W, W, **options).h)


def test_explain_answers_for_named_sizes():
    inputs = [nd.Spec("float32", ("T", "B", 7)), *layer()[1:]]
    assert "onednn" in nd.explain("lstmLayer", inputs).accepted
    assert "clipping" in nd.explain("lstmLayer", inputs, cell_clip=1.0).declined["onednn"]


@pytest.mark.parametrize("platform", ["generic", "numba", "onednn"])
def test_reshaping_an_input_in_place_does_not_reach_the_backward_pass(platform):
    inputs = layer()
    outputs, backward = nd.vjp("lstmLayer", inputs, platform=platform)
    expected = backward(list(outputs))
    for array in inputs:
        array.shape = array.shape[::-1]
    assert_close(backward(list(outputs)), expected)


@pytest.mark.filterwarnings("error")
def test_biases_that_sum_to_nan_raise_no_warning():
    x, Wx, Wr, b = layer("gruLayer")
    assert_as_generic("gruLayer", [x, Wx, Wr, b + np.inf], br=b - np.inf)
