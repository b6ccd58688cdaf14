"""Running a traced function on every call, at a cost of microseconds.

What such a function does can change between calls: it may close over other arrays, or read other Python values. So it
is called each time, on stand-ins that only walk a trie of the operations that earlier calls made (`tape`). Its arrays
and numbers become inputs of the graph at the end of that path. Only a new path is traced (`replay`).
"""

from .replay import Slot
from .tape import Tape
from .trie import Fixed, Trie

__all__ = ["Fixed", "Slot", "Tape", "Trie"]
