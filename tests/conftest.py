"""The order of the tests."""


def pytest_collection_modifyitems(items):
    """The longest go first, so that no worker is left with one at the end while the others are idle."""
    items.sort(key=lambda item: item.path.name != "test_widths.py")
