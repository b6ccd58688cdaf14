"""Naming the extra to install when an optional package is absent."""

from collections.abc import Iterator
from contextlib import contextmanager

from nd.errors import UnsupportedError


class _MissingExtra(UnsupportedError, ImportError):
    """Also an ImportError, as code that guards an import expects."""


@contextmanager
def needing(extra: str, purpose: str) -> Iterator[None]:
    """Put this around the import of an optional package."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise _MissingExtra(f"{purpose} needs the {extra} extra: pip install 'ndops[{extra}]'") from error
