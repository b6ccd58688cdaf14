"""Making a compiled routine a built-in function of Python, which is called in a tenth of the time of one by ctypes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from .context import ADDRESS, INT32, VOID, WORD, Code, emit, emitting, external
from .control import when
from .memory import Pointer, on_stack
from .records import Arrays, Operand, Record, none
from .scalars import Int

KERNEL_SYMBOL, ENTRY_SYMBOL = "kernel", "entry"


class IntResult:
    """As a kernel's first parameter, which Python does not pass: where it puts the int that Python gets back."""

    def __init__(self, pointer: Pointer) -> None:
        self._pointer = pointer

    def give(self, word: Int) -> None:
        """Return from the kernel."""
        self._pointer.write(word.code)
        emit().ret_void()


class ObjectResult(IntResult):
    """The same for a new reference to an object, or 0 with an error set. Such a kernel runs with the GIL."""


def define_entry(name: str, routine: Code, kinds: Sequence[type], dtype: np.dtype[Any]) -> None:
    """Emit the function that Python calls. It converts the arguments, and runs the routine without the GIL."""
    entry = ir.Function(routine.module, ir.FunctionType(ADDRESS, [ADDRESS, ADDRESS, WORD]), name)
    _, arguments, count = entry.args
    result = kinds[0] if kinds and issubclass(kinds[0], IntResult) else None
    kinds = kinds[1:] if result else kinds
    with emitting(entry, dtype):
        with when(~Int(count).equals(len(kinds))):
            external("PyErr_BadArgument", INT32, [])
            emit().ret(ADDRESS(None))
        words = [_as_word(kind, Pointer(arguments).word(index).code) for index, kind in enumerate(kinds)]
        with when(~Int(external("PyErr_Occurred", WORD, [])).equals(0)):
            emit().ret(ADDRESS(None))
        if result:
            words.insert(0, (returned := on_stack(8)).address.code)
        if result is ObjectResult:
            emit().call(routine, words, attrs=["noinline"])
            emit().ret(Pointer.to(returned.word()).code)
            return
        thread = external("PyEval_SaveThread", ADDRESS, [])
        emit().call(routine, words, attrs=["noinline"])
        external("PyEval_RestoreThread", VOID, [thread])
        if result:
            emit().ret(external("PyLong_FromLongLong", ADDRESS, [returned.word().code]))
            return
        external("Py_IncRef", VOID, [none().code])
        emit().ret(none().code)


def _as_word(kind: type, argument: Code) -> Code:
    if issubclass(kind, Arrays | Operand):
        return argument
    return external("PyBytes_AsString" if issubclass(kind, Record) else "PyLong_AsLongLong", WORD, [argument])
