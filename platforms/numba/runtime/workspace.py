"""Large arrays that outlive the function which makes them, such as a tape, from memory that earlier calls have used."""

import math
import threading
import weakref
from typing import Any, NamedTuple

import numpy as np

from nd._core.executor import pool
from nd.constants import Array

_SMALLEST = 128 * 1024


class _Block(NamedTuple):
    memory: memoryview
    """No array, so that views refer to the user and not straight to the block."""
    user: weakref.ref[Array]
    """The array that uses it, or last did."""

    @property
    def nbytes(self) -> int:
        return self.memory.nbytes


_blocks = pool.Pool[_Block]()
_lock = threading.Lock()


def empty(shape: tuple[int, ...], dtype: Any) -> Array:
    """`np.empty`. The memory is free for another call once the array and all its views are gone."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if not _SMALLEST <= size <= pool.MOST_BYTES // 4 or not _lock.acquire(False):
        return np.empty(shape, dtype)
    try:
        blocks = _blocks.copy()
        for at in range(len(blocks) - 1, -1, -1):  # the last one used is the likeliest to be in a cache
            memory, user = blocks[at]
            if size <= len(memory) <= 2 * size and user() is None:
                del blocks[at]
                break
        else:
            while sum(block.nbytes for block in blocks) + size > pool.MOST_BYTES // 2:
                del blocks[0]
            _blocks[:] = blocks
            _blocks.make_room(size)
            memory = np.empty(size, np.uint8).data
        array = np.frombuffer(memory[:size], dtype)
        _blocks[:] = [*blocks, _Block(memory, weakref.ref(array))]
    finally:
        _lock.release()
    return array.reshape(shape)
