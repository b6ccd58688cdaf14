"""Passing settings and NumPy arrays from Python to compiled code, and from one routine to another."""

from __future__ import annotations

import functools
import struct
import typing
from collections import namedtuple
from typing import Any, Self

from llvmlite import ir

from nd._core.executor.inputs import DATA_OFFSET

from .context import WORD, context, emit
from .memory import Pointer, on_stack
from .scalars import Bool, Int, Number, Value, word
from .vectors import Vector, spread

_DATA, _SIZES, _STRIDES = (DATA_OFFSET + 8 * field for field in (0, 2, 3))
_DOUBLE = ir.DoubleType()


def none() -> Pointer:
    """Python's None."""
    return python_object("_Py_NoneStruct")


def python_object(name: str) -> Pointer:
    """An object that the interpreter exports under this name."""
    module = emit().module
    return Pointer(module.globals.get(name) or ir.GlobalVariable(module, ir.IntType(8), name))


class Record:
    """Fields of eight bytes each, declared by annotation as Int, Bool, Pointer or Vector (one number in all lanes).

    A field of type Pointer takes an address. A routine gets a record by its address, with every field loaded.
    """

    def __init__(self, pointer: Pointer) -> None:
        self.pointer = pointer
        for index, (name, kind) in enumerate(self._fields().items()):
            setattr(self, name, _load(kind, pointer + 8 * index))

    @classmethod
    def pack(cls, **values: float) -> bytes:
        """The record as Python hands it to a kernel. A field that is left out is zero."""
        layout, blank = cls._layout()
        return layout.pack(*(blank | values).values())

    @classmethod
    def words(cls, **values: Any) -> list[Any]:
        """The record as words for a plan's table, where a field may be a size or an address that is not known yet."""
        numbers = {name: value for name, value in values.items() if cls._fields()[name] is Vector}
        known = zip(cls._fields(), memoryview(cls.pack(**numbers)).cast("q"), strict=True)
        return [word if name in numbers else values.get(name, 0) for name, word in known]

    @classmethod
    def place_of(cls, field: str) -> int:
        """How many words come before this field."""
        return list(cls._fields()).index(field)

    @classmethod
    def build(cls, **values: Value | int) -> Self:
        """The record on the stack of the routine that is being emitted. A field that is left out is zero."""
        layout, blank = cls._layout()
        pointer = on_stack(layout.size)
        for index, value in enumerate((blank | values).values()):
            (pointer + 8 * index).write(_as_word(value))
        return cls(pointer)

    def changed(self, **values: Value | int) -> Self:
        """A copy on the stack, with these fields replaced."""
        return self.build(**{name: getattr(self, name) for name in self._fields()} | values)

    @property
    def tail(self) -> Pointer:
        """What follows the fields."""
        return self.pointer + self._layout()[0].size

    @classmethod
    @functools.cache
    def _fields(cls) -> dict[str, type[Value]]:
        return typing.get_type_hints(cls)

    @classmethod
    @functools.cache
    def _layout(cls) -> tuple[struct.Struct, dict[str, Any]]:
        fields = cls._fields()
        return struct.Struct("".join("d" if kind is Vector else "q" for kind in fields.values())), dict.fromkeys(
            fields, 0
        )


class Operand:
    """A NumPy array, or None, seen from compiled code."""

    def __init__(self, pointer: Pointer) -> None:
        self.pointer = pointer

    @property
    def present(self) -> Bool:
        return ~self.pointer.address.equals(none().address)

    @property
    def data(self) -> Pointer:
        return Pointer.to((self.pointer + _DATA).word())

    def size(self, axis: Number) -> Int:
        return Pointer.to((self.pointer + _SIZES).word()).word(axis)

    def resize(self, axis: int, size: Int) -> None:
        """Only for a header that a plan has made, and which no other thread reads."""
        (Pointer.to((self.pointer + _SIZES).word()) + 8 * axis).write(size.code)

    def stride(self, axis: Number) -> Int:
        return Pointer.to((self.pointer + _STRIDES).word()).word(axis)

    def at(self, *indices: Number) -> Pointer:
        return self.data + sum(self.stride(axis) * index for axis, index in enumerate(indices))


class Arrays:
    """A Python tuple of arrays or None, with a name for each, declared by annotation as Operand.

    The caller's tuple keeps them alive. A field annotated `tuple[Operand, Operand]` takes that many in a row.
    """

    def __init__(self, pointer: Pointer) -> None:
        self.pointer = pointer
        self._named = 0
        for name, kind in typing.get_type_hints(type(self)).items():
            count = len(typing.get_args(kind))
            setattr(self, name, tuple(map(self.more, range(count))) if count else self.more(0))
            self._named += count or 1

    def more(self, index: Number) -> Operand:
        """One of the arrays that follow the named ones."""
        return Operand(Pointer.to((self.pointer + tuple.__basicsize__).word(self._named + index)))

    @classmethod
    def named(cls, *arrays: object, **by_name: object) -> Any:
        """The tuple as Python hands it to a kernel, with the same names."""
        return cls._tuple_type()(*arrays, **by_name)

    @classmethod
    @functools.cache
    def _tuple_type(cls) -> Any:
        return namedtuple(cls.__name__, typing.get_type_hints(cls))


def _load(kind: type[Value], field: Pointer) -> Value:
    if kind is Vector:
        number = field.read(_DOUBLE)
        return Vector(
            spread(
                number if context().element == _DOUBLE else emit().fptrunc(number, context().element), context().lanes
            )
        )
    return Pointer.to(field.word()) if kind is Pointer else ~field.word().equals(0) if kind is Bool else field.word()


def _as_word(value: Value | int) -> Any:
    if isinstance(value, Vector):
        number = emit().extract_element(value.code, WORD(0))
        return number if number.type == _DOUBLE else emit().fpext(number, _DOUBLE)
    if isinstance(value, Bool):
        return emit().zext(value.code, WORD)
    return value.address.code if isinstance(value, Pointer) else word(value)  # type: ignore[arg-type]
