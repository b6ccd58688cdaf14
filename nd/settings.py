"""The preferred platform, the thread count and the random seed, scoped to a thread or task."""

import functools
import numbers
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeVar

from ._core import cgroups
from ._core.plugins import require_platform
from ._core.randomness import Streams, current_streams
from .errors import ArgumentError

__all__ = ["seed", "thread_limit", "threads", "use"]

Value = TypeVar("Value")

_platform: ContextVar[str | None] = ContextVar("nd.platform", default=os.environ.get("ND_PLATFORM") or None)
_threads: ContextVar[int | None] = ContextVar("nd.threads", default=None)

preferred_platform = _platform.get


def use(platform: str) -> AbstractContextManager[None]:
    """Within the block, prefer this platform for every op that it accepts. `ND_PLATFORM` sets the default."""
    require_platform(platform)
    return _scoped(_platform, platform)


def threads(count: int) -> AbstractContextManager[None]:
    """Within the block, let a call use up to `count` threads. The default is `ND_THREADS`, else the usable cores."""
    return _scoped(_threads, _thread_count(count, "threads: count"))


def seed(value: int) -> AbstractContextManager[None]:
    """Within the block, random ops draw a sequence that this number determines. Successive calls still differ.

    An op with a `seed` attribute is reproducible without a block. In one, it starts afresh from both seeds.
    """
    if not isinstance(value, numbers.Integral) or int(value) < 0:
        raise ArgumentError(f"seed: value is {value!r}, expected a whole number of 0 or more")
    return _scoped(current_streams, Streams(int(value)))


def thread_limit() -> int:
    """How many threads a kernel may use now."""
    return _threads.get() or _default_threads()


@functools.cache
def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cores_within_quota() -> int:
    """A container's quota is rounded down: once that is spent, every thread is stopped for the rest of a period."""
    return max(int(min(available_cores(), cgroups.cpu_quota())), 1)


@functools.cache
def _default_threads() -> int:
    return _thread_count(os.environ.get("ND_THREADS") or cores_within_quota(), "ND_THREADS")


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
