"""The reference platform: NumPy kernels that read like the equations. Every other platform is checked against it."""

from nd._core.plugins import supply_kernels

supply_kernels(
    "generic",
    {
        "recurrent": ["recurrent.layers"],
        "tensor.elementwise": ["tensor.unary", "tensor.binary", "tensor.fused"],
        "tensor.indexing": ["tensor.indexing"],
        "tensor.layout": ["tensor.layout", "tensor.slicing", "tensor.sources", "tensor.unary"],
        "tensor.matrices": ["tensor.matrices", "tensor.einsum"],
        "tensor.normalization": ["tensor.normalization"],
        "tensor.quantization": ["tensor.quantization"],
        "tensor.reductions": ["tensor.reductions"],
        "tensor.resizing": ["tensor.resizing"],
        "tensor.sampling": ["tensor.sampling"],
        "tensor.spectra": ["tensor.spectra"],
        "tensor.windows": ["tensor.windows"],
    },
)
