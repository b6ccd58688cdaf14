"""scan as a part of a torch program: its arguments, training, randomness and refusals."""

import random
import re

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

import nd
from examples import slstm
from nd.interop import torch as ndt
from nd.interop.torch import scanning
from tests.torch.comparing import agree_with_loop, assert_close, leaf, loop

pytestmark = pytest.mark.filterwarnings("ignore:scan. this loop is not one kernel")

T, B, I, H = 6, 3, 4, 5


@pytest.fixture(autouse=True)
def on_generic():
    torch.manual_seed(0)
    with nd.use("generic"):
        yield


class Leaky(nn.Module):
    def __init__(self):
        super().__init__()
        self.input, self.recurrent, self.rate = nn.Linear(I, H), nn.Linear(H, H), 0.3

    def forward(self, h, x):
        h = (1 - self.rate) * h + self.rate * (self.input(x) + self.recurrent(h)).tanh()
        return h, h if self.training else -h


def agree(cell, dtype=torch.float32, steps=T, rows=B, **options):
    agree_with_loop(
        cell, leaf(rows, H, dtype=dtype), leaf(steps, rows, I, dtype=dtype), [*cell.parameters()], **options
    )


@pytest.mark.filterwarnings("error")
def test_the_examples_slstm_on_compiled_kernels():
    cell, xs = slstm.SLSTMCell(I, 19), leaf(T, B, I)
    with nd.use("numba"):
        agree_with_loop(cell, (torch.zeros(B, 19),) * 4, xs, [*cell.parameters()])


@pytest.mark.parametrize("lengths", [None, [6, 1, 4]])
@pytest.mark.parametrize("reverse", [False, True])
def test_trees_lengths_and_direction(reverse, lengths):
    W, xs = leaf(I, H), {"x": leaf(T, B, I), "keep": torch.rand(T, B) > 0.3}

    def step(state, inputs):
        h = (inputs["x"] @ W + state["h"] * inputs["keep"][:, None]).tanh()
        return {"h": h, "total": state["total"] + h.sum(1)}, (h, None, h > 0)

    agree_with_loop(step, {"h": leaf(B, H), "total": leaf(B)}, xs, [W], lengths=lengths, reverse=reverse)


def test_padding_is_never_read_and_an_empty_row_keeps_its_state():
    cell, h, xs = Leaky(), leaf(B, H), torch.randn(T, B, I)
    xs[2:, 0] = xs[:, 1] = torch.nan
    last, ys = ndt.scan(cell, h, xs, lengths=torch.tensor([2, 0, T]))
    (last.sum() + ys.sum()).backward()
    assert last[1].equal(h[1]) and not ys[:, 1].any()
    assert all(each.grad.isfinite().all() for each in cell.parameters())


def test_a_loop_that_is_not_one_kernel_says_why():
    with pytest.warns(UserWarning, match="not one kernel.*CumSum") as caught:
        ndt.scan(lambda h, x: (h.cumsum(1) - x, None), torch.zeros(B, H), torch.zeros(T, B, H))
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(H,), (1, H)])
def test_a_learned_first_state_is_broadcast(shape):
    cell, first, xs = Leaky(), leaf(*shape), leaf(T, B, I)
    agree_with_loop(cell, first, xs, [*cell.parameters()])
    assert_close(ndt.scan(cell, first.view(1, H), xs, [6, 1, 4]), loop(cell, first.expand(B, H), xs, [6, 1, 4]))


def test_no_steps():
    last, ys = ndt.scan(Leaky(), h := leaf(B, H), torch.zeros(0, B, I))
    assert last.equal(h) and ys.shape == (0, B, H)


def test_it_follows_the_optimiser_and_the_steps_python_values():
    cell = Leaky()
    agree(cell)
    models = scanning._scan_of.cache_info().misses
    for parameter in cell.parameters():
        parameter.grad = torch.randn_like(parameter)
    torch.optim.SGD(cell.parameters(), 0.1).step()
    cell.rate, cell.input.weight = 0.8, nn.Parameter(torch.randn(H, I))
    cell.recurrent.bias.data.zero_()
    agree(cell, steps=T + 3)
    assert scanning._scan_of.cache_info().misses == models
    agree(cell.eval())
    agree(cell.double(), torch.float64, rows=1, tolerance=1e-12)


def test_only_the_needed_gradients_are_asked_for_on_torchs_threads(monkeypatch):
    seen, cell = [], Leaky()

    def vjp(model, inputs, wrt):
        seen.append(([model.inputs[name].shape for name in wrt], nd.settings.thread_limit()))
        return nd.vjp(model, inputs, wrt=wrt)

    monkeypatch.setattr("nd.interop.torch.scanning.vjp", vjp)
    cell.recurrent.requires_grad_(False)
    torch.set_num_threads(3)
    ndt.scan(cell, torch.zeros(B, H), torch.randn(T, B, I))
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert not ndt.scan(cell, leaf(B, H), torch.randn(T, B, I))[1].requires_grad
    assert seen == [([(H, I), (H,)], 3)]


def test_second_derivatives_transforms_and_checkpoints():
    cell, h, xs, found = Leaky(), leaf(B, H), leaf(T, B, I), []
    for scan in (ndt.scan, loop):

        def loss(xs, scan=scan):
            return scan(cell, h, xs, lengths=[6, 2, 3], reverse=True)[1].square().sum()

        [slope] = torch.autograd.grad(loss(xs), xs, create_graph=True)
        penalty = torch.autograd.grad(slope.square().sum(), [h, *cell.parameters()])
        again = torch.autograd.grad(checkpoint(loss, xs, use_reentrant=False), xs)
        found.append([penalty, again, torch.func.grad(loss)(xs)])
    assert_close(*found)


def test_an_output_may_be_changed_in_place_before_the_backward_pass():
    W, xs, found = leaf(H, H), torch.randn(T, B, H), []
    for scan in (ndt.scan, loop):
        _, ys = scan(lambda h, x: ((x + h @ W).tanh(),) * 2, torch.zeros(B, H), xs)
        found.append(torch.autograd.grad(ys.mul_(3).sum(), W))
    assert_close(*found)


DRAWS = {
    "dropout": (lambda h: F.dropout(h, 0.25), 1),
    "dropout of a weight": (lambda h: h * nn.Dropout(0.5)(torch.ones(h.shape)), 1),
    "rand_like": (torch.rand_like, 0.5),
    "rand": (lambda h: torch.rand(*h.shape), 0.5),
    "randn": (lambda h: torch.randn(h.shape), 0),
    "bernoulli": (lambda h: torch.bernoulli(0.2 * h), 0.2),
    "bernoulli_": (lambda h: h.data.new(h.size()).bernoulli_(0.7).div_(0.7), 1),
    "normal": (lambda h: torch.normal(h, 0.5), 1),
    "a distribution": (lambda h: torch.distributions.Normal(2.0, 1.0).rsample(h.shape), 2),
}


@pytest.mark.parametrize("name", DRAWS)
def test_every_step_draws_anew_from_torchs_generator(name):
    draw, mean = DRAWS[name]

    def drawn():
        return ndt.scan(lambda h, _: (h, draw(h)), torch.ones(4, 50), torch.zeros(40))[1]

    torch.manual_seed(3)
    first, second = drawn(), drawn()
    torch.manual_seed(3)
    assert first.equal(drawn()) and not first.equal(second)
    assert len(first.unique(dim=0)) == 40 and first.mean().item() == pytest.approx(mean, abs=0.05)


def test_zoneout_has_the_gradients_of_the_masks_that_it_drew():
    cell, h, xs = Leaky(), leaf(B, H), torch.randn(T, B, I)

    def zoneout(h, x, keeps):
        return torch.where(keeps, h, cell(h, x)[0]), keeps

    last, masks = ndt.scan(lambda h, x: zoneout(h, x, torch.rand_like(h) < 0.4), h, xs)
    expected, _ = loop(lambda h, both: zoneout(h, *both), h, (xs, masks))
    assert_close(*[[each, torch.autograd.grad(each.sum(), [h, *cell.parameters()])] for each in (last, expected)])


class Spike(torch.autograd.Function):
    forward = staticmethod(lambda context, v: (v > 0).float())
    backward = staticmethod(lambda context, gradient: gradient)


class Reversal(torch.autograd.Function):
    forward = staticmethod(lambda context, v: v)
    backward = staticmethod(lambda context, gradient: -gradient)


OUTSIDE = torch.ones(B, H)
SCRIPTED = torch.jit.CompilationUnit("def squash(v):\n    return v.tanh()\n")


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda h: h.sort().values, "sort"),
        (lambda h: h * h.view(torch.int32), "view"),
        (lambda h: h if h.sum() > 0 else -h, "__bool__"),
        (lambda h: h * h.max().item(), "item"),
        (lambda h: h[h > 0].sum() + h, "__getitem__"),
        (lambda h: F.gumbel_softmax(h), "the random draw of gumbel_softmax"),
        (lambda h: h[:, torch.randperm(H)], "the random draw of randperm"),
        (lambda h: h * torch.poisson(OUTSIDE, generator=torch.Generator()), "the random draw of poisson"),
        (lambda h: OUTSIDE.add_(h), "add_ on a tensor from outside"),
        (lambda h: h * OUTSIDE.mul_(2), "mul_ on a tensor from outside"),
        (lambda h: (2 * h).detach().clamp_(0), "clamp_ behind"),
    ],
)
def test_what_cannot_be_traced_is_named_with_its_line(function, words):
    place = re.escape(f"{__file__}:{function.__code__.co_firstlineno}")
    with pytest.raises(nd.UnsupportedError, match=f"{words}.* cannot be traced, at {place}"):
        ndt.scan(lambda h, x: (function(h), x), leaf(B, H), leaf(T, B, I))
    assert OUTSIDE.eq(1).all()


@pytest.mark.parametrize(
    ("step", "error", "words"),
    [
        (lambda h, x: (h * random.random(), x), nd.UnsupportedError, "draws from Python's random"),
        (lambda h, x: (h * np.random.randn(3)[0], x), nd.UnsupportedError, "draws from numpy.random"),
        (lambda h, x: (Spike.apply(h), x), nd.UnsupportedError, "autograd.Function"),
        (lambda h, x: (Reversal.apply(h), x), nd.UnsupportedError, "autograd.Function"),
        (lambda h, x: (SCRIPTED.squash(h), x), nd.UnsupportedError, "TorchScript"),
        (lambda h, x: h, nd.ArgumentError, "expected"),
        (lambda h, x: ((h, h), x), nd.ArgumentError, "state"),
        (lambda h, x: (h, 3), nd.ArgumentError, "expected a tensor"),
        (lambda h, x: (x, x), nd.ShapeError, r"\(3, 4\).*\(3, 5\)"),
        (lambda h, x: (h.double(), x), nd.DTypeError, "float64.*float32"),
    ],
)
def test_a_bad_step(step, error, words):
    with pytest.raises(error, match=words):
        ndt.scan(step, leaf(B, H), leaf(T, B, I))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (dict(xs=()), "xs"),
        (dict(xs=torch.tensor(1.0)), "xs"),
        (dict(xs=(torch.zeros(T, B), torch.zeros(T + 1, B))), "xs"),
        (dict(state=np.zeros(3)), "state.* expected a tensor"),
        (dict(lengths=[1, 2]), "lengths has shape"),
        (dict(lengths=[1, 2, T + 1]), "lengths holds 7"),
        (dict(state=torch.zeros(H), lengths=[1, 2, 3]), "state"),
    ],
)
def test_bad_arguments(arguments, words):
    with pytest.raises(nd.Error, match=f"scan: .*{words}"):
        ndt.scan(lambda h, x: (h, x), **dict(state=torch.zeros(B, H), xs=torch.zeros(T, B, I)) | arguments)


def test_a_state_hidden_in_python_is_refused():
    hidden = [torch.zeros(B, I)]

    def step(state, x):
        hidden[0] = hidden[0] + x
        return state, hidden[0]

    with pytest.raises(nd.UnsupportedError, match="state"):
        ndt.scan(step, (), leaf(T, B, I))
