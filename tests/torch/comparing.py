"""Comparing two torch modules: their outputs, and the gradient of everything that went in."""

import torch
from torch.nn.utils.rnn import PackedSequence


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
