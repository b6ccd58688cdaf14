"""Working memory that is kept for the next call, within one budget for the whole process.

The system allocator hands large blocks back when they are freed, and touching them again costs a page fault for every
4 kB: a fifth of the time of a training step.
"""

from __future__ import annotations

import weakref
from typing import Any, Protocol, TypeVar

MOST_BYTES = 128 * 2**20
MOST_POOLS = 512


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Item = TypeVar("Item", bound=Sized)


class Pool(list[Item]):
    """Idle workspaces of one kind, freed with their owner. A caller pops one, and appends it when it is done."""

    def take(self) -> Item | None:
        try:
            return self.pop()
        except IndexError:
            return None

    def keep(self, item: Item, is_new: bool) -> None:
        if item.nbytes <= MOST_BYTES:
            if is_new:
                self.make_room(item.nbytes)
            self.append(item)

    def make_room(self, nbytes: int) -> None:
        """Call this before making or growing a workspace. The pools that grew longest ago are emptied first."""
        _pools.pop(id(self), None)
        _pools[id(self)] = weakref.ref(self)
        for age, (key, reference) in enumerate(reversed(_pools.copy().items())):
            pool = reference()
            if pool is None or age >= MOST_POOLS:
                _pools.pop(key, None)
            if pool:
                held = sum([item.nbytes for item in pool.copy()])
                if nbytes + held > MOST_BYTES or age >= MOST_POOLS:
                    pool.clear()
                else:
                    nbytes += held


_pools: dict[int, weakref.ref[Pool[Any]]] = {}
