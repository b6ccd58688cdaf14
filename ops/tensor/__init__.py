"""Tensor ops, under their ONNX names and in the form of the current opset."""

from . import binary, fused, indexing, layout, matrices, normalization, reductions, slicing, sources, unary, windows

__all__ = [
    "binary",
    "fused",
    "indexing",
    "layout",
    "matrices",
    "normalization",
    "reductions",
    "slicing",
    "sources",
    "unary",
    "windows",
]
