"""Code that runs on SymInts is right for every call that meets the guards it left."""

import operator
import pickle

import numpy as np
import pytest

from nd._core.executor.buffers import Buffer, Storage, dense_strides
from nd._core.executor.inputs import Inputs, Sizes
from nd.shapes import symint

OPERATIONS = [
    *(operator.add, operator.sub, operator.mul, min, max, symint.minimum, symint.maximum),
    lambda a, b: a // b if b else a,
    lambda a, b: a % b if b else a,
    lambda a, b: symint.select(symint.less(a, b), a, 2 * b),
    lambda a, b: a + 1 if a == b else abs(b),
    lambda a, b: len(range(a % 5)) + b,
    lambda a, b: a * np.int64(3) - b,
    lambda a, b: a if -(2**63) <= a <= 2**64 else b,
]


def compute(seed, sizes):
    random, values = np.random.default_rng(seed), [*sizes, -3, 0, 1, 4]
    for _ in range(6):
        a, b = (values[at] for at in random.integers(len(values), size=2))
        values.append(OPERATIONS[random.integers(len(OPERATIONS))](a, b))
    return values


def test_a_result_follows_from_any_sizes_that_meet_the_guards():
    random, reused = np.random.default_rng(0), 0
    for seed in range(300):
        inputs = Inputs([np.empty(random.integers(0, 9, 3))])
        results = compute(seed, inputs.spec(0, range(3)).shape)
        for shape in random.integers(0, 9, (6, 3)).tolist():
            if (sizes := Sizes([np.empty(shape)])).meet(inputs.guards.expected):
                reused += 1
                assert [*map(sizes, results)] == compute(seed, shape)
    assert reused > 200


def test_it_passes_for_an_int_and_pins_itself_where_one_is_needed():
    inputs = Inputs([np.empty(7)])
    (size,) = inputs.spec(0, [0]).shape
    assert isinstance(size, int)
    assert f"{size}" == "7"
    assert Sizes([np.empty(9)]).meet(inputs.guards.expected)
    assert (np.zeros(size).shape, size / 2, size.bit_length(), pickle.loads(pickle.dumps(size))) == ((7,), 3.5, 3, 7)
    assert not Sizes([np.empty(9)]).meet(inputs.guards.expected)


def test_a_decision_after_the_plan_is_finished_is_an_error():
    inputs = Inputs([np.empty(7)])
    (size,) = inputs.spec(0, [0]).shape
    inputs.guards.close()
    with pytest.raises(RuntimeError, match="after its plan was finished"):
        bool(size > 5)


def test_buffers_are_indexed_and_reshaped_as_numpy_does():
    random, array, views = np.random.default_rng(1), np.arange(360).reshape(3, 4, 5, 6), 0

    def bound():
        return None if random.random() < 0.5 else int(random.integers(-7, 8))

    def read(buffer):
        return np.ndarray(buffer.shape, array.dtype, array, buffer.offset if buffer.size else 0, buffer.strides)

    for _ in range(400):
        index = tuple(
            slice(bound(), bound(), int(random.choice([1, 1, 1, 2, -1, -3]))) for _ in range(random.integers(5))
        )
        order = random.permutation(4).tolist() if random.random() < 0.5 else [0, 1, 2, 3]
        whole = Buffer(Storage(0), array.dtype, array.shape, dense_strides(array.shape, array.itemsize))
        buffer, expected = whole[index].transpose(order), array[index].transpose(order)
        np.testing.assert_array_equal(read(buffer), expected)
        cut = random.integers(5)
        shape = (int(np.prod(expected.shape[:cut])), 1, int(np.prod(expected.shape[cut:])))
        reshaped = buffer.reshape(shape)
        assert (reshaped is not None) == (not expected.size or np.shares_memory(expected.reshape(shape), array))
        if reshaped is not None:
            views += 1
            np.testing.assert_array_equal(read(reshaped), expected.reshape(shape))
    assert views > 100
