"""What the latest calls built and could use again, as building it would show in a short call's time."""

from typing import Any


class Spares(dict[object, Any]):
    """A caller takes a spare out while it uses it, so that no two threads share one."""

    def __init__(self, most: int, largest: int) -> None:
        self._most, self.largest = most, largest

    def make_room(self) -> None:
        if len(self) >= self._most:
            self.clear()

    def keep(self, key: object, spare: object, size: int) -> None:
        if size <= self.largest:
            self.make_room()
            self[key] = spare


spares = Spares(most=48, largest=512 * 1024)
"""Workspaces and packed weights."""

spare_tables = Spares(most=8, largest=4 * 2**20)
"""Of divided calls, with their workspaces."""
