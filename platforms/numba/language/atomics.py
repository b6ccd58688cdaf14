"""Words of memory that threads share, and waiting for them to change."""

import ctypes
import os
from collections.abc import Sequence

from llvmlite import ir

from .context import INT32, VOID, WORD, emit, external
from .control import Variable, either
from .cpu.instructions import pause
from .memory import Pointer
from .scalars import Bool, Int, word

_SPINS = 256  # some microseconds. After that the thread that is awaited may need this very core.
_SPINS_BETWEEN_YIELDS = 64


class Atomic:
    """An int64 that threads share. Whoever reads a value also sees all that its writer had written before."""

    def __init__(self, pointer: Pointer) -> None:
        self._slot = pointer.typed(WORD)

    def read(self) -> Int:
        return Int(emit().load_atomic(self._slot, "acquire", 8))

    def write(self, value: Int) -> None:
        emit().store_atomic(word(value), self._slot, "release", 8)

    def compare_exchange(self, old: Int, new: Int) -> Bool:
        """Write `new` if the word holds `old`, and say whether it did."""
        return Bool(emit().extract_value(emit().cmpxchg(self._slot, word(old), word(new), "acq_rel", "acquire"), 1))


class Backoff:
    """Paces a thread that polls for another's progress: it spins at first, and later also yields its core."""

    def __init__(self) -> None:
        self._spins = Variable(Int.of(0))

    @property
    def spins(self) -> Int:
        return self._spins.value

    @property
    def is_yielding(self) -> Bool:
        """Whether a wait may now give the core to another thread."""
        return self.spins >= _SPINS

    def reset(self) -> None:
        self._spins.value = Int.of(0)

    def wait(self) -> None:
        for yields in either(self.is_yielding & (self.spins % _SPINS_BETWEEN_YIELDS).equals(0)):
            if yields:
                external("SwitchToThread" if os.name == "nt" else "sched_yield", INT32, [])
            else:
                pause()
        self._spins.value += 1


def new_semaphore() -> int:
    """Make a Semaphore with a count of zero, and return its address. It lasts as long as the process."""
    lock: int = ctypes.PYFUNCTYPE(ctypes.c_int64)(("PyThread_allocate_lock", ctypes.pythonapi))()
    ctypes.pythonapi.PyThread_acquire_lock(ctypes.c_void_p(lock), 1)
    return lock


class Semaphore:
    """Lets a thread sleep until another posts, once for each wait. It is a Python lock, which needs no GIL."""

    def __init__(self, address: Int) -> None:
        self._lock = address.code

    def wait(self) -> None:
        external("PyThread_acquire_lock", INT32, [self._lock, INT32(1)])

    def post(self) -> None:
        external("PyThread_release_lock", VOID, [self._lock])


def call_with_words(routine: Pointer, words: Sequence[Int]) -> None:
    """Call a routine by its address. It ignores any words beyond its parameters."""
    emit().call(routine.typed(ir.FunctionType(VOID, [WORD] * len(words))), [each.code for each in words])
