"""The errors of nd. Each is also the built-in exception that fits it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from .shapes.errors import DTypeError, Error, ShapeError

__all__ = ["ArgumentError", "DTypeError", "Error", "ShapeError", "UnknownOpError", "UnsupportedError"]


class ArgumentError(Error, ValueError):
    """An argument is missing, unknown, or holds a value that is not allowed."""


class UnknownOpError(Error, KeyError):
    """No op has this name."""

    __str__ = Exception.__str__  # KeyError would put the message in quotes


class UnsupportedError(Error, NotImplementedError):
    """The request is well formed, but nothing here can run it."""


@contextmanager
def blaming(subject: str) -> Iterator[None]:
    """Put `subject` in front of the message of any nd error raised inside, so that a check need not know its op."""
    try:
        yield
    except Error as error:
        error.args = (f"{subject}: {error}",)
        raise


def suggest(name: object, known: Iterable[str]) -> str:
    """The end of a message that offers the names closest to a wrong one. Empty if none is close."""
    if not isinstance(name, str):
        return ""
    import difflib  # slow to import

    known = list(known)
    close = difflib.get_close_matches(name.lower(), dict.fromkeys(option.lower() for option in known))
    options = [option for match in close for option in known if option.lower() == match]
    return f"; did you mean {' or '.join(options)}?" if options else ""
