"""The vector layer. A kernel is a Python function that runs once, when it is compiled.

Its `Int`, `Bool` and `Vector` values stand for what the machine will compute, and using them emits LLVM code.
`each`, `when` and `cases` emit loops and branches. Everything else is plain Python and costs nothing at run time:
a Python `for` unrolls, a Python `if` picks a variant, and classes and helpers vanish.
"""

from nd._core.executor.inputs import address_of

from .atomics import Atomic, Backoff, Semaphore, call_with_words, new_semaphore
from .context import context
from .control import Variable, cases, each, either, repeat_while, when
from .cpu.instructions import dot_of_bytes, flushing_denormals
from .cpu.target import TARGET
from .memory import CACHE_LINE, Area, Matrix, Place, Pointer, on_stack
from .records import Arrays, Operand, Record
from .routines import call, subroutine
from .scalars import NO, YES, Bool, Int, Number, greatest, least, round_up, select
from .storage import Storage
from .vectors import Real, Vector, fma, from_int32, nearest_power, polynomial, splat, to_int32, transposed, where

__all__ = [
    "CACHE_LINE",
    "NO",
    "TARGET",
    "YES",
    "Area",
    "Arrays",
    "Atomic",
    "Backoff",
    "Bool",
    "Int",
    "Matrix",
    "Number",
    "Operand",
    "Place",
    "Pointer",
    "Real",
    "Record",
    "Semaphore",
    "Storage",
    "Variable",
    "Vector",
    "address_of",
    "call",
    "call_with_words",
    "cases",
    "context",
    "dot_of_bytes",
    "each",
    "either",
    "flushing_denormals",
    "fma",
    "from_int32",
    "greatest",
    "least",
    "nearest_power",
    "new_semaphore",
    "on_stack",
    "polynomial",
    "repeat_while",
    "round_up",
    "select",
    "splat",
    "subroutine",
    "to_int32",
    "transposed",
    "when",
    "where",
]
