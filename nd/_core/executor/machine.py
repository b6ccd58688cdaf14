"""What a compiled platform supplies to run plans, and the words that it and Python both read."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from nd.shapes.symint import Operation

if TYPE_CHECKING:
    from .buffers import Buffer
    from .table import Reference, Table


class Word(enum.IntEnum):
    """The first words of a frame."""

    PROGRAM = 0
    """The address of the instructions. Each is four words: what to do, where the result goes, and two operands."""
    INSTRUCTIONS = enum.auto()
    LAUNCHES = enum.auto()
    """The address of the launches. Each is `LAUNCH_WORDS` words: its work, its routine and the routine's arguments."""
    ARRAY_TYPE = enum.auto()
    NEW_ARRAY = enum.auto()
    """The address of NumPy's `PyArray_NewFromDescr`."""
    ARENA = enum.auto()
    ARENA_BYTES = enum.auto()
    NEEDED_BYTES = enum.auto()
    REFUSED = enum.auto()
    """A launch that checks values sets this to stop the run."""


MOST_ARGUMENTS = 12
LAUNCH_WORDS = 2 + MOST_ARGUMENTS


class Command(enum.IntEnum):
    """The instructions that are no `Operation` on sizes. The operands `a` and `b` are places in the frame."""

    EXPECT = Operation.GIVEN
    """Give up unless a = b."""
    RESERVE = enum.auto()
    """Ask for a larger arena unless it has a bytes. Then make the tuple of b outputs."""
    ALLOCATE = enum.auto()
    """Make output a from the dtype, rank, sizes and strides at the address b. The result is its address."""
    FORWARD = enum.auto()
    """Make output a the input b."""


class Machine(Protocol):
    """Runs the compiled part of a plan. Work is counted in multiply-adds."""

    @property
    def brief_work(self) -> int:
        """A launch of no more work is run as it is, whatever the thread limit."""

    @property
    def bind(self) -> Callable[[int, tuple[Any, ...]], Any]:
        """`bind(frame, arrays)` follows the instructions, and returns the tuple of outputs.

        It returns None if the arrays do not meet the guards, and False if the arena is too small.
        """

    @property
    def run(self) -> Callable[[int, int, int, int], int]:
        """`run(frame, first, last, limit)` makes launches without the GIL, and returns the one at which it stopped.

        It stops before one of more work than the limit, at one that refuses, and now and then for Ctrl-C.
        """

    def prepare(self) -> None:
        """Compile and link every routine that a run may call besides those in its plan, such as a thread pool's."""

    def work_limit(self) -> int:
        """The most work that a launch should do undivided, under the current thread limit."""

    def copy(self, table: Table, source: Buffer, target: Buffer) -> None:
        """Add the launches that copy one buffer to another of its dtype and shape."""

    def check_range(self, table: Table, values: Buffer, bounds: Sequence[Any], refused: Reference) -> None:
        """Add a launch that sets the word `refused` unless all the integers lie within the bounds."""
