"""What people write in cells, under scan and in a plain loop. They run on generic, so that nothing is compiled."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations

import nd
from nd.interop import torch as ndt
from tests.torch.comparing import agree_with_loop, leaf

pytestmark = pytest.mark.filterwarnings("ignore:scan. this loop is not one kernel")

T, B, I, H = 4, 3, 5, 8
DOUBLE = dict(dtype=torch.float64)


@pytest.fixture(autouse=True)
def on_generic():
    torch.manual_seed(0)
    with nd.use("generic"):
        yield


def written_in_place(z, h, p):
    z += h
    z[:, :3].neg_()
    z[:, 3:] += p[3:]
    z[:, 0] = h[:, 1]
    z[h > 0.5] = 0.25
    return F.relu(z.mul_(2).add_(h, alpha=0.5), inplace=True)


def accumulated(z, h, p):
    total, halves = torch.zeros(B, H, **DOUBLE), h.new_empty(B, H)
    total += z
    total.addcmul_(h, p)
    halves[:, :4], halves[:, 4:] = z[:, 4:], h[:, :4]
    return total * halves


def partly_without_gradients(z, h, p):
    with torch.no_grad():
        scale = (h * p).abs().add_(1)
    return z / scale + h.data * z


# Each takes z, which depends on x and h, the state h, and a parameter p [H].
STEPS = {
    "arithmetic": lambda z, h, p: (1 - z) * 0.5 + 2 / (2 + h**2) - (-z) ** 3 / 7 + 1.5**h + torch.rsub(z, p, alpha=2),
    "smooth activations": lambda z, h, p: F.silu(z) + F.gelu(h) + F.gelu(z, approximate="tanh") + F.mish(z) + z.erf(),
    "logistic": lambda z, h, p: F.logsigmoid(z) + F.softplus(z, 2, 1) + z.sigmoid().logit() + torch.logaddexp(z, h),
    "exponential units": lambda z, h, p: F.elu(z, 0.7) + F.selu(z) + F.celu(z, 0.5) + F.softsign(z) + F.tanhshrink(z),
    "rectifiers": lambda z, h, p: F.leaky_relu(z, 0.25) + F.relu6(9 * z) + F.prelu(z, p) + F.threshold(z, 0.1, 2.0),
    "hard": lambda z, h, p: (
        F.hardtanh(z) + F.hardsigmoid(z).detach() + F.hardswish(z) + F.hardshrink(z) + F.softshrink(z)
    ),
    "elementary": lambda z, h, p: z.sin() * h.cos() + (z.square() + 1).rsqrt().log() + z.abs().log1p() + h.expm1(),
    "straight through": lambda z, h, p: z + (z.round() + z.sign() + z.floor() - z).detach(),
    "where": lambda z, h, p: torch.where((z > 0) & ~(h >= p), z, 0.3) + z.masked_fill(h < 0.2, -1) + (z != h) * p,
    "masks as numbers": lambda z, h, p: (z > h).double() * z + (z > 0).type_as(h) * ((z < 1) * (h > 0)),
    "clamp": lambda z, h, p: z.clamp(-0.5, 1) + z.clamp(min=p) + h.clamp_max(0.1) + torch.maximum(z, h).min(p),
    "fused arithmetic": lambda z, h, p: torch.lerp(h, z, p) + h.lerp(z, 0.3) + torch.addcmul(p, z, h, value=0.5),
    "moments": lambda z, h, p: (z - z.mean(-1, keepdim=True)) / z.std(1, keepdim=True) + z.var(1, False)[:, None],
    "reductions": lambda z, h, p: z * z.sum(1, True) + z.amax(-1, True) + h.min(1, True).values + z.logsumexp(1, True),
    "over the batch": lambda z, h, p: z - z.mean(0) + h.max(),
    "norms": lambda z, h, p: F.normalize(z) + z.norm(dim=1, keepdim=True) + z.norm(1, -1, True) + (0 * h).norm(),
    "softmax": lambda z, h, p: z.softmax(-1).cumsum(-1) + F.log_softmax(z, dim=1) + F.softmin(h, 0),
    "layer norm": lambda z, h, p: F.layer_norm(z, (H,)) + F.rms_norm(z, (H,), p) + F.group_norm(z, 2, p, p),
    "chunk and cat": lambda z, h, p: torch.cat([*z.chunk(3, 1)[::-1], h], 1).split([5, H, 3], -1)[1],
    "stack and unbind": lambda z, h, p: torch.mul(*torch.stack([z, h], 1).tanh().unbind(1)),
    "slices": lambda z, h, p: torch.cat([z[:, ::2], h[..., -3:], z[:, -1, None]], -1) + z[0] + F.pad(z[:, 2:], (2, 0)),
    "reordering": lambda z, h, p: z.flip(1) + z.roll(3, 1) + z[:, np.arange(H) % 2] + F.glu(z.repeat(1, 2)) + z.T.mT,
    "heads": lambda z, h, p: torch.einsum("bnd,de->bne", z.view(z.size(0), 4, -1), p[:4].view(2, 2)).flatten(1),
    "products": lambda z, h, p: (
        torch.addmm(p, z, p.outer(p), beta=2) + (z @ p)[:, None] + (z[..., None] @ h[:, None])[:, 1]
    ),
    "convolution": lambda z, h, p: F.conv1d(z.view(B, 2, 4), p[:6].view(2, 1, 3), padding=1, groups=2).flatten(1),
    "new tensors": lambda z, h, p: torch.max(z, torch.zeros_like(z)) + h.new_ones(H) * torch.arange(H) + p.expand_as(h),
    "computed weights": lambda z, h, p: z * F.softplus(p) + h @ torch.diag(p).matrix_exp().t(),
    "views of views": lambda z, h, p: (
        (z * h).view(B, 2, 4)[:, 1].repeat(1, 2) + z.view(-1)[2:][:H].view(1, H) + h[None][0]
    ),
    "not finite": lambda z, h, p: z.masked_fill(z > 1, torch.inf).nan_to_num(posinf=2) * (h > 1).any(1, keepdim=True),
    "in place": written_in_place,
    "accumulated": accumulated,
    "no_grad": partly_without_gradients,
}


@pytest.mark.parametrize("name", STEPS)
def test_a_step_agrees_with_the_loop(name):
    Wx, Wr, p = leaf(I, H, **DOUBLE), leaf(H, H, **DOUBLE), leaf(H, **DOUBLE)

    def step(h, x):
        y = STEPS[name](x @ Wx + F.linear(h, Wr) / 3, h, p)
        return y.tanh(), y

    agree_with_loop(step, leaf(B, H, **DOUBLE), leaf(T, B, I, **DOUBLE), [Wx, Wr, p], tolerance=1e-9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [1, B])
def test_common_spellings_of_a_cell_are_one_kernel(rows):
    linear, norm = parametrizations.weight_norm(nn.Linear(I + H, 3 * H)), nn.GroupNorm(2, H)

    def step(h, x):
        a, b, c = linear(torch.cat([x, h], 1)).view(rows, 3, H).unbind(1)
        h = torch.lerp(h, norm(a), b.sigmoid()) + (c - c.max(1, keepdim=True)[0].detach()).exp().clamp(max=0.8)
        return h, h

    agree_with_loop(step, leaf(rows, H), leaf(T, rows, I), [*linear.parameters(), *norm.parameters()])


def test_a_layer_called_on_one_step():
    layer = nn.LSTM(I, H)
    state = leaf(1, B, H), leaf(1, B, H)
    agree_with_loop(lambda state, x: layer(x[None], state)[::-1], state, leaf(T, B, I), [*layer.parameters()])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("library", [nn, ndt])
@pytest.mark.parametrize("kind", ["LSTMCell", "GRUCell", "RNNCell"])
def test_a_cell_of_a_library(kind, library):
    cell = getattr(library, kind)(I, H)

    def step(state, x):
        state = cell(x, state)
        return state, state

    state = (leaf(B, H), leaf(B, H)) if kind == "LSTMCell" else leaf(B, H)
    agree_with_loop(step, state, leaf(T, B, I), [*cell.parameters()])


def test_a_module_with_parametrised_weights_and_embedded_tokens():
    class Cell(nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding = nn.Embedding(7, H, padding_idx=2)
            self.layers = nn.Sequential(
                parametrizations.weight_norm(nn.Linear(2 * H, H)),
                nn.LayerNorm(H),
                parametrizations.orthogonal(nn.Linear(H, H)),
                nn.RMSNorm(H),
                nn.GroupNorm(2, H),
                nn.Dropout(),
                parametrizations.spectral_norm(nn.Linear(H, H)),
                nn.BatchNorm1d(H),
            )

        def forward(self, h, token):
            h = self.layers(torch.cat([self.embedding(token), h], -1))
            return h, h.argmax(-1)

    cell = Cell().double()
    cell.layers(3 * torch.randn(9, 2 * H, **DOUBLE))  # moves the running statistics
    cell.eval()
    agree_with_loop(
        cell, leaf(B, H, **DOUBLE), torch.arange(T * B).view(T, B) % 7, [*cell.parameters()], tolerance=1e-9
    )
