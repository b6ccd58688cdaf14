"""Comparing two torch modules: their outputs, and the gradient of everything that went in."""

import copy

import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map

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


def loop(step, state, xs, lengths=None, reverse=False):
    """What scan should give. With lengths, each row is looped over alone."""
    if lengths is not None:

        def alone(at, count):
            row = each_of(lambda s: s[at, None], state), each_of(lambda x: x[:count, at, None], xs)
            return loop(step, *row, reverse=reverse)

        rows = [alone(*each) for each in enumerate(lengths)]
        steps = len(tree_leaves(xs)[0])
        padded = [each_of(lambda y: torch.cat([y, y.new_zeros(steps - len(y), *y.shape[1:])]), ys) for _, ys in rows]
        return each_of(lambda *s: torch.cat(s), *[s for s, _ in rows]), each_of(lambda *y: torch.cat(y, 1), *padded)
    ys, order = [], -1 if reverse else 1
    for time in range(len(tree_leaves(xs)[0]))[::order]:
        state, y = step(state, each_of(lambda x: x[time], xs))  # noqa: B023
        ys.append(y)
    return state, each_of(lambda *y: torch.stack(y), *ys[::order])


def each_of(function, *trees):
    return tree_map(lambda *parts: None if parts[0] is None else function(*parts), *trees)


def agree_with_loop(step, state, xs, parameters, tolerance=1e-5, **options):
    """The results, and the gradients of a random sum of them, of scan and of the loop."""
    leaves = [each for each in tree_leaves([state, xs, parameters]) if each is not None and each.requires_grad]
    found, structures = [], []
    for scan in (ndt.scan, loop):
        outputs, structure = tree_flatten(scan(step, state, xs, **options))
        outputs = [each.double() for each in outputs if each is not None]
        torch.manual_seed(1)
        loss = sum((each * torch.randn(each.shape)).sum() for each in outputs)
        found.append([outputs, torch.autograd.grad(loss, leaves, materialize_grads=True)])
        structures.append(structure)
    assert structures[0] == structures[1]
    assert_close(*found, tolerance)
