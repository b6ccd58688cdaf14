"""The order of the tests, and their independence of it."""

import sys

import numpy as np


def pytest_collection_modifyitems(items):
    """The longest go first, so that no worker is left with one at the end while the others are idle."""
    items.sort(key=lambda item: item.path.name != "test_widths.py")


def pytest_runtest_setup(item):
    """A generator that a module shares starts anew for each test, so that its data does not depend on the order."""
    helpers = [module for name, module in sys.modules.items() if name.startswith("tests.")]
    for module in (item.module, *helpers):
        for value in vars(module).values():
            if type(value) is np.random.Generator:
                bits = value.bit_generator
                bits.state = type(bits)(bits.seed_seq).jumped().state  # past what the module drew on import
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
