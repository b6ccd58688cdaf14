"""The preferred platform and the thread count, scoped to a thread or task."""

import functools
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeVar

from ._core.plugins import require_platform
from .errors import ArgumentError

__all__ = ["thread_limit", "threads", "use"]

Value = TypeVar("Value")

_platform: ContextVar[str | None] = ContextVar("nd.platform", default=os.environ.get("ND_PLATFORM") or None)
_threads: ContextVar[int | None] = ContextVar("nd.threads", default=None)

preferred_platform = _platform.get


def use(platform: str) -> AbstractContextManager[None]:
    """Within the block, prefer this platform for every op that it accepts. `ND_PLATFORM` sets the default."""
    require_platform(platform)
    return _scoped(_platform, platform)


def threads(count: int) -> AbstractContextManager[None]:
    """Within the block, let a call use up to `count` threads. `ND_THREADS` sets the default, else it is every core."""
    return _scoped(_threads, _thread_count(count, "threads: count"))


def thread_limit() -> int:
    """How many threads a kernel may use now."""
    return _threads.get() or _default_threads()


@functools.cache
def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _default_threads() -> int:
    return _thread_count(os.environ.get("ND_THREADS") or available_cores(), "ND_THREADS")


def _thread_count(count: object, name: str) -> int:
    if not str(count).isdecimal() or int(str(count)) < 1:
        raise ArgumentError(f"{name} is {count!r}, expected a whole number of at least 1")
    return int(str(count))


@contextmanager
def _scoped(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
