"""Numbers, strings and ND4J's arrays, as Java's DataOutputStream writes them."""

import math
from typing import Any

import numpy as np

from nd.constants import Array
from nd.errors import ArgumentError, UnsupportedError
from nd.shapes import show_shape

_COUNTS = dict(JAVACPP=">i4", HEAP=">i4", DIRECT=">i4", LONG_SHAPE=">i8", MIXED_DATA_TYPES=">i8")
"""The type of a buffer's length, by the allocation mode that opens the buffer."""
_WHOLE = dict(INT=">i4", LONG=">i8")
_FLOATS = dict(FLOAT=">f4", DOUBLE=">f8", HALF=">f2", BFLOAT16=">u2")


class Reader:
    """Reads one entry of a zip from its start."""

    def __init__(self, contents: bytes) -> None:
        self._contents, self._at = contents, 0

    def numbers(self, dtype: str, count: int) -> Array:
        size, left = count * np.dtype(dtype).itemsize, len(self._contents) - self._at
        if not 0 <= size <= left:
            raise ArgumentError(f"it is cut short or damaged: {size:,} bytes should follow, and {left:,} do")
        self._at += size
        return np.frombuffer(self._contents, dtype, count, self._at - size)

    def number(self, dtype: str) -> Any:
        return self.numbers(dtype, 1).item()

    def text(self) -> str:
        return self.numbers("u1", self.number(">u2")).tobytes().decode(errors="replace")

    def vector(self) -> Array:
        """An array of shape [N] or [1, N], as [N]. Floats of 16 bits are widened to float32."""
        header, data = self._buffer(_WHOLE).tolist(), self._buffer(_FLOATS)
        if not header or header[0] < 0 or len(header) != 2 * header[0] + 4:
            raise ArgumentError(f"the description of an array's shape is damaged: it starts with {header[:8]}")
        rank = header[0]
        shape, strides = header[1 : 1 + rank], header[1 + rank : 1 + 2 * rank]
        if shape[:-1] not in ([], [1]):
            raise ArgumentError(f"an array has shape {show_shape(shape)}, expected (1, N) or (N,)")
        # The order flag that ends the header can be wrong, and the strides cannot.
        count = math.prod(shape)
        stride = strides[-1] if count > 1 else 1
        if count < 0 or stride < 1 or (count - 1) * stride >= len(data):
            raise ArgumentError(f"an array of {count:,} values at a stride of {stride} has only {len(data):,} stored")
        data = data[::stride][:count]
        if data.dtype.kind == "u":  # a bfloat16 is the upper half of a float32
            return (data.astype(np.uint32) << 16).view(np.float32)
        return data.astype(np.promote_types(data.dtype, np.float32))

    def _buffer(self, types: dict[str, str]) -> Array:
        if (mode := self.text()) not in _COUNTS:
            raise UnsupportedError(f"an array's allocation mode is {mode[:40]!r}, expected one of {', '.join(_COUNTS)}")
        count = self.number(_COUNTS[mode])
        if (name := self.text()) not in types:
            raise UnsupportedError(f"an array's type is {name[:40]!r}, expected one of {', '.join(types)}")
        return self.numbers(types[name], count)
