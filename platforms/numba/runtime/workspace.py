"""Large working arrays, kept for the next call.

The system allocator hands large blocks back when they are freed, and touching them again costs a page fault for every
4 kB: a fifth of the time of a training step.
"""

import math
import threading
import weakref
from typing import Any

import numpy as np

from nd.constants import Array

_SMALLEST = 128 * 1024
MOST_KEPT = 64 * 2**20
"""Bytes, in all. The blocks that have waited longest go first."""

_blocks: list[tuple[Array, weakref.ref[Array]]] = []  # each with the array that uses it, or last did
_lock = threading.Lock()


def empty(shape: tuple[int, ...], dtype: Any) -> Array:
    """`np.empty`. The memory is free for another call once the array and all its views are gone."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if not _SMALLEST <= size <= MOST_KEPT // 2 or not _lock.acquire(blocking=False):
        return np.empty(shape, dtype)
    try:
        fitting = (at for at, (block, user) in enumerate(_blocks) if size <= len(block) <= 2 * size and user() is None)
        place = next(fitting, None)
        block = np.empty(size, np.uint8) if place is None else _blocks.pop(place)[0]
        # Through a memoryview, so that views refer to this array and not straight to the block.
        array = np.frombuffer(block.data[:size], dtype)
        _blocks.append((block, weakref.ref(array)))
        while place is None and sum(len(block) for block, _ in _blocks) > MOST_KEPT:
            del _blocks[0]
    finally:
        _lock.release()
    return array.reshape(shape)
