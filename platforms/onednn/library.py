"""Finding and loading oneDNN, the prototypes of its functions, and its OpenMP threads."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import POINTER, c_char_p, c_float, c_int, c_int64, c_size_t, c_uint, c_void_p
from pathlib import Path
from typing import Any

from nd.errors import UnsupportedError
from nd.settings import available_cores, thread_limit

from .constants import ENGINE_CPU, RUNTIME_OMP, Status

SONAME = "libdnnl.so.3"
DISTRIBUTION = "onednn-cpu-gomp"
VARIABLE = "ND_ONEDNN_LIBRARY"
_HOW_TO_GET_IT = f"on Linux x86-64, pip install {DISTRIBUTION}==2023.2.0, or set {VARIABLE} to the path of {SONAME}"
_OMP_PAUSE_HARD = 2


class Version(ctypes.Structure):
    _fields_ = (
        ("major", c_int),
        ("minor", c_int),
        ("patch", c_int),
        ("hash", c_char_p),
        ("cpu_runtime", c_uint),
        ("gpu_runtime", c_uint),
    )


class Argument(ctypes.Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


_P = c_void_p  # a handle, or any other pointer


def _recurrent_prototypes(cell: str, tensors: int, activation: bool = False) -> dict[str, list[Any]]:
    """The argument types of the functions that create a cell's forward and backward primitive descriptors.

    In order: result, engine, propagation, [activation], direction; the tensors; flags, [α, β], [forward], attributes.
    """
    head = [_P, _P, c_int, *[c_int] * activation, c_int]
    tail = [c_uint, *[c_float, c_float] * activation]
    return {
        f"{cell}_forward_primitive_desc_create": [*head, *[_P] * tensors, *tail, _P],
        f"{cell}_backward_primitive_desc_create": [*head, *[_P] * 2 * tensors, *tail, _P, _P],
    }


_RETURNING_STATUS: dict[str, list[Any]] = {
    "set_primitive_cache_capacity": [c_int],
    "engine_create": [_P, c_int, c_size_t],
    "stream_create": [_P, _P, c_uint],
    "stream_wait": [_P],
    "memory_desc_create_with_tag": [_P, c_int, _P, c_int, c_int],
    "memory_desc_create_with_strides": [_P, c_int, _P, c_int, _P],
    "memory_desc_clone": [_P, _P],
    "memory_create": [_P, _P, _P, _P],
    "primitive_attr_create": [_P],
    "primitive_attr_set_scratchpad_mode": [_P, c_int],
    "primitive_attr_set_rnn_data_qparams": [_P, c_float, c_float],
    "primitive_attr_set_rnn_weights_qparams": [_P, c_int64, c_int, _P],
    "reorder_primitive_desc_create": [_P] * 6,
    "primitive_desc_query": [_P, c_int, c_int, _P],
    "primitive_create": [_P, _P],
    "primitive_execute": [_P, _P, c_int, _P],
    **_recurrent_prototypes("lstm", 11),
    **_recurrent_prototypes("gru", 7),
    **_recurrent_prototypes("lbr_gru", 7),
    **_recurrent_prototypes("vanilla_rnn", 7, activation=True),
    **{
        f"{kind}_destroy": [_P]
        for kind in ("stream", "memory_desc", "memory", "primitive_attr", "primitive_desc", "primitive")
    },
}
_RETURNING_VALUE: dict[str, tuple[Any, list[Any]]] = {
    "memory_desc_equal": (c_int, [_P, _P]),
    "memory_desc_get_size": (c_size_t, [_P]),
    "primitive_desc_query_md": (_P, [_P, c_int, c_int]),
}


class Library:
    """The loaded library. Its functions are attributes, without the prefix `dnnl_`, and raise on a bad status."""

    def __init__(self, path: str) -> None:
        self.dll = ctypes.CDLL(path)
        self.dll.dnnl_version.restype = POINTER(Version)
        version = self.dll.dnnl_version().contents
        if version.major != 3 or version.minor < 2:  # other releases have other functions and other numbers
            raise OSError(f"{path} is oneDNN {version.major}.{version.minor}, expected 3.2 or a later 3.x")
        if version.cpu_runtime != RUNTIME_OMP:
            raise OSError(f"{path} is not built on OpenMP, so its threads cannot be limited")
        for name, arguments in _RETURNING_STATUS.items():
            self._bind(name, c_int, arguments).errcheck = _check_status
        for name, (result, arguments) in _RETURNING_VALUE.items():
            self._bind(name, result, arguments)
        self.set_primitive_cache_capacity(0)  # it would keep a thousand primitives that our own cache has let go
        self.engine = c_void_p()
        self.engine_create(ctypes.byref(self.engine), ENGINE_CPU, 0)
        os.register_at_fork(before=lambda: self.dll.omp_pause_resource_all(_OMP_PAUSE_HARD))

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"dnnl_{name} has no prototype")

    @contextmanager
    def threads(self, count: int) -> Iterator[None]:
        """Set OpenMP's thread count within the block, since oneDNN has no setting of its own.

        The count belongs to the calling thread, and torch shares it.
        """
        before = self.dll.omp_get_max_threads()
        self.dll.omp_set_num_threads(count)
        try:
            yield
        finally:
            self.dll.omp_set_num_threads(before)

    def _bind(self, name: str, result: Any, arguments: list[Any]) -> Any:
        function = self.dll[f"dnnl_{name}"]
        function.restype, function.argtypes = result, arguments
        setattr(self, name, function)
        return function


_loads: list[Library | str] = []
"""The library, or why it failed to load. Threads that load at once all use the first entry.

A primitive runs only on the engine that made it.
"""


def library() -> Library:
    """The library, loaded on first need. Raises UnsupportedError, with the way to get it, if there is none."""
    if not _loads:
        _loads.append(_load())
    loaded = _loads[0]
    if isinstance(loaded, str):
        raise UnsupportedError(loaded)
    return loaded


def usable_threads() -> int:
    """How many threads oneDNN may use.

    In a forked child that is 1: it inherits OpenMP's record of its workers but not the workers, and would wait for them
    for ever.
    """
    return 1 if _forked else min(thread_limit(), available_cores())


def _load() -> Library | str:
    try:
        return Library(os.environ.get(VARIABLE) or next(map(str, filter(Path.exists, _installed())), SONAME))
    except (OSError, AttributeError) as error:
        return f"oneDNN cannot be loaded ({error}); {_HOW_TO_GET_IT}"


def _installed() -> Iterator[Path]:
    """The paths where the wheel may have put the library: outside site-packages, and off the loader's path."""
    from importlib import metadata

    with suppress(metadata.PackageNotFoundError):
        yield from (Path(file.locate()) for file in metadata.files(DISTRIBUTION) or () if file.name == SONAME)
    yield Path(sys.prefix, "lib", SONAME)


def _check_status(status: int, function: Any, _arguments: Any) -> None:
    if status == Status.UNIMPLEMENTED:
        raise UnsupportedError("oneDNN has no kernel for these sizes on this CPU")
    if status != Status.SUCCESS:
        kind = MemoryError if status == Status.OUT_OF_MEMORY else RuntimeError
        raise kind(f"{function.__name__} failed with status {status}")


def _note_fork() -> None:
    global _forked
    _forked = True


_forked = False
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
