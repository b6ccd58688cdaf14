"""The memory of one run of a plan."""

from __future__ import annotations

import ctypes
from typing import Any, NamedTuple

import numpy as np

from nd.constants import Array

from .inputs import address_of
from .machine import Word

ALIGNMENT = 64
"""Of every part of the arena: a cache line."""

_LOWEST_ADDRESS = 4096


class _AllMemory(ctypes.c_char * 2**60):  # type: ignore[misc]
    """A buffer in which any address lies, so that NumPy makes a view there. Its `owner` keeps that memory alive."""


class Place(NamedTuple):
    """How Python finds a buffer during a run."""

    header: int
    """The word at which its address, rank, two pointers, sizes and strides start."""
    ndim: int
    dtype: np.dtype[Any]
    slot: int | None


class Frame:
    """A plan's words, with this run's sizes and addresses in them, and its arena. One thread uses it at a time."""

    def __init__(self, image: Array, references: Array) -> None:
        words = image.copy()
        self.address = address_of(words)
        words[references] += self.address
        self.words = words.data
        self.arena = np.empty(0, np.uint8)
        self.nbytes: int = words.nbytes
        self.is_kept = True
        """Whether it is small enough to wait for the next run."""
        self._kept: dict[object, tuple[object, Any, int]] = {}
        self.views: dict[int, tuple[list[int], Array]] = {}

    def keep(self, owner: object, key: object, value: object, nbytes: int = 0) -> None:
        """Leave something for a later run, in place of what this owner left before."""
        self.nbytes += nbytes - self._kept.get(owner, (None, None, 0))[2]
        self._kept[owner] = key, value, nbytes

    def recall(self, owner: object, key: object) -> Any:
        """What the owner left, if that was under this key, and otherwise None."""
        kept = self._kept.get(owner)
        return kept[1] if kept and kept[0] == key else None

    def grow(self, nbytes: int) -> None:
        self.nbytes += nbytes + ALIGNMENT - self.arena.nbytes
        self.views.clear()
        self.arena = np.empty(0, np.uint8)  # so that the old and the new are never held together
        self.arena = np.empty(nbytes + ALIGNMENT, np.uint8)
        start = address_of(self.arena)
        self.words[Word.ARENA], self.words[Word.ARENA_BYTES] = start + -start % ALIGNMENT, nbytes


class Run:
    """One run of a plan, as the Python parts of it see it."""

    __slots__ = ("frame", "values")

    def __init__(self, frame: Frame, inputs: tuple[Any, ...], slots: Any, outputs: tuple[Any, ...]) -> None:
        self.frame = frame
        self.values: list[Any] = [*inputs, *slots, (inputs, slots, outputs)]
        """By slot. The last keeps alive all memory that is not the arena's."""

    def read(self, word: int, count: int) -> list[int]:
        return self.frame.words[word : word + count].tolist()

    def array(self, place: Place) -> Array:
        header, ndim, dtype, slot = place
        if slot is not None:
            given: Array = self.values[slot]
            return given
        frame = self.frame
        words = frame.words[header : header + 4 + 2 * ndim].tolist()
        if (last := frame.views.get(header)) and last[0] == words:
            return last[1]
        address, shape, strides = words[0], words[4 : 4 + ndim], words[4 + ndim :]
        if 0 in shape:
            return np.empty(shape, dtype)
        is_in_arena = 0 <= address - frame.words[Word.ARENA] < frame.words[Word.ARENA_BYTES]
        memory = _AllMemory.from_address(_LOWEST_ADDRESS)
        memory.owner = frame.arena if is_in_arena else self.values[-1]
        array = np.ndarray(shape, dtype, memory, address - _LOWEST_ADDRESS, strides)
        if is_in_arena:
            frame.views[header] = words, array
        return array
