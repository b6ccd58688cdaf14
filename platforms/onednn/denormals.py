"""Treating denormals as zero while oneDNN computes. It has no setting for that, and follows each thread's own mode."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

from .library import library

# C's fenv_t on Linux x86-64, as words. The last is MXCSR, with its bits for denormal results and denormal operands.
_Environment = ctypes.c_uint32 * 8
_FLUSH = 0x8040 if platform.machine() == "x86_64" else 0


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """Flush on the calling thread and its OpenMP workers within the block. Afterwards all have the caller's mode."""
    dll, callers = library().dll, _Environment()
    dll.fegetenv(callers)
    ours = _Environment(*callers[:-1], callers[-1] | _FLUSH)
    try:
        dll.GOMP_parallel(dll.fesetenv, ours, 0, 0)  # calls it on as many threads as OpenMP is set to
        yield
    finally:
        dll.GOMP_parallel(dll.fesetenv, callers, 0, 0)
