"""Random steps against a loop in NumPy, and their gradients against its finite differences.

ND_RANDOM_STEPS=200 runs so many of each kind, and ND_RANDOM_STEPS=200:400 those seeds. Each new cell costs a compile.
"""

import os

import numpy as np
import pytest

import nd
from tests.cells.looping import assert_close
from tests.cells.random_steps import draw_cell
from tests.saving.reloading import assert_survives_saving

TOLERANCES = dict(float32=2e-4, float64=1e-9)


def seeds(count):
    return range(*map(int, os.environ.get("ND_RANDOM_STEPS", str(count)).split(":")))


def traced(cell):
    return nd.trace(cell.scanned, **cell.inputs())


def check_results(cell, found):
    expected = [array.astype(cell.dtype) for array in cell.reference(**cell.floats)]
    assert_close(found, expected, TOLERANCES[cell.dtype])


def check_gradients(cell):
    """Each gradient gives the slope along a random direction of its input."""
    outputs, backward = nd.vjp(traced(cell), [*cell.inputs().values()])
    check_results(cell, outputs)
    numbers = np.random.default_rng(0)
    weights = [numbers.standard_normal(y.shape, np.float32).astype(y.dtype) for y in outputs]

    def loss(name, change):
        results = cell.reference(**cell.floats | {name: cell.floats[name] + change})
        return sum((y * weight).sum() for y, weight in zip(results, weights, strict=True))

    for name, gradient in zip(cell.floats, backward(weights), strict=True):
        assert (gradient.shape, gradient.dtype) == (cell.floats[name].shape, cell.dtype)
        direction = numbers.standard_normal(gradient.shape)
        slope = (loss(name, 1e-7 * direction) - loss(name, -1e-7 * direction)) / 2e-7
        allowed = max(TOLERANCES[cell.dtype], 2e-6) * (1 + np.linalg.norm(gradient * direction))
        assert abs((gradient * direction).sum() - slope) <= allowed, name


@pytest.mark.parametrize("seed", seeds(12))
def test_any_step_on_generic(seed):
    print(cell := draw_cell(seed, is_fusible=seed % 2))
    with nd.use("generic"):
        check_results(cell, cell.scanned(**cell.inputs()))
        check_gradients(cell)
        assert_survives_saving(traced(cell), cell.inputs())


@pytest.mark.parametrize("seed", seeds(5))
def test_a_cell_is_one_kernel(seed):
    print(cell := draw_cell(seed))
    model = traced(cell)
    assert [node.platform for node in model.nodes() if node.op in ("Scan", "CellScan")] == ["numba"]
    check_results(cell, model(*cell.inputs().values()))


@pytest.mark.parametrize("seed", seeds(2))
def test_the_gradients_of_a_cell(seed):
    print(cell := draw_cell(seed))
    check_gradients(cell)
