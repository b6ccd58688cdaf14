"""Placing a plan's buffers in one block of memory, so that those whose lifetimes do not meet share a part of it."""

import bisect
import heapq
from collections.abc import Iterable
from typing import Any

from nd.shapes.symint import hint, maximum

from .buffers import Storage
from .frame import ALIGNMENT


def lay_out(storages: Iterable[Storage]) -> tuple[list[tuple[Storage, Any]], Any]:
    """The offset of each storage, and the size of the arena. A part is as large as the largest that uses it."""
    sizes: list[Any] = []
    parts: dict[Storage, int] = {}
    holders: dict[int, Storage] = {}
    busy: list[tuple[int, int]] = []  # a heap: the last use of a part, and its number
    free: list[tuple[int, int, int]] = []  # in order: the size of a part, how recently it was in the cache, its number
    for storage in sorted(storages, key=lambda storage: storage.first_use):
        while busy and busy[0][0] < storage.first_use:
            last_use, part = heapq.heappop(busy)
            bisect.insort(free, (hint(sizes[part]), -last_use, part))
        spent = [old for old in storage.replaces if old.last_use == storage.first_use <= storage.last_use]
        if old := next((old for old in spent if holders.get(parts.get(old, -1)) is old), None):
            busy.remove((old.last_use, part := parts[old]))
            heapq.heapify(busy)
        elif free:
            *_, part = free.pop(min(bisect.bisect_left(free, (hint(storage.nbytes),)), len(free) - 1))
        else:
            part = len(sizes)
            sizes.append(storage.nbytes)
        sizes[part] = maximum(sizes[part], storage.nbytes)
        heapq.heappush(busy, (storage.last_use, part))
        parts[storage], holders[part] = part, storage
    offsets = [0]
    for size in sizes:
        offsets.append(offsets[-1] + (size + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT)
    return [(storage, offsets[part]) for storage, part in parts.items()], offsets[-1]
