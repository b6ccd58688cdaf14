"""Making a compiled routine a built-in function of Python, which is called in a tenth of the time of one by ctypes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from .context import ADDRESS, INT32, VOID, WORD, Code, emit, emitting, external
from .control import when
from .memory import Pointer
from .records import Arrays, Operand, Record, none
from .scalars import Int

KERNEL_SYMBOL, ENTRY_SYMBOL = "kernel", "entry"


def define_entry(name: str, routine: Code, kinds: Sequence[type], dtype: np.dtype[Any]) -> None:
    """Emit the function that Python calls. It converts the arguments, and runs the routine without the GIL."""
    entry = ir.Function(routine.module, ir.FunctionType(ADDRESS, [ADDRESS, ADDRESS, WORD]), name)
    _, arguments, count = entry.args
    with emitting(entry, dtype):
        with when(~Int(count).equals(len(kinds))):
            external("PyErr_BadArgument", INT32, [])
            emit().ret(ADDRESS(None))
        words = [_as_word(kind, Pointer(arguments).word(index).code) for index, kind in enumerate(kinds)]
        with when(~Int(external("PyErr_Occurred", WORD, [])).equals(0)):
            emit().ret(ADDRESS(None))
        thread = external("PyEval_SaveThread", ADDRESS, [])
        emit().call(routine, words, attrs=["noinline"])
        external("PyEval_RestoreThread", VOID, [thread])
        external("Py_IncRef", VOID, [none().code])
        emit().ret(none().code)


def _as_word(kind: type, argument: Code) -> Code:
    if issubclass(kind, Arrays | Operand):
        return argument
    return external("PyBytes_AsString" if issubclass(kind, Record) else "PyLong_AsLongLong", WORD, [argument])
