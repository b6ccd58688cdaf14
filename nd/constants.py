"""Arrays that can never change, and the values that platforms derive from them."""

import weakref
from collections.abc import Callable, Container, Hashable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

__all__ = ["derived"]

Array: TypeAlias = NDArray[Any]
Derived = TypeVar("Derived")


_Entry: TypeAlias = tuple[Any, ...]
"""A cache key: the caller's key, then the `id` of each source. It is dropped before any such `id` can be reused."""

_derived: dict[_Entry, Any] = {}
_entries_of: dict[int, set[_Entry]] = {}

constant_ids: Container[int] = _entries_of
"""The `id` of every constant."""


def freeze(array: Array) -> Array:
    """A private, native-endian copy of `array` that nothing can write to. A constant is returned as it is."""
    if is_constant(array):
        return array
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    # The memory is a bytes object, so NumPy refuses to make the array writable again.
    return adopt(np.ndarray(array.shape, dtype, buffer=array.astype(dtype, copy=False).tobytes()))


def adopt(view: Array) -> Array:
    """Mark a view of a constant as a constant of its own."""
    if not is_constant(view):
        _entries_of[id(view)] = set()
        weakref.finalize(view, _release, id(view)).atexit = False
    return view


def is_constant(array: object) -> bool:
    """Whether this very array object was made by `freeze` or marked by `adopt`."""
    return id(array) in _entries_of


def derived(sources: Sequence[Array], key: Hashable, build: Callable[..., Derived], *arguments: Any) -> Derived:
    """`build(*arguments)`, kept under `key` for as long as all the sources live, if each of them is a constant.

    The value must not refer to a source, or neither would ever be freed.
    """
    entry: _Entry = (key, *map(id, sources))
    value: Derived | None = _derived.get(entry)
    if value is None:
        value = build(*arguments)
        if sources and all(map(_entries_of.__contains__, entry[1:])):
            for identity in entry[1:]:
                _entries_of[identity].add(entry)
            _derived[entry] = value
    return value


def _release(identity: int) -> None:
    for entry in tuple(_entries_of.pop(identity)):
        _derived.pop(entry, None)
        for other in entry[1:]:
            _entries_of.get(other, set()).discard(entry)
