"""`nd.vjp` against finite differences."""

import functools

import numpy as np
import pytest

import nd
from tests.recurrent import calls
from tests.recurrent.calls import LAYERS, LENGTHS, assert_close, gradients_for, layer, pull_back


def check_slopes(loss, arrays, found, step=1e-6):
    """Compare each gradient with central differences along two random directions."""
    random = np.random.default_rng(5)
    for name, gradient in found.items():
        for way in random.normal(size=(2, *gradient.shape)):
            up, down = (loss(arrays | {name: arrays[name] + sign * step * way}) for sign in (1, -1))
            assert np.vdot(gradient, way) == pytest.approx((up - down) / (2 * step), abs=1e-6), name


def check_gradients(op, call, platform):
    weights = gradients_for(nd.execute(op, **call, platform=platform))

    def loss(call):
        return sum(map(np.vdot, weights, nd.execute(op, **call, platform=platform)))

    found = pull_back(op, call, weights, platform=platform)
    assert found.keys() == set(calls.float_inputs(call))
    check_slopes(loss, call, found)


@pytest.mark.parametrize("op", calls.forward_calls())
def test_every_op(op, platform):
    check_gradients(op, calls.forward_calls()[op], platform)


@pytest.mark.parametrize(("layout", "direction"), [*calls.MODES, ("tns", "reverse")])
@pytest.mark.parametrize("op", LAYERS)
def test_every_mode_with_ragged_lengths(op, layout, direction, platform):
    check_gradients(op, layer(op, direction=direction, layout=layout) | dict(seqLen=LENGTHS), platform)


@pytest.mark.parametrize("name", calls.ACTIVATIONS)
def test_every_activation(name, platform):
    roles = calls.activation("gate", name) | calls.activation("candidate", name) | calls.activation("output", name)
    check_gradients("lstmLayer", layer("lstmLayer", T=2) | roles, platform)


@pytest.mark.parametrize("coupled", [False, True])
def test_every_option_at_once(coupled, platform):
    check_gradients("lstmLayer", calls.every_lstm_option(coupled) | dict(outputs=("h", "hL", "cL", "c")), platform)


def test_gru_that_resets_first(platform):
    options = dict(reset_after=False, seqLen=LENGTHS, keep_idle_state=True, gate_clip=0.9)
    check_gradients("gruLayer", layer("gruLayer", direction="stack") | options, platform)


@pytest.mark.parametrize("op", ["lstmLayer", "gruLayer"])
def test_three_layers_deep(op, platform):
    """Every forward pass runs before any backward one, so a buffer that tapes share would show."""
    layers = [layer(op, direction="concat", T=3, B=2, I=4, H=2, seed=seed) for seed in range(3)]
    arrays = {(at, name): call[name] for at, call in enumerate(layers) for name in ("Wx", "Wr", "b")}
    arrays["x"], weight = calls.draw(x=(3, 2, 4), weight=(3, 2, 4)).values()

    def forward(arrays):
        h, ways_back = arrays["x"], []
        for at in range(3):
            inputs = [h, arrays[at, "Wx"], arrays[at, "Wr"], arrays[at, "b"]]
            (h,), backward = nd.vjp(op, inputs, direction="concat", outputs=("h",), platform=platform)
            ways_back.append(backward)
        return np.vdot(h, weight), ways_back

    found = {"x": weight}
    for at, backward in reversed(list(enumerate(forward(arrays)[1]))):
        found["x"], found[at, "Wx"], found[at, "Wr"], found[at, "b"] = backward([found["x"]])
    check_slopes(lambda arrays: forward(arrays)[0], arrays, found)


@pytest.mark.parametrize("op", LAYERS)
def test_nan_padding_stays_out_of_gradients(op, platform):
    call = layer(op, direction="sum") | dict(seqLen=LENGTHS, platform=platform)
    gradients = gradients_for(nd.execute(op, **call))
    clean = pull_back(op, call, gradients)
    padding = np.arange(calls.T)[:, None] >= LENGTHS
    call["x"][padding] = gradients[0][padding] = np.nan
    assert_close(pull_back(op, call, gradients).values(), clean.values())
    assert not clean["x"][padding].any()


@pytest.mark.parametrize("op", calls.forward_calls())
def test_changing_the_outputs_leaves_the_gradients(op, platform):
    outputs, backward = nd.vjp(op, **calls.forward_calls()[op], platform=platform)
    gradients = gradients_for(outputs)
    first = [each for each in backward(gradients) if each is not None]
    for output in outputs:
        output[...] = np.nan
    calls.assert_same([each for each in backward(gradients) if each is not None], first)


@pytest.mark.parametrize("op", calls.forward_calls())
def test_gates_with_no_padding_between_them(op, monkeypatch):
    """Their gradients are then added in one piece, where the op stores them side by side in the kernel's order."""
    for name, value in dict(H=8, I=16, P=8, layer=functools.partial(layer, H=8)).items():
        monkeypatch.setattr(calls, name, value)
    call = calls.forward_calls()[op]
    gradients = gradients_for(nd.execute(op, **call))
    found, expected = (pull_back(op, call | dict(platform=each), gradients) for each in ("numba", "generic"))
    assert_close(found.values(), expected.values())


def test_a_missing_gradient_counts_as_zeros(platform):
    call = layer("lstmLayer") | dict(platform=platform)
    gh, ghL, gcL = gradients_for(nd.execute("lstmLayer", **call))
    expected = pull_back("lstmLayer", call, [0 * gh, ghL, 0 * gcL])
    assert_close(pull_back("lstmLayer", call, [None, ghL, None]).values(), expected.values())


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_narrow_dtypes(dtype, platform):
    call = layer("lstmLayer", dtype, "concat") | dict(seqLen=LENGTHS, platform=platform)
    gradients = gradients_for(nd.execute("lstmLayer", **call))
    found = pull_back("lstmLayer", call, gradients)
    assert {each.dtype.name for each in found.values()} == {dtype}
    expected = pull_back("lstmLayer", calls.changed(call, np.float64), list(map(np.float64, gradients)))
    assert_close(found.values(), expected.values(), calls.TOLERANCES[dtype])
