"""Random weights against PyTorch: values, and gradients against autograd."""

import numpy as np
import pytest

import nd
from tests.recurrent import calls
from tests.recurrent.calls import LAYERS, B, H, I, P, T, assert_close, layer

torch = pytest.importorskip("torch")
MODULES = {"lstmLayer": torch.nn.LSTM, "gruLayer": torch.nn.GRU, "rnnLayer": torch.nn.RNN}
PARAMETERS = dict(Wx="weight_ih", Wr="weight_hh", b="bias_ih", br="bias_hh", Wproj="weight_hr")


def tensors(call):
    return {name: torch.tensor(call[name].astype(np.float64), requires_grad=True) for name in calls.float_inputs(call)}


def run_module(op, given, lengths):
    """A bidirectional torch.nn layer over a packed batch."""
    module = MODULES[op](I, H, bidirectional=True, **{"proj_size": P} if "Wproj" in given else {}).double()
    given = {"br": torch.zeros_like(given["b"])} | given
    parameters = {
        f"{theirs}_l0{suffix}": given[ours][side].t()
        for ours, theirs in PARAMETERS.items()
        for side, suffix in enumerate(["", "_reverse"])
        if ours in given
    }
    x = torch.nn.utils.rnn.pack_padded_sequence(given["x"], lengths, enforce_sorted=False)
    state = (given["hI"], given["cI"]) if op == "lstmLayer" else given["hI"]
    h, last = torch.func.functional_call(module, parameters, (x, state))
    return torch.nn.utils.rnn.pad_packed_sequence(h)[0], *(last if op == "lstmLayer" else [last])


def check(op, call, given, expected, platform, tolerance=1e-12):
    got = nd.execute(op, **call, platform=platform)
    assert {each.dtype for each in got} == {call["x"].dtype}
    assert_close(got, [each.detach().numpy() for each in expected], tolerance)
    gradients = calls.gradients_for(got)
    torch.autograd.backward(expected, [torch.tensor(each.astype(np.float64)) for each in gradients])
    found = calls.pull_back(op, call, gradients, platform=platform)
    assert_close(found.values(), [given[name].grad.numpy() for name in found], tolerance)


@pytest.mark.parametrize("dtype", calls.TOLERANCES)
@pytest.mark.parametrize("op", LAYERS)
def test_ragged_bidirectional_layers(op, dtype, platform):
    call = layer(op, dtype, "concat") | dict(seqLen=[2, 5, 3])
    given = tensors(call)
    check(op, call, given, run_module(op, given, call["seqLen"]), platform, calls.TOLERANCES[dtype])


def test_projection(platform):
    call = layer("lstmLayer", direction="concat") | calls.draw(Wr=(2, P, 4 * H), hI=(2, B, P), Wproj=(2, H, P))
    given = tensors(call)
    check("lstmLayer", call, given, run_module("lstmLayer", given, [T] * B), platform)


@pytest.mark.parametrize("coupled", [False, True])
def test_every_option_at_once(coupled, platform):
    call = calls.every_lstm_option(coupled)
    given = tensors(call)

    def norm(v, gain, bias):
        return torch.nn.functional.layer_norm(v, [H], gain, bias)

    def step(w, x, h, c):
        sums, gains, biases = (v.chunk(4) for v in (x @ w["Wx"] + h @ w["Wr"], w["gateGain"], w["b"]))
        pi, pf, po = w["Wp"].chunk(3)

        def argument(k, peep=0, bias=0):
            return (norm(sums[k] + peep, gains[k], biases[k]) + bias).clamp(-1.2, 1.2)

        i = argument(0, pi * c).sigmoid()
        f = 1 - i if coupled else argument(1, pf * c, 0.4).sigmoid()
        c = (f * c + i * argument(2).tanh()).clamp(-0.5, 0.5)
        h = argument(3, po * c).sigmoid() * norm(c, w["cellGain"], w["cellBias"]).tanh()
        return (h @ w["Wproj"]).clamp(-0.3, 0.3), c

    hs, hL, cL, cs = (torch.zeros(s).double() for s in [(T, B, P), (2, B, P), (2, B, H), (T, B, 2, H)])
    for side, row in np.ndindex(2, B):
        w = {name: value[side] for name, value in given.items()}
        h, c = w["hI"][row], w["cI"][row]
        for t in range(call["seqLen"][row])[:: 1 - 2 * side]:
            h, c = step(w, given["x"][t, row], h, c)
            hs[t, row] += h
            cs[t, row, side] = c
        hL[side, row], cL[side, row] = h, c
    check("lstmLayer", call | dict(outputs=("h", "hL", "cL", "c")), given, (hs, hL, cL, cs.flatten(2)), platform)
