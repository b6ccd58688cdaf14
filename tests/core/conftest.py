import pytest

from nd import kernels
from nd._core import plugins
from nd._core.registry import registry


@pytest.fixture
def own_declarations():
    """Forget the ops, kernels and platforms that a test adds."""
    tables = [registry._ops, registry._overridden, kernels._overrides, plugins.declared_platforms]
    before, registered = [dict(table) for table in tables], set(kernels._kernels)
    yield
    for table, kept in zip(tables, before, strict=True):
        table.clear()
        table.update(kept)
    for key in set(kernels._kernels) - registered:
        if not kernels._kernels[key].built_in:
            del kernels._kernels[key]
    registry._found.clear()
    registry._announce()
