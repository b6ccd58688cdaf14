"""The errors of nd. Each is also the built-in exception that fits it."""

from collections.abc import Iterable

from .shapes.errors import DTypeError, Error, ShapeError

__all__ = ["ArgumentError", "DTypeError", "Error", "ShapeError", "UnknownOpError", "UnsupportedError"]


class ArgumentError(Error, ValueError):
    """An argument is missing, unknown, or holds a value that is not allowed."""


class UnknownOpError(Error, KeyError):
    """No op has this name."""

    __str__ = Exception.__str__  # KeyError would put the message in quotes


class UnsupportedError(Error, NotImplementedError):
    """The request is well formed, but nothing here can run it."""


class blaming:
    """Put `subject` in front of the message of any nd error raised inside, so that a check need not know its op."""

    __slots__ = ("_subject",)  # a class, since planning enters thousands and a generator takes five times as long

    def __init__(self, subject: str) -> None:
        self._subject = subject

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Error):
            error.args = (f"{self._subject}: {error}",)


def suggest(name: object, known: Iterable[str]) -> str:
    """The end of a message that offers the names closest to a wrong one. Empty if none is close."""
    if not isinstance(name, str):
        return ""
    import difflib  # slow to import

    known = list(known)
    close = difflib.get_close_matches(name.lower(), dict.fromkeys(option.lower() for option in known))
    options = [option for match in close for option in known if option.lower() == match]
    return f"; did you mean {' or '.join(options)}?" if options else ""
