"""What the planner and a compiled platform need to know while `Model.prepare` or `nd warmup` is at work."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .compilers import Compilers

current_compilers: ContextVar[Compilers | None] = ContextVar("nd.compilers", default=None)
"""Set while this thread prepares."""


class Job(NamedTuple):
    key: Hashable
    label: str
    here: Callable[[], Any]
    elsewhere: Callable[[], Any] | None
    """The same as a function that pickles, if there is one. It returns None if it cannot do the job."""


class Pending(Exception):
    """A kernel is still being compiled. Planning goes on, to find what else it lacks, and then starts again."""
