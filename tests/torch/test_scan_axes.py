"""Cells whose rows have more axes than one, or that have no rows, are one kernel too."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import nd
from tests.torch.comparing import agree_with_loop, leaf

pytestmark = pytest.mark.filterwarnings("error")

T, I, HEADS, D, N = 4, 5, 2, 7, 6
H = HEADS * D


def multi_head_slstm(B):
    project, R, norm = nn.Linear(I, 4 * H), leaf(4, HEADS, D, D), nn.GroupNorm(HEADS, H)

    def step(state, x):
        h, c, n = state
        i, f, g, o = (project(x).view(-1, 4, HEADS, D) + torch.einsum("bhd,ghde->bghe", h, R) / D).unbind(1)
        c, n = f.sigmoid() * c + i.exp() * g.tanh(), f.sigmoid() * n + i.exp()
        h = o.sigmoid() * c / (1 + n.abs())
        return (h, c, n), norm(h.flatten(1))

    return step, tuple(leaf(B, HEADS, D) for _ in range(3)), leaf(T, B, I), [R, project.weight, norm.weight]


def heads_in_front(B):
    R, gate = leaf(HEADS, D, D), nn.Linear(H, HEADS)

    def step(h, x):
        z = torch.bmm(h.view(-1, HEADS, D).transpose(0, 1), R).transpose(0, 1)
        return x * h[:, :D].repeat(1, HEADS) + (z.softmax(-1) * gate(h).unsqueeze(-1)).reshape(-1, H), z.amax(-1)

    return step, leaf(B, H), leaf(T, B, H), [R, gate.weight]


def mamba(B):
    A, select = leaf(H, N), nn.Linear(H, H + 2 * N)

    def step(h, x):
        dt, b, c = select(x).split([H, N, N], -1)
        dt = F.softplus(dt)
        h = torch.exp(-dt[..., None] * A.exp()) * h + torch.einsum("bd,bn,bd->bdn", dt, b, x)
        return h, torch.einsum("bdn,bn->bd", h, c)

    return step, leaf(B, H, N), leaf(T, B, H), [A, select.weight]


def delta_rule(B):
    def step(S, given):
        k, v = given[0].softmax(-1), given[1]
        S = S + k.unsqueeze(-1) @ (v.unsqueeze(-2) - k.unsqueeze(-2) @ S)
        return S, S.mean(2)

    return step, leaf(B, HEADS, D, N), (leaf(T, B, HEADS, D), leaf(T, B, HEADS, N)), []


def mlstm(B):
    project = nn.Linear(I, 3 * H + 2)

    def step(state, x):
        q, k, v, i, f = project(x).split([H, H, H, 1, 1], -1)
        C = f.sigmoid()[..., None] * state[0] + (i * v).unsqueeze(2) @ k.unsqueeze(1)
        n = f.sigmoid() * state[1] + i * k
        return (C, n), (C @ q.unsqueeze(-1)).squeeze(-1) / (n * q).sum(-1, keepdim=True).abs().clamp(min=1)

    return step, (leaf(B, H, H), leaf(B, H)), leaf(T, B, I), [project.weight]


def gates_normalised_together(B):
    project, gain = nn.Linear(I + H, 3 * H), leaf(3, H)

    def step(h, x):
        z = F.layer_norm(project(torch.cat([x, h], 1)).view(-1, 3, H), (H,)) * gain
        return torch.lerp(h, z[:, 2].tanh(), z[:, :2].sigmoid().mean(1)), h

    return step, leaf(B, H), leaf(T, B, I), [gain, project.weight]


def attention_to_a_memory(B):
    cell, memory = nn.GRUCell(I + H, H), leaf(B, N, H)

    def step(h, x):
        weights = (memory @ h.unsqueeze(2)).softmax(1)
        return cell(torch.cat([x, (weights * memory).sum(1)], 1), h), weights

    return step, leaf(B, H), leaf(T, B, I), [memory, cell.weight_ih]


def forward_algorithm(B):
    moves = leaf(N, N)
    return lambda a, x: ((a.unsqueeze(2) + moves).logsumexp(1) + x, None), leaf(B, N), leaf(T, B, N), [moves]


def spikes_as_truth_values(B):
    project = nn.Linear(I, H)

    def step(state, x):
        v = torch.where(state[1], 0, state[0]) * 0.9 + project(x)
        return (v, v > 0.3), (v, v > 0.3)

    return step, (leaf(B, H), torch.rand(B, H) < 0.5), leaf(T, B, I), [project.weight]


def layers_in_one_state(B):
    layer = nn.GRU(I, H, 2)
    return lambda h, x: layer(x[None], h)[::-1], leaf(2, B, H), leaf(T, B, I), [*layer.parameters()]


def rows_as_columns(B):
    W, U = leaf(H, H), leaf(H, I)
    return lambda h, x: (torch.tanh(W @ h / H + U @ x),) * 2, leaf(H, B), leaf(T, I, B), [W, U]


def a_count_that_the_rows_share(B):
    return lambda s, x: ((s[0] + x / (s[1] ** 2 + 1), s[1] + 1), s[1]), (leaf(B, I), leaf(1)), leaf(T, B, I), []


def no_batch(_):
    cell, W = nn.LSTMCell(I, H), leaf(H, N)
    return lambda s, x: (cell(x, s), (s[0].sum(), s[0] @ W)), (leaf(H), leaf(H)), leaf(T, I), [W, *cell.parameters()]


ROWS_FIRST = [multi_head_slstm, heads_in_front, mamba, delta_rule, gates_normalised_together]
ROWS_FIRST += [mlstm, forward_algorithm, spikes_as_truth_values]
OTHERS = [attention_to_a_memory, layers_in_one_state, rows_as_columns, a_count_that_the_rows_share, no_batch]


@pytest.mark.parametrize("rows", [1, HEADS, 3])  # as many as something else has must not mislead
@pytest.mark.parametrize("cell", ROWS_FIRST + OTHERS)
def test_it_is_fused_and_agrees_with_a_loop(cell, rows):
    torch.manual_seed(0)
    options = dict(lengths=[T, 1, 2], reverse=True) if rows == 3 and cell in ROWS_FIRST else {}
    with nd.use("generic"):
        agree_with_loop(*cell(rows), 1e-4, **options)


def test_heads_on_compiled_kernels():
    torch.manual_seed(0)
    agree_with_loop(*heads_in_front(3), 1e-4, lengths=[1, T, 2])
