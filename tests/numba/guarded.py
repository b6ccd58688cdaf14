"""Arrays that end where a page begins that cannot be touched, so that one byte too far kills the process."""

import ctypes
import math
import mmap

import numpy as np

_protect = ctypes.CDLL(None, use_errno=True).mprotect
_protect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_NO_ACCESS = 0


def zeros(shape, dtype=float):
    shape, dtype = (shape,) if isinstance(shape, int) else tuple(shape), np.dtype(dtype)
    size = math.prod(shape) * dtype.itemsize
    usable = size + -size % mmap.PAGESIZE + mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, usable + mmap.PAGESIZE), np.uint8)
    assert _protect(memory.ctypes.data + usable, mmap.PAGESIZE, _NO_ACCESS) == 0
    return np.ndarray(shape, dtype, memory, usable - size)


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
