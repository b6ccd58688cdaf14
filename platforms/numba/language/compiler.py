"""Compiling a kernel with numba's code generator, or loading it from the cache."""

import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from . import cache
from .builtin import as_builtin, define_entry
from .routines import define, parameter_types
from .target import CODEGEN


class Routine(NamedTuple):
    address: int
    run: Callable[..., None]
    """Takes bytes for a Record, a tuple for Arrays, an array or None for an Operand, else an int. Frees the GIL."""
    library: object


_routines: dict[object, Routine] = {}
addresses: dict[Callable[..., None], int] = {}
"""Of each routine, by its `run`."""
announced = threading.Event()
"""Set once the user has been told that kernels are being compiled."""


def compiled(function: Callable[..., None], dtype: np.dtype[Any], **variant: Any) -> Routine:
    """`function` as machine code that computes in `dtype`. `variant` gives its keyword-only arguments."""
    key = (function, dtype, *variant.values())
    if key not in _routines:
        with global_compiler_lock:
            if key not in _routines:
                _routines[key] = _load_or_compile(function, dtype, variant)
    return _routines[key]


def name_of(function: Callable[..., None], dtype: np.dtype[Any], variant: dict[str, Any]) -> str:
    return "-".join(getattr(part, "__name__", str(part)) for part in (function, *variant.values(), dtype))


def _load_or_compile(function: Callable[..., None], dtype: np.dtype[Any], variant: dict[str, Any]) -> Routine:
    name = name_of(function, dtype, variant)
    if stored := cache.read(name):
        library = CODEGEN.unserialize_library(stored)
    else:
        _announce()
        library = CODEGEN.create_library(name)
        library.enable_object_caching()
        module = library.create_ir_module(name)
        define_entry(f"{name}-entry", define(module, name, function, dtype, variant), parameter_types(function), dtype)
        library.add_ir_module(module)
        cache.write(name, library.serialize_using_object_code())
    address, entry = map(library.get_pointer_to_function, (name, f"{name}-entry"))
    run = as_builtin(name, entry)
    addresses[run] = address
    return Routine(address, run, library)


def _announce() -> None:
    if not announced.is_set() and sys.stderr is not None and sys.stderr.isatty():
        print("nd: compiling kernels for this CPU. This takes a few seconds, once.", file=sys.stderr)
    announced.set()
