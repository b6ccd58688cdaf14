"""The memory layouts in which the same values can be stored. No result may depend on the layout."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from nd.constants import Array
from nd.ndarray import constant

from .comparing import Fault
from .sampler import Sampler


def _unaligned(array: Array) -> Array:
    moved = np.ndarray(array.shape, array.dtype, np.zeros(array.nbytes + 1, np.uint8), offset=1)
    moved[...] = array
    return moved


def _read_only(array: Array) -> Array:
    copy = array.copy()
    copy.flags.writeable = False
    return copy


_FORMS: dict[str, Callable[[Array], Any]] = {
    "plain": np.copy,
    "column-major": lambda array: array.copy("F"),
    "strided": lambda array: np.stack([array, np.ones_like(array)], axis=-1)[..., 0],
    "reversed": lambda array: np.flip(np.flip(array).copy()) if array.ndim else array.copy(),
    "read-only": _read_only,
    "a constant": constant,
    "byte-swapped": lambda array: array.astype(array.dtype.newbyteorder() if array.dtype.kind != "V" else array.dtype),
    "unaligned": _unaligned,
}


class Stored:
    """Copies of some arrays, each in a memory layout chosen at random."""

    def __init__(self, sampler: Sampler, names: Sequence[str], arrays: Sequence[Array | None]) -> None:
        named = list(zip(names, arrays, strict=False))
        self._forms = {
            name: sampler.pick(f"form of {name}", list(_FORMS)) for name, array in named if array is not None
        }
        if sampler.chance("all constants", 0.15):
            self._forms = dict.fromkeys(self._forms, "a constant")
        self.arrays = [None if array is None else _FORMS[self._forms[name]](array) for name, array in named]
        self.has_constant = "a constant" in self._forms.values()

    @contextmanager
    def described(self) -> Iterator[None]:
        """Add the forms to the message of a Fault."""
        try:
            yield
        except Fault as fault:
            unusual = ", ".join(f"{name} is {form}" for name, form in self._forms.items() if form != "plain")
            fault.args = (f"{fault}, when {unusual or 'it is called again'}",)
            raise
