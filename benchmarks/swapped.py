"""Python loops over one of torch's recurrent modules, before and after `swap`."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import attrs
import torch
from torch import Tensor, nn

from nd.interop.torch import freeze, swap

from .timing import Contest, Runner


@attrs.frozen
class Loop:
    """So many calls of T steps each, which pass their state on. The input is as wide as the state."""

    kind: str
    calls: int
    T: int
    B: int
    H: int

    def __str__(self) -> str:
        return f"{self.calls} x {self.kind}: {self.T}, {self.B}, {self.H}, {self.H}"

    def draw(self) -> tuple[nn.Module, Tensor]:
        torch.manual_seed(0)
        steps = () if self.kind.endswith("Cell") else (self.T,)
        return getattr(nn, self.kind)(self.H, self.H), torch.randn(self.calls, *steps, self.B, self.H)


def contest(loop: Loop, work: Callable[[Any, Tensor], list[Tensor]], prepare: Callable[[Any], Any] = swap) -> Contest:
    torch.backends.mkldnn.enabled = True
    module, x = loop.draw()
    modules = {"torch": module, "swapped": prepare(copy.deepcopy(module))}
    return Contest(str(loop), {name: Runner(functools.partial(work, each, x)) for name, each in modules.items()})


def unroll(module: nn.Module, x: Tensor) -> Tensor:
    is_cell, state, outputs = isinstance(module, nn.RNNCellBase), None, []
    for chunk in x:
        result = module(chunk, state)
        state = result if is_cell else result[1]
        outputs.append(result[0] if isinstance(result, tuple) else result)
    return torch.stack(outputs)


@torch.no_grad()
def forward(module: nn.Module, x: Tensor) -> list[Tensor]:
    return [unroll(module, x)]


def forward_and_backward(module: nn.Module, x: Tensor) -> list[Tensor]:
    module.zero_grad()
    unroll(module, x).square().sum().backward()
    return [each.grad for each in module.parameters()]


def inference(loop: Loop, _: int) -> Contest:
    return contest(loop, forward)


def frozen(loop: Loop, _: int) -> Contest:
    return contest(loop, forward, lambda module: freeze(swap(module)))


def training(loop: Loop, _: int) -> Contest:
    return contest(loop, forward_and_backward)


def ppo(loop: Loop, _: int) -> Contest:
    """A round of recurrent PPO: a rollout, then gradients on half of its rows. A finished episode resets the state."""
    torch.manual_seed(1)
    encoder, head = nn.Linear(loop.H, loop.H), nn.Linear(loop.H, 5)
    goes_on, advantages = (torch.rand(loop.calls, loop.B, 1) > 0.05).float(), torch.randn(loop.calls, loop.B, 5)

    def policy(lstm: nn.Module, x: Tensor) -> Tensor:
        rows, outputs = x.shape[2], []
        h = c = torch.zeros(1, rows, loop.H)
        for features, keep in zip(encoder(x).tanh(), goes_on[:, :rows], strict=True):
            output, (h, c) = lstm(features, (keep * h, keep * c))
            outputs.append(output)
        return head(torch.cat(outputs)).log_softmax(-1)

    def one_round(lstm: nn.Module, x: Tensor) -> list[Tensor]:
        half = loop.B // 2
        with torch.no_grad():
            before = policy(lstm, x)[:, :half]
        ratio, gain = (policy(lstm, x[:, :, :half]) - before).exp(), advantages[:, :half]
        loss = -torch.min(ratio * gain, ratio.clamp(0.8, 1.2) * gain).sum()
        return [*torch.autograd.grad(loss, [*lstm.parameters(), *encoder.parameters(), *head.parameters()])]

    return contest(loop, one_round)
