"""Reading ONNX files. `nd.load` is the way in."""

from ..extras import needing

with needing("onnx", "reading an ONNX file"):
    from .importer import read

__all__ = ["read"]
