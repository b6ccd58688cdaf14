"""Fused, explicitly vectorised kernels, compiled by LLVM for this CPU and cached on disk."""

from nd._core.plugins import supply_kernels

from . import machine  # noqa: F401  (if LLVM cannot be loaded, the platform fails here as a whole)

supply_kernels(
    "numba",
    {
        "recurrent.launch.inference": ["recurrent.layers", "cells.scanning"],
        "recurrent.launch.training": [],
        "tensor.convolution": ["tensor.windows"],
        "tensor.einsum": ["tensor.einsum"],
        "tensor.elementwise": ["tensor.unary", "tensor.binary", "tensor.fused"],
        "tensor.filter_gradient": [],
        "tensor.indexing": ["tensor.indexing"],
        "tensor.integers": ["tensor.quantization"],
        "tensor.matrices": ["tensor.matrices"],
        "tensor.mixed": ["tensor.unary", "tensor.binary"],
        "tensor.movement": ["tensor.layout", "tensor.slicing", "tensor.sources"],
        "tensor.normalization": ["tensor.normalization"],
        "tensor.pooling": ["tensor.windows"],
        "tensor.quantizing": ["tensor.quantization"],
        "tensor.reductions": ["tensor.reductions"],
        "tensor.resizing": ["tensor.resizing"],
        "tensor.softmax": ["tensor.normalization"],
    },
)
