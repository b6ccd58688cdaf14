"""Contests on a user's own cell. The peers are given z = x @ Wx + b for all steps in one product."""

import functools
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import attrs
import torch

import nd

from . import steps
from .layers import Data
from .startup import python
from .steps import CELLS, EPSILON, SIZES, Recurrence
from .timing import Contest, Runner

ROWS = {f"{name}-{size}": Recurrence(cell, *SIZES[size]) for name, cell in CELLS.items() for size in SIZES}
GRADIENT_AGREEMENT = 1e-4  # a weight's gradient is a sum over thousands of rows, in another order in each library

TORCH = SimpleNamespace(
    split=lambda v, count: v.chunk(count, -1),
    norm=lambda v: torch.nn.functional.layer_norm(v, v.shape[-1:], eps=EPSILON),
    **{name: getattr(torch, name) for name in ("sigmoid", "relu", "tanh", "exp", "maximum")},
)


def inference(recurrence: Recurrence, _: int) -> Contest:
    data = recurrence.draw()
    tensors, state = as_tensors(recurrence, data)
    runners = {
        "torch loop": Runner(torch.inference_mode()(lambda: [torch_loop(recurrence, tensors, state)])),
        "JAX": in_jax(recurrence, data, trains=False),
        "model": steps.inference(recurrence, data),
        "nd.scan": steps.eager(recurrence, data),
    }
    return Contest(str(recurrence), runners)


def training(recurrence: Recurrence, _: int) -> Contest:
    data = recurrence.draw()
    runners = {
        "torch loop": torch_training(torch_loop, recurrence, data),
        "JAX": in_jax(recurrence, data, trains=True),
        "nd.vjp": steps.training(recurrence, data),
    }
    return of_gradients(recurrence, runners)


def training_in_torch(recurrence: Recurrence, _: int) -> Contest:
    data, loops = recurrence.draw(), {"torch loop": torch_loop, "nd's scan": torch_scan}
    return of_gradients(recurrence, {name: torch_training(loop, recurrence, data) for name, loop in loops.items()})


def inference_beside_layer(recurrence: Recurrence, _: int) -> Contest:
    data = recurrence.draw()
    inputs = [data["x"], *(nd.constant(data[name]) for name in ("Wx", "Wr", "b"))]
    runners = {
        "lstmLayer": Runner(functools.partial(nd.execute, "lstmLayer", inputs), lambda outputs: outputs[:1]),
        "model": steps.inference(recurrence, data),
        "nd.scan": steps.eager(recurrence, data),
    }
    return Contest(str(recurrence), runners)


def training_beside_layer(recurrence: Recurrence, _: int) -> Contest:
    data, gradient = recurrence.draw(), recurrence.gradient_of_h()

    def layer() -> list[Any]:
        _, backward = nd.vjp("lstmLayer", [data[name] for name in ("x", "Wx", "Wr", "b")])
        dx, dWx, dWr, db = backward([gradient, None, None])
        return [dx, dWx, db, dWr]

    return of_gradients(recurrence, {"lstmLayer": Runner(layer), "model": steps.training(recurrence, data)})


def of_gradients(recurrence: Recurrence, runners: dict[str, Runner]) -> Contest:
    return Contest(str(recurrence), {n: attrs.evolve(r, tolerance=GRADIENT_AGREEMENT) for n, r in runners.items()})


def as_tensors(recurrence: Recurrence, data: Data) -> tuple[dict[str, torch.Tensor], tuple[torch.Tensor, ...]]:
    return {name: torch.tensor(array) for name, array in data.items()}, tuple(map(torch.tensor, recurrence.state()))


def torch_loop(recurrence: Recurrence, w: Any, state: Any) -> torch.Tensor:
    outputs = []
    for z in (w["x"] @ w["Wx"] + w["b"]).unbind():
        state, h = recurrence.cell.step(TORCH, w, state, z)
        outputs.append(h)
    return torch.stack(outputs)


def torch_scan(recurrence: Recurrence, w: Any, state: Any) -> torch.Tensor:
    return nd.interop.torch.scan(steps.whole_step(recurrence.cell, TORCH, w), state, w["x"])[1]


def torch_training(loop: Callable[..., torch.Tensor], recurrence: Recurrence, data: Data) -> Runner:
    (tensors, state), gradient = as_tensors(recurrence, data), torch.tensor(recurrence.gradient_of_h())
    leaves = [tensor.requires_grad_() for tensor in tensors.values()]
    return Runner(lambda: torch.autograd.grad(loop(recurrence, tensors, state), leaves, gradient))


@functools.cache
def jax_on_one_core() -> Any:
    """XLA has no thread count to set. Its pools take the size and the cores of the thread that starts them."""
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    jax.devices("cpu")
    os.sched_setaffinity(0, cores)
    return jax


def in_jax(recurrence: Recurrence, data: Data, trains: bool) -> Runner:
    jax = jax_on_one_core()
    lib = SimpleNamespace(
        split=functools.partial(jax.numpy.split, axis=-1),
        norm=lambda v: (v - v.mean(-1, keepdims=True)) * jax.lax.rsqrt(v.var(-1, keepdims=True) + EPSILON),
        sigmoid=jax.nn.sigmoid,
        relu=jax.nn.relu,
        **{name: getattr(jax.numpy, name) for name in ("tanh", "exp", "maximum")},
    )

    def forward(w: Any, state: Any) -> list[Any]:
        return [jax.lax.scan(functools.partial(recurrence.cell.step, lib, w), state, w["x"] @ w["Wx"] + w["b"])[1]]

    def backward(w: Any, state: Any, gradient: Any) -> list[Any]:
        [found] = jax.vjp(lambda w: forward(w, state), w)[1]([gradient])
        return [found[name] for name in data]

    compiled = jax.jit(backward if trains else forward)
    arguments = jax.device_put([data, recurrence.state(), *[recurrence.gradient_of_h()] * trains])
    return Runner(lambda: jax.block_until_ready(compiled(*arguments)))


def first_call(name: str, trains: bool, cache: Path) -> None:
    python(f"from benchmarks.steps import first_call; first_call({name!r}, {trains})", ND_CACHE_DIR=str(cache))


@functools.cache
def caches() -> tempfile.TemporaryDirectory[str]:
    """Its folder `shared` has the kernels that every cell needs, from a run of a cell that is not timed."""
    folder = tempfile.TemporaryDirectory()
    for trains in (False, True):
        first_call("elman", trains, Path(folder.name, "shared"))
    return folder


def compiling(name: str, trains: bool, _: int) -> Contest:
    """Two processes in turn on one cache, so that only the first compiles."""
    cache = Path(tempfile.mkdtemp(dir=caches().name))
    shutil.copytree(cache.with_name("shared"), cache, dirs_exist_ok=True)
    runner = Runner(functools.partial(first_call, name, trains, cache), None)
    work = "training" if trains else "inference"
    return Contest(work, {"new cell": runner, "cached": runner}, cold=True, most_rounds=1)
