"""Tensor ops, under their ONNX names and in the form of the current opset."""

from . import (  # noqa: F401  (importing a module declares its ops)
    binary,
    einsum,
    fused,
    indexing,
    layout,
    matrices,
    normalization,
    quantization,
    reductions,
    resizing,
    sampling,
    slicing,
    sources,
    spectra,
    unary,
    windows,
)
