"""How large a call may be. Anything larger is refused before it can exhaust the machine."""

import functools
import math
import os
import sys
from collections.abc import Mapping

from nd.errors import ShapeError, UnsupportedError
from nd.shapes import Spec

from . import cgroups

if sys.platform != "win32":
    import resource

MOST_AXES = 64
"""The most axes that an array may have, which is NumPy's own limit."""

MOST_ITEMS = 65_536
"""The longest shape-giving input or sequence attribute. Their values are part of a cache key."""


def memory() -> int:
    """The bytes of the machine's or the container's memory, or the process's cap on its address space if lower."""
    if sys.platform == "win32":
        return sys.maxsize
    cap, _ = resource.getrlimit(resource.RLIMIT_AS)
    return _installed_memory() if cap == resource.RLIM_INFINITY else min(_installed_memory(), cap)


@functools.cache
def _installed_memory() -> int:
    return int(min(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), cgroups.memory_limit()))


def check_fit(arrays: Mapping[str, Spec | None]) -> None:
    """Refuse an array that could not be held densely. An empty axis counts as 1: a kernel may loop over the others."""
    most = memory()
    for name, spec in arrays.items():
        if spec is None:
            continue
        if len(spec.shape) > MOST_AXES:
            raise ShapeError(f"{name} has {spec.ndim} axes, expected at most {MOST_AXES}")
        needed = spec.dtype.itemsize * math.prod([size for size in spec.shape if isinstance(size, int) and size])
        if needed > most:
            raise UnsupportedError(f"{name} is {spec}, too large for the {most / 2**30:.1f} GiB of memory here")


def out_of_memory(op: str, error: MemoryError) -> UnsupportedError:
    """The error for a call whose arrays fit in memory one by one, but not together or with the kernel's workspace."""
    return UnsupportedError(f"{op}: the call ran out of memory" + (f": {error}" if str(error) else ""))
