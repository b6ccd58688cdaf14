"""The CPU quota and the memory limit that Linux's control groups, of version 1 or 2, put on this process.

A container is such a group. Every group above the process's own limits it too, so the tightest counts.
"""

import contextlib
import math
import os
import re
from collections.abc import Iterator

PROCESS = "/proc/self"


def cpu_quota() -> float:
    """In cores. Infinite if there is none."""
    quotas = [math.inf]
    for group in _groups("cpu"):
        found = _numbers(group, "cpu.max") or _numbers(group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        quotas += [found[0] / found[1]] if len(found) == 2 else []
    return min(quotas)


def memory_limit() -> float:
    """In bytes. Infinite if there is none."""
    names = "memory.max", "memory.limit_in_bytes"
    return min([math.inf, *(limit for group in _groups("memory") for name in names for limit in _numbers(group, name))])


def _groups(controller: str) -> Iterator[str]:
    """The folder of the process's group in each hierarchy that may have this controller, and those above it."""
    paths = {}  # by the type of the file system
    for _, controllers, path in re.findall(r"(?m)^(\d+):([^:\n]*):(.*)", _read(PROCESS, "cgroup")):
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = path
    mounts = re.findall(r"(?m)^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S+ (\S+)", _read(PROCESS, "mountinfo"))
    for root, mount, kind, options in mounts:
        if kind in paths and (kind == "cgroup2" or controller in options.split(",")):
            # In a container the mount may show just a part of the hierarchy, or one that the path is not within.
            below = os.path.relpath(paths[kind], _unescaped(root)).split("/")
            below = [] if below[0] in (".", "..") else below
            yield from (os.path.join(_unescaped(mount), *below[:depth]) for depth in range(len(below) + 1))


def _unescaped(path: str) -> str:
    """mountinfo writes a space or a backslash in octal."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _numbers(group: str, *names: str) -> list[int]:
    """The positive numbers in these files. "max" and -1, which mean no limit, are none."""
    words = " ".join(_read(group, name) for name in names).split()
    return [int(word) for word in words if word.isdecimal() and int(word)]


def _read(folder: str, name: str) -> str:
    with contextlib.suppress(OSError), open(os.path.join(folder, name), "rb") as file:
        return os.fsdecode(file.read())
    return ""
