"""Arrays that end where a page begins that cannot be touched, so that one byte too far kills the process."""

import ctypes
import math
import mmap

import numpy as np

from nd._core.executor import arena, frame, linking
from nd._core.executor.machine import Word
from nd.shapes.symint import hint

_protect = ctypes.CDLL(None, use_errno=True).mprotect
_protect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_NO_ACCESS = 0


def zeros(shape, dtype=float, order="C"):
    shape, dtype = (shape,) if isinstance(shape, int) else tuple(shape), np.dtype(dtype)
    size = math.prod(shape) * dtype.itemsize
    usable = size + -size % mmap.PAGESIZE + mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, usable + mmap.PAGESIZE), np.uint8)
    assert _protect(memory.ctypes.data + usable, mmap.PAGESIZE, _NO_ACCESS) == 0
    return np.ndarray(shape, dtype, memory, usable - size, order=order)


def empty(shape, dtype=float):
    """Full of NaN, so that reading what was never written shows."""
    array = zeros(shape, dtype)
    array.reshape(-1).view(np.uint8)[:] = 0xFF
    return array


def copy(array):
    """With the same order of axes in memory."""
    axes = np.argsort([-stride for stride in array.strides], kind="stable")
    guarded = zeros([array.shape[axis] for axis in axes], array.dtype).transpose(np.argsort(axes))
    guarded[...] = array
    return guarded


class _NumPy:
    zeros, empty = staticmethod(zeros), staticmethod(empty)

    def __getattr__(self, name):
        return getattr(np, name)


def allocate_in(modules):
    """Have these modules guard all that they allocate: outputs, gradients, packed weights and working memory."""
    for module in modules:
        if getattr(module, "np", None) is np:
            module.np = _NumPy()


_POINTER = ctypes.POINTER(ctypes.c_int64)


@ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_int, _POINTER, _POINTER)
def _new_output(_, dtype, ndim, shape, strides):
    return np.ndarray(shape[:ndim], dtype, empty(shape[:ndim], dtype).reshape(-1).view(np.uint8), 0, strides[:ndim])


def _lay_out_apart(storages):
    """Each buffer ends at a guard page at whatever size, so that plans which serve many sizes are tried as they are."""
    placed = []
    for storage in storages:
        capacity = 4 * hint(storage.nbytes) + mmap.PAGESIZE
        assert storage.nbytes <= capacity  # which the plan keeps as a guard
        memory = empty(capacity, np.uint8)
        vars(storage.address.guards).setdefault("memory", []).append(memory)
        placed.append((storage, memory.ctypes.data + capacity - storage.nbytes))
    return placed, 0


def _start_at_zero(self, nbytes):
    self.words[Word.ARENA] = self.words[Word.ARENA_BYTES] = 0


def allocate_in_plans():
    """Have plans guard their outputs and every buffer of their arena. One thread at a time may then run a plan."""
    linking.NEW_ARRAY = ctypes.cast(_new_output, ctypes.c_void_p).value
    arena.lay_out, frame.Frame.grow = _lay_out_apart, _start_at_zero
