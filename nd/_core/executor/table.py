"""The table that kernels write their launches into while a plan is made."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nd.constants import Array
from nd.shapes import Spec
from nd.shapes.symint import Operation, SymInt, equal, surely

from .. import startup
from .buffers import Buffer, Ints, Storage, dense_strides
from .frame import Place, Run
from .inputs import DATA_OFFSET, Inputs, Sizes, address_of
from .machine import MOST_ARGUMENTS, Machine, Word
from .steps import Derivation, Launch, Launches, PythonStep, Step


class Reference(NamedTuple):
    """The address of a word of the frame, plus so many bytes."""

    word: int
    skipped: int = 0

    def __add__(self, skipped: Any) -> Reference:
        return Reference(self.word, self.skipped + int(skipped))


@startup.define(eq=False)
class Held:
    """An array that a Python kernel returns. It is copied into the arena only if a compiled kernel reads it."""

    slot: int
    spec: Spec | None
    step: PythonStep
    order: Sequence[int] | None
    """A guess at the order of its axes in memory."""
    copy: Buffer | None = None


class Table:
    """A plan in the making. A *word* is an int, a SymInt, a Reference, or what `derive` returns."""

    def __init__(self, inputs: Inputs, machine: Machine | None) -> None:
        self.inputs, self._machine = inputs, machine
        self.subject: Any = None
        """The node that is being lowered, for errors and profiles. None in a plan of one call."""
        self.words: list[Any] = [0] * len(Word)
        self.launch_words: list[Any] = []
        self.launches: list[Launch] = []
        self.steps: list[Step] = []
        self.once: list[Derivation] = []
        """What depends only on inputs that are constants, and so is done once for a frame."""
        self.storages: list[Storage] = []
        self.slots: list[Any] = []
        """What follows the inputs in the list of Python's values during a run."""
        self.makers: dict[int, tuple[Callable[[Sizes], Any], Any]] = {}
        """For a slot that depends on the sizes: what fills it, and whose it is."""
        self.owned: list[object] = []
        """All that the words point into."""
        self._slot(self.owned)
        self._now = 0
        self._headers: dict[Buffer, int] = {}
        self._derived_from: list[Buffer] = []

    @property
    def machine(self) -> Machine:
        assert self._machine is not None
        return self._machine

    @property
    def is_compiled(self) -> bool:
        return self._machine is not None

    def allocate(self, dtype: np.dtype[Any], shape: Ints, order: Sequence[int] | None = None) -> Buffer:
        """A new array without gaps, with its axes in C order or in this one. It starts with any contents."""
        storage = Storage(SymInt(self.inputs.guards, Operation.GIVEN, 0, 0, 0, 0), 0, self._now, self._now)
        buffer = Buffer(storage, dtype, tuple(shape), dense_strides(shape, dtype.itemsize, order))
        storage.nbytes = buffer.size * dtype.itemsize
        self.storages.append(storage)
        return buffer

    def may_overwrite(self, target: Buffer, sources: Sequence[Buffer]) -> None:
        """Say that the next launch, which fills this new array from these buffers, can work in place.

        The target may then get the memory of one that lies just as it does and that nothing reads afterwards.
        """

        def is_alike(source: Buffer) -> bool:
            axes = zip(target.shape, source.strides, target.strides, strict=True)
            same = [equal(source.offset, 0), *[equal(a, b) for size, a, b in axes if size != 1]]
            return source.dtype.itemsize == target.dtype.itemsize and surely(*same)

        own = [source for source in sources if source.storage.nbytes is not None]
        unlike = [source.storage for source in own if not is_alike(source)]
        target.storage.replaces = [source.storage for source in own if source.storage not in unlike]
        target.storage.first_use = self._now

    def constant(self, array: Array) -> Buffer:
        """The buffer of an array that never changes."""
        storage = Storage(address_of(array))
        return Buffer(storage, array.dtype, array.shape, array.strides, 0, self._slot(array), True, array)

    def input(self, position: int, is_constant: bool = False) -> Any:
        """The buffer of an input whose Spec has been asked for, or None if it is absent."""
        if (array := self.inputs.arrays[position]) is None:
            return None
        if self.is_compiled:
            return self.inputs.buffer(position, is_constant)
        return Buffer(Storage(0), array.dtype, self.inputs.shapes[position], (0,) * array.ndim, slot=position)

    def flat(self, buffer: Buffer) -> Buffer:
        """The elements in C order as a vector: a view if the strides allow, and otherwise a copy."""
        return self.reshape(buffer, (buffer.size,))

    def reshape(self, buffer: Buffer, shape: Ints) -> Buffer:
        """The elements in C order under another shape: a view if the strides allow, and otherwise a copy."""
        reshaped = buffer.reshape(shape) or self.dense(buffer).reshape(shape)
        assert reshaped is not None
        return reshaped

    def dense(self, buffer: Buffer, order: Sequence[int] | None = None) -> Buffer:
        """The buffer if it has no gaps and its axes lie in this order, and otherwise such a copy."""
        return buffer if buffer.is_dense(order) else self.copy(buffer, self.allocate(buffer.dtype, buffer.shape, order))

    def copy(self, source: Buffer, target: Buffer) -> Buffer:
        """Fill the target from a source that broadcasts to it, and return it."""
        self.machine.copy(self, source.broadcast_to(target.shape), target)
        return target

    def fill(self, target: Buffer, value: Any) -> Buffer:
        return self.copy(self.constant(np.array(value, target.dtype)), target)

    def integers(self, spec: Any) -> Buffer:
        """An array of the Spec's values, which are words."""
        words = Buffer(Storage(self.record(spec.values)), spec.dtype, spec.shape, dense_strides(spec.shape, 8))
        return self.copy(words, self.allocate(spec.dtype, spec.shape))  # a narrower integer is the start of its word

    def address(self, buffer: Buffer) -> Any:
        """Of the first element, for the next launch."""
        buffer.storage.last_use = self._now
        return buffer.storage.address + buffer.offset

    def record(self, words: Iterable[Any]) -> Reference:
        """The address of these words, one after another."""
        start = len(self.words)
        self.words += words
        return Reference(start)

    def operand(self, buffer: Buffer | None) -> Any:
        """What a kernel reads as a NumPy array, or as None. It is a header of NumPy's layout."""
        return id(None) if buffer is None else Reference(self.place(buffer).header, -DATA_OFFSET)

    def operands(self, items: Iterable[Any]) -> Reference:
        """What a kernel reads as a tuple. Each item is a buffer, None or a word."""
        words = [self.operand(item) if isinstance(item, Buffer | None) else item for item in items]
        return Reference(self.record(words).word, -tuple.__basicsize__)

    def place(self, buffer: Buffer) -> Place:
        """How Python finds the buffer as an array during the next launch or step."""
        address = self.address(buffer)
        if buffer not in self._headers:
            self._headers[buffer] = start = len(self.words)
            sizes, strides = Reference(start + 4), Reference(start + 4 + buffer.ndim)
            self.record([address, buffer.ndim, sizes, strides, *buffer.shape, *buffer.strides])
        return Place(self._headers[buffer], buffer.ndim, buffer.dtype, buffer.slot)

    def launch(
        self, routine: int, arguments: Sequence[Any], work: Any = 0, divide: Callable[[Run], None] | None = None
    ) -> None:
        """Call a compiled routine on these words.

        Where its work is enough to share among threads, or too long for Ctrl-C to wait for, `divide` is called in its
        place.
        """
        assert len(arguments) <= MOST_ARGUMENTS
        self.launch_words += [work, routine, *arguments, *[0] * (MOST_ARGUMENTS - len(arguments))]
        if not self.steps or not isinstance(self.steps[-1], Launches):
            self.steps.append(Launches(len(self.launches), len(self.launches)))
        self.launches.append(Launch(self.subject, divide))
        self.steps[-1].last += 1  # type: ignore[union-attr]
        self._now += 1

    def check_range(
        self, values: Buffer, low: Any, high: Any, refuse: Callable[[Run], None], read: Sequence[Buffer | None]
    ) -> None:
        """Stop the run unless all these integers lie within `low..high`. `refuse` may then `read`, and must raise."""
        self.machine.check_range(self, values, (low, high), Reference(Word.REFUSED))
        self.launches[-1] = Launch(self.subject, refuse)
        for buffer in filter(None, read):
            self.address(buffer)

    def derive(self, function: Callable[..., tuple[int, object]], *buffers: Buffer | None) -> Any:
        """A word that Python makes from arrays, such as the address of packed weights.

        The function returns the word, and what must live while it is in use. It is called once if all the arrays are
        constants, and otherwise on every run. The word may point into the arrays, which last until `end_call`.
        """
        present = [buffer for buffer in buffers if buffer]
        if all(buffer.data is not None for buffer in present):
            word, owner = function(*[buffer and buffer.data for buffer in buffers])
            self.owned.append(owner)
            return word
        derivation = Derivation(self.subject, function, *self._arguments(buffers), self._slot())
        (self.once if all(buffer.is_constant for buffer in present) else self.steps).append(derivation)
        self._derived_from += present
        return derivation

    def end_call(self) -> None:
        """Say that a kernel has written its last launch."""
        while self._derived_from:
            self.address(self._derived_from.pop())

    def python(
        self,
        make: Callable[..., Any],
        arguments: Sequence[Buffer | Held | None],
        results: Sequence[Spec | None],
        serves_all_sizes: bool = False,
    ) -> list[Held]:
        """Call a Python function on arrays. `make` gives the function once for each set of sizes, or else is it."""
        runner, made = self._slot(make if serves_all_sizes else None), [self._slot() for _ in results]
        if not serves_all_sizes:
            self.makers[runner] = make, self.subject
        step = PythonStep(self.subject, runner, *self._arguments(arguments), made, self._now)
        self.steps.append(step)
        self._now += 1
        # NumPy mostly lays a result out as the first input.
        order = arguments[0].order if arguments and arguments[0] else None
        return [
            Held(slot, spec, step, order if spec and order and spec.ndim == len(order) else None)
            for slot, spec in zip(made, results, strict=True)
        ]

    def buffer(self, array: Buffer | Held) -> Buffer:
        """Where a compiled kernel finds the array."""
        if isinstance(array, Buffer):
            return array
        if array.copy is None:
            assert array.spec is not None
            array.copy = self.allocate(array.spec.dtype, array.spec.shape, array.order)
            array.copy.storage.first_use = array.step.time
            array.step.stores.append((array.slot, self.place(array.copy)))
        return array.copy

    def slot_of(self, array: Buffer | Held | None, views: list[tuple[int, Place]]) -> int:
        """Where a Python step finds the array. `views` gets any that the step must first make."""
        if array is None or array.slot is not None:
            return self._slot() if array is None else array.slot  # type: ignore[return-value]
        views.append((self._slot(), self.place(array)))
        return views[-1][0]

    def _arguments(self, arrays: Sequence[Buffer | Held | None]) -> tuple[list[int], list[tuple[int, Place]]]:
        views: list[tuple[int, Place]] = []
        return [self.slot_of(array, views) for array in arrays], views

    def _slot(self, value: object = None) -> int:
        self.slots.append(value)
        return len(self.inputs.arrays) + len(self.slots) - 1
