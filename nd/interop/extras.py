"""Naming the extra to install when an optional package is absent."""

from collections.abc import Iterator
from contextlib import contextmanager

from nd.errors import UnsupportedError

_PACKAGES = {"keras": "h5py", "bfloat16": "ml_dtypes"}
"""What an extra installs, where that has another name."""


class _MissingExtra(UnsupportedError, ImportError):
    """Also an ImportError, as code that guards an import expects."""


@contextmanager
def needing(extra: str, purpose: str) -> Iterator[None]:
    """Put this around the import of an optional package."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise _MissingExtra(f"{purpose} needs the {extra} extra: pip install {_PACKAGES.get(extra, extra)}") from error
