"""From a finished table to a plan: choosing where outputs and buffers lie, and writing the machine's instructions."""

from __future__ import annotations

import ctypes
import enum
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy._core._multiarray_umath import _ARRAY_API  # type: ignore[import-not-found]

from nd.shapes import is_float
from nd.shapes.symint import Operation, SymInt, equal, hint, surely

from . import arena
from .buffers import Buffer, dense_strides
from .inputs import address_of
from .machine import Command, Word
from .plan import Plan, Program
from .steps import Derivation, PythonStep
from .table import Held, Reference, Table

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_int64), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
NEW_ARRAY = _capsule_pointer(_ARRAY_API, None)[94]
"""`PyArray_NewFromDescr`, by its place in NumPy's C API, which never changes."""


class Ownership(enum.Enum):
    """What the caller of a plan is promised of its outputs."""

    OWN = "new arrays in C order, which share memory with nothing"
    ANY = "arrays of any strides, which may be inputs or views of them"


def link(table: Table, outputs: Sequence[Buffer | Held], ownership: Ownership, saved: int = 0) -> Plan:
    """The last `saved` outputs are of any strides, whatever the ownership of the others."""
    table.subject = None
    made: list[Buffer] = []
    places: list[int] = []
    for at, output in enumerate(outputs, saved - len(outputs)):
        if isinstance(output, Held) or not table.is_compiled or not _is_real(output.dtype):
            places.append(table.slot_of(output, []))
        else:
            places.append(~len(made))
            made.append(_as_output(table, output, ownership if at < 0 else Ownership.ANY))
    _drop_results_after_use(table, places)
    program = _Assembler(table).program(made) if table.is_compiled else None
    table.inputs.guards.close()
    return Plan(table, program, places, ownership is Ownership.OWN)


def _is_real(dtype: np.dtype[Any]) -> bool:
    """The machine copies no other elements, such as the text or objects that a model passes through."""
    return dtype.kind in "biu" or is_float(dtype)


def _as_output(table: Table, buffer: Buffer, ownership: Ownership) -> Buffer:
    """A buffer that a kernel fills whole becomes the new array itself. Any other is copied."""
    storage, order = buffer.storage, buffer.order if ownership is Ownership.ANY else None
    if ownership is Ownership.ANY and buffer.slot is not None and buffer.data is None:
        return buffer
    is_whole = storage.nbytes is not None and not storage.is_output and buffer.is_dense(order)
    if not is_whole or not surely(equal(buffer.size * buffer.dtype.itemsize, storage.nbytes)):
        buffer = table.copy(buffer, table.allocate(buffer.dtype, buffer.shape, order))
    buffer.storage.is_output = True
    return buffer.strided(buffer.shape, dense_strides(buffer.shape, buffer.dtype.itemsize, order))


def _drop_results_after_use(table: Table, outputs: Sequence[int]) -> None:
    steps = [step for step in table.steps if isinstance(step, PythonStep)]
    last_use = {slot: step for step in steps for slot in step.results}
    for step in steps:
        last_use |= {slot: step for slot in step.arguments if slot in last_use}
    for slot in last_use.keys() - set(outputs):
        last_use[slot].spent.append(slot)


class _Assembler:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._launches = len(table.words)
        self._image = table.words + table.launch_words
        self._instructions: list[int] = []
        self._constants: dict[int, int] = {}
        self._places: dict[int, int] = {}
        """The word that holds each SymInt, by its id."""

    def program(self, outputs: Sequence[Buffer]) -> Program:
        table, image = self._table, self._image
        image[Word.LAUNCHES], image[Word.ARENA_BYTES] = Reference(self._launches), -1
        image[Word.ARRAY_TYPE], image[Word.NEW_ARRAY] = id(np.ndarray), NEW_ARRAY
        offsets, needed = arena.lay_out(storage for storage in table.storages if not storage.is_output)
        for guard in table.inputs.guards.expected:
            self._emit(Command.EXPECT, guard, hint(guard), 0)
        self._emit(Command.RESERVE, needed, len(outputs), 0)
        for number, output in enumerate(outputs):
            self._return(number, output)
        for storage, offset in offsets:
            self._places[id(storage.address)] = place = self._append(0)
            self._instructions += [Operation.ADD, place, Word.ARENA, self._place(offset)]
        self._resolve(0, self._launches + len(table.launch_words))
        references = [at for at, word in enumerate(image) if type(word) is Reference]
        for at in references:
            image[at] = 8 * image[at].word + image[at].skipped
        instructions = np.array(self._instructions, np.int64)
        image[Word.PROGRAM], image[Word.INSTRUCTIONS] = address_of(instructions), len(instructions) // 4
        table.owned.append(instructions)
        return Program(table.machine, np.array(image, np.int64), np.array(references, np.intp), self._launches)

    def _return(self, number: int, output: Buffer) -> None:
        if output.slot is not None:
            self._emit(Command.FORWARD, number, output.slot, 0)
            return
        self._table.owned.append(output.dtype)
        start = len(self._image)
        self._image += [id(output.dtype), output.ndim, *output.shape, *output.strides]
        self._resolve(start, len(self._image))
        self._places[id(output.storage.address)] = place = self._append(0)
        self._instructions += [Command.ALLOCATE, place, self._place(number), self._append(Reference(start))]

    def _resolve(self, start: int, stop: int) -> None:
        """Have each of these words that is not known yet computed into its place."""
        for at, word in enumerate(self._image[start:stop], start):
            if type(word) is Derivation:
                word.uses.append(at)
            elif type(word) is not SymInt:
                continue
            elif id(word) in self._places:
                self._emit(Operation.ADD, word, 0, at)
            else:
                self._compute(word, at)
            self._image[at] = 0

    def _compute(self, size: SymInt, place: int | None = None) -> None:
        pending = [size]
        while pending:
            top = pending[-1]
            if missing := [x for x in (top.left, top.right) if type(x) is SymInt and id(x) not in self._places]:
                pending += missing
            elif id(pending.pop()) not in self._places:
                assert top.operation is not Operation.GIVEN  # no guard and no size depends on where a buffer lies
                self._places[id(top)] = place if top is size and place else self._append(0)
                self._emit(top.operation, top.left, top.right, self._places[id(top)])

    def _emit(self, code: int, left: Any, right: Any, result: int) -> None:
        operands = self._place(left), self._place(right)
        self._instructions += (code, result, *operands)

    def _place(self, size: Any) -> int:
        if type(size) is SymInt:
            if id(size) not in self._places:
                self._compute(size)
            return self._places[id(size)]
        if size not in self._constants:
            self._constants[size] = self._append(size)
        return self._constants[size]

    def _append(self, word: Any) -> int:
        self._image.append(word)
        return len(self._image) - 1
