"""One short error for all that a file holds and nd cannot run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from nd.errors import UnsupportedError, blaming

_MOST_NAMES = 2
_MOST_OTHER_REASONS = 10
_LONGEST_NAME = 60


class MissingOpError(UnsupportedError):
    """nd has no op for a node."""


class Refusal:
    def __init__(self) -> None:
        self._missing: dict[str, list[str]] = defaultdict(list)
        self._other: dict[str, list[str]] = defaultdict(list)

    def __bool__(self) -> bool:
        return bool(self._missing or self._other)

    @contextmanager
    def noting(self, subject: str) -> Iterator[None]:
        """Carry on past what is not supported, so that one error can list it all. Damage stops the import."""
        with blaming(subject):
            try:
                yield
            except UnsupportedError as error:
                (self._missing if isinstance(error, MissingOpError) else self._other)[str(error)].append(subject)

    def raise_if_needed(self) -> None:
        if not self:
            return
        lines = [_line(*each) for each in [*self._missing.items(), *list(self._other.items())[:_MOST_OTHER_REASONS]]]
        if (more := len(self._other) - _MOST_OTHER_REASONS) > 0:
            lines.append(f"  and {more} more")
        advice = "Export the model without these, or cut them off with onnx.utils.extract_model"
        if self._missing:
            advice += ". An op of ONNX's own domain also loads once you declare it with @nd.op and give it a kernel"
        raise UnsupportedError("\n".join(["it holds what nd cannot run", *lines, f"{advice}."]))


def _line(reason: str, subjects: list[str]) -> str:
    names = [each if len(each) <= _LONGEST_NAME else f"{each[:_LONGEST_NAME]}..." for each in subjects[:_MOST_NAMES]]
    more = ", ..." if len(subjects) > _MOST_NAMES else ""
    return f"  {reason}: {', '.join(names)}{more} ({len(subjects)} in all)"
