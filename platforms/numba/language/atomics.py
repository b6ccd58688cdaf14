"""Words of memory that threads share."""

import os

from .memory import Pointer
from .scalars import Bool, Int, word
from .stage import INT32, VOID, WORD, emit, external
from .target import TARGET


class Atomic:
    """An int64. Whoever reads a value also sees all that its writer had written before."""

    def __init__(self, pointer: Pointer) -> None:
        self._slot = pointer.typed(WORD)

    def read(self) -> Int:
        return Int(emit().load_atomic(self._slot, "acquire", 8))

    def write(self, value: Int) -> None:
        emit().store_atomic(word(value), self._slot, "release", 8)

    def replace(self, old: Int, new: Int) -> Bool:
        """Write `new` if the word holds `old`, and say whether it did."""
        return Bool(emit().extract_value(emit().cmpxchg(self._slot, word(old), word(new), "acq_rel", "acquire"), 1))


def pause() -> None:
    """Tell the core that this is a wait."""
    if TARGET.is_x86:
        external("llvm.x86.sse2.pause", VOID, [])


def yield_core() -> None:
    """Let another thread have this core."""
    external("SwitchToThread" if os.name == "nt" else "sched_yield", INT32, [])
