"""The preferred platform, the thread count and the random seed, scoped to a thread or task."""

import functools
import numbers
import os
from contextlib import AbstractContextManager, ContextDecorator
from contextvars import ContextVar
from typing import Any

from ._core import cgroups
from ._core.plugins import require_platform
from ._core.randomness import Streams, current_streams
from .errors import ArgumentError

__all__ = ["seed", "thread_limit", "threads", "use"]

_platform: ContextVar[str | None] = ContextVar("nd.platform", default=os.environ.get("ND_PLATFORM") or None)
_threads: ContextVar[int | None] = ContextVar("nd.threads", default=None)

preferred_platform = _platform.get


def use(platform: str) -> AbstractContextManager[None]:
    """Within the block, prefer this platform for every op that it accepts. `ND_PLATFORM` sets the default."""
    require_platform(platform)
    return _Scope(_platform, platform)


def threads(count: int) -> AbstractContextManager[None]:
    """Within the block, let a call use up to `count` threads. The default is `ND_THREADS`, else the usable cores."""
    return _Scope(_threads, _thread_count(count, "threads: count"))


def seed(value: int) -> AbstractContextManager[None]:
    """Within the block, random ops draw a sequence that this number determines. Successive calls still differ.

    An op with a `seed` attribute is reproducible without a block. In one, it starts afresh from both seeds.
    """
    if not isinstance(value, numbers.Integral) or int(value) < 0:
        raise ArgumentError(f"seed: value is {value!r}, expected a whole number of 0 or more")
    return _Scope(current_streams, Streams(int(value)))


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
    if type(count) is int and count > 0:
        return count
    if not str(count).isdecimal() or int(str(count)) < 1:
        raise ArgumentError(f"{name} is {count!r}, expected a whole number of at least 1")
    return int(str(count))


class _Scope(ContextDecorator, AbstractContextManager[None]):
    """A class, since the torch layers enter one on every pass and a generator takes several times as long."""

    def __init__(self, variable: ContextVar[Any], value: object) -> None:
        self._variable, self._value = variable, value

    def __enter__(self) -> None:
        self._token = self._variable.set(self._value)

    def __exit__(self, *_: object) -> None:
        self._variable.reset(self._token)

    def _recreate_cm(self) -> "_Scope":
        """Each call of a decorated function has a scope of its own."""
        return _Scope(self._variable, self._value)
