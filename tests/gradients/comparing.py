"""Holding gradients to torch's."""

import numpy as np
import torch

import nd

rng = np.random.default_rng(5)


def torch_gradients(function, inputs, seeds):
    tensors = [torch.tensor(x, requires_grad=x.dtype.kind == "f") for x in inputs]
    made = function(*tensors)
    made = made if isinstance(made, tuple | list) else [made]
    total = sum((y * torch.tensor(g)).sum() for y, g in zip(made, seeds, strict=True) if g is not None)
    floats = [each for each in tensors if each.requires_grad]
    found = iter(torch.autograd.grad(total, floats, allow_unused=True, materialize_grads=True))
    return [y.detach().numpy() for y in made], [next(found).numpy() if x.requires_grad else None for x in tensors]


def assert_close(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        if theirs is None:
            assert ours is None
            continue
        tolerance = (1e-10 if theirs.dtype == np.float64 else 3e-5) * np.abs(theirs).max(initial=1)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance, strict=True)


def assert_like_torch(target, function, inputs, without=(), **keywords):
    """`target` is a model or an op's name. The outputs at the positions `without` get no gradient."""
    outputs, backward = nd.vjp(target, inputs, **keywords)
    seeds = [
        rng.normal(size=y.shape).astype(y.dtype) if at not in without and y.dtype.kind == "f" else None
        for at, y in enumerate(outputs)
    ]
    expected, gradients = torch_gradients(function, inputs, seeds)
    assert_close(outputs, expected)
    assert_close(backward(seeds), gradients)


def arrays(shapes, dtype="float32", **sizes):
    return [rng.normal(size=[sizes.get(size, size) for size in shape]).astype(dtype) for shape in shapes]


def traced(function, shapes, dtype="float32"):
    return nd.trace(function, *[nd.Spec(dtype, shape) for shape in shapes])
