"""Python wrappers of oneDNN's objects. Each frees its handle when it is collected."""

from __future__ import annotations

import ctypes
import functools
import math
import threading
from collections.abc import Mapping
from ctypes import byref, c_char_p, c_int64, c_void_p
from typing import Any, NamedTuple

import numpy as np

from nd.constants import Array

from .constants import (
    FORMAT_TAG_ANY,
    MAX_NDIMS,
    SCALE_PER_COLUMN,
    SCRATCHPAD_MODE_USER,
    STREAM_IN_ORDER,
    Arg,
    DataType,
    Query,
)
from .denormals import flushing_denormals
from .library import Argument, library

LARGEST_SCRATCHPAD_KEPT = 64 * 2**20

_per_thread = threading.local()
_ALIGNMENT = 64
_DATA_TYPES = {"float32": DataType.F32, "int8": DataType.S8, "uint8": DataType.U8}
_Dims = c_int64 * MAX_NDIMS


class Handle:
    """Owns the object of this `kind` that the function `create` makes. ctypes takes it as the pointer."""

    _as_parameter_: c_void_p | None = None

    def __init__(self, kind: str, create: str, *arguments: Any) -> None:
        dnnl, pointer = library(), c_void_p()
        getattr(dnnl, create)(byref(pointer), *arguments)
        self._as_parameter_, self._destroy = pointer, getattr(dnnl, f"{kind}_destroy")

    def __del__(self) -> None:
        if self._as_parameter_:
            self._destroy(self._as_parameter_)


class Layout(Handle):
    """A memory descriptor: the sizes, dtype and arrangement of a tensor."""

    def __init__(self, create: str, *arguments: Any) -> None:
        super().__init__("memory_desc", f"memory_desc_{create}", *arguments)
        self.bytes: int = library().memory_desc_get_size(self)

    def matches(self, other: Layout) -> bool:
        return self is other or bool(library().memory_desc_equal(self, other))

    def allocate(self, fill: Any = np.empty) -> Array:
        padded: Array = fill(self.bytes + _ALIGNMENT, np.uint8)
        return padded[-padded.ctypes.data % _ALIGNMENT :][: self.bytes]


class Form(NamedTuple):
    """The sizes and dtype of a tensor."""

    sizes: tuple[int, ...]
    dtype: str = "float32"

    def dense(self) -> Layout:
        """The layout of a C-contiguous NumPy array."""
        strides = [math.prod(self.sizes[axis + 1 :]) for axis in range(len(self.sizes))]
        return self._layout("create_with_strides", _Dims(*strides))

    def unspecified(self) -> Layout:
        """The layout `any`, which lets a primitive choose."""
        return self._layout("create_with_tag", FORMAT_TAG_ANY)

    def _layout(self, create: str, arrangement: Any) -> Layout:
        return Layout(create, len(self.sizes), _Dims(*self.sizes), _DATA_TYPES[self.dtype], arrangement)


class Scales(NamedTuple):
    """The quantisation parameters that are compiled into an int8 primitive."""

    data_scale: float
    data_shift: float
    columns: bytes  # a float32 for each column of the weights


def attributes(scales: Scales | None) -> Handle:
    dnnl, made = library(), Handle("primitive_attr", "primitive_attr_create")
    dnnl.primitive_attr_set_scratchpad_mode(made, SCRATCHPAD_MODE_USER)  # the library's own is not safe under threads
    if scales:
        count = len(scales.columns) // ctypes.sizeof(ctypes.c_float)
        dnnl.primitive_attr_set_rnn_data_qparams(made, scales.data_scale, scales.data_shift)
        dnnl.primitive_attr_set_rnn_weights_qparams(made, count, SCALE_PER_COLUMN, scales.columns)
    return made


class Primitive:
    """A computation on tensors of fixed layouts. It holds no buffer, so threads can share it."""

    def __init__(self, create: str, *arguments: Any) -> None:
        self.descriptor = Handle("primitive_desc", f"{create}_primitive_desc_create", *arguments)
        self._layouts: dict[int, Layout] = {}
        self._compiled: Handle | None = None

    @functools.cached_property
    def kernel_name(self) -> str:
        name = c_char_p()
        library().primitive_desc_query(self.descriptor, Query.IMPL_INFO_STR, 0, byref(name))
        return (name.value or b"").decode()

    def layout(self, role: int) -> Layout:
        if role not in self._layouts:
            borrowed = library().primitive_desc_query_md(self.descriptor, Query.EXEC_ARG_MD, role)
            self._layouts[role] = Layout("clone", borrowed)
        return self._layouts[role]

    def execute(self, tensors: Mapping[int, Array]) -> None:
        """Run on contiguous buffers, each already in the layout of its role."""
        dnnl = library()
        compiled = self._compiled = self._compiled or Handle("primitive", "primitive_create", self.descriptor)
        buffers = {**tensors, Arg.SCRATCHPAD: _scratchpad(self.layout(Arg.SCRATCHPAD))}
        memories = {role: self._memory(role, buffer) for role, buffer in buffers.items() if buffer.size}
        arguments = (Argument * len(memories))(*[Argument(role, m._as_parameter_) for role, m in memories.items()])
        stream = Handle("stream", "stream_create", dnnl.engine, STREAM_IN_ORDER)
        with flushing_denormals():
            dnnl.primitive_execute(compiled, stream, len(arguments), arguments)
            dnnl.stream_wait(stream)

    def _memory(self, role: int, buffer: Array) -> Handle:
        layout = self.layout(role)
        if buffer.nbytes != layout.bytes or not buffer.flags.c_contiguous:  # the library checks no bounds
            raise RuntimeError(f"oneDNN's argument {role} needs {layout.bytes} contiguous bytes, got {buffer.nbytes}")
        return Handle("memory", "memory_create", layout, library().engine, buffer.ctypes.data)


def _scratchpad(layout: Layout) -> Array:
    """A scratchpad of this layout. Each thread reuses its largest, as fresh pages cost a call several percent."""
    buffer: Array | None = getattr(_per_thread, "scratchpad", None)
    if buffer is None or buffer.size < layout.bytes:
        buffer = layout.allocate()
        if buffer.size <= LARGEST_SCRATCHPAD_KEPT:
            _per_thread.scratchpad = buffer
    return buffer[: layout.bytes]


class Reorder:
    """A copy from one layout to another."""

    def __init__(self, source: Layout, target: Layout, scales: Scales | None = None) -> None:
        engine = library().engine
        self.target = target
        self.primitive = (
            None if source.matches(target) else Primitive("reorder", source, engine, target, engine, attributes(scales))
        )

    def __call__(self, buffer: Array) -> Array:
        if self.primitive is None:
            return buffer
        reordered = self.target.allocate()
        self.primitive.execute({Arg.SRC_LAYER: buffer, Arg.DST_LAYER: reordered})
        return reordered
