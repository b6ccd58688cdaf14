"""Addresses, and rows of vectors behind them. Nothing here checks a bound: validation has done that."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from llvmlite import ir

from .context import ADDRESS, INT32, VOID, WORD, Code, context, emit, external, suffix
from .control import Variable, each, either, when
from .cpu.target import TARGET
from .scalars import Int, Number, Value, least, round_up, word
from .storage import Storage
from .vectors import Vector, first_lanes, splat, spread

CACHE_LINE = 64

Place: TypeAlias = tuple[Int, Int]
"""A row, and the column at which a vector starts."""


class Pointer(Value):
    """An address. Offsets are in bytes, as NumPy's strides are."""

    @staticmethod
    def to(address: Int) -> Pointer:
        return Pointer(emit().inttoptr(address.code, ADDRESS))

    @property
    def address(self) -> Int:
        return Int(emit().ptrtoint(self.code, WORD))

    def __add__(self, offset: Number) -> Pointer:
        return Pointer(emit().gep(self.code, [word(offset)]))

    def elements(self, count: Number) -> Pointer:
        """This address, moved on by so many elements of the kernel's dtype."""
        return self + count * context().dtype.itemsize

    def aligned(self) -> Pointer:
        """The next start of a cache line."""
        return self + (round_up(self.address, CACHE_LINE) - self.address)

    def typed(self, kind: Code) -> Code:
        return emit().bitcast(self.code, kind.as_pointer())

    def read(self, kind: Code) -> Code:
        return emit().load(self.typed(kind), align=1)

    def write(self, code: Code) -> None:
        emit().store(code, self.typed(code.type), align=1)

    def word(self, index: Number = 0) -> Int:
        """An int64 of the array that starts here."""
        return Int((self + index * 8).read(WORD))

    def integer(self, itemsize: Number) -> Int:
        """The signed integer of 1, 2, 4 or 8 bytes that lies here."""
        if isinstance(itemsize, int):
            return self.word() if itemsize == 8 else Int(emit().sext(self.read(ir.IntType(8 * itemsize)), WORD))
        value = Variable(Int.of(0))
        for size in (1, 2, 4, 8):
            with when(itemsize.equals(size)):
                value.value = self.integer(size)
        return value.value

    def load(self, storage: Storage = Storage.FULL, lanes: int | None = None) -> Vector:
        return storage.from_stored(self.read(storage.type(lanes or context().lanes)))

    def store(self, vector: Vector, storage: Storage = Storage.FULL) -> None:
        self.write(storage.to_stored(vector))

    def broadcast(self, lanes: int | None = None) -> Vector:
        """The element here, in every lane."""
        return Vector(spread(self.read(context().element), lanes or context().lanes))

    def load_first(self, count: Int) -> Vector:
        """The next `count` elements and then zeros. Memory past those is not touched."""
        kind = Storage.FULL.type(context().lanes)
        if TARGET.masks_memory:
            operands = [self.typed(kind), INT32(1), first_lanes(count).code, kind(None)]
            return Vector(external(f"llvm.masked.load.{suffix(kind)}.p0", kind, operands))
        loaded = Variable(splat(0.0))
        for whole in either(count >= context().lanes):
            if whole:
                loaded.value = self.load()
                continue
            with when(count > 0):
                gathered = kind(None)
                for lane, place in self._clamped_lanes(count):
                    gathered = emit().insert_element(gathered, place.read(kind.element), lane)
                loaded.value = Vector(gathered).first(count)
        return loaded.value

    def store_first(self, count: Int, vector: Vector) -> None:
        """Store the first `count` lanes. Memory past those is not touched."""
        for whole in either(count >= context().lanes):  # a masked store is slow on some CPUs, even with a full mask
            if whole:
                self.store(vector)
            elif TARGET.masks_memory:
                operands = [vector.code, self.typed(vector.code.type), INT32(1), first_lanes(count).code]
                external(f"llvm.masked.store.{suffix(vector.code.type)}.p0", VOID, operands)
            else:
                with when(count > 0):
                    for lane, place in self._clamped_lanes(count):
                        place.write(emit().extract_element(vector.code, lane))

    def _clamped_lanes(self, count: Int) -> list[tuple[Code, Pointer]]:
        """Each lane that a partial vector may have, with an address that is safe to use without a branch.

        Lanes past `count` share the last element's address. They come first, so that its own store overwrites theirs.
        """
        return [(INT32(lane), self.elements(least(count - 1, lane))) for lane in reversed(range(context().lanes - 1))]

    def prefetch(self, is_soon: bool = True) -> None:
        """Ask for the cache line here, in the nearest cache or else in the second. The address need not be valid."""
        external("llvm.prefetch.p0", VOID, [self.code, INT32(0), INT32(3 if is_soon else 2), INT32(1)])


def on_stack(size: int) -> Pointer:
    """So many bytes, for as long as the routine runs."""
    with emit().goto_entry_block():
        slot = emit().alloca(ir.IntType(8), size)
    slot.align = 16
    return Pointer(slot)


class Matrix:
    """Rows of the kernel's dtype, `stride` bytes apart. With a stride of 0, one row stands for all.

    `matrix[row, column]` is the vector that starts there.
    """

    def __init__(self, start: Pointer, stride: Number) -> None:
        self.start, self.stride = start, Int.of(stride)

    @property
    def parts(self) -> tuple[Pointer, Int]:
        return self.start, self.stride

    def at(self, row: Number, column: Number = 0) -> Pointer:
        return (self.start + self.stride * row).elements(column)

    def from_(self, row: Number = 0, column: Number = 0) -> Matrix:
        return Matrix(self.at(row, column), self.stride)

    def clear(self, area: Area) -> None:
        for at in area.places():
            self[at] = splat(0.0)

    def __getitem__(self, place: tuple[Number, Number]) -> Vector:
        return self.at(*place).load()

    def __setitem__(self, place: tuple[Number, Number], vector: Vector) -> None:
        self.at(*place).store(vector)


class Area(NamedTuple):
    """The columns `start..stop` of the first `rows` rows."""

    rows: Int
    start: Int
    stop: Int

    def places(self) -> Iterator[Place]:
        """Of each vector. The last of a row may reach into the padding."""
        for row in each(0, self.rows):
            for column in self.columns():
                yield row, column

    def columns(self) -> Iterator[Int]:
        return each(self.start, self.stop, context().lanes)
