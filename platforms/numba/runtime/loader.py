"""Getting a kernel's machine code, by the cheapest of three ways, and linking it into this process.

1. The cache's index knows the kernel's sources, and names its object code.
2. The kernel is emitted, and the cache has object code for that IR. An edit that changes no code ends here.
3. The IR is compiled.
"""

import ctypes
import functools
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import llvmlite
import numpy as np
from llvmlite import binding as llvm

from nd._core.preparing import Job, current_compilers
from nd.errors import UnsupportedError

from ..language.cpu.caches import CACHES
from ..language.cpu.target import TARGET
from ..language.entry import ENTRY_SYMBOL, KERNEL_SYMBOL
from . import cache
from .fingerprint import fingerprint

_COMPILER = "nd.platforms.numba.language.compiler"
_ENVIRONMENT = (
    TARGET,
    CACHES,
    sys.implementation.cache_tag,
    object.__basicsize__,
    llvmlite.__version__,
    np.__version__,
)
_METH_FASTCALL = 0x80


class Routine(NamedTuple):
    """A compiled kernel. It lasts as long as the process."""

    address: int
    run: Callable[..., None]
    """Takes bytes for a Record, a tuple for Arrays, an array or None for an Operand, else an int. Frees the GIL."""
    cache_entry: str

    def check_kept(self) -> None:
        if cache.read(self.cache_entry) is None:
            raise UnsupportedError("the compile cache cannot be written: set ND_CACHE_DIR to a writable folder")


_Code = tuple[str, bytes]
"""The name of an entry in the cache, and its object code."""

_routines: dict[tuple[Any, ...], Routine] = {}
_lock = threading.RLock()
addresses: dict[Callable[..., None], int] = {}
"""The address of each routine, by its `run`."""
_announced = threading.Event()
"""Set once the user has been told that kernels are being compiled."""


def compiled(function: Callable[..., None], dtype: np.dtype[Any], **variant: Any) -> Routine:
    """`function` as machine code that computes in `dtype`. `variant` gives its keyword-only arguments."""
    key = (function, dtype, *variant.items())
    if key not in _routines:
        with _lock:
            if key not in _routines:
                _routines[key] = _link(function.__name__, *_object_code(function, dtype, variant))
    return _routines[key]


def request(function: Callable[..., None], dtype: np.dtype[Any], **variant: Any) -> None:
    """While this thread prepares: start compiling a kernel that `compiled` will be asked for."""
    if (compilers := current_compilers.get()) and (function, dtype, *variant.items()) not in _routines:
        index = _index_entry(function, dtype, variant)
        if not _indexed(index):
            compilers.submit(_job(index, function, dtype, variant))


def label(function: Callable[..., None], dtype: np.dtype[Any], variant: dict[str, Any]) -> str:
    """A kernel's name, for people."""
    return "-".join(getattr(part, "__name__", str(part)) for part in (function, *variant.values(), dtype))


def linked() -> list[tuple[str, Routine]]:
    """The kernels of this process, with their labels."""
    return [(label(key[0], key[1], dict(key[2:])), routine) for key, routine in list(_routines.items())]


def _object_code(function: Callable[..., None], dtype: np.dtype[Any], variant: dict[str, Any]) -> _Code:
    index = _index_entry(function, dtype, variant)
    if found := _indexed(index):
        return found
    if compilers := current_compilers.get():
        made: _Code = compilers.result(_job(index, function, dtype, variant))
        return made
    return _compile(index, function, dtype, variant)


def _indexed(index: str | None) -> _Code | None:
    if index and (found := cache.read(index)) and (code := cache.read(found.decode())):
        return found.decode(), code
    return None


def _job(index: str | None, function: Callable[..., None], dtype: np.dtype[Any], variant: dict[str, Any]) -> Job:
    """A kernel that has an index can be pickled."""
    here, elsewhere = (functools.partial(f, index, function, dtype, variant) for f in (_compile, _compile_elsewhere))
    key = function, dtype, *variant.items()
    return Job(key, label(function, dtype, variant), here, elsewhere if index else None)


def _compile_elsewhere(index: str | None, *kernel: Any) -> _Code | None:
    """In another process, which may have other sources or settings."""
    return _compile(index, *kernel) if index == _index_entry(*kernel) else None


def _compile(index: str | None, function: Callable[..., None], dtype: np.dtype[Any], variant: dict[str, Any]) -> _Code:
    from ..language import compiler

    text = compiler.emit_module(function, dtype, variant)
    entry = cache.name_for("object", text, compiler.SETTINGS)
    if not (code := cache.read(entry)):
        _announce()
        cache.write(entry, code := compiler.compile_module(text))
    if index and index == _index_entry(function, dtype, variant):  # a source may have changed meanwhile
        cache.write(index, entry.encode())
    return entry, code


def _index_entry(function: Callable[..., None], dtype: np.dtype[Any], variant: dict[str, Any]) -> str | None:
    sources = fingerprint((function, dtype.name, sorted(variant.items())), _COMPILER)
    return cache.name_for("index", sources, _ENVIRONMENT) if sources else None


def _announce() -> None:
    if current_compilers.get():  # which has a progress bar
        return
    if not _announced.is_set() and sys.stderr is not None and sys.stderr.isatty():
        print("nd: compiling kernels for this CPU. This takes a few seconds, once.", file=sys.stderr)
    _announced.set()


def _link(name: str, cache_entry: str, code: bytes) -> Routine:
    """Each kernel gets an engine of its own, because all have the same symbols. It only links, so any CPU will do."""
    engine = llvm.create_mcjit_compiler(
        module := llvm.parse_assembly(""), attrs.evolve(TARGET, cpu="", features="").machine()
    )
    engine.remove_module(module)  # or it would be compiled, which takes longer than the linking
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    address, entry = map(engine.get_function_address, (KERNEL_SYMBOL, ENTRY_SYMBOL))
    engine.detach()  # never freed: a worker thread may still be in the code when Python exits
    run = _as_builtin(name, entry)
    addresses[run] = address
    return Routine(address, run, cache_entry)


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.POINTER(_MethodDef), ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


def _as_builtin(name: str, entry: int) -> Callable[..., None]:
    """The Python function for the address of an entry."""
    definition = _MethodDef(name.encode(), entry, _METH_FASTCALL)
    # Never freed. Python reads it while destroying the function, by when the garbage collector might have cleared it.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))
    function: Callable[..., None] = _new_function(definition, None, None)
    return function
