"""ONNX files. `nd.load` is the way in, and `Model.save` the way out."""

from ..extras import needing

with needing("onnx", "reading or writing an ONNX file"):
    from .reading import read

__all__ = ["read"]
