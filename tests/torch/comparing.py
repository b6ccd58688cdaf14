"""Comparing two torch modules: their outputs, and the gradient of everything that went in."""

import copy

import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence

from nd.interop import torch as ndt

LAYERS = ["LSTM", "GRU", "RNN"]
KINDS = [*LAYERS, "LSTMCell", "GRUCell", "RNNCell"]


def tensors(tree):
    if isinstance(tree, PackedSequence):
        return [tree.data]
    return [tree] if isinstance(tree, torch.Tensor) else [each for part in tree or () for each in tensors(part)]


def assert_close(found, expected, tolerance=1e-5):
    """To a fraction of each tensor's largest magnitude."""
    for mine, theirs in zip(tensors(found), tensors(expected), strict=True):
        largest = theirs.abs().max().item() if theirs.numel() else 0
        torch.testing.assert_close(mine, theirs, rtol=0, atol=tolerance * largest)


def results(module, run, leaves):
    """The outputs of `run(module)`, and the gradients of a random sum of them."""
    torch.manual_seed(1)
    outputs = tensors(run(module))
    loss = sum((each * torch.randn(each.shape, dtype=each.dtype)).sum() for each in outputs)
    return outputs, torch.autograd.grad(loss, [*tensors(leaves), *module.parameters()])


def leaf(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


class Network(nn.Module):
    """From x [T, B, 4] to one tensor, through two calls of a recurrent module, so that a state is passed on."""

    def __init__(self, kind, units=6, **options):
        super().__init__()
        self.rnn, self.is_cell = getattr(nn, kind)(4, units, **options), kind.endswith("Cell")

    def forward(self, x):
        if self.is_cell:
            return torch.cat(tensors(self.rnn(x[1], self.rnn(x[0]))), -1)
        output, state = self.rnn(x, self.rnn(x)[1])
        return output + sum(part.sum((0, 2))[:, None] for part in tensors(state))


def networks(kind, **options):
    """A swapped Network, and torch's own with the same weights."""
    torch.manual_seed(0)
    theirs = Network(kind, **options)
    return ndt.swap(copy.deepcopy(theirs)), theirs


def agree(ours, theirs, x):
    assert_close(results(ours, lambda model: model(x), x), results(theirs, lambda model: model(x), x))
