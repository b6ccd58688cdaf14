"""The vector layer. A kernel is a Python function that runs once, when it is compiled.

Its `Int`, `Bool` and `Vector` values stand for what the machine will compute, and using them emits LLVM code.
`each`, `when` and `cases` emit loops and branches. Everything else is plain Python and costs nothing at run time:
a Python `for` unrolls, a Python `if` picks a variant, and classes and helpers vanish.
"""

from .atomics import Atomic, Bell, Patience, call_with_words, new_bell
from .bytewise import dot_of_bytes, from_int32
from .compiler import Routine, addresses, compiled
from .control import Variable, cases, each, either, repeat_while, when
from .formats import Storage
from .memory import CACHE_LINE, Area, Matrix, Place, Pointer, on_stack
from .records import Arrays, Operand, Record, address_of
from .routines import call, flushing_denormals, subroutine
from .scalars import NO, YES, Bool, Int, Number, choose, greatest, least, round_up
from .stage import stage
from .target import TARGET
from .vectors import Real, Vector, fma, nearest_power, polynomial, splat, transposed, where

__all__ = [
    "CACHE_LINE",
    "NO",
    "TARGET",
    "YES",
    "Area",
    "Arrays",
    "Atomic",
    "Bell",
    "Bool",
    "Int",
    "Matrix",
    "Number",
    "Operand",
    "Patience",
    "Place",
    "Pointer",
    "Real",
    "Record",
    "Routine",
    "Storage",
    "Variable",
    "Vector",
    "address_of",
    "addresses",
    "call",
    "call_with_words",
    "cases",
    "choose",
    "compiled",
    "dot_of_bytes",
    "each",
    "either",
    "flushing_denormals",
    "fma",
    "from_int32",
    "greatest",
    "least",
    "nearest_power",
    "new_bell",
    "on_stack",
    "polynomial",
    "repeat_while",
    "round_up",
    "splat",
    "stage",
    "subroutine",
    "transposed",
    "when",
    "where",
]
