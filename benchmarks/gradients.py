"""Contests on the forward and backward pass of small networks: `nd.vjp` of a traced model against torch's autograd."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional as tf

import nd

from .timing import Contest, Runner

HEADS = 4


class Network(NamedTuple):
    """One function in both libraries. It takes the data, whose gradient is not wanted, and then the weights."""

    work: str
    ours: Callable[..., Any]
    theirs: Callable[..., Any]
    shapes: Sequence[tuple[int, ...]]


def _mlp(rows: int, *widths: int) -> Network:
    def run(relu: Any, x: Any, *weights: Any) -> Any:
        for W, b in zip(weights[:-2:2], weights[1:-2:2], strict=True):
            x = relu(x @ W + b)
        return x @ weights[-2] + weights[-1]

    layers = [shape for at, width in enumerate(widths[1:]) for shape in ((widths[at], width), (width,))]
    work = f"{rows} rows, {'-'.join(map(str, widths))}"
    return Network(work, lambda *a: run(nd.math.relu, *a), lambda *a: run(torch.relu, *a), [(rows, widths[0]), *layers])


def _convolutions(images: int, side: int, *channels: int) -> Network:
    def ours(x: Any, *weights: Any) -> Any:
        for W, b in zip(weights[::2], weights[1::2], strict=True):
            x = nd.math.relu(nd.ops.Conv(x, W, b, pads=(1, 1, 1, 1)))
            x = nd.ops.MaxPool(x, kernel_shape=(2, 2), strides=(2, 2))
        return x.mean((2, 3))

    def theirs(x: Any, *weights: Any) -> Any:
        for W, b in zip(weights[::2], weights[1::2], strict=True):
            x = tf.max_pool2d(tf.conv2d(x, W, b, padding=1).relu(), 2)
        return x.mean((2, 3))

    layers = [shape for at, count in enumerate(channels[1:]) for shape in ((count, channels[at], 3, 3), (count,))]
    work = f"{images} images of {side}x{side}, {'-'.join(map(str, channels))}"
    return Network(work, ours, theirs, [(images, channels[0], side, side), *layers])


def _attention(batch: int, steps: int, width: int) -> Network:
    def heads(x: Any) -> list[Any]:
        parts = [x[..., at * width : (at + 1) * width] for at in range(3)]
        return [part.reshape(x.shape[0], steps, HEADS, -1).swapaxes(1, 2) for part in parts]

    def ours(x: Any, gain: Any, bias: Any, Wqkv: Any, Wo: Any, W1: Any, W2: Any) -> Any:
        q, k, v = heads(nd.ops.LayerNormalization(x, gain, bias)[0] @ Wqkv)
        mixed = nd.math.softmax(q @ k.mT * (width // HEADS) ** -0.5) @ v
        x = x + mixed.swapaxes(1, 2).reshape(x.shape) @ Wo
        return x + nd.ops.Gelu(nd.ops.LayerNormalization(x, gain, bias) @ W1) @ W2

    def theirs(x: Any, gain: Any, bias: Any, Wqkv: Any, Wo: Any, W1: Any, W2: Any) -> Any:
        mixed = tf.scaled_dot_product_attention(*heads(tf.layer_norm(x, [width], gain, bias) @ Wqkv))
        x = x + mixed.swapaxes(1, 2).reshape(x.shape) @ Wo
        return x + tf.gelu(tf.layer_norm(x, [width], gain, bias) @ W1) @ W2

    weights = [(width,), (width,), (width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    return Network(f"{batch} rows of {steps} steps, width {width}", ours, theirs, [(batch, steps, width), *weights])


NETWORKS = {
    "mlp-tiny": _mlp(8, 16, 32, 32, 4),
    "mlp": _mlp(128, 784, 256, 256, 10),
    "convolutions": _convolutions(16, 32, 3, 32, 64, 128),
    "attention": _attention(8, 128, 128),
}


def contest(network: Network, threads: int) -> Contest:
    rng = np.random.default_rng(0)
    x, *weights = (rng.normal(size=shape).astype(np.float32) for shape in network.shapes)
    weights = [W / np.float32(np.sqrt(W.size / W.shape[0 if W.ndim == 4 else -1])) for W in weights]
    model = nd.trace(network.ours, nd.Spec(x.dtype, ("B", *x.shape[1:])), *weights)
    g, wrt = rng.normal(size=model(x, *weights).shape).astype(np.float32), list(model.inputs)[1:]
    data, seed, tensors = torch.tensor(x), torch.tensor(g), [torch.tensor(W, requires_grad=True) for W in weights]
    runners = {
        "torch": Runner(lambda: torch.autograd.grad(network.theirs(data, *tensors), tensors, seed)),
        # One unit that rounds to the other side of a kink moves a gradient by far more than rounding does.
        "nd.vjp": Runner(lambda: nd.vjp(model, [x, *weights], wrt=wrt)[1]([g])[1:], tolerance=2e-3),
    }
    return Contest(network.work, runners)
