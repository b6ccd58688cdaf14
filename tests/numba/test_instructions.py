"""The operations whose instructions differ between CPUs, each in a kernel of a few lines."""

import numpy as np
import pytest

from nd.platforms.numba.language import TARGET, Int, Operand, dot_of_bytes, flushing_denormals
from nd.platforms.numba.language.cpu.instructions import BYTE_OFFSET
from nd.platforms.numba.runtime.loader import compiled
from tests.numba import guarded

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def swap_first(short: Operand, whole: Operand, count: Int) -> None:
    loaded = short.data.load_first(count)
    short.data.store_first(count, whole.data.load())
    whole.data.store(loaded)


def add_dots(unsigned: Operand, signed: Operand, total: Operand) -> None:
    total.data.store(dot_of_bytes(unsigned.data.load(), signed.data.load(), total.data.load()))


def multiply_flushing(values: Operand, factors: Operand) -> None:
    with flushing_denormals():
        values.data.store(values.data.load() * factors.data.load())


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
def test_a_partial_vector_touches_only_its_own_elements(dtype):
    lanes = TARGET.lanes(dtype)
    for count in range(-2, lanes + 3):
        used = min(max(count, 0), lanes)
        memory, whole = guarded.copy(np.arange(1, used + 2, dtype=dtype)), -np.arange(1, lanes + 1, dtype=dtype)
        compiled(swap_first, dtype).run(memory[1:] if used else guarded.zeros(0, dtype), whole, count)
        assert memory.tolist() == [1, *range(-1, -used - 1, -1)]
        assert whole.tolist() == [*range(2, used + 2), *[0] * (lanes - used)]


def test_the_dot_product_of_bytes_is_exact():
    rng, lanes = np.random.default_rng(0), TARGET.lanes(FLOAT32)
    for _ in range(50):
        unsigned = rng.integers(-99, 355, (lanes, 4)).clip(0, 255).astype(np.uint8)
        signed, total = rng.integers(-64, 65, (lanes, 4), np.int8), rng.integers(-(2**30), 2**30, lanes, np.int32)
        expected = total + ((unsigned.astype(int) - BYTE_OFFSET) * signed).sum(axis=1)
        compiled(add_dots, FLOAT32).run(unsigned, signed, total)
        np.testing.assert_array_equal(total, expected)


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
def test_denormal_operands_and_results_are_zero_only_within_the_block(dtype):
    tiny = np.finfo(dtype).tiny
    for value, factor, expected in [(tiny / 4, 8, 0), (tiny, 0.5, 0), (tiny, 2, tiny * 2)]:
        values, factors = (np.full(TARGET.lanes(dtype), each, dtype) for each in (value, factor))
        compiled(multiply_flushing, dtype).run(values, factors)
        assert not (values != expected).any()
        assert tiny / 2 > 0
