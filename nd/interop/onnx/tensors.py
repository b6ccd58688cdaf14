"""ONNX's dtypes, declared shapes and stored tensors, those in other files included."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

from nd._core.limits import check_fit, memory
from nd.constants import Array
from nd.errors import ArgumentError, UnsupportedError
from nd.interop.files import check_not_pointer
from nd.ops.control.sequences import SEQUENCE
from nd.shapes import Spec, is_float

_NO_NAME = ("", "?", "None", "-1")  # what exporters call an axis that they know nothing of


def dtype_of(code: int) -> np.dtype[Any]:
    if code == TensorProto.UNDEFINED or code not in TensorProto.DataType.values():
        raise UnsupportedError(f"the element type {code} is not one that ONNX defines")
    dtype = helper.tensor_dtype_to_np_dtype(code)
    if dtype.kind not in "biu" and not is_float(dtype):
        raise UnsupportedError(f"the element type {TensorProto.DataType.Name(code).lower()} is not supported")
    return dtype


def declared_spec(value: ValueInfoProto) -> Spec | None:
    """None where the rank is left open. An axis without a name is called after its input: `x_0`."""
    if value.type.sequence_type.elem_type.HasField("tensor_type"):
        dtype_of(value.type.sequence_type.elem_type.tensor_type.elem_type)
        return SEQUENCE
    if (kind := value.type.WhichOneof("value")) != "tensor_type":
        raise UnsupportedError(f"it is declared as {kind or 'nothing'}, expected a tensor or a sequence of them")
    tensor = value.type.tensor_type
    dtype = dtype_of(tensor.elem_type)

    def size(axis: int, dim: Any) -> int | str:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return int(dim.dim_value)
        return f"{value.name}_{axis}" if dim.dim_param in _NO_NAME else str(dim.dim_param)

    return Spec(dtype, [size(*each) for each in enumerate(tensor.shape.dim)]) if tensor.HasField("shape") else None


class Tensors:
    """Reads the stored tensors of one model, from the file at this path or from memory."""

    def __init__(self, model: Path | None) -> None:
        self.folder = model and model.parent
        # In a download cache, the model and its data are each a link into some one other folder.
        self.homes = (model.parent.resolve(), model.resolve().parent) if model else ()
        self.external_bytes = 0

    def read(self, tensor: TensorProto) -> Array:
        dtype, shape = dtype_of(tensor.data_type), tuple(tensor.dims)
        if min(shape, default=0) < 0:
            raise ArgumentError(f"its shape is {shape}, expected no negative size")
        check_fit({"a tensor": Spec(dtype, shape)})
        try:
            if tensor.data_location == TensorProto.EXTERNAL:
                return self._read_external(tensor, dtype.newbyteorder("<"), math.prod(shape)).reshape(shape)
            return numpy_helper.to_array(tensor)
        except ArgumentError:
            raise
        except (ValueError, TypeError, OverflowError, RuntimeError) as error:
            raise ArgumentError(f"its data is damaged, expected {Spec(dtype, shape)}: {error}") from error

    def _read_external(self, tensor: TensorProto, dtype: np.dtype[Any], count: int) -> Array:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location, size = entries.get("location", ""), count * dtype.itemsize
        if self.folder is None:
            raise ArgumentError(f"its data is in the file {location!r}, which only the model's path can lead to")
        file = Path(os.path.realpath(self.folder / location))
        leaves = os.path.isabs(location) or ".." in Path(os.path.normpath(location)).parts
        if leaves or not any(map(file.is_relative_to, self.homes)):
            raise ArgumentError(f"its external data {location!r} lies outside the model's folder")
        if not file.is_file():
            raise ArgumentError(f"its external data {location!r} is missing; keep that file beside the model")
        check_not_pointer(file, f"its external data {location!r}")
        offset, length, held = int(entries.get("offset", 0)), int(entries.get("length", size)), file.stat().st_size
        if length != size or not 0 <= offset <= held - size:
            raise ArgumentError(
                f"its external data is {length} bytes from offset {offset} of {location!r},"
                f" expected {size} bytes within the {held} that the file has"
            )
        self.external_bytes += size  # any number of tensors can name the same bytes
        if self.external_bytes > memory():
            raise ArgumentError("the model's external data is too large for the memory here")
        return np.fromfile(file, dtype, count, offset=offset)
