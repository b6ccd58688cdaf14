"""The most multiply-adds that one core can do: what the benchmarks compare the kernels with."""

import time

import numpy as np

from .language import TARGET, Int, Operand, Variable, each, fma
from .runtime.loader import compiled

_CHAINS = 12  # independent sums, enough to keep every unit busy
_ROUNDS = 2_000_000


def bare_multiply_adds(values: Operand, rounds: Int) -> None:
    factor = values.at(_CHAINS).load()
    sums = [Variable(values.at(chain).load()) for chain in range(_CHAINS)]
    for _ in each(0, rounds):
        for total in sums:
            total.value = fma(factor, factor, total.value)
    for chain, total in enumerate(sums):
        values.at(chain).store(total.value)


def multiply_adds_per_second() -> float:
    """In float32, the best of five runs of a few milliseconds."""
    dtype = np.dtype(np.float32)
    run, values = compiled(bare_multiply_adds, dtype).run, np.zeros((_CHAINS + 1, TARGET.lanes(dtype)), dtype)
    times = []
    for _ in range(5):
        start = time.perf_counter()
        run(values, _ROUNDS)
        times.append(time.perf_counter() - start)
    return _ROUNDS * _CHAINS * TARGET.lanes(dtype) / min(times)
