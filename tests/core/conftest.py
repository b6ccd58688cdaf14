import pytest

import nd
from nd._core import shortcuts


@pytest.fixture
def own_declarations():
    """Forget the ops that a test declares."""
    before = dict(nd.registry._ops)
    yield
    for name, declared in list(nd.registry._ops.items()):
        if name not in before and not declared.__module__.startswith("nd."):
            del nd.registry._ops[name]
            vars(nd.ops).pop(name, None)
            shortcuts.known.clear()
