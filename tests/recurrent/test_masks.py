"""`resets` and `recurrentMask` against a loop in torch, and kernels from outside nd, which never get them."""

import numpy as np
import pytest
import torch

import nd
from tests.numba.children import run
from tests.recurrent import calls
from tests.recurrent.calls import LAYERS, LENGTHS, B, H, T, assert_close, layer, pull_back

RESETS = np.random.default_rng(1).random((T, B)) < 0.4


def step(op, w, x, h, c):
    z, recurrent = x @ w["Wx"] + w["b"], (h * w["recurrentMask"]) @ w["Wr"] + w.get("br", 0)
    if op == "rnnLayer":
        return torch.tanh(z + recurrent), c
    if op == "lstmLayer":
        i, f, g, o = (z + recurrent).chunk(4, -1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c
    (r, u), n = (z + recurrent)[:, : 2 * H].sigmoid().chunk(2, -1), z[:, 2 * H :]
    return u * h + (1 - u) * torch.tanh(n + r * recurrent[:, 2 * H :]), c


def looped(op, w, times):
    h, c, outputs = w["hI"], w.get("cI", w["hI"]), {}
    for t in times:
        kept, is_live = (torch.tensor(each)[:, None] for each in (~RESETS[t], t < LENGTHS))
        new_h, new_c = step(op, w, w["x"][t], h * kept, c * kept)
        h, c, outputs[t] = new_h.where(is_live, h), new_c.where(is_live, c), new_h * is_live
    return torch.stack([outputs[t] for t in range(T)]), h


@pytest.mark.parametrize(("direction", "layout"), [("forward", "tns"), ("reverse", "nts")])
@pytest.mark.parametrize("op", LAYERS)
def test_both_against_torch(op, direction, layout, platform):
    call = layer(op, direction=direction) | calls.draw(seed=3, recurrentMask=(B, H))
    w = {name: torch.tensor(call[name], requires_grad=True) for name in calls.float_inputs(call)}
    expected = looped(op, w, range(T)[:: 1 if direction == "forward" else -1])
    given = [*calls.draw(seed=4, h=(T, B, H), hL=(B, H)).values()]
    torch.autograd.backward(expected, [*map(torch.tensor, given)])

    def arranged(sequence):
        return sequence if layout == "tns" else sequence.swapaxes(0, 1)

    call |= dict(x=arranged(call["x"]), resets=arranged(RESETS), seqLen=LENGTHS, layout=layout, keep_idle_state=True)
    options = dict(platform=platform, outputs=("h", "hL"))
    h, last = nd.execute(op, **call, **options)
    assert_close([arranged(h), last], [each.detach() for each in expected])
    found = pull_back(op, call, [arranged(given[0]), given[1]], **options)
    found["x"] = arranged(found["x"])
    assert found.pop("resets") is None
    assert_close(found.values(), [w[name].grad for name in found])


def test_a_reset_ends_a_state_that_is_not_finite(platform):
    call = layer("lstmLayer") | dict(resets=np.arange(T)[:, None].repeat(B, 1) == 2)
    call["cI"][1] = np.nan
    fresh = nd.ops.lstmLayer(call["x"][2:], call["Wx"], call["Wr"], call["b"], platform=platform)
    assert_close([nd.execute("lstmLayer", **call, platform=platform).h[2:]], [fresh.h])


def test_resets_must_be_booleans():
    with pytest.raises(nd.DTypeError, match="resets"):
        nd.execute("gruLayer", **layer("gruLayer"), resets=RESETS.astype(np.float64))


def test_an_outside_kernel_gets_the_inputs_that_it_was_written_for():
    code = """
    import numpy as np, nd
    @nd.kernel("rnnLayer", platform="mine")
    def rnn(op, x, Wx, Wr, b, seqLen, hI, br):
        return x @ Wx, x[-1] @ Wx
    inputs = [np.ones(shape) for shape in [(2, 3, 4), (4, 5), (5, 5)]]
    print(nd.execute("rnnLayer", inputs, platform="mine").h.sum())
    print(nd.explain("rnnLayer", inputs, resets=np.zeros((2, 3), bool)).declined["mine"])
    """
    assert run(code).splitlines() == ["120.0", "only nd's own kernels get resets"]
