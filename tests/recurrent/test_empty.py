"""Each size of each op at zero in turn. Random draws seldom get to all of them."""

import inspect
import random

import pytest

import nd
from nd.testing import checks, drawing, values
from nd.testing.gradients import check_gradients
from nd.testing.sampler import Sampler

OPS = [name for name, declared in nd.registry.items() if declared.__module__.startswith("nd.ops.recurrent")]
PLATFORMS = ["generic", "numba", "onednn"]
ZERO = next(choice for choice in range(20) if values.size(Sampler({"size N": choice}), "N") == 0)


def valid_call(declared, size):
    source = random.Random(size)
    while True:
        sampler = Sampler({f"size {size}": ZERO}, source)
        case = drawing.draw(sampler, declared)
        try:
            return sampler, case, case.validate()
        except nd.Error:
            continue


@pytest.mark.parametrize("name", OPS)
def test_every_platform_agrees_when_a_size_is_zero(name):
    declared = nd.registry[name]
    for size in set(inspect.signature(getattr(declared, "of", declared).signature).parameters) - {"self", "given"}:
        sampler, case, call = valid_call(declared, size)
        checks.check_platforms(sampler, case, call, case.accepting_platforms("kernel", PLATFORMS))
        if platforms := case.accepting_platforms("gradient", PLATFORMS):
            check_gradients(sampler, case, call, platforms)
