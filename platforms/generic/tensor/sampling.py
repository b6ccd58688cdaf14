"""Kernels that draw random numbers."""

from typing import Any

import numpy as np

from nd._core.randomness import current_streams
from nd.call import Call
from nd.constants import Array
from nd.kernels import Runner
from nd.ops.tensor.sampling import Normal, Uniform
from nd.platforms.working import working_dtype

from .preparing import computes, made


def _generator(op: Any) -> Any:
    return current_streams.get().generator(op.seed, op.stream)


@computes(Normal)
def _normal(op: Any, call: Call) -> Runner:
    shape, dtype = made(call).sizes, working_dtype(made(call).dtype)
    return lambda *_: _generator(op).standard_normal(shape, dtype) * op.scale + op.mean


@computes(Uniform)
def _uniform(op: Any, call: Call) -> Runner:
    shape, dtype = made(call).sizes, made(call).dtype
    with np.errstate(all="ignore"):
        largest = np.nextafter(np.array(op.high).astype(dtype), np.array(op.low).astype(dtype))

    def run(*_: Array) -> Any:
        share = _generator(op).random(shape)
        return np.minimum(np.asarray(op.low + share * (op.high - op.low), dtype), largest)  # rounding can reach high

    return run


@computes("Bernoulli")
def _bernoulli(op: Any, call: Call) -> Runner:
    return lambda probability: _generator(op).random(probability.shape) < probability


@computes("Multinomial")
def _multinomial(op: Any, call: Call) -> Runner:
    shape = made(call).sizes

    def run(logits: Array) -> Any:
        totals = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float64).cumsum(axis=1)
        draws = _generator(op).random(shape) * totals[:, -1:]
        return np.reshape([row.searchsorted(own, "right") for row, own in zip(totals, draws, strict=True)], shape)

    return run
