"""Arrays that can never change, and the values that platforms derive from them."""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Derived = TypeVar("Derived")


class _Shelf(dict[Hashable, tuple[list["_Shelf"], Any]]):
    """What hangs on one constant. It also stands for that constant, whose `id` may be used again."""

    __eq__ = object.__eq__
    __ne__ = object.__ne__


_shelves: dict[int, _Shelf] = {}

constant_ids = _shelves.keys()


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
        _shelves[id(view)] = _Shelf()
        weakref.finalize(view, _release, id(view)).atexit = False
    return view


def is_constant(array: object) -> bool:
    return id(array) in _shelves


def derived(sources: Sequence[Array], key: Hashable, build: Callable[..., Derived], *arguments: Any) -> Derived:
    """`build(*arguments)`, kept under `key` for as long as the first source lives, if every source is a constant.

    The value must not refer to a source, or neither would ever be freed.
    """
    shelves: list[Any] = [*map(_shelves.get, map(id, sources))]
    if None in shelves:
        return build(*arguments)
    entry = shelves[0].get(key)
    if entry is None or entry[0] != shelves:
        entry = shelves[0][key] = (shelves, build(*arguments))
    value: Derived = entry[1]
    return value


def _release(identity: int) -> None:
    _shelves.pop(identity).clear()
