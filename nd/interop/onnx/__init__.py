"""Reading ONNX files. `nd.load` is the way in."""

from ..extras import needing

with needing("onnx", "reading an ONNX file"):
    from .reading import read

__all__ = ["read"]
